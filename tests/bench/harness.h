/*
 * What a messaging system must provide to be measured. The harness is linked with one back-end at
 * a time, so that no library's hooks or threads touch another's figures.
 *
 * Two processes exchange messages of one size. Every failure ends the process, through die().
 */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum route {
	ROUTE_SHM,
	ROUTE_TCP,
	ROUTE_RDMA
};

struct job {
	enum route route;
	bool serves; /* the other side drives */
	size_t message_bytes;
	const char *directory; /* empty at first, and the same for both sides */
	const char *node;      /* Ringpost's name for the side that serves */
};

struct backend;

struct backend *backend_open(const struct job *job);

/* Returns once @message may be overwritten. */
void backend_send(struct backend *backend, const void *message);

/* The next message, which is valid until the next call of this function. */
const void *backend_receive(struct backend *backend);

/* Lets the last message leave. The process exits next, which frees the rest. */
void backend_finish(struct backend *backend);

/* The rest is for back-ends to use. */

_Noreturn void die(const char *what, const char *why);

/* Zeroed, and aligned to a page. */
void *allocate(size_t bytes);

void expect_length(const struct job *job, size_t length);

/* Leaves an address for the other side. */
void rendezvous_put(const struct job *job, const void *address, size_t length);

/* Waits for the other side's address. */
void rendezvous_get(const struct job *job, void *address, size_t capacity);

/*
 * For systems that drop what is queued when they close: the driver may leave at once, and the
 * server only after the driver. Repeat it until it returns true.
 */
bool rendezvous_leave(const struct job *job);

#endif
