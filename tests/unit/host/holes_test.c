/* SIGBUS in shared memory. A file that is shorter than its mapping raises the same as a hole. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "shm/holes.h"
#include "shm/state_file.h"
#include "unit/unit.h"

#define MAPPING_BYTES MIB

struct owner {
	volatile char *base;
	struct hole_cover cover;
	unsigned int faults;
};

static struct owner owners[2];

static struct hole_cover *find(void *context, const void *address)
{
	(void)context;
	for (struct owner *owner = owners; owner < owners + array_length(owners); owner++) {
		if ((uintptr_t)address - (uintptr_t)owner->base < MAPPING_BYTES) {
			owner->faults++;
			return &owner->cover;
		}
	}
	return NULL;
}

static volatile char *map_holes(void)
{
	int fd = memfd_create("holes", MFD_CLOEXEC);
	void *base = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	ck_assert_ptr_ne(base, MAP_FAILED);
	close(fd);
	return base;
}

static void start(void)
{
	signal(SIGBUS, SIG_DFL); /* in place of a sanitizer's */
	for (size_t i = 0; i < array_length(owners); i++)
		owners[i].base = map_holes();
	ck_assert_int_eq(holes_init(find, NULL), 0);
}

START_TEST(an_access_goes_ahead_and_no_arena_sees_anothers_bytes)
{
	start();
	owners[0].base[5] = 'a';
	ck_assert_int_eq(owners[0].base[5], 'a');
	ck_assert_int_eq(owners[1].base[5], 0);
	ck_assert_uint_eq(owners[0].faults, 1);
	ck_assert_uint_eq(owners[1].faults, 1);

	/* More often than there are spare pages. */
	for (int i = 0; i < 2000; i++) {
		munmap((void *)owners[0].base, MAPPING_BYTES);
		hole_cover_fini(&owners[0].cover);
		owners[0].base = map_holes();
		ck_assert_int_eq(owners[0].base[MAPPING_BYTES / 2 + 5]++, 0);
	}
	holes_fini();
}
END_TEST

START_TEST(a_fault_elsewhere_is_still_fatal)
{
	start();
	*map_holes() = 1;
}
END_TEST

START_TEST(a_signal_that_is_sent_is_still_fatal)
{
	start();
	kill(getpid(), SIGBUS);
}
END_TEST

static int refuse(void *context, void *base, size_t length)
{
	(void)context;
	(void)base;
	(void)length;
	return -ENOMEM;
}

START_TEST(a_record_is_refused_where_it_would_lie_in_a_hole)
{
	struct state_file file;
	uint32_t cell, count = 0;

	ck_assert_int_eq(state_file_create(&file, NULL), 0);
	ck_assert_int_eq(state_allocate(&file.state, STATE_HANDLE, &cell), 0);
	file.state.hooks.populate = refuse;
	ck_assert_int_eq(state_allocate(&file.state, STATE_PORT, &cell), -ENOMEM);
	while (!state_allocate(&file.state, STATE_HANDLE, &cell))
		count++;
	ck_assert_uint_eq(count + 1, 4 * KIB / file.state.tables[STATE_HANDLE].cell_bytes);
	state_file_close(&file);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, an_access_goes_ahead_and_no_arena_sees_anothers_bytes);
	tcase_add_test_raise_signal(tests, a_fault_elsewhere_is_still_fatal, SIGBUS);
	tcase_add_test_raise_signal(tests, a_signal_that_is_sent_is_still_fatal, SIGBUS);
	tcase_add_test(tests, a_record_is_refused_where_it_would_lie_in_a_hole);
}
