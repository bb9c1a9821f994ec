/* Simulated time, chance, and the choice of who runs next. */
#ifndef SIM_ACTOR_H
#define SIM_ACTOR_H

#include "base/list.h"

#define NEVER UINT64_MAX

struct node;
struct world;

/* A thread of control. It runs only once it is due, so a lost wake-up stops it for good. */
struct actor {
	struct list node;
	struct world *world;
	uint64_t due_ns;
	const uint64_t *stalled_until_ns; /* of its process; may be NULL */
	uint32_t weight;		  /* how fast it is, beside the others */
	struct node *app_node;		  /* where it runs, if it is an app's */
	void (*run)(struct actor *actor);
};

uint64_t random_next(struct world *world);
uint64_t random_below(struct world *world, uint64_t bound);
/* Up to @most, with every order of magnitude about as likely as another. */
uint64_t random_scale(struct world *world, uint64_t most);
/* False if @period is 0. */
bool one_in(struct world *world, uint64_t period);

/* It starts asleep. */
void actor_start(struct actor *actor, struct world *world, void (*run)(struct actor *actor),
		 const uint64_t *stalled_until_ns);
void actor_stop(struct actor *actor);
void actor_wake(struct actor *actor);
/* Makes it due in @delay_ns, unless it is due sooner. */
void actor_wake_in(struct actor *actor, uint64_t delay_ns);

/* Runs one actor, after moving time on if none is due. False if none is due by @until_ns. */
bool actors_step(struct world *world, uint64_t until_ns);
/* Runs some apps, as other cores would while a daemon is between two instructions. */
void actors_interleave(struct world *world);

/* Runs @actor, if it is due, while an app is between two instructions. */
void actor_interleave(struct actor *actor);

#endif
