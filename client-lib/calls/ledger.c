#include "calls/ledger.h"

#include <stdlib.h>

static void lists_init(struct rp_errand_lists *lists)
{
	TAILQ_INIT(&lists->unfinished);
	TAILQ_INIT(&lists->finished);
}

void rp_ledger_init(struct rp_ledger *ledger)
{
	*ledger = (struct rp_ledger){ 0 };
	lists_init(&ledger->all);
	for (size_t i = 0; i < 1 << RP_GROUP_BITS; i++)
		lists_init(&ledger->groups[i]);
}

static void errands_free(struct rp_errand *first)
{
	struct rp_errand *errand, *next;

	for (errand = first; errand; errand = next) {
		next = TAILQ_NEXT(errand, node);
		rp_buffer_fini(&errand->buffer);
		free(errand);
	}
}

void rp_ledger_fini(struct rp_ledger *ledger)
{
	errands_free(TAILQ_FIRST(&ledger->all.unfinished));
	errands_free(TAILQ_FIRST(&ledger->all.finished));
	errands_free(ledger->spare);
	free(ledger->deadlines);
}

int rp_ledger_grow(struct rp_ledger *ledger, size_t count, bool timed)
{
	while (rp_unlikely(ledger->spare_count < count)) {
		struct rp_errand *errand = calloc(1, sizeof(*errand));

		if (!errand)
			return -ENOMEM;
		rp_ledger_recycle(ledger, errand);
	}
	if (timed && ledger->deadline_count + count >= ledger->deadline_room) {
		size_t room = 2 * (ledger->deadline_count + count);
		struct rp_errand **grown =
			reallocarray(ledger->deadlines, room, sizeof(struct rp_errand *));

		if (!grown)
			return -ENOMEM;
		ledger->deadlines = grown;
		ledger->deadline_room = room;
	}
	return 0;
}

static void heap_put(struct rp_ledger *ledger, struct rp_errand *errand, size_t rank)
{
	ledger->deadlines[rank] = errand;
	errand->rank = (uint32_t)rank;
}

/* Fills the gap at @rank with @errand, or with whichever belongs there. */
static void heap_fill(struct rp_ledger *ledger, struct rp_errand *errand, size_t rank)
{
	struct rp_errand **heap = ledger->deadlines;

	for (; rank > 1 && heap[rank / 2]->deadline_ns > errand->deadline_ns; rank /= 2)
		heap_put(ledger, heap[rank / 2], rank);
	for (size_t child = 2 * rank; child <= ledger->deadline_count; child = 2 * rank) {
		if (child < ledger->deadline_count &&
		    heap[child + 1]->deadline_ns < heap[child]->deadline_ns)
			child++;
		if (heap[child]->deadline_ns >= errand->deadline_ns)
			break;
		heap_put(ledger, heap[child], rank);
		rank = child;
	}
	heap_put(ledger, errand, rank);
}

void rp_ledger_time(struct rp_ledger *ledger, struct rp_errand *errand, uint64_t deadline_ns)
{
	errand->deadline_ns = deadline_ns;
	heap_fill(ledger, errand, ++ledger->deadline_count);
}

void rp_ledger_untime(struct rp_ledger *ledger, struct rp_errand *errand)
{
	struct rp_errand *last = ledger->deadlines[ledger->deadline_count--];

	if (last != errand)
		heap_fill(ledger, last, errand->rank);
	errand->rank = 0;
}

void rp_ledger_finish(struct rp_ledger *ledger, struct rp_errand *errand)
{
	rp_ledger_strike(ledger, errand);
	errand->finished = true;
	rp_ledger_enlist(ledger, errand);
}

int rp_errand_keep(struct rp_errand *errand)
{
	struct rp_result *result = &errand->result;

	if (!result->length) {
		result->data = NULL;
		return 0;
	}
	if (rp_buffer_fit(&errand->buffer, result->length, result->length, 0))
		return -ENOMEM;
	memcpy(errand->buffer.data + errand->done, (const char *)result->data + errand->done,
	       result->length - errand->done);
	result->data = errand->buffer.data;
	return 0;
}
