/*
 * The work of harness.c, with its arguments and its output, done as calls. Every call is answered
 * with a message of its own size, and both sides check what they get.
 */
#include <ringpost.h>
#include <stdio.h>
#include <string.h>

#include "bench/harness.h"
#include "bench/samples.h"

#define MESSAGE_WORDS 8
#define FILLER UINT64_C(0x0123456789abcdef)
#define MAX_SAMPLES ((size_t)1 << 22)
/* Enough to cover the route's round trip at full speed. */
#define OUTSTANDING_IN_A_NODE 1024
#define OUTSTANDING_ON_A_LINK 16384
#define CALLS_PER_CLOCK 1024

enum {
	ANSWER,
	STOP
};

struct side {
	struct rp_caller *caller;
	uint64_t message[MESSAGE_WORDS]; /* its number, and filler */
	uint64_t sent, received;
	bool local, stopped;
};

static void check(int result, const char *what)
{
	if (result < 0)
		die(what, rp_last_error());
}

static void inspect(struct side *side, const uint64_t *message, size_t length)
{
	if (length != sizeof(side->message) || message[0] != side->received++ ||
	    message[MESSAGE_WORDS - 1] != FILLER)
		die("receiving", "a message is lost or damaged");
}

static int32_t answer(void *context, struct rp_incoming *request)
{
	struct side *side = context;

	inspect(side, request->data, request->length);
	side->message[0] = side->sent++;
	side->stopped = request->handler == STOP;
	check(rp_reply(request, 0, side->message, sizeof(side->message)), "replying");
	return 0;
}

static void serve(struct side *side, struct rp_client *client, const char *port)
{
	struct rp_server *server;

	check(rp_serve(client, port, NULL, &server), "serving");
	check(rp_handle(server, ANSWER, answer, side), "serving");
	check(rp_handle(server, STOP, answer, side), "serving");
	while (!side->stopped)
		check(rp_dispatch(server, -1), "dispatching");
	check(rp_unserve(server, -1), "closing");
}

static void call(struct side *side, uint32_t handler)
{
	struct rp_result result;

	side->message[0] = side->sent++;
	check(rp_call(side->caller, handler, side->message, sizeof(side->message), NULL, &result,
		      -1),
	      "calling");
	inspect(side, result.data, result.length);
}

static void collect(struct side *side)
{
	struct rp_result result;

	check(rp_call_next(side->caller, RP_ANY_GROUP, &result, -1), "collecting");
	check(result.error, "calling");
	inspect(side, result.data, result.length);
}

/* Returns calls per second. The clock stops when the last one has been collected. */
static double stream(struct side *side, uint64_t duration_ns)
{
	uint64_t outstanding = side->local ? OUTSTANDING_IN_A_NODE : OUTSTANDING_ON_A_LINK;
	uint64_t first = side->sent, start_ns = now_ns();

	do {
		for (int i = 0; i < CALLS_PER_CLOCK; i++) {
			if (side->sent - side->received == outstanding)
				collect(side);
			side->message[0] = side->sent++;
			check(rp_call_start(side->caller, ANSWER, side->message,
					    sizeof(side->message), NULL),
			      "calling");
		}
	} while (now_ns() - start_ns < duration_ns);
	while (side->received < side->sent)
		collect(side);
	return (double)(side->sent - first) * 1e9 / (double)(now_ns() - start_ns);
}

/* Returns the median in microseconds. */
static double ping(struct side *side, uint64_t duration_ns)
{
	/* Within a node, reading the clock would be a good part of one round trip. */
	unsigned int batch = side->local ? 16 : 1;
	uint64_t *samples = reallocarray(NULL, MAX_SAMPLES, sizeof(*samples));
	uint64_t start_ns = now_ns(), sent_ns, median_ns;
	size_t count = 0;

	if (!samples)
		die("allocating", "no room for the samples");
	do {
		sent_ns = now_ns();
		for (unsigned int i = 0; i < batch; i++)
			call(side, ANSWER);
		samples[count++] = now_ns() - sent_ns;
	} while (sent_ns - start_ns < duration_ns && count < MAX_SAMPLES);
	median_ns = percentile(samples, count, 50);
	free(samples);
	return (double)median_ns / batch / 1e3;
}

/* A quarter as long again goes first, as a warm-up. */
static void drive(struct side *side, const char *pattern, uint64_t duration_ns)
{
	call(side, ANSWER);
	if (strcmp(pattern, "stream") == 0) {
		stream(side, duration_ns / 4);
		printf("{\"rate\": %.1f}\n", stream(side, duration_ns));
	} else if (strcmp(pattern, "ping") == 0) {
		ping(side, duration_ns / 4);
		printf("{\"p50\": %.4f}\n", ping(side, duration_ns));
	} else {
		die(pattern, "the patterns are serve, stream and ping");
	}
	call(side, STOP);
}

int main(int argc, char **argv)
{
	struct side side = { 0 };
	struct rp_client *client;
	char address[512];

	if (argc != 7 || strtoul(argv[3], NULL, 10) != sizeof(side.message))
		die("usage", "PATTERN ROUTE 64 SECONDS DIRECTORY NODE");
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		side.message[i] = FILLER;
	check(rp_connect(NULL, &client), "connecting");
	if (strcmp(argv[1], "serve") == 0) {
		serve(&side, client, basename(argv[5]));
	} else {
		snprintf(address, sizeof(address), "%s/%s", argv[6], basename(argv[5]));
		check(rp_caller_open(client, address, NULL, -1, &side.caller), "opening");
		side.local = strcmp(argv[2], "shm") == 0;
		drive(&side, argv[1], (uint64_t)(strtod(argv[4], NULL) * 1e9));
	}
	rp_disconnect(client);
	return 0;
}
