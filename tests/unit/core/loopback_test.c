#include <string.h>

#include "core/link/loopback.h"
#include "unit/unit.h"

#define DISCARDED_CHANNEL 9

/* Each event adds a letter. */
static char heard[64];
static char source_bytes[] = "abcdefgh", target[sizeof(source_bytes)];
static struct region source = { .base = source_bytes, .length = sizeof(source_bytes) };
static struct path *path;

static void hear(char letter)
{
	ck_assert_uint_lt(strlen(heard), sizeof(heard) - 1);
	heard[strlen(heard)] = letter;
}

static void on_received(void *owner, const void *frame, size_t length)
{
	ck_assert_ptr_eq(owner, heard);
	ck_assert_uint_eq(length, sizeof("frame"));
	ck_assert_str_eq(frame, "frame");
	hear('r');
}

static void *on_place(void *owner, uint64_t channel, uint64_t stream_offset, uint64_t length)
{
	ck_assert_ptr_eq(owner, heard);
	ck_assert_uint_le(stream_offset + length, sizeof(target));
	hear('p');
	return channel == DISCARDED_CHANNEL ? NULL : target + stream_offset;
}

static void on_writable(void *owner)
{
	ck_assert_ptr_eq(owner, heard);
	hear('w');
}

static void on_failed(void *owner, const char *cause)
{
	(void)owner;
	ck_abort_msg("it failed: %s", cause);
}

static void set_up(void)
{
	static const struct path_events events = { on_received, on_place, on_writable, on_failed };

	memset(heard, 0, sizeof(heard));
	memset(target, 0, sizeof(target));
	path = loopback_new();
	ck_assert_ptr_nonnull(path);
	path->events = &events;
	path->owner = heard;
}

static void write_half(uint64_t channel, uint64_t from, uint64_t to)
{
	path->ops->write(path, &(struct path_write){ .source = &source,
						     .source_offset = from,
						     .length = 4,
						     .channel = channel,
						     .stream_offset = to });
}

static void send_frame(void)
{
	char frame[] = "frame";

	path->ops->send(path, frame, sizeof(frame));
	explicit_bzero(frame, sizeof(frame));
	path->ops->flush(path);
}

START_TEST(no_operation_calls_an_event)
{
	uint64_t used_bytes, limit_bytes;
	struct region_key key;

	ck_assert_int_eq(path->ops->pin(path, &source, &key), 0);
	path->ops->pin_budget(path, &used_bytes, &limit_bytes);
	for (int room = path->ops->room(path); room > 0; room--)
		write_half(1, 0, 0);
	ck_assert_int_eq(path->ops->room(path), 0);
	send_frame();
	ck_assert_int_eq(path->ops->room(path), -1);
	path->ops->close(path);
	ck_assert_str_eq(heard, "");
	ck_assert_str_eq(target, "");
}
END_TEST

START_TEST(a_delivery_places_the_writes_before_their_frame_and_only_once)
{
	int room = path->ops->room(path);

	write_half(1, 4, 0);
	write_half(1, 0, 4);
	write_half(DISCARDED_CHANNEL, 0, 0);
	ck_assert(!loopback_deliver(path));
	send_frame();
	ck_assert(loopback_deliver(path));
	ck_assert(!loopback_deliver(path));
	ck_assert_str_eq(heard, "ppprw");
	ck_assert_str_eq(target, "efghabcd");
	ck_assert_int_eq(path->ops->room(path), room);
	path->ops->close(path);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, no_operation_calls_an_event);
	tcase_add_test(tests, a_delivery_places_the_writes_before_their_frame_and_only_once);
}
