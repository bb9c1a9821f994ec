/* Turns a topic's records into messages and counts of lost ones, trusting none. It does no I/O. */
#ifndef RP_TOPICS_ASSEMBLY_H
#define RP_TOPICS_ASSEMBLY_H

#include "ring/end.h"
#include "ringpost.h"

/* Starts zeroed, but for @max_message_bytes. */
struct rp_assembly {
	uint64_t max_message_bytes;

	bool started;
	uint64_t next;	    /* the number of the first message that is not accounted for */
	uint64_t early_run; /* it began before the subscription did; or 0 */

	uint64_t run; /* the one being gathered; or 0 */
	uint64_t total, filled;
	struct rp_buffer buffer;
	uint64_t taken_bytes;
};

/*
 * Takes the next record, and sets *@missed to how many messages are newly known to be lost. They
 * come before @message, whose data lies in @record or in the buffer.
 *
 * Returns 0 with a message, -EMSGSIZE or -ENOMEM with the length and tag of one that is passed
 * over, -EAGAIN, or -EPROTO.
 */
int rp_assembly_take(struct rp_assembly *assembly, const struct rp_message *record,
		     struct rp_message *message, uint64_t *missed);

/* The last message is no longer in use. */
void rp_assembly_release(struct rp_assembly *assembly);

void rp_assembly_fini(struct rp_assembly *assembly);

#endif
