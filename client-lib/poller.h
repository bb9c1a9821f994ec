/*
 * rp_poll(). A watched handle is hot or cold. Hot ones are in a list, and each poll looks at them
 * in turn, so that their senders need tell nobody. A cold one is not ready and has its bells set to
 * RP_BELL_MARK: it costs nothing until its slot appears in the events bitmap.
 */
#ifndef RP_POLLER_H
#define RP_POLLER_H

#include "handle.h"

#include <pthread.h>

struct rp_poller {
	pthread_mutex_t lock;
	TAILQ_HEAD(, rp_handle) hot;
	uint32_t hot_count;
	uint32_t misses; /* looks in vain since the last cooling */
	uint32_t sleepers;
	struct rp_bitmap_cursor cursor;
	_Atomic uint32_t spins;

	/* Made on first use. */
	int kick_fd;   /* an eventfd, for news from this process's own threads */
	int epoll_fd;  /* holds that, the wake socket, and the control socket for its hang-up */
	bool exported; /* the app has it from rp_fd() */
};

void rp_poller_init(struct rp_poller *poller);

int rp_poller_watch(struct rp_handle *handle, uint32_t events, void *context);

/* Takes the handle off the client's list. No poll looks at it after this. */
void rp_poller_forget(struct rp_handle *handle);

/* Something that this process did may have made one of @events hold. Takes no lock. */
void rp_poller_touch(struct rp_handle *handle, uint32_t events);

#endif
