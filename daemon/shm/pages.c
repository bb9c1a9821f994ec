#include "shm/pages.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define STEP_BYTES (128 * KIB)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/*
 * For Linux before 5.14, and for a range that starts within a page. The kernel atomically adds 0 to
 * a word of each page, which changes nothing, and fails where a store would raise SIGBUS.
 * fallocate() would wait for the file's lock, which an app can hold for ever.
 */
static int touch_each_page(char *base, uint64_t bytes)
{
	const uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
	uint32_t unwatched = 0;

	for (char *page = base - (uintptr_t)base % page_bytes; page < base + bytes;
	     page += page_bytes)
		if (syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, page,
			    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) < 0)
			return -ENOMEM;
	return 0;
}

int pages_fault_in(void *base, uint64_t bytes)
{
	for (uint64_t done = 0; done < bytes; done += STEP_BYTES) {
		char *rest = (char *)base + done;

		if (madvise(rest, min_u64(bytes - done, STEP_BYTES), MADV_POPULATE_WRITE))
			return errno == EINVAL ? touch_each_page(rest, bytes - done) : -ENOMEM;
	}
	return 0;
}

bool page_exists(const void *address)
{
	char *page = (char *)address - (uintptr_t)address % (uintptr_t)sysconf(_SC_PAGESIZE);
	unsigned char resident = 0;

	return !mincore(page, 1, &resident) && resident & 1;
}
