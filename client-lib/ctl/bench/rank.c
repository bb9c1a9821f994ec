#include "ctl/bench/rank.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/bench/cpu.h"
#include "ctl/bench/payload.h"
#include "ctl/bench/random.h"

#define DATA_SUFFIX ".data"

int rank_fail(struct rank *rank, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!*rank->cause)
		vsnprintf(rank->cause, sizeof(rank->cause), format, arguments);
	va_end(arguments);
	return -1;
}

int rank_fail_to(struct rank *rank, const char *action)
{
	return rank_fail(rank, "cannot %s: %s", action, rp_last_error());
}

int rank_fail_with(struct rank *rank, const struct peer *peer)
{
	return rank_fail(rank, "the traffic with node %s failed: %s", peer->node, rp_last_error());
}

static int add_peer(struct rank *rank, int number, json_t *entry)
{
	struct peer *peer = &rank->peers[number];
	const char *port;

	*peer = (struct peer){ .number = number, .target = -1 };
	if (json_unpack(entry, "[ss]", &peer->node, &port))
		return rank_fail(rank, "the director's list of nodes makes no sense");
	snprintf(peer->address, sizeof(peer->address), "%s/%s" DATA_SUFFIX, peer->node, port);
	if (number == rank->number)
		snprintf(rank->port, sizeof(rank->port), "%s" DATA_SUFFIX, port);
	if (plan_has_target(&rank->plan, rank->number, number)) {
		peer->target = rank->target_count++;
		rank->targets[peer->target] = peer;
	}
	return 0;
}

int rank_open(struct rank *rank, int number, json_t *peers, const struct carrier *carrier)
{
	rank->number = number;
	rank->peers = calloc(rank->plan.ranks, sizeof(*rank->peers));
	rank->targets = calloc(rank->plan.ranks, sizeof(struct peer *));
	if (!rank->peers || !rank->targets)
		return rank_fail(rank, "out of memory");
	for (int i = 0; i < rank->plan.ranks; i++)
		if (add_peer(rank, i, json_array_get(peers, i)))
			return -1;
	rank->carrier = carrier;
	return rank->carrier->open(rank);
}

static int prepare_payload(struct rank *rank)
{
	size_t size_bytes = rank->round.size_bytes;

	free(rank->payload);
	rank->payload = malloc(size_bytes + 1);
	if (!rank->payload)
		return rank_fail(rank, "out of memory for a payload of %zu bytes", size_bytes);
	/* Untouched memory is all one page of zeros, which would flatter every copy. */
	payload_fill(rank->payload, size_bytes, rank->plan.seed);
	return 0;
}

static int prepare_operations(struct rank *rank)
{
	free(rank->operations);
	rank->free_operations = NULL;
	rank->operation_count = rank->target_count ? rank->round.depth : 0;
	rank->operations = calloc(rank->operation_count + 1, sizeof(*rank->operations));
	if (!rank->operations)
		return rank_fail(rank, "out of memory");
	for (int i = rank->operation_count - 1; i >= 0; i--) {
		rank->operations[i].next_free = rank->free_operations;
		rank->free_operations = &rank->operations[i];
	}
	return 0;
}

int rank_prepare(struct rank *rank)
{
	rank->round_number++;
	rank->finished = rank->arrived = rank->verified = 0;
	memset(&rank->latency, 0, sizeof(rank->latency));
	for (int i = 0; i < rank->plan.ranks; i++)
		rank->peers[i].started = rank->peers[i].served = 0;
	if (prepare_operations(rank))
		return -1;
	if (rank->carrier->prepare)
		return rank->carrier->prepare(rank);
	return rank->target_count ? prepare_payload(rank) : 0;
}

void rank_end_round(struct rank *rank)
{
	if (rank->carrier->end_round)
		rank->carrier->end_round(rank);
}

void rank_close(struct rank *rank)
{
	if (rank->carrier_state)
		rank->carrier->close(rank);
	free(rank->payload);
	free(rank->operations);
	free(rank->targets);
	free(rank->peers);
}

/* A payload that is stale, out of order or another flow's has another key. */
static uint64_t key_of(const struct rank *rank, int from, int to, uint64_t sequence)
{
	uint64_t flow = (rank->round_number * RANKS_MAX + from) * RANKS_MAX + to;

	return random_branch(random_branch(rank->plan.seed, flow), sequence);
}

void rank_fill(const struct rank *rank, void *data, const struct peer *peer, uint64_t sequence)
{
	size_t size_bytes = rank->round.size_bytes;

	if (!rank->plan.verify)
		return;
	payload_fill(data, size_bytes, key_of(rank, rank->number, peer->number, sequence));
	if (sequence + 1 == (uint64_t)rank->round.corrupt && size_bytes)
		((unsigned char *)data)[size_bytes - 1] ^= 1;
}

int rank_take(struct rank *rank, const struct peer *peer, uint64_t sequence, bool echo,
	      const void *data, size_t length)
{
	size_t wrong;

	if (length != (size_t)rank->round.size_bytes)
		return rank_fail(rank,
				 "payload %" PRIu64 " from node %s has %zu bytes, not %" PRId64,
				 sequence + 1, peer->node, length, rank->round.size_bytes);
	rank->arrived++;
	if (!rank->plan.verify) {
		payload_touch(data, length);
		return 0;
	}
	wrong = payload_check(data, length,
			      echo ? key_of(rank, rank->number, peer->number, sequence)
				   : key_of(rank, peer->number, rank->number, sequence));
	if (wrong < length)
		return rank_fail(rank,
				 "verification failed: payload %" PRIu64
				 " from node %s is wrong at offset %zu of %zu bytes",
				 sequence + 1, peer->node, wrong, length);
	rank->verified++;
	return 0;
}

void rank_finish(struct rank *rank, struct operation *operation)
{
	if (operation->since_ns != UNTIMED)
		histogram_add(&rank->latency, clock_ns(CLOCK_MONOTONIC) - operation->since_ns);
	rank->finished += operation->covers;
	rank->in_flight -= operation->covers;
	operation->covers = 0;
	operation->next_free = rank->free_operations;
	rank->free_operations = operation;
}
