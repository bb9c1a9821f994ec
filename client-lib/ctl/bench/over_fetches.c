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
struct berth {
	struct watcher watcher;
	struct rp_transfer *transfer;
	struct peer *peer;
	void *data;
};

struct fetches {
	struct rp_producer *producer;
	void *memory;
	struct berth *berths; /* one for each of the rank's operations; then those for offers */
	int berth_count;
};

static void format_key(char key[KEY_BYTES], int consumer, uint64_t sequence)
{
	snprintf(key, KEY_BYTES, "%d.%" PRIu64, consumer, sequence);
}

static void vacate(struct berth *berth)
{
	rp_transfer_close(berth->transfer);
	berth->transfer = NULL;
}

static int offer_next(struct rank *rank, struct berth *berth)
{
	const struct rp_value value = { sizeof(value), .data = berth->data,
					.length = rank->round.size_bytes };
	struct fetches *fetches = rank->carriage;
	uint64_t sequence = berth->peer->served++;
	char key[KEY_BYTES];

	format_key(key, berth->peer->number, sequence);
	rank_fill(rank, berth->data, berth->peer, sequence);
	if (rp_offer(fetches->producer, rank->round_number, key, &value, NULL, &berth->transfer) ||
	    rp_transfer_watch(berth->transfer, RP_END, berth))
		return rank_fail_to(rank, "offer a value");
	return 0;
}

static int offer_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct berth *berth = (struct berth *)watcher;
	int err = rp_transfer_wait(berth->transfer, NULL, 0);

	(void)events;
	if (err)
		return err == -EAGAIN ? 0 : rank_fail_with(rank, berth->peer);
	vacate(berth);
	return offer_next(rank, berth);
}

static int fetch_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct berth *berth = (struct berth *)watcher;
	struct fetches *fetches = rank->carriage;
	struct operation *operation = &rank->operations[berth - fetches->berths];
	struct rp_value value = { .size = sizeof(value) };
	int err = rp_transfer_wait(berth->transfer, &value, 0);

	(void)events;
	if (err)
		return err == -EAGAIN ? 0 : rank_fail_with(rank, operation->peer);
	if (rank_take(rank, operation->peer, operation->sequence, false, berth->data, value.length))
		return -1;
	rank_finish(rank, operation);
	vacate(berth);
	return 0;
}

static int fetches_start(struct rank *rank, struct operation *operation)
{
	struct fetches *fetches = rank->carriage;
	struct berth *berth = &fetches->berths[operation - rank->operations];
	const struct rp_fetch_options options = { sizeof(options), .data = berth->data,
						  .capacity = rank->round.size_bytes };
	char key[KEY_BYTES];

	format_key(key, rank->number, operation->sequence);
	if (rp_fetch_start(rank->client, operation->peer->address, rank->round_number, key,
			   &options, &berth->transfer) ||
	    rp_transfer_watch(berth->transfer, RP_IN, berth))
		return rank_fail_with(rank, operation->peer);
	return 0;
}

/* Its share of the consumer's depth, and one more to stand in while a berth is refilled. */
static int offers_for(const struct rank *rank, int consumer)
{
	int producers;

	if (!plan_aims(&rank->plan, consumer, rank->number))
		return 0;
	producers = plan_targets(&rank->plan, consumer);
	return (rank->round.depth + producers - 1) / producers + 1;
}

static int make_berths(struct rank *rank, struct fetches *fetches)
{
	size_t pitch = (rank->round.size_bytes | (ALIGNMENT_BYTES - 1)) + 1;
	int count = rank->operation_count;

	for (int i = 0; i < rank->plan.ranks; i++)
		count += offers_for(rank, i);
	if (!count)
		return 0;
	fetches->berths = calloc(count, sizeof(*fetches->berths));
	if (!fetches->berths)
		return rank_fail(rank, "out of memory");
	if (rp_alloc(rank->client, count * pitch, &fetches->memory))
		return rank_fail(rank, "cannot get buffers for %d values: %s", count,
				 rp_last_error());
	payload_fill(fetches->memory, count * pitch, rank->plan.seed);
	for (int i = 0; i < count; i++) {
		fetches->berths[i].watcher.ready =
			i < rank->operation_count ? fetch_ready : offer_ready;
		fetches->berths[i].data = (char *)fetches->memory + i * pitch;
	}
	fetches->berth_count = count;
	return 0;
}

static int fetches_prepare(struct rank *rank)
{
	struct fetches *fetches = rank->carriage;
	int next = rank->operation_count;

	if (make_berths(rank, fetches))
		return -1;
	for (int i = 0; i < rank->plan.ranks; i++) {
		for (int left = offers_for(rank, i); left; left--) {
			struct berth *berth = &fetches->berths[next++];

			berth->peer = &rank->peers[i];
			if (offer_next(rank, berth))
				return -1;
		}
	}
	return 0;
}

static void fetches_tidy(struct rank *rank)
{
	struct fetches *fetches = rank->carriage;

	for (int i = 0; i < fetches->berth_count; i++)
		rp_transfer_cancel(fetches->berths[i].transfer);
	for (int i = 0; i < fetches->berth_count; i++)
		vacate(&fetches->berths[i]);
	rp_free(rank->client, fetches->memory);
	free(fetches->berths);
	*fetches = (struct fetches){ .producer = fetches->producer };
}

static int fetches_open(struct rank *rank)
{
	struct fetches *fetches = calloc(1, sizeof(*fetches));

	if (!fetches)
		return rank_fail(rank, "out of memory");
	rank->carriage = fetches;
	if (rp_producer_open(rank->client, rank->port, NULL, &fetches->producer))
		return rank_fail_to(rank, "open a producer");
	return 0;
}

static void fetches_close(struct rank *rank)
{
	struct fetches *fetches = rank->carriage;

	fetches_tidy(rank);
	rp_producer_close(fetches->producer);
	free(fetches);
}

const struct carrier carrier_fetches = {
	.open = fetches_open,
	.prepare = fetches_prepare,
	.tidy = fetches_tidy,
	.start = fetches_start,
	.close = fetches_close,
};
