#include "shm/local.h"

#include "base/util.h"
#include "internal/local.h"
#include "shm/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Unread data wraps once at most in each ring. */
#define UNREAD_MAX_SPANS (2 * RP_WINDOW_RINGS)

/* Where a stream's unread data lies. */
struct unread {
	struct rp_file_range spans[UNREAD_MAX_SPANS];
	unsigned int count;
};

static struct rp_local_file *header_map(int fd)
{
	void *header =
		mmap(NULL, sizeof(struct rp_local_file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (header == MAP_FAILED)
		return NULL;
	/* An app may have punched it. */
	if (!pages_fault_in(header, sizeof(struct rp_local_file)))
		return header;
	munmap(header, sizeof(struct rp_local_file));
	return NULL;
}

static void header_unmap(struct rp_local_file *file)
{
	munmap(file, sizeof(*file));
}

int local_file_create(uint64_t window_bytes)
{
	struct rp_local_file header = { 0 };
	int fd, err;

	/* The file is sparse and holds every size of ring, so the floor needs only to be one. */
	if (window_bytes > RP_LOCAL_LARGE_MAX_BYTES)
		return -EINVAL;
	fd = memfd_create("ringpost-local", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;

	/* Written and not mapped, so that a lack of memory is an error and not a signal. */
	rp_local_file_init(&header);
	if (ftruncate(fd, RP_LOCAL_FILE_BYTES) || pwrite(fd, &header, sizeof(header), 0) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
		err = -errno;
		close(fd);
		return err;
	}
	return fd;
}

/* A reclaim may stop anywhere and do no harm. All that can have been lost is a wake-up. */
void local_file_recover(int fd)
{
	local_file_wake(fd);
}

static void bell_wake(_Atomic uint32_t *bell)
{
	/* Whatever the bit says: an app, or a predecessor, may have cleared it and not woken. */
	atomic_fetch_and(bell, ~(uint32_t)RP_BELL_FUTEX);
	syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void local_file_wake(int fd)
{
	struct rp_local_file *file = header_map(fd);

	/* A sleeper also looks at its slot several times a second. */
	if (!file)
		return;
	for (unsigned int side = 0; side < 2; side++) {
		bell_wake(&file->sides[side].stream.head_bell);
		bell_wake(&file->sides[side].stream.tail_bell);
	}
	header_unmap(file);
}

void local_file_inspect(int fd, struct local_offsets *offsets)
{
	struct rp_local_file header;
	bool readable = pread(fd, &header, sizeof(header), 0) == sizeof(header);

	for (unsigned int side = 0; side < 2; side++) {
		struct rp_stream *stream = &header.sides[side].stream;

		offsets->head[side] = readable ? stream->head & ~RP_HEAD_WRITING : RP_STREAM_ORIGIN;
		offsets->tail[side] = readable ? stream->tail : RP_STREAM_ORIGIN;
		offsets->tail_wanted[side] = readable ? stream->tail_wanted : 0;
	}
}

/* Returns false if the stream is changing, or makes no sense. */
static bool unread_find(struct rp_stream *stream, struct unread *unread)
{
	uint64_t offset = atomic_load(&stream->tail);
	uint64_t head = atomic_load(&stream->head) & ~RP_HEAD_WRITING;
	struct rp_window window;
	uint64_t epoch = rp_window_read(&stream->window, &window);

	if (epoch != atomic_load(&stream->window.epoch))
		return false;
	for (unread->count = 0; offset < head; unread->count++) {
		struct rp_file_range *span = &unread->spans[unread->count];

		if (unread->count == UNREAD_MAX_SPANS || !rp_window_locate(&window, offset, span))
			return false;
		span->length = min_u64(span->length, head - offset);
		offset += span->length;
	}
	return true;
}

/* The span that starts first within [@from, @to), or NULL. */
static const struct rp_file_range *unread_next(const struct unread *unread, uint64_t from,
					       uint64_t to)
{
	const struct rp_file_range *next = NULL;

	for (unsigned int i = 0; i < unread->count; i++) {
		const struct rp_file_range *span = &unread->spans[i];

		if (span->file_offset >= from && span->file_offset < to) {
			next = span;
			to = span->file_offset;
		}
	}
	return next;
}

static bool punch(int fd, uint64_t from, uint64_t to)
{
	return from >= to || !fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)from,
					(off_t)(to - from));
}

/* Punches the bank of @generation, which has passed. Returns whether nothing is left in it. */
static bool bank_reclaim(int fd, struct rp_local_file *file, unsigned int side, uint64_t generation)
{
	uint64_t from = rp_local_bank_offset(side, generation) + RP_LOCAL_LARGE_MIN_BYTES;
	uint64_t to = rp_local_bank_offset(side, generation) + RP_LOCAL_BANK_BYTES;
	const struct rp_file_range *span;
	struct unread unread;
	bool empty = true;

	if (atomic_load(&file->sides[side].claim) & RP_HEAD_WRITING ||
	    !unread_find(&file->sides[side].stream, &unread))
		return false;
	while ((span = unread_next(&unread, from, to))) {
		punch(fd, from, span->file_offset);
		from = span->file_offset + min_u64(span->length, to - span->file_offset);
		empty = false;
	}
	return punch(fd, from, to) && empty;
}

bool local_file_reclaim(int fd, void (*barrier)(void *context), void *context)
{
	struct rp_local_file *file = header_map(fd);
	bool done = true;

	if (!file)
		return false;
	for (unsigned int bank = 0; bank < 2; bank++) {
		uint64_t passed = atomic_fetch_add(&file->generation, 1);

		barrier(context);
		for (unsigned int side = 0; side < 2; side++)
			done &= bank_reclaim(fd, file, side, passed);
	}
	header_unmap(file);
	return done;
}
