#include "shm/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

/* Each step holds the address space's lock, for which the loop's next mmap() would wait. */
#define POPULATE_STEP_BYTES (2 * MIB)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

int memfd_new(const char *name, uint64_t bytes)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int err;

	if (fd < 0)
		return -errno;
	if (!ftruncate(fd, (off_t)bytes) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

void *memfd_map(int fd, uint64_t offset, uint64_t bytes)
{
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

	if (base == MAP_FAILED)
		return NULL;
	/* Either would fill the holes. */
	madvise(base, bytes, MADV_NOHUGEPAGE);
	madvise(base, bytes, MADV_DONTDUMP);
	return base;
}

int memfd_populate(int fd, uint64_t offset, void *base, uint64_t bytes)
{
	for (uint64_t done = 0; done < bytes; done += POPULATE_STEP_BYTES) {
		uint64_t step = min_u64(bytes - done, POPULATE_STEP_BYTES);

		/* Unlike fallocate(), this takes no lock that a client can hold for long. */
		if (!madvise((char *)base + done, step, MADV_POPULATE_WRITE))
			continue;
		/* EINVAL: Linux before 5.14, or a range within a large page. */
		if (errno != EINVAL ||
		    TEMP_FAILURE_RETRY(fallocate(fd, 0, (off_t)(offset + done), (off_t)step)))
			return -ENOMEM;
	}
	return 0;
}

void memfd_punch(int fd, uint64_t offset, uint64_t bytes)
{
	if (bytes)
		TEMP_FAILURE_RETRY(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					     (off_t)offset, (off_t)bytes));
}
