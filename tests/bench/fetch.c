/*
 * Times rp_fetch() of one large value, again and again, each from its call to its return. It takes
 * the arguments of harness.c and prints its figures in the same way.
 */
#include <errno.h>
#include <ringpost.h>
#include <stdio.h>
#include <string.h>

#include "bench/harness.h"
#include "bench/samples.h"

#define PAGE_WORDS 512
#define LEAST_FETCHES 2
#define STATUS_DONE 1

struct side {
	struct rp_client *client;
	uint64_t *words;
	size_t bytes;
};

static void check(int err, const char *what)
{
	if (err)
		die(what, rp_last_error());
}

/* The offer stands until the driver aborts its scope. */
static void serve(struct side *side, const char *port)
{
	struct rp_value value = { sizeof(value), .data = side->words, .length = side->bytes };
	struct rp_offer_options options = { sizeof(options), .fetches = UINT32_MAX };
	struct rp_producer *producer;
	struct rp_transfer *offer;

	for (size_t i = 0; i < side->bytes / sizeof(uint64_t); i++)
		side->words[i] = ~i;
	check(rp_producer_open(side->client, port, NULL, &producer), "listening");
	check(rp_offer(producer, 0, "value", &value, &options, &offer), "offering");
	check(rp_transfer_wait(offer, NULL, -1) != -ECONNABORTED, "waiting");
}

/* Afterwards, and off the clock, it checks one word of each page and spoils it for the next. */
static uint64_t time_fetch_ns(struct side *side, const char *address)
{
	struct rp_fetch_options options = { sizeof(options), .data = side->words,
					    .capacity = side->bytes };
	uint64_t start_ns = now_ns(), end_ns;

	check(rp_fetch(side->client, address, 0, "value", &options, NULL, -1), "fetching");
	end_ns = now_ns();
	for (size_t i = PAGE_WORDS - 1; i < side->bytes / sizeof(uint64_t); i += PAGE_WORDS) {
		if (side->words[i] != ~i)
			die("fetching", "the value is damaged");
		side->words[i] = 0;
	}
	return end_ns - start_ns;
}

/* One fetch goes first, as a warm-up in which the buffers are registered. */
static void drive(struct side *side, const char *address, uint64_t duration_ns)
{
	uint64_t spent_ns = 0;
	unsigned int count;

	time_fetch_ns(side, address);
	for (count = 0; count < LEAST_FETCHES || spent_ns < duration_ns; count++)
		spent_ns += time_fetch_ns(side, address);
	check(rp_scope_abort(side->client, &address, 1, 0, STATUS_DONE, -1), "ending");
	printf("{\"rate\": %.4f, \"messages\": %u}\n", count * 1e9 / (double)spent_ns, count);
}

int main(int argc, char **argv)
{
	struct side side = { 0 };
	char address[512];
	void *data;

	if (argc != 7)
		die("usage", "serve|fetch ROUTE BYTES SECONDS DIRECTORY NODE");
	side.bytes = strtoul(argv[3], NULL, 10);
	check(rp_connect(NULL, &side.client), "connecting");
	check(rp_alloc(side.client, side.bytes, &data), "allocating");
	side.words = data;
	snprintf(address, sizeof(address), "%s/%s", argv[6], basename(argv[5]));
	if (strcmp(argv[1], "serve") == 0)
		serve(&side, basename(argv[5]));
	else
		drive(&side, address, (uint64_t)(strtod(argv[4], NULL) * 1e9));
	rp_disconnect(side.client);
	return 0;
}
