#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tcp/inbox.h"
#include "tcp/tcp.h"
#include "unit/link/rig.h"
#include "unit/unit.h"

#define STREAM_BYTES (24 * MIB)
#define CHANNEL UINT64_C(0x1122334455667788)
#define BASE ((UINT64_C(1) << 32) - 100) /* the stream offset of the first byte */

struct end {
	struct path *path;
	int fd;
	unsigned char *memory;
	const struct end *other;
	uint64_t frames, announced, discard_from;
	bool writable;
	char failure[128];
};

struct pair {
	struct rig rig;
	struct end from, to;
	struct region source;
};

/* A frame starts with how much has been written before it; the rest is filler. */
static void received(void *owner, const void *frame, size_t length)
{
	struct end *end = owner;
	uint64_t written, kept;

	memcpy(&written, frame, sizeof(written));
	kept = min_u64(written, end->discard_from);
	if (length > sizeof(written))
		ck_assert_uint_eq(((const unsigned char *)frame)[length - 1], length & 0xff);
	ck_assert_uint_ge(written, end->announced);
	if (kept > end->announced)
		ck_assert(!memcmp(end->memory + end->announced, end->other->memory + end->announced,
				  kept - end->announced));
	end->announced = written;
	end->frames++;
}

static void *place(void *owner, uint64_t channel, uint64_t stream_offset, uint64_t length)
{
	struct end *end = owner;
	uint64_t offset = stream_offset - BASE;

	ck_assert(channel == CHANNEL && length && offset + length <= STREAM_BYTES);
	return offset < end->discard_from ? end->memory + offset : NULL;
}

static void writable(void *owner)
{
	((struct end *)owner)->writable = true;
}

static void failed(void *owner, const char *cause)
{
	struct end *end = owner;

	ck_assert_str_eq(end->failure, "");
	snprintf(end->failure, sizeof(end->failure), "%s", cause);
}

static void end_init(struct pair *pair, struct end *end, const struct end *other, int fd)
{
	static const struct path_events events = { received, place, writable, failed };

	*end = (struct end){ .fd = fd, .other = other, .discard_from = UINT64_MAX };
	end->memory = calloc(1, STREAM_BYTES);
	ck_assert_int_eq(tcp_path_new(&pair->rig.host, fd, &end->path), 0);
	end->path->events = &events;
	end->path->owner = end;
}

static void end_close(struct end *end)
{
	if (end->path)
		end->path->ops->close(end->path);
	end->path = NULL;
}

static void pair_init(struct pair *pair)
{
	int fds[2];

	rig_init(&pair->rig);
	rig_socket_pair(fds);
	end_init(pair, &pair->from, &pair->to, fds[0]);
	end_init(pair, &pair->to, &pair->from, fds[1]);
	for (uint32_t i = 0; i < STREAM_BYTES; i++)
		pair->from.memory[i] = (unsigned char)(i * 2654435761U >> 24 | 1);
	pair->source = (struct region){ .base = pair->from.memory, .length = STREAM_BYTES };
}

static void pair_fini(struct pair *pair)
{
	end_close(&pair->from);
	end_close(&pair->to);
	free(pair->from.memory);
	free(pair->to.memory);
	rig_fini(&pair->rig);
}

static void queue_write(struct pair *pair, uint64_t offset, uint64_t length)
{
	const struct path_write write = { .source = &pair->source,
					  .source_offset = offset,
					  .length = (uint32_t)length,
					  .channel = CHANNEL,
					  .stream_offset = BASE + offset };

	pair->from.path->ops->write(pair->from.path, &write);
}

static void queue_frame(struct path *path, uint64_t written, size_t length)
{
	unsigned char frame[PATH_FRAME_MAX_BYTES];

	memset(frame, (int)(length & 0xff), length);
	memcpy(frame, &written, sizeof(written));
	path->ops->send(path, frame, length);
}

static void flush_and_await(struct pair *pair, uint64_t frames)
{
	pair->from.path->ops->flush(pair->from.path);
	while (pair->to.frames < frames)
		rig_turn(&pair->rig);
}

START_TEST(a_small_batch_costs_one_call_on_each_side)
{
	struct pair pair;

	pair_init(&pair);
	queue_write(&pair, 0, 64);
	queue_write(&pair, 64, 1000);
	queue_frame(pair.from.path, 1064, 40);
	flush_and_await(&pair, 1);
	ck_assert_uint_eq(pair.to.announced, 1064);
	ck_assert_uint_eq(pair.from.path->counters.doorbells, 1);
	ck_assert_uint_eq(pair.to.path->counters.completions, 1);
	pair_fini(&pair);
}
END_TEST

/* Queues until refused and then waits for writable(), as the core does. */
START_TEST(writes_precede_their_frame_under_back_pressure)
{
	static const uint32_t largest_writes[] = { 700, 20000, SEGMENT_WRITE_MAX_BYTES };
	uint64_t written = 0, frames = 0, refusals = 0;
	unsigned int seed = 1;
	struct pair pair;
	struct path *path;

	pair_init(&pair);
	path = pair.from.path;
	while (written < STREAM_BYTES || !refusals) {
		int room = path->ops->room(path);

		if (room < 0) {
			refusals++;
			pair.from.writable = false;
			path->ops->flush(path);
			ck_assert(!pair.from.writable);
			while (!pair.from.writable)
				rig_turn(&pair.rig);
			continue;
		}
		for (; room && written < STREAM_BYTES; room--) {
			uint64_t length = min_u64(1 + rand_r(&seed) % largest_writes[_i],
						  STREAM_BYTES - written);

			queue_write(&pair, written, length);
			written += length;
		}
		queue_frame(path, written,
			    frames++ % 5 ? 8U + rand_r(&seed) % 9000 : path->frame_bytes);
	}
	flush_and_await(&pair, frames);
	ck_assert_uint_eq(pair.to.announced, STREAM_BYTES);
	pair_fini(&pair);
}
END_TEST

START_TEST(segments_may_arrive_a_byte_at_a_time)
{
	struct __attribute__((packed)) {
		struct segment_header header;
		unsigned char payload[5];
		uint32_t frame_length;
		uint64_t written;
	} bytes = { { htole32(SEGMENT_IS_WRITE | 5), htole64(CHANNEL), htole64(BASE) },
		    { 0 },
		    htole32(8),
		    5 };
	struct pair pair;

	pair_init(&pair);
	memcpy(bytes.payload, pair.from.memory, sizeof(bytes.payload));
	for (size_t i = 0; i < sizeof(bytes); i++) {
		ck_assert_uint_eq(pair.to.frames, 0);
		ck_assert_int_eq(write(pair.from.fd, (char *)&bytes + i, 1), 1);
		while (pair.to.path->counters.completions <= i ||
		       !list_empty(&pair.rig.host.pollers))
			rig_turn(&pair.rig);
	}
	ck_assert_uint_eq(pair.to.announced, 5);
	pair_fini(&pair);
}
END_TEST

START_TEST(a_write_stops_landing_once_its_place_is_withdrawn)
{
	struct pair pair;

	pair_init(&pair);
	pair.to.discard_from = 1;
	queue_write(&pair, 0, MIB);
	queue_frame(pair.from.path, MIB, 8);
	flush_and_await(&pair, 1);
	ck_assert_uint_ne(pair.to.memory[0], 0);
	for (size_t i = INBOX_AHEAD_BYTES; i < MIB; i += 512)
		ck_assert_uint_eq(pair.to.memory[i], 0);
	pair_fini(&pair);
}
END_TEST

START_TEST(an_impossible_length_ends_the_path)
{
	static const uint32_t words[] = { 0, PATH_FRAME_MAX_BYTES + 1, SEGMENT_IS_WRITE,
					  SEGMENT_IS_WRITE | (SEGMENT_WRITE_MAX_BYTES + 1) };
	uint32_t word = htole32(words[_i]);
	struct pair pair;

	pair_init(&pair);
	ck_assert_int_eq(write(pair.from.fd, &word, sizeof(word)), sizeof(word));
	while (!pair.to.failure[0])
		rig_turn(&pair.rig);
	ck_assert_ptr_nonnull(strstr(pair.to.failure, "impossible length"));
	ck_assert_int_eq(pair.to.path->ops->room(pair.to.path), -1);
	pair_fini(&pair);
}
END_TEST

START_TEST(last_words_arrive_although_sending_has_failed)
{
	struct pair pair;
	struct path *path;

	pair_init(&pair);
	path = pair.to.path;
	queue_frame(pair.from.path, 0, 8);
	pair.from.path->ops->flush(pair.from.path);
	end_close(&pair.from);
	while (path->ops->room(path) >= 0) {
		queue_frame(path, 0, 8);
		path->ops->flush(path);
	}
	ck_assert_str_eq(pair.to.failure, "");
	while (!pair.to.failure[0])
		rig_turn(&pair.rig);
	ck_assert_uint_eq(pair.to.frames, 1);
	pair_fini(&pair);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_small_batch_costs_one_call_on_each_side);
	tcase_add_loop_test(tests, writes_precede_their_frame_under_back_pressure, 0, 3);
	tcase_add_test(tests, segments_may_arrive_a_byte_at_a_time);
	tcase_add_test(tests, a_write_stops_landing_once_its_place_is_withdrawn);
	tcase_add_loop_test(tests, an_impossible_length_ends_the_path, 0, 4);
	tcase_add_test(tests, last_words_arrive_although_sending_has_failed);
}
