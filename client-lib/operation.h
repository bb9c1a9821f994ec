/*
 * What a client asks of its daemon, through the queues of internal/submission.h. Thread-safe.
 *
 * Submitting never waits. Whichever thread next submits, polls or waits for an answer collects the
 * completions, and hands each to its operation.
 */
#ifndef RP_OPERATION_H
#define RP_OPERATION_H

#include "client.h"
#include "internal/local.h"
#include "internal/submission.h"

#include <sys/queue.h>

/* The formats that this library offers to the one at the other end. */
#define RP_FORMATS_OFFERED                                                                         \
	(RP_FORMAT_LOCAL_1 | RP_FORMAT_CALLS_1 | RP_FORMAT_TOPIC_1 | RP_FORMAT_NOTE_1)

/* Lies in the object that it is for. Starts zeroed, but for the first two fields. */
struct rp_operation {
	/* Optional. Comes once, under a lock: it may take no other, and submit nothing. */
	void (*on_answer)(struct rp_operation *operation, int result);
	void *context;

	/* -EINPROGRESS from the submission until the rest is filled in. */
	_Atomic int result;
	uint32_t uid;		    /* OPEN, ACCEPT: the other end's, as is @node */
	char *node, *cause;	    /* each may be NULL */
	struct rp_local_file *file; /* unmapped with the operation, unless it is taken out */

	/* -EINPROGRESS while @file waits on the control socket for the process to have room. */
	_Atomic int file_result;

	uint64_t number;
	bool quiet, accepts;
	TAILQ_ENTRY(rp_operation) list_node, file_node;
};

/* NULL if there is no memory. */
struct rp_operations *rp_operations_new(void);
void rp_operations_free(struct rp_operations *operations);
/* Maps the queues, once the client has its control area. Returns 0 or -ENOMEM. */
int rp_operations_start(struct rp_client *client);
void rp_operations_stop(struct rp_client *client);

/*
 * Numbers @submission, claims its slot if it binds one, and queues it. With a NULL @operation, the
 * answer is dropped. Returns 0, or an error with its text, which is then the result too.
 *
 * With RP_REQUEST_QUIET a success may leave the result at -EINPROGRESS: the slot tells of it.
 */
int rp_operation_submit(struct rp_client *client, struct rp_operation *operation,
			struct rp_submission *submission);

/* Whether completions wait to be collected. */
static inline bool rp_completions_waiting(struct rp_client *client)
{
	struct rp_queue *queue = &client->control->completions;

	return atomic_load(&queue->head) != atomic_load(&queue->tail);
}

/* Whether submissions wait for the daemon. */
static inline bool rp_submissions_waiting(struct rp_client *client)
{
	struct rp_queue *queue = &client->control->submissions;

	return atomic_load(&queue->head) != atomic_load(&queue->tail);
}

void rp_operations_collect(struct rp_client *client);

/* Collects, if need be. Returns the result, or -EINPROGRESS. */
int rp_operation_result(struct rp_client *client, struct rp_operation *operation);

/* Returns the result of one that has been answered, with the daemon's text for a failure. */
int rp_operation_report(struct rp_operation *operation);

/*
 * An ACCEPT succeeds even if there is no room for its file, and this tries again. Returns 0 or an
 * error with its text; after -ENOMEM or -EMFILE the file still waits.
 */
int rp_operation_take_file(struct rp_client *client, struct rp_operation *operation);

/* Unless it has been answered, it never will be, and its result is -ECANCELED. */
void rp_operation_cancel(struct rp_client *client, struct rp_operation *operation);

/* Cancels it, and frees what came with the answer, but not its slot. It can be used again. */
void rp_operation_fini(struct rp_client *client, struct rp_operation *operation);

#endif
