#include "core/work.h"

void work_rounds_init(struct work_rounds *rounds)
{
	list_init(&rounds->queues);
	work_queue_init(&rounds->unowned, rounds);
}

void work_queue_init(struct work_queue *queue, struct work_rounds *rounds)
{
	*queue = (struct work_queue){ .rounds = rounds };
	list_init(&queue->node);
	list_init(&queue->works);
}

void work_queue_fini(struct work_queue *queue)
{
	struct work_rounds *rounds = queue->rounds;

	while (!list_empty(&queue->works)) {
		struct work *work = list_first(&queue->works, struct work, node);

		work_cancel(work);
		work_queue_add(&rounds->unowned, work);
	}
	list_remove(&queue->node);
	if (rounds->running == queue)
		rounds->running = NULL;
}

void work_queue_add(struct work_queue *queue, struct work *work)
{
	if (work_is_queued(work))
		return;
	list_append(&queue->works, &work->node);
	if (!list_linked(&queue->node))
		list_append(&queue->rounds->queues, &queue->node);
}

static void take_turn(struct work_queue *queue)
{
	struct work_rounds *rounds = queue->rounds;
	uint64_t start = rounds->spent, repaid = min_u64(queue->debt, COST_TURN);

	queue->debt -= repaid;
	rounds->turn_end = start + COST_TURN - repaid;
	rounds->running = queue;
	while (rounds->running && !list_empty(&queue->works) && rounds->spent < rounds->turn_end) {
		struct work *work = list_first(&queue->works, struct work, node);

		work_cancel(work);
		rounds->spent += COST_STEP;
		work->step(work);
	}
	if (!rounds->running)
		return;
	rounds->running = NULL;
	queue->spent += rounds->spent - start;
	queue->debt += rounds->spent - min_u64(rounds->spent, rounds->turn_end);
	if (list_empty(&queue->works))
		list_remove(&queue->node);
	else
		list_append(&rounds->queues, &queue->node);
}

bool work_run_round(struct work_rounds *rounds)
{
	uint64_t end = rounds->spent + COST_ROUND;
	struct list last;

	if (!work_is_waiting(rounds))
		return false;
	/* Queues that come later, or come again, go behind this mark. */
	list_init(&last);
	list_append(&rounds->queues, &last);
	while (rounds->queues.next != &last && rounds->spent < end)
		take_turn(list_first(&rounds->queues, struct work_queue, node));
	list_remove(&last);
	return true;
}
