/* Dials, and the paths that they make: as unkind as path.h allows. */
#ifndef SIM_NETWORK_H
#define SIM_NETWORK_H

#include "core/link/dial.h"
#include "sim/actor.h"

struct node;
struct mapping;

/* A write or a frame, on its way. */
struct transfer {
	struct list node;
	bool is_frame;
	bool started;  /* flush() has been called since it was queued */
	bool departed; /* @bytes is filled */
	struct path_write write;
	uint32_t length;
	unsigned char bytes[];
};

enum endpoint_state {
	ENDPOINT_NEW,
	ENDPOINT_ATTACHED,
	ENDPOINT_FAILED,
	ENDPOINT_CLOSED
};

/* One daemon's end of a connection. */
struct sim_path {
	struct path path;
	struct actor actor; /* brings it its events */
	struct connection *connection;
	struct sim_path *other;
	struct node *node;
	uint64_t incarnation; /* of @node, at the handshake */
	enum endpoint_state state;
	struct list outgoing;
	uint32_t queued, capacity;
	int writes_allowed; /* by the latest room(); -1 if not even a frame is */
	bool owed_writable;
};

struct connection {
	struct list node;
	struct sim_path ends[2];
	uint32_t number;
	uint64_t features; /* 0 plays a peer of the first release */
	bool cut, silent;
};

/* One daemon's attempt to reach another. */
struct dial {
	struct actor actor;
	struct node *from, *to;
};

void dial_init(struct dial *dial, struct node *from, struct node *to);
/* Makes a connection, which replaces any other between the two once each has attached it. */
void network_connect(struct node *a, struct node *b);
/* A connection that both ends use, or NULL. */
struct connection *network_pick(struct world *world);
void network_cut(struct connection *connection);
/* Closes what the daemon of @node had open. */
void network_drop(struct node *node);
/* Fails the run if a write that is queued on @node has yet to read @region. */
void network_check_unused(struct node *node, const struct region *region);

/* Between network.c and path.c. */

void sim_path_init(struct sim_path *end);
void sim_path_close(struct sim_path *end);
/* Moves one thing towards @end. Returns false if nothing is on its way. */
bool sim_path_receive(struct sim_path *end);

#endif
