/* One machine, and its daemon: the real core, under a simulated host. */
#ifndef SIM_NODE_H
#define SIM_NODE_H

#include <setjmp.h>

#include "core/core.h"
#include "sim/heap.h"
#include "sim/network.h"

#define NODES_MAX 3
#define TENANTS 3
#define FIRST_UID 1000
#define STATE_CAPACITY 128

struct node {
	struct world *world;
	uint32_t index;
	char name[8];
	struct core_settings settings;
	struct tenant_limits limits[TENANTS];
	uint64_t pin_limit_bytes;
	uint64_t stalled_until_ns, isolated_until_ns;
	bool powered_off;
	bool was_short; /* of memory or quota, so that it may have refused a channel */

	/* These outlive a daemon. */
	void *state_memory;
	uint64_t commits;     /* in the present core_poll() */
	uint64_t incarnation; /* 0 while there is no state */
	struct list local_files;

	struct core *core; /* NULL while no daemon runs */
	struct state state;
	struct log log;
	struct heap heap;
	struct actor loop, worker;
	struct dial dials[NODES_MAX];
	struct list mappings, releases;
	uint64_t pinned_bytes;
	bool restoring;

	/* If not 0, the daemon dies when it has counted that many down. */
	uint64_t saves_to_live, instants_to_live;
	jmp_buf death;
};

/* The descriptor of a local channel's file. */
struct stored_file {
	struct list node;
	uint64_t id;
	bool claimed; /* by the present daemon */
};

extern const struct core_ops host_ops;

void node_init(struct node *node, struct world *world, uint32_t index, void *state_memory);
/* Runs @work as the daemon, which may die inside it, and then wakes the daemon's loop. */
void node_call(struct node *node, void (*work)(struct node *node, void *argument), void *argument);
/* A point inside the daemon at which apps may run, or it may die. */
void node_instant(struct node *node);

/* After each of these three, a successor starts by itself. */
void node_kill(struct node *node);
void node_upgrade(struct node *node);
void node_stop(struct node *node);
/* Empties the store of a node with no daemon. That is the end of its apps. */
void node_lose_state(struct node *node);

/* Handles some of what apps have put on their sockets. Returns whether more is there. */
bool host_serve(struct node *node);
/* Sorts out the store after a restore. */
void host_restored(struct node *node);

#endif
