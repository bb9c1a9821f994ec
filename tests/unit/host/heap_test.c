/* What one call, or one turn of the loop, gives back of a large heap that has been freed. */
#include "main/heap.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "unit/unit.h"

#define OBJECTS 16384
#define OBJECT_BYTES KIB
#define PAGE_MIN_BYTES (4 * KIB)

static struct host host;
static struct heap heap;
static void *volatile objects[OBJECTS];
static char *start;

static void set_up(void)
{
	host.events = event_base_new();
	heap_init(&heap, &host);
	/* The first timer makes libevent allocate, which must not lie behind the objects. */
	event_add(&heap.sweep.event, &(struct timeval){ 0 });
	event_del(&heap.sweep.event);
	start = sbrk(0);
}

static void tear_down(void)
{
	heap_fini(&heap);
	event_base_free(host.events);
}

static size_t resident_bytes(void)
{
	static unsigned char pages[2 * OBJECTS * OBJECT_BYTES / PAGE_MIN_BYTES];
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), count = 0;
	size_t bytes = (size_t)((char *)sbrk(0) - start);

	ck_assert_uint_le(bytes / page_bytes, sizeof(pages));
	ck_assert_int_eq(mincore(start, bytes, pages), 0);
	for (size_t i = 0; i < bytes / page_bytes; i++)
		count += pages[i] & 1;
	return count * page_bytes;
}

/* Frees all but the last @kept. */
static void come_and_go(size_t kept)
{
	for (size_t i = 0; i < OBJECTS; i++)
		objects[i] = memset(malloc(OBJECT_BYTES), 1, OBJECT_BYTES);
	heap_note_objects(&heap, OBJECTS);
	for (size_t i = 0; i < OBJECTS - kept; i++) {
		free(objects[i]);
		heap_note_objects(&heap, OBJECTS - i - 1);
	}
}

/* With _i, an object that lives on lies behind the free part. */
START_TEST(a_freed_heap_goes_back_piece_by_piece)
{
	size_t before;

	come_and_go((size_t)_i);
	before = resident_bytes();
	ck_assert_uint_ge(before, OBJECTS * OBJECT_BYTES - MIB);
	while (event_base_loop(host.events, EVLOOP_ONCE) == 0) {
		size_t now = resident_bytes();

		ck_assert_uint_le(before, now + HEAP_PIECE_BYTES);
		before = now;
	}
	ck_assert_uint_le(before, 2 * MIB + OBJECTS * OBJECT_BYTES / HEAP_PIECE_BYTES *
						    (size_t)sysconf(_SC_PAGESIZE));
	ck_assert_ptr_null(heap.swept);
}
END_TEST

START_TEST(a_sweep_leaves_room_for_what_comes_meanwhile)
{
	void *end;

	come_and_go(1);
	end = sbrk(0);
	while (event_base_loop(host.events, EVLOOP_ONCE) == 0) {
		for (size_t i = 0; i < 100; i++)
			objects[i] = malloc(OBJECT_BYTES);
		for (size_t i = 0; i < 100; i++)
			free(objects[i]);
	}
	ck_assert_ptr_eq(sbrk(0), end);
}
END_TEST

/* A sanitizer, or valgrind, brings an allocator of its own. */
static bool allocator_is_glibcs(void)
{
	void *block = malloc(1);
	bool below_break =
		(uintptr_t)block < (uintptr_t)sbrk(0) && (uintptr_t)block > (uintptr_t)&heap;

	free(block);
	return below_break;
}

START_TEST(another_allocator_is_left_alone)
{
	come_and_go(0);
	ck_assert_int_eq(event_base_loop(host.events, EVLOOP_ONCE), 1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	if (!allocator_is_glibcs()) {
		tcase_add_test(tests, another_allocator_is_left_alone);
		return;
	}
	tcase_add_loop_test(tests, a_freed_heap_goes_back_piece_by_piece, 0, 2);
	tcase_add_test(tests, a_sweep_leaves_room_for_what_comes_meanwhile);
}
