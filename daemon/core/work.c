#include "core/work.h"

#define TURNS_PER_ROUND 2
#define TURN_COST_MIN (COST_TURN / 5)
/* Each turn ends in system calls, so a tenant that keeps no other waiting has longer ones. */
#define TURN_COST_ALONE (4 * COST_TURN)
#define ROUND_TARGET_NS (100 * NS_PER_US)
/* A round that took this long has waited for a processor, which says nothing of its cost. */
#define ROUND_PREEMPTED_NS NS_PER_MS

/* Whether there are several queues besides the unowned one. */
static bool is_shared(const struct work_rounds *rounds)
{
	return rounds->queue_count > 2;
}

void work_rounds_init(struct work_rounds *rounds)
{
	rounds->queue_count = 0;
	list_init(&rounds->queues);
	rounds->turn_cost = COST_TURN;
	work_begin_shared_turn(rounds);
	work_queue_init(&rounds->unowned, rounds);
}

void work_rounds_fini(struct work_rounds *rounds)
{
	list_append_all(&rounds->unowned.works, &rounds->unowned.polls);
	list_for_each(node, &rounds->unowned.works)
		list_remove(node);
}

void work_queue_init(struct work_queue *queue, struct work_rounds *rounds)
{
	*queue = (struct work_queue){ .rounds = rounds };
	list_init(&queue->node);
	list_init(&queue->works);
	list_init(&queue->polls);
	rounds->queue_count++;
	if (is_shared(rounds))
		rounds->turn_cost = min_u64(rounds->turn_cost, COST_TURN);
}

void work_queue_fini(struct work_queue *queue)
{
	struct work_rounds *rounds = queue->rounds;

	list_append_all(&queue->works, &queue->polls);
	while (!list_empty(&queue->works)) {
		struct work *work = list_first(&queue->works, struct work, node);

		work_cancel(work);
		work_queue_add(&rounds->unowned, work);
	}
	list_remove(&queue->node);
	rounds->queue_count--;
	if (rounds->running == queue)
		rounds->running = NULL;
}

void work_queue_add(struct work_queue *queue, struct work *work)
{
	if (work_is_queued(work))
		return;
	work->polls = false;
	list_append(&queue->works, &work->node);
	if (!list_linked(&queue->node))
		list_append(&queue->rounds->queues, &queue->node);
}

static void take_turn(struct work_queue *queue)
{
	struct work_rounds *rounds = queue->rounds;
	uint64_t start = rounds->spent;

	rounds->turn_end = start + rounds->turn_cost;
	if (queue->debt) {
		uint64_t repaid = min_u64(queue->debt, rounds->turn_cost);

		queue->debt -= repaid;
		rounds->turn_end -= repaid;
		rounds->moved = true;
	}
	rounds->running = queue;
	list_append_all(&queue->works, &queue->polls);
	while (!list_empty(&queue->works) && rounds->spent < rounds->turn_end) {
		struct work *work = list_first(&queue->works, struct work, node);

		work_cancel(work);
		rounds->spent += COST_STEP;
		rounds->moved |= !work->polls;
		work->step(work);
		if (!rounds->running)
			return;
	}
	rounds->running = NULL;
	queue->spent += rounds->spent - start;
	/* What it overruns while nobody else waits is taken from nobody. */
	if (rounds->spent > rounds->turn_end && !list_is_alone(&queue->node))
		queue->debt += rounds->spent - rounds->turn_end;
	if (list_empty(&queue->works) && list_empty(&queue->polls))
		list_remove(&queue->node);
	else if (!list_is_alone(&queue->node))
		list_append(&rounds->queues, &queue->node);
}

bool work_run_round(struct work_rounds *rounds)
{
	uint64_t end = rounds->spent + TURNS_PER_ROUND * rounds->turn_cost;

	rounds->moved = false;
	rounds->count++;
	while (work_is_waiting(rounds) && rounds->spent < end) {
		struct work_queue *queue = list_first(&rounds->queues, struct work_queue, node);

		if (queue->round == rounds->count)
			break;
		queue->round = rounds->count;
		take_turn(queue);
	}
	return rounds->moved;
}

void work_rounds_adapt(struct work_rounds *rounds, uint64_t took_ns)
{
	uint64_t cost = rounds->turn_cost;

	if (!is_shared(rounds))
		rounds->turn_cost = TURN_COST_ALONE;
	else if (took_ns <= ROUND_TARGET_NS)
		rounds->turn_cost = min_u64(cost + cost / 64, COST_TURN);
	else if (took_ns < ROUND_PREEMPTED_NS)
		rounds->turn_cost = max_u64(cost - cost / 4, TURN_COST_MIN);
}
