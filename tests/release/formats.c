/*
 * Samples of each released format, which every later version must still accept. A release that
 * changes a format adds samples, by running this with WRITE_SAMPLES=DIRECTORY; old ones stay.
 */
#include <errno.h>
#include <stdlib.h>

#include "core/channel/report.h"
#include "core/services/allocation.h"
#include "core/services/rendezvous/offer.h"
#include "core/services/topics/publisher.h"
#include "fuzz/rig.h"
#include "internal/local.h"
#include "internal/record.h"
#include "release/sample.h"
#include "unit/unit.h"
#include "wire/handshake.h"

#define FRAME_SAMPLE_BYTES 1024
#define SPEECH_BYTES ((size_t)4 * HANDSHAKE_MESSAGE_BYTES)
#define UNSENT_BYTES 72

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

static void write_samples(const char *directory)
{
	unsigned char frame[FRAME_SAMPLE_BYTES], speeches[2][SPEECH_BYTES] = { 0 };
	struct rig rig;

	write_speeches(speeches);
	sample_write(directory, "handshake-1", speeches, sizeof(speeches));
	write_frame(frame);
	sample_write(directory, "wire-1", frame, sizeof(frame));

	rig_init(&rig);
	rig_populate_services(&rig);
	rig.controls[0]->slots[RIG_OPENED].out.head += UNSENT_BYTES;
	rig_stop(&rig);
	sample_write(directory, "state-2", rig.state_memory, rig.state_bytes);
	sample_write(directory, "state-2-listener", rig.controls[0], CONTROL_SAMPLE_BYTES);
	sample_write(directory, "state-2-opener", rig.controls[1], CONTROL_SAMPLE_BYTES);
	rig_fini(&rig);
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

/* What rig_populate() had made. */
static void assert_channels_are_whole(struct rig *rig)
{
	const struct port *port = port_find(rig->core, RIG_UID, "p");
	struct handle_report report;
	struct channel *opened;

	ck_assert_ptr_nonnull(port);
	ck_assert_uint_eq(port->backlog, 1);
	ck_assert_ptr_eq(port->client, rig->clients[0]);
	for (uint32_t slot = RIG_OPENED; slot <= RIG_OPENING; slot++)
		ck_assert_uint_eq(rig_channel(rig, 0, slot)->saved.error, 0);
	ck_assert_ptr_nonnull(rig_channel(rig, 0, RIG_LOCAL)->local);
	ck_assert_uint_eq(rig_channel(rig, 0, RIG_ACCEPTED)->saved.peer_uid, RIG_UID + 2);
	ck_assert_uint_eq(rig->controls[0]->slots[RIG_LOCAL].formats, RP_FORMATS_FIRST_RELEASE);
	opened = rig_channel(rig, 0, RIG_OPENED);
	ck_assert_str_eq(channel_link(opened)->saved.node, "b");
	handle_report(&opened->handle, &report);
	ck_assert_uint_eq(report.committed, UNSENT_BYTES);
}

static void assert_no_handle_is_lost(struct rig *rig)
{
	static const unsigned int expected[KINDS] = {
		[KIND_CHANNEL] = 6, [KIND_CALLS] = 1, [KIND_PUBLISHER] = 1, [KIND_SUBSCRIPTION] = 2,
		[KIND_BUFFER] = 1,  [KIND_OFFER] = 1, [KIND_FETCH] = 2,	    [KIND_SCOPE_END] = 1,
		[KIND_MEMBER] = 2,  [KIND_RELAY] = 1, [KIND_FEED] = 1,	    [KIND_SUPPLY] = 3,
	};
	unsigned int counts[KINDS] = { 0 };

	list_for_each(node, &rig->core->handles) {
		struct handle *handle = container_of(node, struct handle, node);
		struct handle_report report;

		handle_report(handle, &report);
		ck_assert_msg(!report.error, "a %s has failed with %u", handle->type->name,
			      report.error);
		counts[handle->type->kind]++;
	}
	for (unsigned int kind = 0; kind < KINDS; kind++)
		ck_assert_uint_eq(counts[kind], expected[kind]);
}

/* What rig_populate_services() had added, and that it still works. */
static void assert_services_are_whole(struct rig *rig)
{
	const struct offer *offer =
		offer_of(handle_of_kind(rig->clients[0], RIG_OFFER, KIND_OFFER));
	const struct publisher *publisher =
		publisher_of(handle_of_kind(rig->clients[0], RIG_PUBLISHER, KIND_PUBLISHER));
	const struct receiver *landing = &rig_channel(rig, 0, RIG_FETCH)->on_link.receiver;
	const struct buffer *buffer = allocation_in_slot(rig->clients[0], RIG_BUFFER);
	struct rp_slot *slots = rig->controls[0]->slots;
	uint64_t header = rp_record_encode((struct rp_record){ .kind = RP_KIND_MESSAGE });
	int32_t status = 0;

	assert_no_handle_is_lost(rig);
	ck_assert_uint_eq(buffer->length, RIG_BUFFER_BYTES);
	ck_assert_ptr_eq(offer->operation.buffer, buffer);
	ck_assert_str_eq(offer->saved.name.key, "k");
	ck_assert_uint_eq(offer->saved.length, RIG_VALUE_BYTES);
	ck_assert_uint_eq(offer->saved.fetches_left, 2);
	ck_assert_uint_eq(offer->fetches_set_aside, 1);
	ck_assert_uint_eq(landing->end, RP_STREAM_ORIGIN + RIG_VALUE_BYTES);
	ck_assert_uint_eq(landing->stream.region_offset,
			  buffer->file_offset + RIG_BUFFER_BYTES / 2);
	ck_assert_int_eq(
		producer_check_scope(producer_of(port_in_slot(rig->clients[0], RIG_PRODUCER)),
				     RIG_ENDED_SCOPE, &status),
		ECONNABORTED);
	ck_assert_int_eq(status, RIG_SCOPE_STATUS);
	ck_assert_uint_eq(slots[RIG_TOPIC].backlog, 1);

	rig_resume(rig);
	assert_no_handle_is_lost(rig);
	stream_write(&publisher->sender.stream, RP_STREAM_ORIGIN, &header, sizeof(header));
	slots[RIG_PUBLISHER].out.head += sizeof(header);
	rig_poll(rig);
	ck_assert_uint_eq(rig->controls[1]->slots[RIG_SUBSCRIPTION].in.head,
			  RP_STREAM_ORIGIN + sizeof(header));
	ck_assert_uint_eq(rig_channel_on_wire(rig, wire_channel_name(RIG_PEER_FEED, true))
				  ->on_link.sender.stream.head,
			  RP_STREAM_ORIGIN + sizeof(header));
}

static void convert(struct rig *rig, const char *name)
{
	static _Alignas(uint64_t) unsigned char released[STATE_1_SAMPLE_BYTES];

	sample_read(name, released, sizeof(released));
	ck_assert(rig_convert(rig, released, sizeof(released)));
}

static void restore(struct rig *rig, const char *listener, const char *opener)
{
	sample_read(listener, rig->controls[0], CONTROL_SAMPLE_BYTES);
	sample_read(opener, rig->controls[1], CONTROL_SAMPLE_BYTES);
	ck_assert(rig_start(rig));
	rig_poll(rig);
}

START_TEST(state_1_is_restored_whole_with_its_clients_memory)
{
	struct rig rig;

	rig_init(&rig);
	convert(&rig, "state-1");
	restore(&rig, "layout-1-listener", "layout-1-opener");
	assert_channels_are_whole(&rig);
	ck_assert_uint_eq(rig.clients[0]->handle_count, 5);
	rig_fini(&rig);
}
END_TEST

START_TEST(state_1_is_restored_with_every_kind_of_handle)
{
	struct rig rig;

	rig_init(&rig);
	convert(&rig, "state-1-services");
	restore(&rig, "state-1-services-listener", "state-1-services-opener");
	assert_channels_are_whole(&rig);
	assert_services_are_whole(&rig);
	rig_fini(&rig);
}
END_TEST

START_TEST(state_2_is_restored_with_every_kind_of_handle)
{
	struct rig rig;

	rig_init(&rig);
	sample_read("state-2", rig.state_memory, rig.state_bytes);
	restore(&rig, "state-2-listener", "state-2-opener");
	assert_channels_are_whole(&rig);
	assert_services_are_whole(&rig);
	rig_fini(&rig);
}
END_TEST

#define AT(type, member, offset) ck_assert_uint_eq(offsetof(struct type, member), offset)

/* A program that runs through an upgrade has these compiled in. */
START_TEST(layout_1_has_not_moved)
{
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
	ck_assert_uint_eq(
		le64toh(rp_record_encode((struct rp_record){
			.length = 5, .kind = RP_KIND_MESSAGE, .flags = RP_RECORD_MORE, .tag = 7 })),
		UINT64_C(0x0000000721000005));
}
END_TEST

START_TEST(the_queues_have_not_moved)
{
	AT(rp_control_area, features, 12);
	AT(rp_control_area, submissions, 25152);
	AT(rp_control_area, completions, 25280);
	AT(rp_control_area, completion_banks, 62943232);
	AT(rp_control_area, submission_banks, 62976000);
	AT(rp_queue, head, 0);
	AT(rp_queue, bell, 8);
	AT(rp_queue, tail, 64);
	AT(rp_slot, formats, 632);
	ck_assert_uint_eq(RP_COMPLETION_BANK_BYTES, 16384);
	ck_assert_uint_eq(RP_SUBMISSION_BANK_BYTES, 16777216);
	ck_assert_uint_eq(RP_QUEUE_JUMP, 0xffffffff);
}
END_TEST

/* The fixed parts may grow at their ends, so where the names lie in the structs is not pinned. */
START_TEST(submissions_and_completions_have_not_moved)
{
	AT(rp_submission, size, 0);
	AT(rp_submission, fixed_bytes, 4);
	AT(rp_submission, type, 6);
	AT(rp_submission, number, 8);
	AT(rp_submission, slot, 12);
	AT(rp_submission, flags, 16);
	AT(rp_submission, role, 20);
	AT(rp_submission, formats, 24);
	AT(rp_submission, port_slot, 28);
	AT(rp_submission, owner_uid, 32);
	AT(rp_submission, buffer_slot, 36);
	AT(rp_submission, note_slot, 40);
	AT(rp_submission, status, 44);
	AT(rp_submission, window_bytes, 48);
	AT(rp_submission, max_message_bytes, 56);
	AT(rp_submission, scope, 64);
	AT(rp_submission, offset, 72);
	AT(rp_submission, length, 80);
	AT(rp_submission, count, 88);
	AT(rp_submission, deadline_ms, 96);
	AT(rp_completion, size, 0);
	AT(rp_completion, fixed_bytes, 4);
	AT(rp_completion, flags, 6);
	AT(rp_completion, number, 8);
	AT(rp_completion, result, 12);
	AT(rp_completion, uid, 16);
	AT(rp_allow, user_count, 4);
	AT(rp_allow, group_count, 6);
	AT(rp_allow, ids, 8);
	ck_assert_uint_eq(sizeof(struct rp_allow), 264);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	const char *directory = getenv("WRITE_SAMPLES");

	if (directory)
		write_samples(directory);
	tcase_add_test(tests, wire_1_is_read_and_written_as_it_was);
	tcase_add_test(tests, handshake_1_is_accepted_in_both_roles);
	/* Saved state and shared memory never leave their machine, so they have its byte order. */
	if (le64toh(1) == 1) {
		tcase_add_test(tests, state_1_is_restored_whole_with_its_clients_memory);
		tcase_add_test(tests, state_1_is_restored_with_every_kind_of_handle);
		tcase_add_test(tests, state_2_is_restored_with_every_kind_of_handle);
	}
	tcase_add_test(tests, layout_1_has_not_moved);
	tcase_add_test(tests, the_queues_have_not_moved);
	tcase_add_test(tests, submissions_and_completions_have_not_moved);
}
