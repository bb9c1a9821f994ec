/* Each page is a standing offer, and is fetched with RP_TRANSFER_ASYNC. */
#include <errno.h>
#include <ringpost.h>
#include <stdio.h>
#include <string.h>

#include "bench/pages.h"

#define STATUS_DONE 1

static struct rp_client *client;
static struct rp_transfer *transfers[PAGE_COUNT];
static char keys[PAGE_COUNT][8], address[512];
static char *pages;

static void check(int err, const char *what)
{
	if (err)
		die(what, rp_last_error());
}

void *pages_open(const struct job *job)
{
	void *data;

	check(rp_connect(NULL, &client), "connecting");
	check(rp_alloc(client, PAGE_COUNT * job->message_bytes, &data), "allocating");
	for (unsigned int i = 0; i < PAGE_COUNT; i++)
		snprintf(keys[i], sizeof(keys[i]), "%u", i);
	snprintf(address, sizeof(address), "%s/%s", job->node, basename(job->directory));
	pages = data;
	return data;
}

void pages_serve(const struct job *job)
{
	struct rp_offer_options options = { sizeof(options), .fetches = UINT32_MAX };
	struct rp_value value = { sizeof(value), .length = job->message_bytes };
	struct rp_producer *producer;

	check(rp_producer_open(client, basename(job->directory), NULL, &producer), "listening");
	for (size_t i = 0; i < PAGE_COUNT; i++) {
		value.data = pages + i * job->message_bytes;
		check(rp_offer(producer, 0, keys[i], &value, &options, &transfers[i]), "offering");
	}
	check(rp_transfer_wait(transfers[0], NULL, -1) != -ECONNABORTED, "waiting");
	rp_disconnect(client);
}

void pages_fetch(const struct job *job)
{
	struct rp_fetch_options options = { sizeof(options), RP_TRANSFER_ASYNC,
					    .capacity = job->message_bytes };

	for (size_t i = 0; i < PAGE_COUNT; i++) {
		options.data = pages + i * job->message_bytes;
		check(rp_fetch_start(client, address, 0, keys[i], &options, &transfers[i]),
		      "starting a fetch");
	}
	for (size_t i = 0; i < PAGE_COUNT; i++) {
		check(rp_transfer_wait(transfers[i], NULL, -1), "fetching");
		rp_transfer_close(transfers[i]);
	}
}

void pages_finish(const struct job *job)
{
	(void)job;
	check(rp_scope_abort(client, &(const char *){ address }, 1, 0, STATUS_DONE, -1), "ending");
	rp_disconnect(client);
}
