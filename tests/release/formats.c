/*
 * Samples of each released format, which every later version must still accept. A release that
 * changes a format adds samples, by running this with WRITE_SAMPLES=DIRECTORY; old ones stay.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/channel/report.h"
#include "fuzz/rig.h"
#include "internal/local.h"
#include "internal/record.h"
#include "unit/unit.h"
#include "wire/handshake.h"

#define CONTROL_SAMPLE_BYTES offsetof(struct rp_control_area, slots[RIG_SLOTS])
#define FRAME_SAMPLE_BYTES 1024
#define SPEECH_BYTES ((size_t)4 * HANDSHAKE_MESSAGE_BYTES)
#define UNSENT_BYTES 72
#define STATE_1_BYTES MIB

/* A sample lists the words that are not zero: an offset, then the 8 bytes there, both in hex. */
static void sample_write(const char *directory, const char *name, const void *memory, size_t bytes)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "wx");
	if (!file) {
		expect(errno == EEXIST);
		return;
	}
	for (size_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)memory + offset, sizeof(word));
		if (word)
			fprintf(file, "%06zx %016" PRIx64 "\n", offset, be64toh(word));
	}
	expect(fclose(file) == 0);
}

static void sample_read(const char *name, void *memory, size_t bytes)
{
	const char *source = getenv("srcdir"); /* from make check */
	char path[4096], line[64], *rest;
	FILE *file;

	snprintf(path, sizeof(path), "%s/tests/release/samples/%s", source ? source : ".", name);
	file = fopen(path, "r");
	ck_assert_msg(file, "cannot read %s", path);
	memset(memory, 0, bytes);
	while (fgets(line, sizeof(line), file)) {
		uint64_t offset = strtoull(line, &rest, 16),
			 word = htobe64(strtoull(rest, NULL, 16));

		ck_assert_uint_lt(offset, bytes);
		memcpy((char *)memory + offset, &word, sizeof(word));
	}
	fclose(file);
}

/* Only the fields that its type has are written. */
static struct wire_entry full_entry(enum wire_type type)
{
	return (struct wire_entry){ .type = type,
				    .flags = 1,
				    .channel = 0x0101,
				    .offset = 0x100000008,
				    .waiting = 0x100000010,
				    .delivered = 0x100000018,
				    .consumed = 0x100000020,
				    .length = 0x28,
				    .address = 0x7f0000001000,
				    .key = 0xabcdef01,
				    .window_bytes = 0x10000,
				    .max_message_bytes = 0x40000000,
				    .uid = 1000,
				    .owner_uid = 1001,
				    .role = RP_ROLE_FETCH,
				    .subject = 0x0202,
				    .status = 0x0303,
				    .read_error = ESHUTDOWN,
				    .write_error = EPIPE,
				    .tail = "tail",
				    .tail_length = 4 };
}

static size_t write_frame(unsigned char frame[FRAME_SAMPLE_BYTES])
{
	struct wire_writer writer;

	memset(frame, 0, FRAME_SAMPLE_BYTES);
	wire_begin(&writer, frame, FRAME_SAMPLE_BYTES);
	for (enum wire_type type = WIRE_DATA; type <= WIRE_NOTE; type++) {
		struct wire_entry entry = full_entry(type);

		expect(wire_put(&writer, &entry));
	}
	wire_finish(&writer, &(struct wire_header){ 0x1000, 0x2000, true });
	return writer.length;
}

static void begin_handshake(struct handshake *handshake, enum handshake_role role)
{
	static const struct handshake_hello hellos[] = {
		[HANDSHAKE_CONNECTOR] = { .version_min = 1,
					  .version_max = 1,
					  .incarnation = 0x0404,
					  .flags = HANDSHAKE_HAS_RDMA,
					  .nonce = "one",
					  .local.port = 40000,
					  .remote.port = 7400,
					  .node = "a",
					  .dialled = "b" },
		[HANDSHAKE_ACCEPTOR] = { .version_min = 1,
					 .version_max = 1,
					 .incarnation = 0x0505,
					 .transport = HANDSHAKE_TRANSPORT_TCP,
					 .nonce = "two",
					 .local.port = 7400,
					 .remote.port = 40000,
					 .node = "b",
					 .no_rdma = "no device" },
	};
	static const unsigned char key[HANDSHAKE_KEY_BYTES] = "sample";

	expect(sodium_init() >= 0);
	handshake_init(handshake, role, &hellos[role], key, 1);
}

/* Returns the last event. Stops at the first note. */
static int listen_to(struct handshake *handshake, const unsigned char *speech, size_t length,
		     struct handshake_note *note)
{
	int event = HANDSHAKE_MORE;

	for (size_t i = 0; i < length && event >= 0 && event != HANDSHAKE_NOTE; i++)
		event = handshake_feed(handshake, speech + i, 1, note);
	return event;
}

/* All that each role says: its hello, its proof and one note. */
static void write_speeches(unsigned char speeches[2][SPEECH_BYTES])
{
	struct handshake_note note = { .type = HANDSHAKE_USE_TCP, .text = "reason" }, heard;
	struct handshake sides[2];
	size_t lengths[2] = { 0 };

	begin_handshake(&sides[0], HANDSHAKE_CONNECTOR);
	begin_handshake(&sides[1], HANDSHAKE_ACCEPTOR);
	for (int turn = 0; turn < 8; turn++) {
		int role = turn % 2;
		struct handshake *speaker = &sides[role];

		if (turn >= 6)
			handshake_send(speaker, &note);
		memcpy(speeches[role] + lengths[role], speaker->output, speaker->output_length);
		lengths[role] += speaker->output_length;
		expect(listen_to(&sides[!role], speaker->output, speaker->output_length, &heard) >=
		       0);
		speaker->output_length = 0;
	}
}

/* The rig that the fuzzers share asks for this. */
void fuzz_make_seeds(const char *directory)
{
	unsigned char frame[FRAME_SAMPLE_BYTES], speeches[2][SPEECH_BYTES] = { 0 };

	write_speeches(speeches);
	sample_write(directory, "handshake-1", speeches, sizeof(speeches));
	write_frame(frame);
	sample_write(directory, "wire-1", frame, sizeof(frame));
}

START_TEST(wire_1_is_read_and_written_as_it_was)
{
	unsigned char sample[FRAME_SAMPLE_BYTES], fresh[FRAME_SAMPLE_BYTES];
	size_t length = write_frame(fresh);
	struct wire_reader reader;
	struct wire_header header;
	struct wire_entry entry;

	sample_read("wire-1", sample, sizeof(sample));
	ck_assert_mem_eq(fresh, sample, sizeof(sample));
	ck_assert_int_eq(wire_open(&reader, sample, length, &header), 0);
	for (enum wire_type type = WIRE_DATA; type <= WIRE_NOTE; type++) {
		ck_assert_int_eq(wire_next(&reader, &entry), 1);
		ck_assert_int_eq(entry.type, type);
		ck_assert_mem_eq(entry.tail, "tail", 4);
	}
	ck_assert_int_eq(wire_next(&reader, &entry), 0);
}
END_TEST

START_TEST(handshake_1_is_accepted_in_both_roles)
{
	unsigned char speeches[2][SPEECH_BYTES];

	sample_read("handshake-1", speeches, sizeof(speeches));
	for (enum handshake_role role = HANDSHAKE_CONNECTOR; role <= HANDSHAKE_ACCEPTOR; role++) {
		struct handshake handshake;
		struct handshake_note note;

		begin_handshake(&handshake, role);
		ck_assert_int_eq(listen_to(&handshake, speeches[!role], SPEECH_BYTES, &note),
				 HANDSHAKE_NOTE);
		ck_assert_uint_eq(handshake_version(&handshake), 1);
		ck_assert_str_eq(handshake.peer.node, role == HANDSHAKE_CONNECTOR ? "b" : "a");
		ck_assert_str_eq(note.text, "reason");
	}
}
END_TEST

START_TEST(state_1_is_restored_whole_with_its_clients_memory)
{
	unsigned char *released = malloc(STATE_1_BYTES);
	struct handle_report report;
	struct channel *opened;
	struct client *client;
	struct port *port;
	struct rig rig;

	rig_init(&rig);
	sample_read("state-1", released, STATE_1_BYTES);
	ck_assert(rig_convert(&rig, released, STATE_1_BYTES));
	free(released);
	sample_read("layout-1-listener", rig.controls[0], CONTROL_SAMPLE_BYTES);
	sample_read("layout-1-opener", rig.controls[1], CONTROL_SAMPLE_BYTES);
	ck_assert(rig_start(&rig));
	rig_poll(&rig);

	port = port_find(rig.core, RIG_UID, "p");
	ck_assert_ptr_nonnull(port);
	ck_assert_uint_eq(port->backlog, 1);
	client = port->client;
	ck_assert_ptr_eq(client, rig.clients[0]);
	ck_assert_uint_eq(client->handle_count, 5);
	for (uint32_t slot = RIG_OPENED; slot <= RIG_OPENING; slot++)
		ck_assert_uint_eq(rig_channel(&rig, 0, slot)->saved.error, 0);
	ck_assert_ptr_nonnull(rig_channel(&rig, 0, RIG_LOCAL)->local);
	ck_assert_uint_eq(rig_channel(&rig, 0, RIG_ACCEPTED)->saved.peer_uid, RIG_UID + 2);
	opened = rig_channel(&rig, 0, RIG_OPENED);
	ck_assert_str_eq(channel_link(opened)->saved.node, "b");
	handle_report(&opened->handle, &report);
	ck_assert_uint_eq(report.committed, UNSENT_BYTES);
	rig_fini(&rig);
}
END_TEST

/* A program that runs through an upgrade has these compiled in. */
START_TEST(layout_1_has_not_moved)
{
#define AT(type, member, offset) ck_assert_uint_eq(offsetof(struct type, member), offset)
	AT(rp_control_area, doorbells, 64);
	AT(rp_control_area, events, 12608);
	AT(rp_control_area, slots, 28672);
	AT(rp_stream, tail, 64);
	AT(rp_stream, head_bell, 128);
	AT(rp_stream, tail_wanted, 136);
	AT(rp_stream, window, 144);
	AT(rp_slot, in, 256);
	AT(rp_slot, state, 512);
	AT(rp_slot, want_room, 528);
	AT(rp_slot, answer, 552);
	AT(rp_slot, limit, 576);
	AT(rp_slot, open, 616);
	AT(rp_slot, recv_error, 628);
	AT(rp_local_file, generation, 16);
	AT(rp_local_file, sides, 128);
	AT(rp_request, port, 40);
	AT(rp_request, allow, 360);
	AT(rp_request, role, 624);
	AT(rp_request, key, 680);
	AT(rp_reply, uid, 396);
#undef AT
	ck_assert_uint_eq(
		le64toh(rp_record_encode((struct rp_record){
			.length = 5, .kind = RP_KIND_MESSAGE, .flags = RP_RECORD_MORE, .tag = 7 })),
		UINT64_C(0x0000000721000005));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	const char *directory = getenv("WRITE_SAMPLES");

	if (directory)
		fuzz_make_seeds(directory);
	tcase_add_test(tests, wire_1_is_read_and_written_as_it_was);
	tcase_add_test(tests, handshake_1_is_accepted_in_both_roles);
	/* Saved state and shared memory never leave their machine, so they have its byte order. */
	if (le64toh(1) == 1)
		tcase_add_test(tests, state_1_is_restored_whole_with_its_clients_memory);
	tcase_add_test(tests, layout_1_has_not_moved);
}
