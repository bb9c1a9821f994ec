/* The library's record reader, on a stream whose bytes, head and window another party controls. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "ring/reader.h"

#define RING_BYTES UINT64_C(256)
#define MESSAGE_MOST_BYTES 2000
#define TARGET_BYTES 100

enum action {
	ACTION_APPEND,
	ACTION_RECEIVE,
	ACTION_RECEIVE_INTO,
	ACTION_REST,
	ACTION_MOVE_HEAD,
	ACTION_START_RING,
	ACTIONS
};

/* Ring i has the place i, and is RING_BYTES << i long. */
struct stream {
	struct rp_slot slot;
	struct rp_window window;
	unsigned char *rings[RP_WINDOW_RINGS];
	unsigned char *target;
	struct rp_reader reader;
};

static uint64_t chunk_of(unsigned int ring)
{
	return rp_chunk_id(RP_RECEIVE_AREA + ring * RP_CHUNK_MAX_BYTES, RING_BYTES << ring);
}

static int map(void *context, uint64_t chunk_id, bool writable, unsigned char **base)
{
	struct stream *stream = context;

	expect(!writable);
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		if (chunk_id == chunk_of(i)) {
			*base = stream->rings[i];
			return 0;
		}
	}
	return -EPROTO;
}

static void append(struct stream *stream, struct input *input)
{
	uint64_t head = stream->slot.in.head & ~(RP_WORD_BYTES - 1);

	for (uint64_t words = take_integer(input, 1) % 16; words; words--, head += RP_WORD_BYTES) {
		uint64_t word = htole64(take_integer(input, 8));
		struct rp_file_range span;

		if (rp_window_locate(&stream->window, head, &span) &&
		    span.file_offset % RP_WORD_BYTES == 0)
			memcpy(stream->rings[span.file_offset % RP_AREA_BYTES /
					     RP_CHUNK_MAX_BYTES] +
				       span.file_offset % RP_CHUNK_MAX_BYTES,
			       &word, sizeof(word));
	}
	stream->slot.in.head = head;
}

static void receive(struct stream *stream, bool into)
{
	struct rp_target target = { stream->target, TARGET_BYTES };
	unsigned char copy[MESSAGE_MOST_BYTES];
	struct rp_message message;
	int err = rp_reader_receive(&stream->reader, into ? &target : NULL, &message);

	expect(!err || err == -EAGAIN || err == -EPROTO || (into && err == -ENOBUFS));
	expect(rp_reader_detach(&stream->reader) == 0);
	expect(stream->slot.in.tail <= stream->reader.head);
	if (err)
		return;
	expect(message.length <= (into ? TARGET_BYTES : MESSAGE_MOST_BYTES));
	expect((uintptr_t)message.data % RP_WORD_BYTES == 0);
	memcpy(copy, message.data, message.length);
	expect(memcmp(copy, message.data, message.length) == 0);
}

static void act(struct stream *stream, struct input *input)
{
	enum action action = (enum action)(take_integer(input, 1) % ACTIONS);
	struct rp_ring *ring;

	if (action == ACTION_APPEND) {
		append(stream, input);
	} else if (action == ACTION_REST) {
		rp_reader_release(&stream->reader);
		rp_reader_rest(&stream->reader);
	} else if (action == ACTION_MOVE_HEAD) {
		stream->slot.in.head = take_value(input);
	} else if (action == ACTION_START_RING) {
		ring = &stream->window.rings[take_integer(input, 1) % RP_WINDOW_RINGS];
		ring->start = take_value(input);
		ring->chunk_id = chunk_of(take_integer(input, 1) % RP_WINDOW_RINGS);
		rp_window_publish(&stream->slot.in.window, &stream->window);
	} else {
		receive(stream, action == ACTION_RECEIVE_INTO);
	}
}

/* A whole message, and then one in two fragments. */
void fuzz_make_seeds(const char *directory)
{
	const uint64_t words[] = {
		rp_record_encode((struct rp_record){ 5, RP_KIND_MESSAGE, 0, 1 }),
		0,
		rp_record_encode((struct rp_record){ 16, RP_KIND_MESSAGE, RP_RECORD_FIRST, 2 }),
		htole64(11),
		0,
		rp_record_encode((struct rp_record){ 3, RP_KIND_MESSAGE, RP_RECORD_MORE, 2 }),
		0,
	};
	unsigned char seed[sizeof(words) + 4] = { ACTION_APPEND, sizeof(words) / RP_WORD_BYTES };

	memcpy(seed + 2, words, sizeof(words));
	seed[sizeof(seed) - 2] = ACTION_RECEIVE;
	seed[sizeof(seed) - 1] = ACTION_RECEIVE_INTO;
	seed_write(directory, "messages", seed, sizeof(seed));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct rp_end_ops ops = { .map = map };
	struct stream stream = { .window = { { { RP_STREAM_ORIGIN, chunk_of(0) } } } };
	struct input input = { data, size };
	_Atomic uint32_t fenced = 0;
	struct rp_end end = { .ops = &ops,
			      .context = &stream,
			      .slot = &stream.slot,
			      .fenced = &fenced,
			      .max_message_bytes = MESSAGE_MOST_BYTES,
			      .distrusted = size % 4 == 3 };

	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++)
		stream.rings[i] = calloc(1, RING_BYTES << i);
	stream.target = malloc(TARGET_BYTES);
	rp_slot_claim(&stream.slot, 1);
	rp_window_publish(&stream.slot.in.window, &stream.window);
	rp_reader_init(&stream.reader, &end);
	while (input.left)
		act(&stream, &input);
	rp_reader_fini(&stream.reader);
	free(stream.target);
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++)
		free(stream.rings[i]);
	return 0;
}
