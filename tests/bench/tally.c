/*
 * Preloaded, this counts a process's allocations and lock acquisitions in the file that
 * $BENCH_TALLY names: two 64-bit words, which several processes may share. It needs glibc.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	ALLOCATIONS,
	LOCKS,
	COUNTERS
};

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

/* An interposer has nowhere else to keep these. */
static _Atomic uint64_t *counters;
static int (*_Atomic real_lock)(pthread_mutex_t *);

__attribute__((constructor)) static void tally_start(void)
{
	const char *path = getenv("BENCH_TALLY");
	int fd = path ? open(path, O_RDWR) : -1;
	void *memory =
		mmap(NULL, COUNTERS * sizeof(*counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		abort();
	counters = memory;
	close(fd);
}

static void count(int which)
{
	if (counters)
		atomic_fetch_add_explicit(&counters[which], 1, memory_order_relaxed);
}

void *malloc(size_t size)
{
	count(ALLOCATIONS);
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	count(ALLOCATIONS);
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	count(ALLOCATIONS);
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	count(ALLOCATIONS);
	return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	void *memory = aligned_alloc(alignment, size);

	if (!memory)
		return ENOMEM;
	*memptr = memory;
	return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (!real_lock)
		real_lock = (int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_lock");
	count(LOCKS);
	return real_lock(mutex);
}
