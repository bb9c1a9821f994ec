#include "ctl/fabric_trips.h"

#include <ringpost.h>
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "ctl/command.h"

#define REPLY_TIMEOUT_MS 20000

struct trips {
	struct rp_client *client;
	struct rp_channel *channel;
	unsigned char pattern[RP_PATTERN_BYTES];
	uint64_t samples_ns[RP_FABRIC_ROUNDS_MAX];
};

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

struct trips *trips_open(const char *socket, const char *address)
{
	struct trips *trips = calloc(1, sizeof(*trips));

	if (!trips) {
		fail("out of memory");
		return NULL;
	}
	rp_pattern_fill(trips->pattern);
	if (rp_connect(socket, &trips->client) ||
	    rp_open(trips->client, address, NULL, REPLY_TIMEOUT_MS, &trips->channel)) {
		fail("cannot open a channel to the other daemon's echo: %s", rp_last_error());
		trips_close(trips);
		return NULL;
	}
	return trips;
}

json_t *trips_measure(struct trips *trips, struct rp_fabric_step step)
{
	uint64_t time_ns = step.time_ms * NS_PER_MS, start_ns = clock_ns();
	uint64_t warm_ns = start_ns + time_ns / RP_FABRIC_WARM_UP_DIVISOR;
	uint64_t end_ns = warm_ns + time_ns;
	struct rp_round_trips summary;
	json_int_t wrong = 0;
	size_t count = 0;

	for (uint32_t round = 0; !count || (count < RP_FABRIC_ROUNDS_MAX && start_ns < end_ns);
	     round++) {
		const unsigned char *payload = trips->pattern + rp_pattern_offset(round);
		struct rp_message answer;
		uint64_t now_ns;

		if (rp_send(trips->channel, 0, payload, step.bytes, REPLY_TIMEOUT_MS) ||
		    rp_recv(trips->channel, &answer, REPLY_TIMEOUT_MS)) {
			fail("the other daemon's echo has ended: %s", rp_last_error());
			return NULL;
		}
		wrong += answer.length != step.bytes ||
			 memcmp(answer.data, payload, step.bytes) != 0;
		rp_release(trips->channel);
		now_ns = clock_ns();
		if (round && start_ns >= warm_ns)
			trips->samples_ns[count++] = now_ns - start_ns;
		start_ns = now_ns;
	}
	summary = rp_summarise(trips->samples_ns, count);
	return json_pack("{sI sI sI sI sI si sI}", "rounds", (json_int_t)summary.rounds, "min_ns",
			 (json_int_t)summary.min_ns, "p50_ns", (json_int_t)summary.p50_ns, "p99_ns",
			 (json_int_t)summary.p99_ns, "mean_ns", (json_int_t)summary.mean_ns, "late",
			 0, "wrong", wrong);
}

void trips_close(struct trips *trips)
{
	if (trips)
		rp_disconnect(trips->client);
	free(trips);
}
