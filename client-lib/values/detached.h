/*
 * Gives an app its memory back when the daemon does not say that a transfer has let go of it.
 *
 * The pages under that transfer are detached: private ones take their place, and a NIC can touch
 * only the shared pages, which the app no longer sees. The transfer is unsettled until the daemon
 * reports it as quiet. A later transfer attaches the pages that it covers again. One that it only
 * has a part of stays detached, since the app may be writing the rest, and that part is copied.
 *
 * Offsets count from the start of the buffer. Thread-safe.
 */
#ifndef RP_VALUES_DETACHED_H
#define RP_VALUES_DETACHED_H

#include "wait.h"

#include <pthread.h>

/* Longer than a daemon that works takes to restart, or to find a link down. */
#define RP_SETTLE_MS 8000

static inline int rp_settle_ms(const struct rp_client *client)
{
	return client->daemon_timeout_ms < RP_SETTLE_MS ? client->daemon_timeout_ms : RP_SETTLE_MS;
}

/* Of one buffer. */
struct rp_detached {
	struct rp_client *client;
	char *base;
	uint64_t length, file_offset;

	pthread_mutex_t lock;
	unsigned char *_Atomic pages; /* a bit for each that is detached; NULL until one is */
	LIST_HEAD(, rp_unsettled) unsettled;
};

/* A range of a buffer. */
struct rp_range {
	uint64_t offset, length;
};

void rp_detached_init(struct rp_detached *detached, struct rp_client *client, void *base,
		      uint64_t length, uint64_t file_offset);
/* Closes the slots that it was given. The buffer is no longer mapped. */
void rp_detached_fini(struct rp_detached *detached);

/*
 * Detaches the @range of the aborted transfer in the slot @index. Unless @keep_bytes is set, what
 * the range holds is then undefined. Returns 0, or -ENOMEM if a NIC may still reach some of it.
 */
int rp_detached_add(struct rp_detached *detached, uint32_t index, struct rp_range range,
		    bool keep_bytes);

/* Takes over the slot @index, to close it later, if its transfer is still unsettled. */
bool rp_detached_keep_slot(struct rp_detached *detached, uint32_t index);

/*
 * Lets the daemon see @range as the app does, for a new transfer. Waits for the unsettled ones
 * there, or gives -EBUSY with RP_NO_WAIT. Returns 0, or an error with its text.
 */
int rp_detached_lend(struct rp_detached *detached, struct rp_range range,
		     struct rp_time_limit limit);

/* Lets the app see what has landed in @range. Returns 0 or -EIO. */
int rp_detached_collect(struct rp_detached *detached, struct rp_range range);

#endif
