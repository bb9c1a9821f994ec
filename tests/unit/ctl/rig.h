/* The admin server on a real core and event loop, with callers of any uid on socket pairs. */
#ifndef TESTS_UNIT_CTL_RIG_H
#define TESTS_UNIT_CTL_RIG_H

#include <jansson.h>

#include "control/admin.h"
#include "core/channel/channel.h"
#include "internal/admin.h"
#include "unit/unit.h"

#define ROOT 0
#define ALICE 3000001
#define BOB 3000002
/* Each caller's only group has the number of its uid, and this one's is admin_group. */
#define OPERATOR 3000003

struct rig {
	struct settings settings;
	struct log log;
	struct host host;
	struct state state;
	void *memory;
	struct core *core;
	struct admin *admin;

	/* What the server has asked of its owner. */
	struct link *dialled;
	struct client *dropped;
	void (*reload_done)(void *caller, int err, const char *cause);
	void *reload_caller;

	/* The latest reply. */
	struct rp_admin_reply reply;
	json_t *answer;
};

/* This node is "a", and has the peers "b.example" and "gpu001" to "gpu600". */
struct rig *rig_new(void);
void rig_free(struct rig *rig);

struct client *rig_add_client(struct rig *rig, uint32_t uid);
/* An open of @client's that waits for the node "b.example". */
struct channel *rig_add_channel(struct rig *rig, struct client *client, uint64_t id);

/* Returns the caller's socket. */
int rig_call(struct rig *rig, uint32_t uid);
struct rp_admin_request rig_request(enum rp_admin_command command, uint64_t id, const char *node);
void rig_send(int fd, struct rp_admin_request request);
void rig_turn(struct rig *rig);
/* Runs the loop until a reply comes, and returns its result; -ECONNRESET for a hang-up. */
int rig_await(struct rig *rig, int fd);
/* All of the above, on a new connection. */
int rig_ask(struct rig *rig, uint32_t uid, struct rp_admin_request request);
/* Every page of a listing, as a new array. */
json_t *rig_list(struct rig *rig, uint32_t uid, enum rp_admin_command command);

#endif
