#include "shm/state_file.h"

#include <errno.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/memfd.h"
#include "shm/pages.h"
#include "shm/size_limit.h"
#include "state/version1.h"

#define CAPACITY_HANDLES (1U << 20)

static void discard(void *context, void *base, size_t length)
{
	struct state_file *file = context;

	memfd_punch(file->fd, (uint64_t)((char *)base - file->memory), length);
}

static int populate(void *context, void *base, size_t length)
{
	struct state_file *file = context;
	size_t offset = (size_t)((char *)base - file->memory);
	size_t before = offset % (size_t)sysconf(_SC_PAGESIZE);

	return pages_fault_in((char *)base - before, before + length);
}

static int state_file_map(struct state_file *file, int fd, struct cause *cause)
{
	struct stat status;
	int err;

	*file = (struct state_file){ .fd = fd };
	if (!fstat(fd, &status)) {
		file->bytes = (size_t)status.st_size;
		file->memory = memfd_map(fd, 0, file->bytes);
	}
	if (file->memory)
		return 0;
	err = cause_set(cause, errno == ENOMEM ? -ENOMEM : -EBADMSG,
			"cannot map the saved state: %s; check the limit on address space",
			strerror(errno));
	close(fd);
	return err;
}

static int state_file_check(struct state_file *file, struct cause *cause)
{
	const struct state_hooks hooks = { .discard = discard,
					   .populate = populate,
					   .context = file };
	int err = state_open(&file->state, file->memory, file->bytes, &hooks, cause);

	if (err)
		state_file_close(file);
	return err;
}

static int map_new_file(struct state_file *file, size_t bytes, struct cause *cause)
{
	int fd = memfd_new("ringpost-state", bytes);

	if (fd >= 0)
		return state_file_map(file, fd, cause);
	file->memory = NULL;
	if (fd == -EFBIG && size_limit_check(cause))
		return fd;
	return cause_set(
		cause, fd,
		"cannot make the file for the saved state: %s; allow memfd_create() and lift the limit on file size",
		strerror(-fd));
}

int state_file_create(struct state_file *file, struct cause *cause)
{
	int err = map_new_file(file, state_bytes(CAPACITY_HANDLES), cause);
	uint64_t incarnation = 0;

	if (err)
		return err;
	if (populate(file, file->memory, STATE_VERSION_BYTES)) {
		state_file_close(file);
		return cause_set(cause, -ENOMEM,
				 "there is no memory for the saved state; free some");
	}
	while (!incarnation)
		randombytes_buf(&incarnation, sizeof(incarnation));
	state_format(file->memory, CAPACITY_HANDLES, incarnation);
	return state_file_check(file, cause);
}

int state_file_move(struct state_file *file, struct cause *cause)
{
	struct state_file old = *file;
	int err = map_new_file(file, old.bytes, cause);

	if (!err) {
		state_copy(file->memory, &old.state);
		err = state_file_check(file, cause);
	}
	state_file_close(&old);
	return err;
}

static int convert(struct state_file *file, struct cause *cause)
{
	struct state_file old = *file;
	int err = state_file_create(file, cause);

	if (!err)
		err = state_convert_version1(&file->state, old.memory, old.bytes, cause);
	if (err)
		state_file_close(file);
	state_file_close(&old);
	file->converted = !err;
	return err;
}

int state_file_open(struct state_file *file, int fd, struct cause *cause)
{
	int err = state_file_map(file, fd, cause);

	if (err)
		return err;
	return state_version(file->memory, file->bytes) == 1 ? convert(file, cause)
							     : state_file_check(file, cause);
}

uint32_t state_file_version(int fd)
{
	unsigned char header[STATE_VERSION_BYTES];

	return pread(fd, header, sizeof(header), 0) == sizeof(header)
		       ? state_version(header, sizeof(header))
		       : 0;
}

void state_file_close(struct state_file *file)
{
	if (!file->memory)
		return;
	munmap(file->memory, file->bytes);
	close(file->fd);
	file->memory = NULL;
}
