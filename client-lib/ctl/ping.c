#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "ctl/query.h"

#define WAIT_MAX_S 100
_Static_assert(WAIT_MAX_S < RP_ADMIN_IDLE_S, "the daemon must not hang up first");

struct round_trips {
	uint64_t count;
	double least_ms, most_ms, sum_ms;
};

static void record_reply(struct round_trips *trips, json_t *reply)
{
	const char *node = "", *transport = "";
	double time_ms = json_number_value(json_object_get(reply, "round_trip_ns")) / 1e6;

	json_unpack(reply, "{ssss}", "node", &node, "transport", &transport);
	if (!trips->count || time_ms < trips->least_ms)
		trips->least_ms = time_ms;
	if (time_ms > trips->most_ms)
		trips->most_ms = time_ms;
	trips->sum_ms += time_ms;
	trips->count++;
	printf("reply from %s over %s: seq=%" PRIu64 " time=%.3f ms\n", node, transport,
	       trips->count, time_ms);
	fflush(stdout);
}

static int ping(struct query *query, uint64_t count, int interval_ms)
{
	struct round_trips trips = { 0 };

	while (trips.count < count) {
		int err;

		if (trips.count)
			poll(NULL, 0, interval_ms);
		err = query_try(query);
		if (err == -ETIMEDOUT)
			return fail(
				"no reply from %s within %g s; \"ringpostctl peers %s\" shows the link",
				query->node, query->timeout_ms / 1000.0, query->node);
		if (err)
			return fail("%s", query->cause);
		record_reply(&trips, query->answer);
		json_decref(query->answer);
	}
	if (count > 1)
		printf("%" PRIu64 " replies: min %.3f, mean %.3f, max %.3f ms\n", count,
		       trips.least_ms, trips.sum_ms / (double)count, trips.most_ms);
	return EXIT_SUCCESS;
}

static int run_ping(const struct invocation *invocation)
{
	struct query query = { .socket = invocation->socket,
			       .command = RP_ADMIN_PING,
			       .node = invocation->operand,
			       .timeout_ms = 30000 };
	int interval_ms = 200;
	uint64_t count = 3;

	if (command_count(invocation, "the count", command_option(invocation, "count"), &count) ||
	    command_seconds(invocation, "the interval", command_option(invocation, "interval"),
			    3600, &interval_ms) ||
	    command_seconds(invocation, "the wait", command_option(invocation, "wait"), WAIT_MAX_S,
			    &query.timeout_ms))
		return EXIT_USAGE;
	if (query.timeout_ms == 0)
		return fail_usage(invocation->command, "the wait must be at least 0.001 seconds");
	return ping(&query, count, interval_ms);
}

const struct command command_ping = {
	.name = "ping",
	.operand = "NODE",
	.summary = "Dial a node, and print round trips between the daemons",
	.details = "It stops at the first failure, with the cause.",
	.options = { { "count", 'c', "COUNT", "how many pings to send (3)" },
		     { "interval", 'i', "SECONDS", "the pause between them (0.2)" },
		     { "wait", 'W', "SECONDS", "how long to wait for each reply (30)" } },
	.run = run_ping,
};
