#include "shm/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

#define STEP_BYTES (128 * KIB)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

int pages_fault_in(void *base, uint64_t bytes)
{
	for (uint64_t done = 0; done < bytes; done += STEP_BYTES)
		if (madvise((char *)base + done, min_u64(bytes - done, STEP_BYTES),
			    MADV_POPULATE_WRITE))
			return -errno;
	return 0;
}

bool page_exists(const void *address)
{
	char *page = (char *)address - (uintptr_t)address % (uintptr_t)sysconf(_SC_PAGESIZE);
	unsigned char resident = 0;

	return !mincore(page, 1, &resident) && resident & 1;
}
