/* Something that ends with one outcome: an offer, a fetch, an allocation or the end of a scope. */
#ifndef RP_VALUES_TRANSFER_H
#define RP_VALUES_TRANSFER_H

#include "handle.h"
#include "poll/poller.h"
#include "values/buffer.h"
#include "values/note.h"
#include "wait.h"

/* How long the daemon has, after a time-out or a deadline, to report the memory as free. */
#define RP_TRANSFER_GRACE_MS 500

struct rp_transfer;

struct rp_transfer_ops {
	size_t size;	   /* of a struct that starts with the transfer */
	bool fills_buffer; /* so after a failure its range holds nothing of use */
	/*
	 * Returns -EAGAIN, -ENOBUFS, or the outcome, whether or not the buffer is quiet yet. Adds
	 * what it knows to @value. Any thread may ask.
	 */
	int (*outcome)(struct rp_transfer *transfer, struct rp_value *value);
	/* The app is about to learn of a success. Returns the outcome that holds. May be NULL. */
	int (*collect)(struct rp_transfer *transfer, struct rp_value *value);
	/* It is being freed, and not in a child. May be NULL. */
	void (*fini)(struct rp_transfer *transfer);
};

enum {
	RP_TRANSFER_PENDING,
	RP_TRANSFER_COLLECTED,
};

struct rp_transfer {
	struct rp_handle handle;
	const struct rp_transfer_ops *ops;
	struct rp_operation operation;		/* its OPEN, and later its LAND */
	_Atomic uint32_t *bell;			/* where its news is rung */
	char *node;				/* as it was addressed */
	uint32_t note_index;			/* or RP_NO_SLOT */
	struct rp_value_buffer *_Atomic buffer; /* set before the daemon is told of it */
	bool bound;				/* its OPEN has claimed the handle's slot */
	_Atomic bool withdrawn;			/* and has given that up before the daemon saw it */
	_Atomic int decision; /* this end's: RP_TRANSFER_* or an error; set once */
	_Atomic uint32_t spins;
	uint64_t producer_id;  /* an offer's own, or the one that a fetch expects */
	struct rp_range range; /* of @buffer */
	_Atomic bool detached; /* and the app has that back, whatever the daemon does */

	/* The daemon keeps the deadline. This end steps in if that has not ended it by @overdue_ns.
	 */
	_Atomic uint64_t overdue_ns;
	struct rp_alarm alarm;
	_Atomic int overdue_outcome; /* the failure that it has then chosen, or 0 */

	/* Of a fetch. @capacity is stored before @data. */
	void *_Atomic data;
	uint64_t capacity;
	bool async; /* it was started with RP_TRANSFER_ASYNC */
};

/* Makes one, and makes @submission its OPEN. These four give errors with text. */
int rp_transfer_new(struct rp_client *client, const struct rp_transfer_ops *ops,
		    struct rp_submission *submission, struct rp_transfer **transfer);
/* Names the value, and sets an empty note aside for it. */
int rp_transfer_set_key(struct rp_transfer *transfer, uint64_t scope, const char *key,
			struct rp_submission *submission);
/* Lends this range to a transfer that has no buffer yet, by way of @submission. See
 * rp_detached_lend() for @limit. */
int rp_transfer_use_buffer(struct rp_transfer *transfer, const void *data, uint64_t length,
			   struct rp_time_limit limit, struct rp_submission *submission);
/*
 * Submits the OPEN, unless @err is set, and waits for the daemon's answer, unless @limit is
 * RP_NO_WAIT. Sets *@started, or frees @transfer and returns the failure.
 */
int rp_transfer_start(struct rp_transfer *transfer, struct rp_submission *submission,
		      struct rp_time_limit limit, int err, struct rp_transfer **started);

/* @limit, or less if a transfer with @deadline_ms that started now would be overdue by then. */
struct rp_time_limit rp_transfer_limit(struct rp_time_limit limit, uint32_t deadline_ms);

/* @deadline_ms may be 0 for none. Call it before the transfer gets a buffer. */
void rp_transfer_set_deadline(struct rp_transfer *transfer, uint32_t deadline_ms,
			      struct rp_submission *submission);

/* Aborts it with @failure, unless this end has decided already. Returns the outcome that holds. */
int rp_transfer_fail(struct rp_transfer *transfer, int failure);
/* As rp_transfer_wait(), once the arguments have been checked; @value is whole. */
int rp_transfer_await(struct rp_transfer *transfer, struct rp_value *value,
		      struct rp_time_limit limit);

/* rp_transfer_close(), which detaches the memory after @wait_ms. */
void rp_transfer_close_within(struct rp_transfer *transfer, int wait_ms);

/* Whether its request is still in the queue. */
static inline bool rp_transfer_is_queued(struct rp_transfer *transfer)
{
	return atomic_load(&transfer->handle.slot->state) == RP_SLOT_CLAIMED;
}

/* Whether @err is the daemon's refusal of its request, which rp_operation_report() explains. */
bool rp_transfer_refused(struct rp_transfer *transfer, int err);

/* Checks the size of the caller's @value, which may be NULL; and fills it in from @known. */
int rp_value_check(const struct rp_value *value);
void rp_value_give(struct rp_value *value, struct rp_value *known);

static inline struct rp_note *rp_transfer_note(const struct rp_transfer *transfer)
{
	return (struct rp_note *)(void *)rp_client_slot(transfer->handle.client,
							transfer->note_index);
}

/* The daemon's word on the end in @slot: -EAGAIN for none yet, 0 for a good end, or an error. */
static inline int rp_slot_outcome(struct rp_slot *slot)
{
	int error = (int)atomic_load(&slot->recv_error);

	if (error == ESHUTDOWN)
		return 0;
	return error ? -error : -EAGAIN;
}

/* For a transfer whose end only the daemon decides, once it has heard of it. */
static inline int rp_transfer_daemon_outcome(struct rp_transfer *transfer)
{
	return atomic_load(&transfer->withdrawn) ? -ECANCELED
						 : rp_slot_outcome(transfer->handle.slot);
}

#endif
