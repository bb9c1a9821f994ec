/* One run: a few nodes and apps, a storm of faults, then a calm in which all must finish. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <inttypes.h>

#include "sim/app.h"
#include "sim/events.h"
#include "sim/market.h"
#include "sim/node.h"
#include "sim/preempt.h"
#include "sim/topic.h"

#define EXIT_SEED_FAILED 3
#define KEEPERS_MAX (TOPICS_MAX * SUBSCRIBERS_MAX + 2)

enum fault {
	FAULT_CUT,
	FAULT_SILENCE,
	FAULT_REPLACE,
	FAULT_ISOLATE,
	FAULT_DIAL,
	FAULT_PIN,
	FAULT_KILL,
	FAULT_UPGRADE,
	FAULT_LOSE_NODE,
	FAULT_STALL_DAEMON,
	FAULT_ALLOCATION,
	FAULT_SQUEEZE,
	FAULT_ADMIN,
	FAULT_STALL_APP,
	FAULT_KILL_APP,
	FAULT_SCRIBBLE,
	FAULT_TIME_JUMP,
	FAULT_KINDS
};

/* Each seed has only some kinds of fault, so that no kind always hides another. */
struct plan {
	uint32_t node_count, app_count, conversation_count, topic_count, market_count;
	uint32_t faults; /* a bit for each kind */
	uint64_t fault_period, storm_steps;
	uint64_t interleave_period, preempt_period;
	uint64_t step_ns, latency_ns, peer_timeout_ns;
	bool impatient; /* outages may outlast @peer_timeout_ns */
	uint32_t rdma_quarters;
};

/* Memory that is too slow to map for each run. */
struct stage {
	struct arena arenas[APPS_MAX + KEEPERS_MAX];
	void *states[NODES_MAX];
	unsigned char *noise;	/* each message is some stretch of this */
	unsigned char *scratch; /* MESSAGE_MAX_BYTES */
};

struct world {
	uint64_t seed, random;
	uint64_t now_ns, steps;
	bool tracing;
	uint64_t *events;
	struct stage *stage;
	struct plan plan;
	struct heap heap;

	bool interleaving; /* one actor runs inside another */
	bool on_timers;	   /* since the last lull, no app has acted of its own accord */
	bool stormy;
	bool disturbed; /* some link has had a reason to be down */
	bool scribbled;
	uint64_t steps_to_fault; /* 0 unless one has been tempted */

	struct actor admin;
	struct list actors, connections, jobs;
	uint32_t connection_count, key_count;
	struct node nodes[NODES_MAX];
	struct app apps[APPS_MAX], keepers[KEEPERS_MAX];
	struct conversation conversations[CONVERSATIONS_MAX];
	struct topic topics[TOPICS_MAX];
	struct market markets[MARKETS_MAX];
};

void stage_init(struct stage *stage);
/* Adds to @events, and returns the number of steps. Exits if the seed fails. */
uint64_t world_run(struct stage *stage, uint64_t seed, bool tracing, uint64_t *events);

void plan_draw(struct world *world);
void plan_layers(struct world *world);
uint64_t plan_window(struct world *world);
uint64_t plan_delay_ns(struct world *world);
void plan_limits(struct node *node, bool tight);

/* After each step of the storm. */
void fault_inject(struct world *world);
/* Something brief has begun, which faults would seldom meet by chance. */
void fault_tempt(struct world *world);
void admin_close(struct node *node, struct handle *handle);
bool fault_strikes(struct world *world, enum fault fault, uint64_t period);

/* What must hold between any two turns of a daemon. */
void check_invariants(struct node *node);
/*
 * That range of @mapping, which a write reads or fills as @use says, must be in a chunk of the
 * channel that the peer calls @name, or in a buffer that is still lent to it.
 */
void check_owner(const struct mapping *mapping, enum region_use use, struct link *link,
		 uint64_t name, uint64_t offset, uint64_t length);
/* What must hold when a daemon goes to sleep. */
void check_bells(struct node *node);
/* If the daemon says that it has drained, the peers that are up must hold all that was sent. */
void check_drained(struct node *node);
/* After a long silence, its channel may hold no chunk but its floors. */
void check_at_floor(const struct party *party);
/* Once apps have closed everything, and again once they have exited. */
void check_no_channels(struct node *node);
void check_no_clients(struct node *node);

__attribute__((format(printf, 2, 3))) void trace_line(struct world *world, const char *format, ...);
__attribute__((format(printf, 2, 3))) _Noreturn void fail(struct world *world, const char *format,
							  ...);
void observe_frame(struct node *from, struct node *to, const void *frame, size_t length);
/* Traces every channel, to show why a run is stuck. */
void observe_channels(struct world *world);

#define trace(world, ...) ((world)->tracing ? trace_line(world, __VA_ARGS__) : (void)0)
#define require(world, condition, ...) ((condition) ? (void)0 : fail(world, __VA_ARGS__))

static inline void count(struct world *world, enum event event)
{
	world->events[event]++;
}

static inline struct party *party_at(struct world *world, uint32_t index)
{
	return &world->conversations[index / 2].parties[index % 2];
}

/* The end that the peer calls @name, or NULL. */
static inline struct channel *channel_named(struct link *link, uint64_t name)
{
	struct link_channel *found = link_channel_find(link, name);

	return found ? container_of(found, struct channel, on_link) : NULL;
}

/* A stream offset, as a person would count it. */
static inline int64_t relative(uint64_t offset)
{
	return offset ? (int64_t)(offset - RP_STREAM_ORIGIN) : 0;
}

#endif
