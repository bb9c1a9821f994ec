#include <errno.h>

#include "path.h"
#include "unit/unit.h"
#include "wire/frame.h"

/* Version 1, byte for byte. Later versions must still read it. */
static const unsigned char sample[] = {
	0x09, 0x10, 0,	 0,   0x20, 0,	 0,   0,		  /* the header */
	1,    1,    8,	 0,   0x0b, 0,	 0,   0,   0,	 0, 0, 0, /* DATA, ACK_NOW, for channel 5 of
								     the opener */
	0x08, 0,    0,	 0,   1,    0,	 0,   0,   0x10, 0, 0, 0, 1,
	0,    0,    0, /* sent, and waiting */
	'r',  'i',  'n', 'g', 'p',  'o', 's', 't',
};

START_TEST(a_frame_has_a_fixed_layout)
{
	struct wire_entry entry = { .type = WIRE_DATA,
				    .flags = WIRE_ACK_NOW,
				    .channel = wire_channel_name(5, true),
				    .offset = (UINT64_C(1) << 32) + 8,
				    .waiting = (UINT64_C(1) << 32) + 16,
				    .tail = "ringpost",
				    .tail_length = 8 };
	struct wire_header header = { 0x1008, 0x20, true };
	unsigned char frame[sizeof(sample)];
	struct wire_writer writer;
	struct wire_reader reader;

	wire_begin(&writer, frame, sizeof(frame));
	ck_assert(wire_put(&writer, &entry));
	ck_assert(!wire_put(&writer, &(struct wire_entry){ .type = WIRE_LISTED }));
	wire_finish(&writer, &header);
	ck_assert_uint_eq(writer.length, sizeof(sample));
	ck_assert_mem_eq(frame, sample, sizeof(sample));

	ck_assert_int_eq(wire_open(&reader, sample, sizeof(sample), &header), 0);
	ck_assert(header.wants_receipt && header.sent_bytes == 0x1008);
	ck_assert_int_eq(wire_next(&reader, &entry), 1);
	ck_assert_uint_eq(entry.offset, (UINT64_C(1) << 32) + 8);
	ck_assert_mem_eq(entry.tail, "ringpost", entry.tail_length);
	ck_assert_int_eq(wire_next(&reader, &entry), 0);
}
END_TEST

START_TEST(a_frame_cut_inside_an_entry_is_refused)
{
	struct wire_reader reader;
	struct wire_header header;
	struct wire_entry entry;

	ck_assert_int_eq(wire_open(&reader, sample, WIRE_HEADER_BYTES - 1, &header), -EBADMSG);
	for (size_t length = WIRE_HEADER_BYTES + 1; length < sizeof(sample); length++) {
		ck_assert_int_eq(wire_open(&reader, sample, length, &header), 0);
		ck_assert_int_eq(wire_next(&reader, &entry), -EBADMSG);
	}
}
END_TEST

START_TEST(errors_cross_the_wire_or_become_a_reset)
{
	static const uint64_t pairs[][2] = { { 0, 0 },
					     { EACCES, EACCES },
					     { EDQUOT, EDQUOT },
					     { ESHUTDOWN, ESHUTDOWN },
					     { ECANCELED, ECONNRESET } };
	struct wire_entry entry = { .type = WIRE_FINISH, .read_error = pairs[_i][0] };
	struct wire_header header = { 0 };
	struct wire_writer writer;
	struct wire_reader reader;
	unsigned char frame[64];

	wire_begin(&writer, frame, sizeof(frame));
	ck_assert(wire_put(&writer, &entry));
	wire_finish(&writer, &header);
	ck_assert_int_eq(wire_open(&reader, frame, writer.length, &header), 0);
	ck_assert_int_eq(wire_next(&reader, &entry), 1);
	ck_assert_uint_eq(entry.read_error, pairs[_i][1]);
}
END_TEST

START_TEST(the_largest_open_fits_the_smallest_frame)
{
	struct credentials opener = { .group_count = GROUPS_MAX }, parsed;
	char name[RP_PORT_NAME_BYTES] = { 0 }, port[RP_PORT_NAME_BYTES];
	char long_key[RP_KEY_BYTES] = { 0 }, key[RP_KEY_BYTES];
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];
	struct wire_entry entry = { .tail = tail, .uid = 42 };

	memset(name, 'p', sizeof(name) - 1);
	memset(long_key, 'k', sizeof(long_key) - 1);
	opener.groups[GROUPS_MAX - 1] = 0x01020304;
	entry.tail_length = wire_open_tail(tail, name, long_key, &opener);
	ck_assert_uint_lt(WIRE_HEADER_BYTES + wire_entry_bytes(WIRE_OPEN) + entry.tail_length,
			  PATH_FRAME_MIN_BYTES);
	ck_assert_int_eq(wire_parse_open_tail(&entry, port, key, &parsed), 0);
	ck_assert_str_eq(port, name);
	ck_assert_str_eq(key, long_key);
	ck_assert_uint_eq(parsed.uid, 42);
	ck_assert_uint_eq(parsed.groups[GROUPS_MAX - 1], 0x01020304);

	entry.tail_length--;
	ck_assert_int_eq(wire_parse_open_tail(&entry, port, key, &parsed), -EBADMSG);
	entry.tail_length = 10;
	ck_assert_int_eq(wire_parse_open_tail(&entry, port, key, &parsed), -EBADMSG);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_frame_has_a_fixed_layout);
	tcase_add_test(tests, a_frame_cut_inside_an_entry_is_refused);
	tcase_add_loop_test(tests, errors_cross_the_wire_or_become_a_reset, 0, 5);
	tcase_add_test(tests, the_largest_open_fits_the_smallest_frame);
}
