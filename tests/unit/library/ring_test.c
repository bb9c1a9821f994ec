/* The record writer and reader, in a real local file and in rings that a stand-in daemon offers. */
#include "base/util.h"
#include "pattern.h"
#include "ring/reader.h"
#include "ring/writer.h"
#include "shm/local.h"
#include "unit/unit.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOURCE_BYTES (8 * KIB)
#define RECEIVE_BYTES (4 * KIB)

struct rig {
	struct rp_slot slots[2];
	struct rp_end ends[2];
	struct rp_writer writer;
	struct rp_reader reader;
	_Atomic uint32_t fenced;
	unsigned int doorbells, wakes;
	int fd;
	struct rp_local_file *file;
	_Alignas(64) unsigned char arena[SOURCE_BYTES + RECEIVE_BYTES];
	struct rp_message message;
};

static int rig_map(void *context, uint64_t chunk_id, bool writable, unsigned char **base)
{
	(void)writable;
	*base = ((struct rig *)context)->arena + rp_chunk_offset(chunk_id);
	return 0;
}

static void rig_wake(void *context, _Atomic uint32_t *bell)
{
	(void)bell;
	((struct rig *)context)->wakes++;
}

static void rig_doorbell(void *context)
{
	((struct rig *)context)->doorbells++;
}

static const struct rp_end_ops rig_ops = { .map = rig_map,
					   .wake = rig_wake,
					   .doorbell = rig_doorbell };

static void offer_ring(struct rp_stream *stream, uint64_t offset, uint64_t bytes)
{
	struct rp_window window = { { { RP_STREAM_ORIGIN, rp_chunk_id(offset, bytes) } } };

	rp_window_publish(&stream->window, &window);
}

static void rig_init(struct rig *rig, bool local)
{
	memset(rig, 0, sizeof(*rig));
	if (local) {
		rig->fd = local_file_create(0);
		ck_assert_int_ge(rig->fd, 0);
		rig->file = mmap(NULL, RP_LOCAL_FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
				 rig->fd, 0);
		ck_assert_ptr_ne(rig->file, MAP_FAILED);
	}
	for (unsigned int side = 0; side < 2; side++) {
		rp_slot_claim(&rig->slots[side], 1);
		rig->ends[side] = (struct rp_end){ .ops = &rig_ops,
						   .context = rig,
						   .slot = &rig->slots[side],
						   .fenced = &rig->fenced,
						   .max_message_bytes = GIB,
						   .file = rig->file,
						   .side = side };
	}
	if (!local) {
		memset(rig->arena, 0xff, sizeof(rig->arena));
		offer_ring(&rig->slots[0].out, 0, SOURCE_BYTES);
		offer_ring(&rig->slots[1].in, SOURCE_BYTES, RECEIVE_BYTES);
		rig->slots[0].limit = RP_STREAM_ORIGIN + SOURCE_BYTES;
		rig->slots[0].ceiling = MIB;
	}
	rp_writer_init(&rig->writer, &rig->ends[0]);
	rp_reader_init(&rig->reader, &rig->ends[1]);
}

static void rig_fini(struct rig *rig)
{
	rp_writer_fini(&rig->writer);
	rp_reader_fini(&rig->reader);
	if (rig->file) {
		munmap(rig->file, RP_LOCAL_FILE_BYTES);
		close(rig->fd);
	}
}

/* Does what two daemons do, for @most bytes at most. */
static void carry(struct rig *rig, uint64_t most)
{
	struct rp_slot *from = &rig->slots[0], *to = &rig->slots[1];
	uint64_t at = to->in.head;
	uint64_t end = min_u64(from->out.head & ~RP_HEAD_WRITING, to->in.tail + RECEIVE_BYTES);

	if (rig->file)
		return;
	for (end = min_u64(end, at + most); at < end; at++)
		rig->arena[SOURCE_BYTES + (at - RP_STREAM_ORIGIN) % RECEIVE_BYTES] =
			rig->arena[(at - RP_STREAM_ORIGIN) % SOURCE_BYTES];
	to->in.head = from->out.tail = at;
	from->limit = at + SOURCE_BYTES;
	from->consumed = to->in.tail;
}

static int send_pattern(struct rig *rig, size_t length, uint32_t tag)
{
	unsigned char *data = pattern_new(length, tag);
	int err = rp_writer_send(&rig->writer, tag, data, length);

	free(data);
	return err;
}

static int receive(struct rig *rig)
{
	return rp_reader_receive(&rig->reader, NULL, &rig->message);
}

static void expect(struct rig *rig, size_t length, uint32_t tag)
{
	int err = -EAGAIN;

	for (int turn = 0; turn < 100 && err == -EAGAIN; turn++) {
		carry(rig, MIB);
		err = receive(rig);
	}
	ck_assert_int_eq(err, 0);
	pattern_check(&rig->message, length, tag);
}

/* Sends one message in parts, beside a reader that takes it into @target, or not. */
static void transfer(struct rig *rig, size_t length, uint32_t tag, const struct rp_target *target)
{
	unsigned char *data = pattern_new(length, tag);
	int sent = -EAGAIN, received = -EAGAIN;
	size_t done = 0;

	for (int turn = 0; turn < 100000 && received == -EAGAIN; turn++) {
		if (sent == -EAGAIN && rp_writer_ready(&rig->writer))
			sent = rp_writer_send_part(&rig->writer, tag, data, length, &done);
		carry(rig, 8 * (1 + (tag + turn) % 400));
		received = rp_reader_receive(&rig->reader, target, &rig->message);
	}
	free(data);
	ck_assert(sent == 0 && received == 0);
	pattern_check(&rig->message, length, tag);
	ck_assert(target || (uintptr_t)rig->message.data % 8 == 0);
}

static uint64_t file_bytes(struct rig *rig)
{
	struct stat status;

	ck_assert_int_eq(fstat(rig->fd, &status), 0);
	return (uint64_t)status.st_blocks * 512;
}

static void no_barrier(void *context)
{
	(void)context;
}

START_TEST(every_size_crosses_every_wrap)
{
	static const size_t large[] = { 4080, 4088, 4089, 8184, 8185, 70001, 1000003 };
	struct rp_target target = { malloc(MIB), MIB };
	struct rig rig;

	rig_init(&rig, _i & 1);
	for (uint32_t length = 0; length < 700; length++)
		transfer(&rig, length, length, _i & 2 ? &target : NULL);
	for (uint32_t i = 0; i < 3 * array_length(large); i++)
		transfer(&rig, large[i % array_length(large)], i, _i & 2 ? &target : NULL);
	ck_assert_int_eq(receive(&rig), -EAGAIN);
	ck_assert(!rp_reader_ready(&rig.reader));
	ck_assert_uint_gt(rig.reader.position, UINT32_MAX);
	free(target.data);
	rig_fini(&rig);
}
END_TEST

START_TEST(padding_is_zero_over_stale_bytes)
{
	struct rig rig;
	void *data;

	rig_init(&rig, false);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(rp_writer_send(&rig.writer, 0, "abc", 3), 0);
	ck_assert_int_eq(rp_writer_reserve(&rig.writer, 100, &data), 0);
	memcpy(data, "abcdefgh", 8);
	ck_assert_int_eq(rp_writer_commit(&rig.writer, 0, 3), 0);
	for (int i = 0; i < 3; i++)
		ck_assert_mem_eq(rig.arena + 16 * i, "\3\0\0\1\0\0\0\0abc\0\0\0\0\0", 16);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_new_message_voids_an_unfinished_one)
{
	unsigned char *data = pattern_new(20 * MIB, 1);
	char small[16];
	struct rp_target target = { small, sizeof(small) };
	struct rig rig;
	size_t done = 0;

	rig_init(&rig, _i);
	ck_assert_int_eq(rp_writer_send_part(&rig.writer, 1, data, 20 * MIB, &done), -EAGAIN);
	ck_assert_uint_gt(done, 0);
	ck_assert_int_eq(rp_writer_flush(&rig.writer, true), 0);
	for (int turn = 0; turn < 4; turn++) {
		carry(&rig, MIB);
		ck_assert_int_eq(rp_reader_receive(&rig.reader, &target, &rig.message), -EAGAIN);
	}
	ck_assert_int_eq(send_pattern(&rig, 5, 2), 0);
	ck_assert_int_eq(rp_writer_send_part(&rig.writer, 1, data, 20 * MIB, &done), -EINVAL);
	expect(&rig, 5, 2);
	free(data);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_partial_message_leaves_the_callers_buffer)
{
	struct rp_target target = { malloc(8000), 8000 };
	struct rig rig;

	rig_init(&rig, false);
	ck_assert_int_eq(send_pattern(&rig, 8000, 7), 0);
	carry(&rig, MIB);
	ck_assert_int_eq(rp_reader_receive(&rig.reader, &target, &rig.message), -EAGAIN);
	ck_assert_int_eq(rp_reader_detach(&rig.reader), 0);
	memset(target.data, 0, target.capacity);
	free(target.data);
	expect(&rig, 8000, 7);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_message_is_consumed_only_when_released)
{
	struct rp_target none = { 0 };
	size_t length = _i ? 6000 : 100;
	struct rig rig;

	rig_init(&rig, false);
	ck_assert_int_eq(send_pattern(&rig, length, 3), 0);
	carry(&rig, MIB);
	ck_assert_int_eq(rp_reader_receive(&rig.reader, &none, &rig.message), -ENOBUFS);
	ck_assert_uint_eq(rig.message.length, length);
	ck_assert(rp_reader_ready(&rig.reader));
	expect(&rig, length, 3);
	carry(&rig, MIB);
	ck_assert_int_eq(rp_writer_flush(&rig.writer, false), 0);
	ck_assert_int_eq(rp_writer_flush(&rig.writer, true), -EAGAIN);
	ck_assert_uint_eq(rig.slots[0].want_consumed, rig.slots[0].out.head);
	rp_reader_release(&rig.reader);
	carry(&rig, MIB);
	ck_assert_int_eq(rp_writer_flush(&rig.writer, true), 0);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_refusal_writes_nothing_and_asks_for_room)
{
	struct rig rig;

	rig_init(&rig, false);
	ck_assert_int_eq(send_pattern(&rig, MIB, 0), -EMSGSIZE);
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(send_pattern(&rig, 10000, 0), -EAGAIN);
	ck_assert_uint_eq(rig.slots[0].out.head, RP_STREAM_ORIGIN);
	ck_assert_uint_eq(rig.slots[0].want_room, 10008);
	ck_assert(!rp_writer_ready(&rig.writer));
	ck_assert_uint_eq(rig.doorbells, 1);

	/* A ring that was granted and taken back unused has to be asked for again. */
	rig.slots[0].want_room = 0;
	ck_assert(rp_writer_ready(&rig.writer));
	ck_assert_int_eq(send_pattern(&rig, 10000, 0), -EAGAIN);
	ck_assert_uint_eq(rig.doorbells, 2);

	rig.slots[0].ceiling = SOURCE_BYTES;
	ck_assert(rp_writer_ready(&rig.writer));
	ck_assert_int_eq(send_pattern(&rig, 10, 0), 0);
	ck_assert_uint_eq(rig.slots[0].want_room, 0);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_ring_that_was_taken_back_is_not_written)
{
	struct rig rig;

	rig_init(&rig, false);
	ck_assert_int_eq(send_pattern(&rig, 8, 0), 0);
	rig.slots[0].limit = rig.slots[0].out.head;
	offer_ring(&rig.slots[0].out, 0, SOURCE_BYTES);
	ck_assert_int_eq(send_pattern(&rig, 8, 0), -EAGAIN);
	ck_assert_uint_eq(rig.slots[0].out.head, RP_STREAM_ORIGIN + 16);
	ck_assert_uint_eq(rig.arena[16], 0xff);
	rig_fini(&rig);
}
END_TEST

START_TEST(reservations_hold_their_claim_across_wraps)
{
	unsigned int staged = 0;
	struct rig rig;
	void *data;

	rig_init(&rig, _i);
	ck_assert_int_eq(rp_writer_commit(&rig.writer, 0, 0), -EINVAL);
	for (uint32_t i = 0; i < 50; i++) {
		ck_assert_int_eq(rp_writer_reserve(&rig.writer, 1500, &data), 0);
		ck_assert(*rig.writer.claim & RP_HEAD_WRITING);
		staged += rig.writer.reservation == RP_RESERVED_STAGED;
		pattern_fill(data, 1500, i);
		ck_assert_int_eq(rp_writer_commit(&rig.writer, i, 1501), -EINVAL);
		ck_assert_int_eq(rp_writer_commit(&rig.writer, i, 1500 - i), 0);
		ck_assert(!(*rig.writer.claim & RP_HEAD_WRITING));
		expect(&rig, 1500 - i, i);
	}
	ck_assert(staged > 0 && staged < 25);
	rig_fini(&rig);
}
END_TEST

START_TEST(bells_ring_once_and_only_when_set)
{
	struct rp_stream *stream;
	struct rig rig;

	rig_init(&rig, true);
	stream = rig.writer.stream;
	stream->head_bell = RP_BELL_FUTEX | RP_BELL_MARK | RP_BELL_FENCE;
	for (uint32_t i = 0; i < 3; i++)
		ck_assert_int_eq(send_pattern(&rig, 8, i), 0);
	ck_assert(rig.wakes == 1 && rig.doorbells == 1 && stream->head_bell == RP_BELL_FENCE);

	ck_assert_int_eq(rp_writer_flush(&rig.writer, true), -EAGAIN);
	stream->tail_bell = RP_BELL_FUTEX;
	for (uint32_t i = 0; i < 3; i++)
		expect(&rig, 8, i);
	ck_assert_uint_eq(rig.wakes, 1);
	rp_reader_release(&rig.reader);
	ck_assert_uint_eq(rig.wakes, 2);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_stalled_local_reader_earns_the_floor_and_no_more)
{
	uint64_t floor = _i ? 64 * MIB : RP_LOCAL_LARGE_MIN_BYTES;
	uint32_t count = 0;
	struct rig rig;

	rig_init(&rig, true);
	rig.slots[0].peer_window = _i ? floor : 0;
	while (count < 100000 && send_pattern(&rig, 2040, count) == 0)
		count++;
	ck_assert_uint_eq(count, (floor + RP_LOCAL_SMALL_BYTES) / 2048);
	ck_assert(rig.slots[0].grown && !rp_writer_ready(&rig.writer));
	for (uint32_t i = 0; i < 4; i++)
		expect(&rig, 2040, i);
	ck_assert(rp_writer_ready(&rig.writer));
	ck_assert_int_eq(send_pattern(&rig, 2040, count), 0);
	rig_fini(&rig);
}
END_TEST

START_TEST(more_than_a_record_holds_is_sent_at_once_if_the_floor_allows)
{
	struct rig rig;

	rig_init(&rig, true);
	ck_assert_int_eq(send_pattern(&rig, 17 * MIB, 1), -EMSGSIZE);
	rig.ends[0].window_bytes = 32 * MIB;
	ck_assert_int_eq(send_pattern(&rig, 17 * MIB, 1), 0);
	expect(&rig, 17 * MIB, 1);
	rig_fini(&rig);
}
END_TEST

START_TEST(reclaiming_keeps_what_is_unread_or_reserved)
{
	struct rig rig;
	void *data;

	rig_init(&rig, true);
	for (uint32_t i = 0; i < 8; i++)
		transfer(&rig, MIB, i, NULL);
	ck_assert_int_eq(send_pattern(&rig, 5000, 8), 0);
	expect(&rig, 5000, 8);
	ck_assert(!local_file_reclaim(rig.fd, no_barrier, NULL));
	ck_assert_uint_le(file_bytes(&rig), 8 * (uint64_t)getpagesize());
	pattern_check(&rig.message, 5000, 8);

	ck_assert_int_eq(rp_writer_reserve(&rig.writer, 9000, &data), 0);
	pattern_fill(data, 9000, 9);
	ck_assert(!local_file_reclaim(rig.fd, no_barrier, NULL));
	ck_assert_int_eq(rp_writer_commit(&rig.writer, 9, 9000), 0);
	expect(&rig, 9000, 9);
	rp_reader_release(&rig.reader);

	ck_assert(local_file_reclaim(rig.fd, no_barrier, NULL));
	ck_assert_uint_eq(rp_end_window_bytes(&rig.ends[0]), RP_LOCAL_SMALL_BYTES);
	for (uint32_t i = 0; i < 200; i++)
		transfer(&rig, 1000, i, NULL);
	ck_assert_uint_le(file_bytes(&rig), 3 * (uint64_t)getpagesize());
	rig_fini(&rig);
}
END_TEST

struct traffic {
	struct rig rig;
	unsigned int seed;
	uint32_t sent, received;
};

static size_t traffic_length(uint32_t number)
{
	return number * 7919 % (number % 5 ? 3000 : 90000);
}

static void traffic_run(void *context)
{
	struct traffic *traffic = context;
	struct rig *rig = &traffic->rig;

	for (int i = rand_r(&traffic->seed) % 8; i > 0; i--) {
		if (send_pattern(rig, traffic_length(traffic->sent), traffic->sent)) {
			ck_assert_uint_gt(rig->writer.head, rig->reader.tail);
			break;
		}
		traffic->sent++;
	}
	for (int i = rand_r(&traffic->seed) % 9; i > 0 && !receive(rig); i--) {
		pattern_check(&rig->message, traffic_length(traffic->received), traffic->received);
		traffic->received++;
	}
}

START_TEST(apps_run_during_a_reclaim_and_after_half_of_one)
{
	struct traffic traffic = { .seed = 1 };

	rig_init(&traffic.rig, true);
	for (int round = 0; round < 500; round++) {
		local_file_reclaim(traffic.rig.fd, traffic_run, &traffic);
		if (round % 3 == 0)
			traffic.rig.file->generation++;
		traffic_run(&traffic);
	}
	ck_assert_uint_gt(traffic.received, 2000);
	rig_fini(&traffic.rig);
}
END_TEST

START_TEST(another_users_message_cannot_change)
{
	struct rig rig;

	rig_init(&rig, true);
	rig.ends[1].distrusted = true;
	for (uint32_t i = 0; i < 2; i++)
		ck_assert_int_eq(send_pattern(&rig, 100, i), 0);
	for (uint32_t i = 0; i < 2; i++)
		expect(&rig, 100, i);
	memset((char *)rig.file + RP_LOCAL_SMALL_BYTES, 0, RP_LOCAL_SMALL_BYTES);
	pattern_check(&rig.message, 100, 1);
	rig_fini(&rig);
}
END_TEST

START_TEST(nonsense_is_refused)
{
	static const struct {
		struct rp_record record;
		uint64_t total, head;
	} cases[] = {
		{ { 8, 0, 0, 0 }, 0, 16 },
		{ { 8, RP_KIND_MESSAGE, 8, 0 }, 0, 16 },
		{ { 8, RP_KIND_MESSAGE, RP_RECORD_MORE, 0 }, 0, 16 },
		{ { 4, RP_KIND_MESSAGE, RP_RECORD_FIRST, 0 }, 100, 16 },
		{ { 24, RP_KIND_MESSAGE, RP_RECORD_FIRST, 0 }, 8, 32 },
		{ { 16, RP_KIND_MESSAGE, RP_RECORD_FIRST, 0 }, GIB + 1, 24 },
		{ { 8, RP_KIND_MESSAGE, 0, 0 }, 0, 20 },
		{ { 8, RP_KIND_MESSAGE, 0, 0 }, 0, GIB },
		{ { 8, RP_KIND_MESSAGE, 0, 0 }, 0, (uint64_t)-8 },
	};
	struct rig rig;
	uint64_t *words;

	for (size_t i = 0; i < array_length(cases); i++) {
		rig_init(&rig, true);
		words = (uint64_t *)rig.file + RP_LOCAL_SMALL_BYTES / 8;
		words[0] = rp_record_encode(cases[i].record);
		words[1] = htole64(cases[i].total);
		rig.writer.stream->head = RP_STREAM_ORIGIN + cases[i].head;
		ck_assert_msg(receive(&rig) == -EPROTO, "case %zu", i);
		rig_fini(&rig);
	}

	rig_init(&rig, true);
	ck_assert_int_eq(send_pattern(&rig, 8, 0), 0);
	offer_ring(rig.writer.stream, RP_LOCAL_FILE_BYTES, 4096);
	ck_assert_int_eq(receive(&rig), -EPROTO);
	rig.writer.stream->tail = rig.writer.head + 8;
	ck_assert_int_eq(send_pattern(&rig, 5000, 0), -EPROTO);
	rig_fini(&rig);
}
END_TEST

START_TEST(a_scribbled_header_harms_nobody)
{
	unsigned int seed = 1, refusals = 0;
	struct rig rig;

	for (int round = 0; round < 300; round++) {
		rig_init(&rig, true);
		for (uint32_t step = 0; step < 30; step++) {
			unsigned char *bytes = (unsigned char *)rig.file;

			refusals += send_pattern(&rig, rand_r(&seed) % 9000, step) == -EPROTO;
			bytes[rand_r(&seed) % sizeof(*rig.file)] = rand_r(&seed);
			refusals += receive(&rig) == -EPROTO;
		}
		local_file_reclaim(rig.fd, no_barrier, NULL);
		ck_assert_uint_eq(rig.writer.head % 8, 0);
		rig_fini(&rig);
	}
	ck_assert_uint_gt(refusals, 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_size_crosses_every_wrap, 0, 4);
	tcase_add_test(tests, padding_is_zero_over_stale_bytes);
	tcase_add_loop_test(tests, a_new_message_voids_an_unfinished_one, 0, 2);
	tcase_add_test(tests, a_partial_message_leaves_the_callers_buffer);
	tcase_add_loop_test(tests, a_message_is_consumed_only_when_released, 0, 2);
	tcase_add_test(tests, a_refusal_writes_nothing_and_asks_for_room);
	tcase_add_test(tests, a_ring_that_was_taken_back_is_not_written);
	tcase_add_loop_test(tests, reservations_hold_their_claim_across_wraps, 0, 2);
	tcase_add_test(tests, bells_ring_once_and_only_when_set);
	tcase_add_loop_test(tests, a_stalled_local_reader_earns_the_floor_and_no_more, 0, 2);
	tcase_add_test(tests, more_than_a_record_holds_is_sent_at_once_if_the_floor_allows);
	tcase_add_test(tests, reclaiming_keeps_what_is_unread_or_reserved);
	tcase_add_test(tests, apps_run_during_a_reclaim_and_after_half_of_one);
	tcase_add_test(tests, another_users_message_cannot_change);
	tcase_add_test(tests, nonsense_is_refused);
	tcase_add_test(tests, a_scribbled_header_harms_nobody);
}
