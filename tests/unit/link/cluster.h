/* Real cores and diallers on loopback, in one loop, with a stand-in for the RDMA layer. */
#ifndef TESTS_LINK_CLUSTER_H
#define TESTS_LINK_CLUSTER_H

#include "engine/dialler.h"
#include "unit/link/rig.h"

enum fabric_mode {
	FABRIC_WORKS,
	FABRIC_NO_ENDPOINTS,
	FABRIC_DIAL_FAILS,
	FABRIC_ACCEPT_FAILS, /* after the connector has got its path */
	FABRIC_HANGS,
};

/* One serves every node. Its paths are TCP paths that call themselves RDMA. */
struct rdma {
	struct host *host;
	enum fabric_mode mode;
	struct list attempts;
	unsigned int dials;
};

void fabric_turn(struct rdma *rdma);

struct node {
	struct cluster *cluster;
	struct settings settings;
	struct peer_setting peer; /* the only one */
	bool has_rdma;
	int listener;
	void *memory;
	struct state state;
	struct core *core;
	struct dialler *dialler;
};

struct cluster {
	struct rig rig;
	struct rdma rdma;
	struct node a, b;
	uint64_t incarnations;
};

/* Nodes a and b listen, know each other and share a key. Change what you like, then start them. */
void cluster_init(struct cluster *cluster);
void cluster_start(struct cluster *cluster);
void cluster_turn(struct cluster *cluster);
void cluster_fini(struct cluster *cluster);

/* The link to the node's one peer. */
struct link *node_link(struct node *node);
/* Gives @node a new core and dialler, with a new incarnation. */
void node_start(struct node *node);
void node_stop(struct node *node);

#endif
