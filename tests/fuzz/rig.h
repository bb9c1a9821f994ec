/* One real core with two clients and a peer, for the targets that need something to be open. */
#ifndef FUZZ_RIG_H
#define FUZZ_RIG_H

#include "core/channel/channel_handle.h"
#include "core/core.h"
#include "fuzz/fuzz.h"

#define RIG_CLIENTS 2
#define RIG_SLOTS 20
#define RIG_STATE_CAPACITY 64
#define RIG_UID 1000

/* The slots that are bound in the first client. */
enum {
	RIG_PORT,
	RIG_OPENED,
	RIG_ACCEPTED,
	RIG_LOCAL,
	RIG_OPENING,

	/* Only rig_populate_services() binds these. */
	RIG_CALLS,
	RIG_PUBLISHER,
	RIG_TOPIC,
	RIG_SUBSCRIPTION,
	RIG_BUFFER,
	RIG_PRODUCER,
	RIG_OFFER,
	RIG_FETCH,
	RIG_SCOPE_END,
	RIG_FREE_SLOT
};

/* What rig_populate_services() uses. */
#define RIG_BUFFER_BYTES 16384
#define RIG_VALUE_BYTES 1024
#define RIG_ENDED_SCOPE 9
#define RIG_SCOPE_STATUS 5
#define RIG_NOTE_SLOT RIG_SLOTS

/* The ids of the channels that the peer opens. */
enum {
	RIG_PEER_ACCEPTED = 20,
	RIG_PEER_QUEUED,
	RIG_PEER_UNANSWERED,
	RIG_PEER_MEMBER,
	RIG_PEER_FEED,
	RIG_PEER_SUPPLY,
	RIG_PEER_WAITING_SUPPLY,
	RIG_PEER_SCOPE_END,
	RIG_PEER_FREE_ID
};

struct rig {
	struct core *core;
	struct tenant_limits limits; /* of each user */
	uint64_t memory_bytes;
	struct state state;
	struct log log;
	unsigned char *state_memory;
	size_t state_bytes;
	struct rp_control_area *controls[RIG_CLIENTS + 1]; /* the last is the daemon's own */
	struct client *clients[RIG_CLIENTS];		   /* NULL once gone */
	struct list regions, releases;
	uint32_t request_count;
	struct rp_queue_end submissions[RIG_CLIENTS], completions[RIG_CLIENTS]; /* the apps' ends */

	bool fakes_large_regions; /* they are not refused, but only their start has memory */
	bool socket_is_full;
	unsigned int files_sent, futex_wakes, hang_ups[RIG_CLIENTS];
	uint32_t file_number; /* of the latest that was sent */
	/* Optional. Called around each committing store, and as a file or a wake-up goes out. */
	void (*at_step)(struct rig *rig);

	struct path path;
	bool attached;
	uint64_t features;    /* of the next path */
	uint64_t opened_name; /* how the peer names the first channel that this node opened */
	struct wire_entry sent[WIRE_TYPES]; /* the latest of each type, without its tail */
	unsigned int optional_entries_sent;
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
/* The same, with higher limits, and then a handle of each other kind that is saved. */
void rig_populate_services(struct rig *rig);

void rig_poll(struct rig *rig);
void rig_attach(struct rig *rig, enum path_kind kind, uint64_t incarnation);
void rig_receive(struct rig *rig, const void *frame, size_t length);
void rig_receive_entry(struct rig *rig, const struct wire_entry *entry);
/* Sends the OPEN @entry as the user RIG_UID + 2, for the channel that the peer numbers @id. */
void rig_peer_opens(struct rig *rig, uint64_t id, const char *port, const char *key,
		    struct wire_entry entry);
/* Sends the OPENED @entry for the latest OPEN, and returns the peer's name for that channel. */
uint64_t rig_peer_admits(struct rig *rig, struct wire_entry entry);
/* Attaches a path on which the peer lists each channel that the core has. */
void rig_resume(struct rig *rig);

/* Claims the request's slot if it can, and runs the request. */
int rig_request(struct rig *rig, unsigned int client, struct rp_request *request);
/* Runs a request that must succeed, and then some turns. */
void rig_ask(struct rig *rig, unsigned int client, enum rp_request_type type,
	     struct rp_request request);

/* Puts @entry on the client's queue, and rings. */
void rig_push(struct rig *rig, unsigned int client, const struct rp_entry *entry);
/* Numbers @submission, claims its slot if that is free, and encodes it. */
void rig_prepare(struct rig *rig, unsigned int client, struct rp_submission *submission,
		 struct rp_entry *entry);
/* Both of those. Returns the number. */
uint32_t rig_submit(struct rig *rig, unsigned int client, struct rp_submission submission);
/* Takes the oldest completion, and rings. False if there is none. */
bool rig_take_completion(struct rig *rig, unsigned int client, struct rp_completion *completion);
/* Wakes the core if it sleeps, as a library does after it has moved a queue. */
void rig_ring(struct rig *rig, unsigned int client);

/* The slot must hold a channel of some kind. */
struct channel *rig_channel(struct rig *rig, unsigned int client, uint32_t slot);
/* The channel that the peer calls @name, or NULL. */
struct channel *rig_channel_on_wire(struct rig *rig, uint64_t name);
/* Something that is not the target's own input: time passes, an app or an admin acts, or the path
 * breaks. */
void rig_disturb(struct rig *rig, struct input *input);

/* Between the rig's own files. */

extern const struct core_ops rig_core_ops;
extern const struct path_ops rig_path_ops;
void rig_step(void *context);
void rig_finish_releases(struct rig *rig);
void rig_unmap_all(struct rig *rig);

#endif
