/*
 * One user who floods the daemons.
 *
 *   flood UID KIND COUNT SECONDS NEAR FAR
 *
 * It makes COUNT objects of that kind, keeps them busy for SECONDS, and exits without closing any.
 * NEAR and FAR are the sockets of two daemons, or the same one twice.
 */
#include <errno.h>
#include <ringpost.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/harness.h"
#include "bench/samples.h"

#define PATIENCE_MS 60000
#define MESSAGE_BYTES 4000
#define KEY_BYTES 32

struct flood {
	const char *near_socket;
	struct rp_client *near, *far;
	char address[300]; /* of the far port */
	size_t count;
	uint64_t length_ns, end_ns;
};

static const char payload[MESSAGE_BYTES];

static int check(int result, const char *what)
{
	if (result < 0)
		die(what, rp_last_error());
	return result;
}

/* Returns whether a call that must not wait has done anything. */
static bool try(int result, const char *what)
{
	return result != -EAGAIN && check(result, what) >= 0;
}

/* The time runs from the first call. */
static bool goes_on(struct flood *flood)
{
	if (!flood->end_ns)
		flood->end_ns = now_ns() + flood->length_ns;
	return now_ns() < flood->end_ns;
}

static void *pointers(size_t count)
{
	return allocate(count * sizeof(void *));
}

static void fan_out(struct flood *flood)
{
	struct rp_subscription **subscriptions = pointers(flood->count);
	struct rp_message message;
	struct rp_topic *topic;

	check(rp_topic_create(flood->far, "flood", NULL, &topic), "making a topic");
	for (size_t i = 0; i < flood->count; i++)
		check(rp_subscribe(flood->near, flood->address, NULL, PATIENCE_MS,
				   &subscriptions[i]),
		      "subscribing");
	while (goes_on(flood)) {
		for (int i = 0; i < 4; i++)
			try(rp_publish(topic, 0, payload, sizeof(payload), 0), "publishing");
		for (size_t i = 0; i < flood->count; i++)
			while (try(rp_subscription_recv(subscriptions[i], &message, NULL, 0),
				   "reading"))
				continue;
	}
}

static struct rp_listener *listen_far(struct flood *flood)
{
	struct rp_listener *listener;

	check(rp_listen(flood->far, "flood", NULL, &listener), "listening");
	return listener;
}

static void start_opens(struct flood *flood, struct rp_channel **channels)
{
	const struct rp_channel_options options = { .size = sizeof(options),
						    .flags = RP_OPEN_ASYNC };

	for (size_t i = 0; i < flood->count; i++)
		check(rp_open(flood->near, flood->address, &options, PATIENCE_MS, &channels[i]),
		      "opening");
}

static void accept_all(struct flood *flood, struct rp_listener *listener,
		       struct rp_channel **channels)
{
	for (size_t i = 0; i < flood->count; i++)
		check(rp_accept(listener, PATIENCE_MS, &channels[i]), "accepting");
}

static void busy_channels(struct flood *flood)
{
	struct rp_channel **opened = pointers(flood->count), **accepted = pointers(flood->count);
	struct rp_listener *listener = listen_far(flood);
	struct rp_message message;

	start_opens(flood, opened);
	accept_all(flood, listener, accepted);
	while (goes_on(flood))
		for (size_t i = 0; i < flood->count; i++) {
			try(rp_send(opened[i], 0, payload, 1000, 0), "sending");
			while (try(rp_recv(accepted[i], &message, 0), "receiving"))
				continue;
		}
}

/* The opens wait for their listener, and half of them are still in its backlog when it goes. */
static void churn_channels(struct flood *flood)
{
	struct rp_channel **opened = pointers(flood->count), *accepted;

	while (goes_on(flood)) {
		struct rp_listener *listener;

		start_opens(flood, opened);
		listener = listen_far(flood);
		for (size_t i = 0; i < flood->count / 2; i++) {
			check(rp_accept(listener, PATIENCE_MS, &accepted), "accepting");
			rp_close(accepted);
		}
		rp_unlisten(listener);
		for (size_t i = 0; i < flood->count; i++)
			rp_close(opened[i]);
	}
}

static void churn_buffers(struct flood *flood)
{
	void **buffers = pointers(flood->count), *large;

	while (goes_on(flood)) {
		for (size_t i = 0; i < flood->count; i++)
			check(rp_alloc(flood->near, 65536, &buffers[i]), "allocating");
		check(rp_alloc(flood->near, 64 << 20, &large), "allocating");
		rp_free(flood->near, large);
		for (size_t i = 0; i < flood->count; i++)
			rp_free(flood->near, buffers[i]);
	}
}

/* @count is in GiB. Each is freed before the daemon has given it many pages. */
static void churn_huge_buffer(struct flood *flood)
{
	void *buffer;

	while (goes_on(flood)) {
		check(rp_alloc(flood->near, flood->count << 30, &buffer), "allocating");
		rp_free(flood->near, buffer);
	}
}

static struct rp_producer *produce_far(struct flood *flood)
{
	struct rp_producer *producer;

	check(rp_producer_open(flood->far, "flood", NULL, &producer), "opening a producer");
	return producer;
}

static void start_offers(struct flood *flood, struct rp_producer *producer, uint64_t scope,
			 struct rp_transfer **offers)
{
	const struct rp_offer_options options = { .size = sizeof(options),
						  .flags = RP_TRANSFER_ASYNC };
	const struct rp_value value = { .size = sizeof(value), .flags = RP_VALUE_NONE };
	char key[KEY_BYTES];

	for (size_t i = 0; i < flood->count; i++) {
		snprintf(key, sizeof(key), "%zu", i);
		check(rp_offer(producer, scope, key, &value, &options, &offers[i]), "offering");
	}
}

/* With an @end_ns, they all expire at about that time. */
static void start_fetches(struct flood *flood, uint64_t scope, uint64_t end_ns,
			  struct rp_transfer **fetches)
{
	struct rp_fetch_options options = { .size = sizeof(options), .flags = RP_TRANSFER_ASYNC };
	char key[KEY_BYTES];

	for (size_t i = 0; i < flood->count; i++) {
		uint64_t at_ns = now_ns();

		if (end_ns)
			options.deadline_ms = 1 + (at_ns < end_ns ? (end_ns - at_ns) / 1000000 : 0);
		snprintf(key, sizeof(key), "%zu", i);
		check(rp_fetch_start(flood->near, flood->address, scope, key, &options,
				     &fetches[i]),
		      "fetching");
	}
}

static void finish_all(struct flood *flood, struct rp_transfer **transfers, int expected)
{
	for (size_t i = 0; i < flood->count; i++) {
		struct rp_value value = { .size = sizeof(value) };
		int result = rp_transfer_wait(transfers[i], &value, PATIENCE_MS);

		if (result != expected)
			die("awaiting a transfer", result ? rp_last_error() : "it has succeeded");
		rp_transfer_close(transfers[i]);
	}
}

static void small_values(struct flood *flood)
{
	struct rp_transfer **offers = pointers(flood->count), **fetches = pointers(flood->count);
	struct rp_producer *producer = produce_far(flood);

	for (uint64_t scope = 1; goes_on(flood); scope++) {
		start_fetches(flood, scope, 0, fetches);
		start_offers(flood, producer, scope, offers);
		finish_all(flood, fetches, 0);
		finish_all(flood, offers, 0);
	}
}

static void close_scopes(struct flood *flood)
{
	struct rp_transfer **fetches = pointers(flood->count);
	struct rp_producer *producer = produce_far(flood);

	for (uint64_t scope = 1; goes_on(flood); scope++) {
		start_fetches(flood, scope, 0, fetches);
		check(rp_scope_close(producer, scope), "closing a scope");
		finish_all(flood, fetches, -ESTALE);
	}
}

static void expire(struct flood *flood)
{
	struct rp_transfer **fetches = pointers(flood->count);

	produce_far(flood);
	start_fetches(flood, 1, now_ns() + flood->length_ns, fetches);
	finish_all(flood, fetches, -ETIME);
}

/* Exiting is the flood. */
static void die_laden(struct flood *flood)
{
	struct rp_transfer **transfers = pointers(flood->count);
	struct rp_producer *producer = produce_far(flood);
	struct rp_listener *listener;
	char port[KEY_BYTES];

	start_offers(flood, producer, 1, transfers);
	start_fetches(flood, 2, 0, transfers);
	for (size_t i = 0; i < flood->count / 10; i++) {
		snprintf(port, sizeof(port), "port-%zu", i);
		check(rp_listen(flood->near, port, NULL, &listener), "listening");
		check(rp_listen(flood->far, port + 1, NULL, &listener), "listening");
	}
}

/* @count is in MiB. */
static void large_values(struct flood *flood)
{
	struct rp_value value = { .size = sizeof(value), .length = flood->count << 20 };
	struct rp_fetch_options options = { .size = sizeof(options), .capacity = value.length };
	struct rp_producer *producer = produce_far(flood);
	void *source;

	check(rp_alloc(flood->far, value.length, &source), "allocating");
	check(rp_alloc(flood->near, value.length, &options.data), "allocating");
	value.data = source;
	for (uint64_t scope = 1; goes_on(flood); scope++) {
		struct rp_value fetched = { .size = sizeof(fetched) };
		struct rp_transfer *offer;

		check(rp_offer(producer, scope, "large", &value, NULL, &offer), "offering");
		check(rp_fetch(flood->near, flood->address, scope, "large", &options, &fetched,
			       PATIENCE_MS),
		      "fetching");
		check(rp_transfer_wait(offer, NULL, PATIENCE_MS), "awaiting an offer");
		rp_transfer_close(offer);
	}
}

static void connect_all(struct flood *flood, struct rp_client **clients)
{
	for (size_t i = 0; i < flood->count; i++)
		check(rp_connect(flood->near_socket, &clients[i]), "connecting");
}

static void many_clients(struct flood *flood)
{
	const struct rp_fetch_options options = { .size = sizeof(options),
						  .flags = RP_TRANSFER_ASYNC };
	struct rp_transfer **fetches = pointers(flood->count);
	struct rp_client **clients = pointers(flood->count);

	produce_far(flood);
	connect_all(flood, clients);
	while (goes_on(flood)) {
		for (size_t i = 0; i < flood->count; i++)
			check(rp_fetch_start(clients[i], flood->address, 1, "none", &options,
					     &fetches[i]),
			      "fetching");
		for (size_t i = 0; i < flood->count; i++)
			rp_transfer_close(fetches[i]);
	}
}

static void churn_clients(struct flood *flood)
{
	struct rp_client **clients = pointers(flood->count);

	while (goes_on(flood)) {
		connect_all(flood, clients);
		for (size_t i = 0; i < flood->count; i++)
			rp_disconnect(clients[i]);
	}
}

/* Holds channels, for somebody else to ask about, until its standard input ends. */
static void hold_channels(struct flood *flood)
{
	struct rp_channel **channels = pointers(flood->count);
	struct rp_listener *listener = listen_far(flood);

	start_opens(flood, channels);
	accept_all(flood, listener, channels);
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(struct flood *flood);
	} kinds[] = {
		{ "fan-out", fan_out },
		{ "busy-channels", busy_channels },
		{ "open-close", churn_channels },
		{ "alloc-free", churn_buffers },
		{ "huge-buffer", churn_huge_buffer },
		{ "small-values", small_values },
		{ "scope-closes", close_scopes },
		{ "expiry", expire },
		{ "death", die_laden },
		{ "large-values", large_values },
		{ "many-clients", many_clients },
		{ "connects", churn_clients },
		{ "hold", hold_channels },
	};
	struct flood flood = { 0 };

	if (argc != 7)
		die("usage", "UID KIND COUNT SECONDS NEAR FAR");
	/* Only now, since another user may be unable to load the library from the build tree. */
	if (setuid((uid_t)strtoul(argv[1], NULL, 10)) != 0)
		die("changing user", strerror(errno));
	flood.count = strtoul(argv[3], NULL, 10);
	flood.length_ns = (uint64_t)(strtod(argv[4], NULL) * 1e9);
	flood.near_socket = argv[5];
	check(rp_connect(argv[5], &flood.near), "connecting");
	check(rp_connect(argv[6], &flood.far), "connecting");
	snprintf(flood.address, sizeof(flood.address), "%s/flood", rp_node_name(flood.far));
	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
		if (strcmp(argv[2], kinds[i].name) == 0) {
			kinds[i].run(&flood);
			_exit(0);
		}
	die(argv[2], "no such kind of flood");
}
