/*
 * The demo's two apps. One sends numbered messages and times them; the other checks every byte,
 * and answers those that ask for it.
 */
#include <errno.h>
#include <inttypes.h>
#include <ringpost.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/samples.h"

#define PATIENCE_MS 60000
#define PHASE_NS UINT64_C(1000000000)
#define SMALL_BYTES 64
#define LARGE_BYTES ((size_t)256 * 1024)
#define ROUND_TRIPS 10000

enum {
	TAG_DATA,
	TAG_PING
};

struct stream {
	struct rp_channel *channel;
	uint64_t count; /* of the messages that went from the opener to the listener */
	uint64_t words[LARGE_BYTES / sizeof(uint64_t)];
};

static void check(int err)
{
	if (err >= 0)
		return;
	fprintf(stderr, "stream: %s\n", rp_last_error());
	exit(1);
}

static uint64_t word_of(uint64_t number, size_t index)
{
	return number * UINT64_C(0x9e3779b97f4a7c15) + index;
}

static void verify(const struct rp_message *message, uint64_t number)
{
	const uint64_t *words = message->data;
	bool intact = message->length == SMALL_BYTES || message->length == LARGE_BYTES;

	for (size_t i = 0; intact && i < message->length / sizeof(*words); i++)
		intact = words[i] == word_of(number, i);
	if (intact)
		return;
	fprintf(stderr, "stream: message %" PRIu64 " is lost or damaged\n", number);
	exit(1);
}

static void send_next(struct stream *stream, uint32_t tag, size_t length)
{
	for (size_t i = 0; i < length / sizeof(uint64_t); i++)
		stream->words[i] = word_of(stream->count, i);
	check(rp_send(stream->channel, tag, stream->words, length, PATIENCE_MS));
	stream->count++;
}

/* Returns messages per second, counted until the last one has been read. */
static double measure_rate(struct stream *stream, size_t length, int between_clocks)
{
	uint64_t first = stream->count, start_ns = now_ns();

	while (now_ns() - start_ns < PHASE_NS)
		for (int i = 0; i < between_clocks; i++)
			send_next(stream, TAG_DATA, length);
	check(rp_flush(stream->channel, RP_CONSUMED, PATIENCE_MS));
	return (double)(stream->count - first) * 1e9 / (double)(now_ns() - start_ns);
}

static double measure_round_trip_us(struct stream *stream)
{
	uint64_t samples[ROUND_TRIPS], start_ns = now_ns();
	size_t count = 0;

	do {
		uint64_t sent_ns = now_ns();
		struct rp_message reply;

		send_next(stream, TAG_PING, SMALL_BYTES);
		check(rp_recv(stream->channel, &reply, PATIENCE_MS));
		samples[count++] = now_ns() - sent_ns;
		verify(&reply, stream->count - 1);
	} while (count < ROUND_TRIPS && now_ns() - start_ns < PHASE_NS);
	return (double)percentile(samples, count, 50) / 1e3;
}

static void run_sender(struct rp_client *client, const char *address, struct stream *stream)
{
	struct rp_message end;
	double small, large, round_trip_us;

	check(rp_open(client, address, NULL, PATIENCE_MS, &stream->channel));
	small = measure_rate(stream, SMALL_BYTES, 1024);
	large = measure_rate(stream, LARGE_BYTES, 1);
	round_trip_us = measure_round_trip_us(stream);

	/* The listener closes cleanly only if it found nothing wrong. */
	check(rp_shutdown(stream->channel));
	if (rp_recv(stream->channel, &end, PATIENCE_MS) != -ESHUTDOWN)
		check(-EPROTO);

	printf("Messages:   %" PRIu64 " sent, and every byte verified\n", stream->count);
	printf("Rate:       %.0f messages/s of %d bytes\n", small, SMALL_BYTES);
	printf("Bandwidth:  %.1f MB/s in messages of %zu KiB\n", large * LARGE_BYTES / 1e6,
	       LARGE_BYTES / 1024);
	printf("Latency:    %.1f us for a round trip (median)\n", round_trip_us);
}

static void run_listener(struct rp_client *client, const char *port, struct stream *stream)
{
	struct rp_listener *listener;
	struct rp_message message;
	int err;

	check(rp_listen(client, port, NULL, &listener));
	check(rp_accept(listener, PATIENCE_MS, &stream->channel));
	while ((err = rp_recv(stream->channel, &message, PATIENCE_MS)) == 0) {
		verify(&message, stream->count++);
		if (message.tag == TAG_PING)
			check(rp_send(stream->channel, TAG_PING, message.data, message.length,
				      PATIENCE_MS));
	}
	if (err != -ESHUTDOWN)
		check(err);
}

int main(int argc, char **argv)
{
	bool sends = argc == 3 && strcmp(argv[1], "send") == 0;
	struct stream stream = { 0 };
	struct rp_client *client;

	if (!sends && (argc != 3 || strcmp(argv[1], "serve") != 0)) {
		fputs("usage: stream serve PORT | stream send ADDRESS\n", stderr);
		return 2;
	}
	check(rp_connect(NULL, &client));
	if (sends)
		run_sender(client, argv[2], &stream);
	else
		run_listener(client, argv[2], &stream);
	rp_disconnect(client);
	return 0;
}
