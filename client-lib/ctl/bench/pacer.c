#include "ctl/bench/pacer.h"

#include "ctl/bench/cpu.h"
#include "ctl/bench/random.h"

/* A prime, so that what is timed does not always fall at the same place in a batch. */
#define STRIDE_MAX 251
#define ANSWERS_PER_DEPTH 16
#define BATCH_MAX 256
#define BATCH_BYTES (256 << 10)
#define CATCH_UP_MIN_NS 1000000000

static int clamp(int64_t value, int most)
{
	if (value < 1)
		return 1;
	return value < most ? (int)value : most;
}

static bool is_open_loop(const struct pacer *pacer)
{
	return pacer->rank->round.rate_per_s > 0;
}

/* What awaits no answer must stay well below the depth, or the loop would stand still. */
static int stride_of(const struct pacer *pacer)
{
	const struct rank *rank = pacer->rank;
	int64_t span =
		pacer->count ? clamp((int64_t)pacer->count, rank->round.depth) : rank->round.depth;

	if (!rank->carrier->cumulative || is_open_loop(pacer) || plan_echoes(&rank->plan) ||
	    !rank->target_count)
		return 1;
	return clamp(span / (ANSWERS_PER_DEPTH * rank->target_count), STRIDE_MAX);
}

void pacer_init(struct pacer *pacer, struct rank *rank, int64_t now_ns)
{
	const struct round *round = &rank->round;

	*pacer = (struct pacer){
		.rank = rank,
		.start_ns = now_ns,
		.random = random_branch(rank->plan.seed, rank->number),
		/* Each begins with the rank after it, so that all do not fall on the first. */
		.turn = rank->target_count ? rank->number % rank->target_count : 0,
		.batch = clamp(BATCH_BYTES / (round->size_bytes + 1), BATCH_MAX),
		.count = round->greeting ? rank->target_count : round->count,
		.ended = !rank->target_count,
	};
	pacer->stride = stride_of(pacer);
	if (is_open_loop(pacer))
		schedule_init(&pacer->schedule, round->rate_per_s, rank->plan.poisson,
			      random_next(&pacer->random));
}

/* An open loop that is behind may catch up for as long again, so that a late stall still shows. */
static bool has_ended(struct pacer *pacer, int64_t now_ns)
{
	int64_t duration_ns = pacer->rank->round.duration_ns;
	int64_t overrun_ns = now_ns - pacer->start_ns - duration_ns;

	if (!duration_ns)
		return pacer->started == pacer->count;
	if (!is_open_loop(pacer))
		return overrun_ns >= 0;
	if (overrun_ns < duration_ns || overrun_ns < CATCH_UP_MIN_NS)
		return pacer->schedule.due_ns >= duration_ns;
	pacer->unsent = schedule_left(&pacer->schedule, duration_ns);
	return true;
}

static struct peer *choose_target(struct pacer *pacer)
{
	const struct rank *rank = pacer->rank;
	struct peer *peer = rank->targets[pacer->turn];

	if (rank->plan.traffic == TRAFFIC_RANDOM && !rank->round.greeting)
		return rank->targets[random_next(&pacer->random) % rank->target_count];
	if (++pacer->turn == rank->target_count)
		pacer->turn = 0;
	return peer;
}

/* One is always free: each that is taken stands for at least one of those in flight. */
static struct operation *take_operation(struct rank *rank, struct peer *peer)
{
	struct operation *operation = rank->free_operations;

	rank->free_operations = operation->next_free;
	*operation = (struct operation){ .peer = peer, .since_ns = UNTIMED };
	return operation;
}

static void ask_for_answer(struct operation *operation)
{
	operation->covers = operation->peer->unanswered;
	operation->peer->unanswered = 0;
}

static struct operation *next_payload(struct pacer *pacer, int64_t now_ns)
{
	struct rank *rank = pacer->rank;
	struct operation *operation;
	struct peer *peer;

	if (pacer_next_ns(pacer) > now_ns)
		return NULL;
	peer = choose_target(pacer);
	operation = take_operation(rank, peer);
	operation->sequence = peer->started++;
	pacer->started++;
	rank->in_flight++;
	if (rank->payload)
		rank_fill(rank, rank->payload, peer, operation->sequence);
	/* The first is always timed, so that the shortest round has a sample. */
	if (++peer->unanswered < pacer->stride && pacer->started > 1)
		return operation;

	ask_for_answer(operation);
	if (is_open_loop(pacer)) {
		operation->since_ns = pacer->start_ns + pacer->schedule.due_ns;
		schedule_advance(&pacer->schedule);
	} else {
		operation->since_ns = clock_ns(CLOCK_MONOTONIC);
	}
	return operation;
}

/* At the end, asks each target about the operations that no answer covers yet. */
static struct operation *next_final_operation(struct pacer *pacer)
{
	struct rank *rank = pacer->rank;

	while (pacer->targets_flushed < rank->target_count) {
		struct peer *peer = rank->targets[pacer->targets_flushed++];
		struct operation *operation;

		if (!peer->unanswered)
			continue;
		operation = take_operation(rank, peer);
		operation->no_payload = true;
		ask_for_answer(operation);
		return operation;
	}
	return NULL;
}

static struct operation *next_operation(struct pacer *pacer, int64_t now_ns)
{
	pacer->ended = pacer->ended || has_ended(pacer, now_ns);
	return pacer->ended ? next_final_operation(pacer) : next_payload(pacer, now_ns);
}

int pacer_step(struct pacer *pacer, int64_t now_ns)
{
	struct rank *rank = pacer->rank;

	for (int left = pacer->batch; left && !rank->blocked; left--) {
		if (!pacer->current)
			pacer->current = next_operation(pacer, now_ns);
		if (!pacer->current)
			break;
		if (rank->carrier->start(rank, pacer->current))
			return -1;
		if (rank->blocked)
			break;
		if (!pacer->current->covers)
			rank_finish(rank, pacer->current);
		pacer->current = NULL;
	}
	return 0;
}

int64_t pacer_next_ns(const struct pacer *pacer)
{
	const struct rank *rank = pacer->rank;
	int64_t duration_ns = rank->round.duration_ns;

	if (rank->blocked)
		return PACER_NEVER;
	if (pacer->ended)
		return pacer->targets_flushed < rank->target_count ? 0 : PACER_NEVER;
	if (rank->in_flight == rank->round.depth)
		return PACER_NEVER;
	if (!is_open_loop(pacer))
		return 0;
	if (duration_ns && pacer->schedule.due_ns >= duration_ns)
		return 0;
	return pacer->start_ns + pacer->schedule.due_ns;
}

bool pacer_is_done(const struct pacer *pacer)
{
	return pacer->ended && !pacer->rank->in_flight;
}
