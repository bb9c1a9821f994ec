/* What offers and fetches share: a slot, a note, perhaps a buffer, and the wait for an outcome. */
#ifndef RP_VALUES_TRANSFER_H
#define RP_VALUES_TRANSFER_H

#include "values/memory.h"
#include "values/note.h"

struct rp_transfer;

struct rp_transfer_ops {
	/*
	 * Returns -EAGAIN, -ENOBUFS, or the outcome, whether or not the buffer is quiet yet. Adds
	 * what it knows to @value. Any thread may ask.
	 */
	int (*judge)(struct rp_transfer *transfer, struct rp_value *value);
	/* The app is about to learn of a success. Returns the outcome that holds. May be NULL. */
	int (*collect)(struct rp_transfer *transfer);
};

enum {
	RP_TRANSFER_PENDING,
	RP_TRANSFER_COLLECTED,
};

struct rp_transfer {
	struct rp_handle handle;
	const struct rp_transfer_ops *ops;
	uint32_t note_index;
	struct rp_memory *_Atomic memory; /* set before the daemon is told of it */
	_Atomic int decision;		  /* this end's: RP_TRANSFER_* or an error; set once */
	_Atomic uint32_t spins;
	uint64_t producer_id; /* an offer's own, or the one that a fetch expects */

	/* Of a fetch. @capacity is stored before @data. */
	void *_Atomic data;
	uint64_t capacity;
};

/* Makes one with an empty note, and fills in the fields of @query that all transfers have. */
int rp_transfer_new(struct rp_client *client, const struct rp_transfer_ops *ops, uint64_t scope,
		    const char *key, struct rp_query *query, struct rp_transfer **transfer);
/* Lends this range to a transfer that has no buffer yet, by way of @request. */
int rp_transfer_lend(struct rp_transfer *transfer, const void *data, uint64_t length,
		     struct rp_request *request);
/* Runs @query, unless @err is set. Frees @transfer if either is a failure, which it returns. */
int rp_transfer_begin(struct rp_transfer *transfer, struct rp_query *query,
		      struct rp_patience patience, int err);

/* Aborts it with @failure, unless this end has decided already. Returns the outcome that holds. */
int rp_transfer_fail(struct rp_transfer *transfer, int failure);
/* As rp_transfer_wait(), once the arguments have been checked; @value is whole. */
int rp_transfer_await(struct rp_transfer *transfer, struct rp_value *value,
		      struct rp_patience patience);

/* Checks the size of the caller's @value, which may be NULL; and fills it in from @known. */
int rp_value_check(const struct rp_value *value);
void rp_value_give(struct rp_value *value, struct rp_value *known);

static inline struct rp_note *rp_transfer_note(const struct rp_transfer *transfer)
{
	return (struct rp_note *)(void *)&transfer->handle.client->control
		->slots[transfer->note_index];
}

/* The daemon's word on the end in @slot: -EAGAIN for none yet, 0 for a good end, or an error. */
static inline int rp_slot_outcome(struct rp_slot *slot)
{
	int error = (int)atomic_load(&slot->recv_error);

	if (error == ESHUTDOWN)
		return 0;
	return error ? -error : -EAGAIN;
}

/* The cause and remedy of the error @err of a transfer or a scope. */
const char *rp_transfer_text(int err);

#endif
