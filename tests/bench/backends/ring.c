/*
 * A floor: a ring of fixed records in shared memory each way, with the commit word inside the
 * record. Both sides spin. It checks nothing, and survives nothing.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/harness.h"

#define RING_BYTES ((size_t)1 << 20)
#define MIN_RECORDS 4

struct record {
	_Atomic uint64_t commit; /* its number, counted from 1 */
	unsigned char data[];
};

struct ring {
	_Alignas(128) _Atomic uint64_t released;
	_Alignas(128) unsigned char records[];
};

struct backend {
	struct ring *out, *in;
	size_t message_bytes, record_bytes;
	uint64_t capacity; /* a power of two */
	uint64_t sent, send_limit, received;
};

/* The driver reaches the server's memfd through /proc. */
static void *share(const struct job *job, size_t bytes)
{
	char path[64];
	void *memory;
	int fd;

	if (job->serves) {
		fd = memfd_create("ring", 0);
		if (fd < 0 || ftruncate(fd, (off_t)bytes) != 0)
			die("making the rings", strerror(errno));
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
		rendezvous_put(job, path, strlen(path) + 1);
	} else {
		rendezvous_get(job, path, sizeof(path));
		fd = open(path, O_RDWR);
	}
	memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (memory == MAP_FAILED)
		die(path, strerror(errno));
	return memory;
}

struct backend *backend_open(const struct job *job)
{
	struct backend *backend = allocate(sizeof(*backend));
	size_t ring_bytes;
	char *memory;

	backend->message_bytes = job->message_bytes;
	backend->record_bytes = sizeof(struct record) + job->message_bytes;
	backend->capacity = MIN_RECORDS;
	while (backend->capacity * job->message_bytes < RING_BYTES)
		backend->capacity *= 2;
	ring_bytes = sizeof(struct ring) + backend->capacity * backend->record_bytes;
	ring_bytes = (ring_bytes + 4095) / 4096 * 4096;
	memory = share(job, 2 * ring_bytes);
	backend->out = (struct ring *)(memory + (job->serves ? ring_bytes : 0));
	backend->in = (struct ring *)(memory + (job->serves ? 0 : ring_bytes));
	return backend;
}

static struct record *record_at(const struct backend *backend, struct ring *ring, uint64_t index)
{
	index &= backend->capacity - 1;
	return (struct record *)(ring->records + index * backend->record_bytes);
}

static void relax(void)
{
#ifdef __x86_64__
	__builtin_ia32_pause();
#endif
}

void backend_send(struct backend *backend, const void *message)
{
	struct record *record = record_at(backend, backend->out, backend->sent);

	while (backend->sent == backend->send_limit) {
		backend->send_limit = backend->capacity + atomic_load(&backend->out->released);
		relax();
	}
	memcpy(record->data, message, backend->message_bytes);
	atomic_store_explicit(&record->commit, ++backend->sent, memory_order_release);
}

const void *backend_receive(struct backend *backend)
{
	struct record *record = record_at(backend, backend->in, backend->received);

	/* A quarter of the ring at a time, so that the writer seldom pulls this line. */
	if ((backend->received & (backend->capacity / MIN_RECORDS - 1)) == 0)
		atomic_store_explicit(&backend->in->released, backend->received,
				      memory_order_release);
	backend->received++;
	while (atomic_load_explicit(&record->commit, memory_order_acquire) != backend->received)
		relax();
	return record->data;
}

void backend_finish(struct backend *backend)
{
	(void)backend;
}
