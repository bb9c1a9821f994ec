#include "shm/holes.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "internal/syscalls.h"

/* One for each client that has met a hole, and is not yet freed. */
#define SPARE_PAGES 1024

/* A signal's handler has no other way to them. */
static struct {
	hole_finder *find;
	void *context;
	pid_t thread;
	struct sigaction old_action;
	char *spares;
	size_t page_bytes;
	atomic_bool taken[SPARE_PAGES];
} holes;

static char *spare_of(const struct hole_cover *cover)
{
	return holes.spares + (cover->spare - 1) * holes.page_bytes;
}

static bool take_spare(struct hole_cover *cover)
{
	for (uint32_t i = 0; i < SPARE_PAGES && !cover->spare; i++) {
		if (atomic_exchange(&holes.taken[i], true))
			continue;
		cover->spare = i + 1;
		memset(spare_of(cover), 0, holes.page_bytes);
	}
	return cover->spare;
}

/* With an old size of 0, mremap() maps shared memory a second time, which needs no new promise. */
static bool cover_hole(char *address)
{
	struct hole_cover *cover = holes.find(holes.context, address);

	return cover && take_spare(cover) &&
	       mremap(spare_of(cover), 0, holes.page_bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
		      address - (uintptr_t)address % holes.page_bytes) != MAP_FAILED;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	int error = errno;

	(void)context;
	if (info->si_code != BUS_ADRERR || own_thread_id() != holes.thread ||
	    !cover_hole(info->si_addr)) {
		sigaction(number, &holes.old_action, NULL);
		/* A fault comes again by itself, with its address. */
		if (info->si_code <= 0 || info->si_code == BUS_MCEERR_AO)
			raise(number);
	}
	errno = error;
}

int holes_init(hole_finder *find, void *context)
{
	const struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };
	void *spares;

	/* Unlike a memfd's, this memory is promised as a whole when it is made. */
	holes.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	spares = mmap(NULL, SPARE_PAGES * holes.page_bytes, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (spares == MAP_FAILED)
		return -errno;
	madvise(spares, SPARE_PAGES * holes.page_bytes, MADV_DONTDUMP);
	holes.spares = spares;
	holes.find = find;
	holes.context = context;
	holes.thread = own_thread_id();
	sigaction(SIGBUS, &action, &holes.old_action);
	return 0;
}

void holes_fini(void)
{
	if (!holes.spares)
		return;
	sigaction(SIGBUS, &holes.old_action, NULL);
	munmap(holes.spares, SPARE_PAGES * holes.page_bytes);
	holes.spares = NULL;
}

void hole_cover_fini(struct hole_cover *cover)
{
	if (cover->spare)
		atomic_store(&holes.taken[cover->spare - 1], false);
	cover->spare = 0;
}
