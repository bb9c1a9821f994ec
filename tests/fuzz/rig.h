/* One real core with two clients and a peer, for the targets that need something to be open. */
#ifndef FUZZ_RIG_H
#define FUZZ_RIG_H

#include "core/channel/channel_handle.h"
#include "core/core.h"
#include "fuzz/fuzz.h"

#define RIG_CLIENTS 2
#define RIG_SLOTS 8
#define RIG_STATE_CAPACITY 64
#define RIG_UID 1000

/* The slots that rig_populate() binds in the first client. */
enum {
	RIG_PORT,
	RIG_OPENED,
	RIG_ACCEPTED,
	RIG_LOCAL,
	RIG_OPENING
};

struct rig {
	struct core *core;
	struct state state;
	struct log log;
	unsigned char *state_memory;
	size_t state_bytes;
	struct rp_control_area *controls[RIG_CLIENTS + 1]; /* the last is the daemon's own */
	struct client *clients[RIG_CLIENTS];		   /* NULL once gone */
	struct list regions, releases;
	uint32_t request_count;
	unsigned int hang_ups;

	struct path path;
	bool attached;
	uint64_t features;    /* of the next path */
	uint64_t opened_name; /* how the peer names the first channel that this node opened */
};

/* Makes an empty state, and no core yet. */
void rig_init(struct rig *rig);
void rig_fini(struct rig *rig);
/* Fills the empty state from one of version 1. Returns false if that is refused. */
bool rig_convert(struct rig *rig, const void *memory, size_t length);
/* Starts a core on the state. Returns false if that is refused. */
bool rig_start(struct rig *rig);
void rig_stop(struct rig *rig);
/* Gives the core clients, a port, a link, and channels at each stage of their lives. */
void rig_populate(struct rig *rig);

void rig_poll(struct rig *rig);
void rig_attach(struct rig *rig, enum path_kind kind, uint64_t incarnation);
void rig_receive(struct rig *rig, const void *frame, size_t length);
void rig_receive_entry(struct rig *rig, const struct wire_entry *entry);
/* Claims the request's slot if it can, and runs the request. */
int rig_request(struct rig *rig, unsigned int client, struct rp_request *request);
/* The slot must hold a channel of some kind. */
struct channel *rig_channel(struct rig *rig, unsigned int client, uint32_t slot);
/* The channel that the peer calls @name, or NULL. */
struct channel *rig_channel_on_wire(struct rig *rig, uint64_t name);
/* Something that is not the target's own input: time passes, an app acts, or the path breaks. */
void rig_disturb(struct rig *rig, struct input *input);

/* Between the rig's own files. */

extern const struct core_ops rig_core_ops;
extern const struct path_ops rig_path_ops;
void rig_finish_releases(struct rig *rig);
void rig_unmap_all(struct rig *rig);

#endif
