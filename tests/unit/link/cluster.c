#include "unit/link/cluster.h"

#include <check.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/core.h"
#include "core/restore.h"

#define CAPACITY 1024

static void dial(void *context, struct link *link)
{
	dialler_dial(((struct node *)context)->dialler, link);
}

static void barrier(void *context)
{
	(void)context;
}

static void node_init(struct cluster *cluster, struct node *node, const char *name)
{
	struct settings *settings = &node->settings;

	*node = (struct node){ .cluster = cluster };
	*settings = (struct settings){
		.core = { .peer_timeout_ns = 600 * NS_PER_S,
			  .memory_bytes = 64 * MIB,
			  .max_window_bytes = MIB,
			  .inflight_bytes = MIB },
		.listen = { "127.0.0.1", 0 },
		.key_count = 1,
		.peers = &node->peer,
		.peer_count = 1,
	};
	snprintf(settings->core.node, sizeof(settings->core.node), "%s", name);
	node->listener = dialler_listen(settings, NULL);
	ck_assert_int_ge(node->listener, 0);
}

void cluster_init(struct cluster *cluster)
{
	rig_init(&cluster->rig);
	cluster->incarnations = 0;
	cluster->rdma = (struct rdma){ .host = &cluster->rig.host };
	list_init(&cluster->rdma.attempts);
	node_init(cluster, &cluster->a, "a");
	node_init(cluster, &cluster->b, "b");
	cluster->a.peer =
		(struct peer_setting){ "b", { "127.0.0.1", rig_port(cluster->b.listener) } };
	cluster->b.peer =
		(struct peer_setting){ "a", { "127.0.0.1", rig_port(cluster->a.listener) } };
}

void node_start(struct node *node)
{
	static const struct core_ops ops = { .dial = dial, .barrier = barrier };
	static const struct state_hooks hooks;
	struct cluster *cluster = node->cluster;
	struct host *host = &cluster->rig.host;
	size_t bytes = state_bytes(CAPACITY);

	node->memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert_ptr_ne(node->memory, MAP_FAILED);
	state_format(node->memory, CAPACITY, ++cluster->incarnations);
	ck_assert_int_eq(state_open(&node->state, node->memory, bytes, &hooks, NULL), 0);
	ck_assert_int_eq(core_new(&node->settings.core, &ops, node, &node->state, host->log,
				  host->now_ns, &node->core),
			 0);
	ck_assert_int_eq(core_restore(node->core, NULL), 0);
	ck_assert_int_eq(dialler_new(host, node->core, &node->settings, node->listener,
				     node->has_rdma ? &cluster->rdma : NULL, "no device",
				     &node->dialler),
			 0);
}

void node_stop(struct node *node)
{
	if (!node->core)
		return;
	dialler_free(node->dialler);
	core_free(node->core);
	node->core = NULL;
	munmap(node->memory, state_bytes(CAPACITY));
}

struct link *node_link(struct node *node)
{
	return link_get(node->core, node->peer.node);
}

void cluster_start(struct cluster *cluster)
{
	node_start(&cluster->a);
	node_start(&cluster->b);
}

/* The cores' clocks stand still, so that no heartbeat or time-out of theirs comes into a test. */
static void node_turn(struct node *node)
{
	if (node->core)
		core_poll(node->core);
}

void cluster_turn(struct cluster *cluster)
{
	rig_turn(&cluster->rig);
	fabric_turn(&cluster->rdma);
	node_turn(&cluster->a);
	node_turn(&cluster->b);
}

void cluster_fini(struct cluster *cluster)
{
	node_stop(&cluster->a);
	node_stop(&cluster->b);
	close(cluster->a.listener);
	close(cluster->b.listener);
	ck_assert(list_empty(&cluster->rdma.attempts));
	rig_fini(&cluster->rig);
}
