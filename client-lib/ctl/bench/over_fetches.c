/*
 * Every value is offered once and fetched once. A producer keeps some on offer for each consumer,
 * and offers the next as soon as one has been taken. The scope is the round.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ctl/bench/payload.h"
#include "ctl/bench/rank.h"

#define KEY_BYTES 40
#define ALIGNMENT_BYTES 64

/* Room for one transfer at a time. */
struct slot {
	struct watcher watcher;
	struct rp_transfer *transfer;
	struct peer *peer;
	void *data;
};

struct fetches {
	struct rp_producer *producer;
	void *memory;
	struct slot *slots; /* one for each of the rank's operations; then those for offers */
	int slot_count;
};

static void format_key(char key[KEY_BYTES], int consumer, uint64_t sequence)
{
	snprintf(key, KEY_BYTES, "%d.%" PRIu64, consumer, sequence);
}

static void close_transfer(struct slot *slot)
{
	rp_transfer_close(slot->transfer);
	slot->transfer = NULL;
}

static int offer_next(struct rank *rank, struct slot *slot)
{
	const struct rp_value value = { sizeof(value), .data = slot->data,
					.length = rank->round.size_bytes };
	struct fetches *fetches = rank->carrier_state;
	uint64_t sequence = slot->peer->served++;
	char key[KEY_BYTES];

	format_key(key, slot->peer->number, sequence);
	rank_fill(rank, slot->data, slot->peer, sequence);
	if (rp_offer(fetches->producer, rank->round_number, key, &value, NULL, &slot->transfer) ||
	    rp_transfer_watch(slot->transfer, RP_END, slot))
		return rank_fail_to(rank, "offer a value");
	return 0;
}

static int offer_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct slot *slot = (struct slot *)watcher;
	int err = rp_transfer_wait(slot->transfer, NULL, 0);

	(void)events;
	if (err)
		return err == -EAGAIN ? 0 : rank_fail_with(rank, slot->peer);
	close_transfer(slot);
	return offer_next(rank, slot);
}

static int fetch_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct slot *slot = (struct slot *)watcher;
	struct fetches *fetches = rank->carrier_state;
	struct operation *operation = &rank->operations[slot - fetches->slots];
	struct rp_value value = { .size = sizeof(value) };
	int err = rp_transfer_wait(slot->transfer, &value, 0);

	(void)events;
	if (err)
		return err == -EAGAIN ? 0 : rank_fail_with(rank, operation->peer);
	if (rank_take(rank, operation->peer, operation->sequence, false, slot->data, value.length))
		return -1;
	rank_finish(rank, operation);
	close_transfer(slot);
	return 0;
}

static int fetches_start(struct rank *rank, struct operation *operation)
{
	struct fetches *fetches = rank->carrier_state;
	struct slot *slot = &fetches->slots[operation - rank->operations];
	const struct rp_fetch_options options = { sizeof(options), .data = slot->data,
						  .capacity = rank->round.size_bytes };
	char key[KEY_BYTES];

	format_key(key, rank->number, operation->sequence);
	if (rp_fetch_start(rank->client, operation->peer->address, rank->round_number, key,
			   &options, &slot->transfer) ||
	    rp_transfer_watch(slot->transfer, RP_IN, slot))
		return rank_fail_with(rank, operation->peer);
	return 0;
}

/* Its share of the consumer's depth, and one more to stand in while a slot is refilled. */
static int offers_for(const struct rank *rank, int consumer)
{
	int producers;

	if (!plan_has_target(&rank->plan, consumer, rank->number))
		return 0;
	producers = plan_target_count(&rank->plan, consumer);
	return (rank->round.depth + producers - 1) / producers + 1;
}

static int make_slots(struct rank *rank, struct fetches *fetches)
{
	size_t stride_bytes = (rank->round.size_bytes | (ALIGNMENT_BYTES - 1)) + 1;
	int count = rank->operation_count;

	for (int i = 0; i < rank->plan.ranks; i++)
		count += offers_for(rank, i);
	if (!count)
		return 0;
	fetches->slots = calloc(count, sizeof(*fetches->slots));
	if (!fetches->slots)
		return rank_fail(rank, "out of memory");
	if (rp_alloc(rank->client, count * stride_bytes, &fetches->memory))
		return rank_fail(rank, "cannot get buffers for %d values: %s", count,
				 rp_last_error());
	payload_fill(fetches->memory, count * stride_bytes, rank->plan.seed);
	for (int i = 0; i < count; i++) {
		fetches->slots[i].watcher.ready =
			i < rank->operation_count ? fetch_ready : offer_ready;
		fetches->slots[i].data = (char *)fetches->memory + i * stride_bytes;
	}
	fetches->slot_count = count;
	return 0;
}

static int fetches_prepare(struct rank *rank)
{
	struct fetches *fetches = rank->carrier_state;
	int next = rank->operation_count;

	if (make_slots(rank, fetches))
		return -1;
	for (int i = 0; i < rank->plan.ranks; i++) {
		for (int left = offers_for(rank, i); left; left--) {
			struct slot *slot = &fetches->slots[next++];

			slot->peer = &rank->peers[i];
			if (offer_next(rank, slot))
				return -1;
		}
	}
	return 0;
}

static void fetches_end_round(struct rank *rank)
{
	struct fetches *fetches = rank->carrier_state;

	for (int i = 0; i < fetches->slot_count; i++)
		rp_transfer_cancel(fetches->slots[i].transfer);
	for (int i = 0; i < fetches->slot_count; i++)
		close_transfer(&fetches->slots[i]);
	rp_free(rank->client, fetches->memory);
	free(fetches->slots);
	*fetches = (struct fetches){ .producer = fetches->producer };
}

static int fetches_open(struct rank *rank)
{
	struct fetches *fetches = calloc(1, sizeof(*fetches));

	if (!fetches)
		return rank_fail(rank, "out of memory");
	rank->carrier_state = fetches;
	if (rp_producer_open(rank->client, rank->port, NULL, &fetches->producer))
		return rank_fail_to(rank, "open a producer");
	return 0;
}

static void fetches_close(struct rank *rank)
{
	struct fetches *fetches = rank->carrier_state;

	fetches_end_round(rank);
	rp_producer_close(fetches->producer);
	free(fetches);
}

const struct carrier carrier_fetches = {
	.open = fetches_open,
	.prepare = fetches_prepare,
	.end_round = fetches_end_round,
	.start = fetches_start,
	.close = fetches_close,
};
