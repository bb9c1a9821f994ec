/*
 * A caller's channel to one address: the requests that wait for room, and the tickets of those that
 * were sent. Nothing here waits. A request stays in the queue until the channel has opened, so that
 * a refusal reaches it, and a call that is given up by then never runs.
 */
#ifndef RP_CALLS_CALLEE_H
#define RP_CALLS_CALLEE_H

#include "calls/table.h"
#include "calls/wire.h"
#include "poll/nested.h"

/* A ticket is free once it has been answered and no cancellation waits to be sent. */
struct rp_ticket {
	struct rp_call *call; /* NULL if it was given up */
	uint32_t next;
	bool unanswered, cancel_unsent;
};

struct rp_callee {
	struct rp_channel *channel;
	bool opening; /* the channel is watched for RP_OPENED alone, and its streams are left alone
		       */
	struct rp_nested_set *set;
	struct rp_call_table *table;
	char *address;
	int send_error, error; /* why it takes no more requests; why no more answers come */
	char *cause;	       /* of the last of them, or NULL */
	bool explained;	       /* the daemon has been asked about that */
	bool nonblocking;      /* and is not, by a call with no time to wait */

	struct rp_call_list queue;
	struct rp_ticket *tickets;
	uint32_t ticket_count, ticket_room;
	uint32_t free_ticket;	   /* the first of a list */
	uint32_t cancelled_ticket; /* likewise, of those whose cancellations are yet to be sent */
	uint32_t high_bits;
	uint64_t read_ns; /* when it was last read for the sake of a deadline */
};

/* Starts to open @address, and joins @set. @options has RP_OPEN_NONBLOCK. Errors come with text. */
int rp_callee_new(struct rp_nested_set *set, struct rp_call_table *table, const char *address,
		  const struct rp_channel_options *options, struct rp_callee **callee);
void rp_callee_free(struct rp_callee *callee);

/* Sends a new call, or queues it, or finishes it. */
void rp_callee_submit(struct rp_callee *callee, struct rp_call *call);

/* Finishes an unfinished call with @error. The server is told at the next flush. */
void rp_callee_abandon(struct rp_callee *callee, struct rp_call *call, int error);

/* Sends what there is room for, unless it has expired. */
void rp_callee_flush(struct rp_callee *callee);

/* Copies the reply that was just read, and finishes its call. */
void rp_callee_keep_reply(struct rp_callee *callee, struct rp_call *call);

/* Finishes all its calls, now and later, with @error, which rp_last_error() explains. */
void rp_callee_fail(struct rp_callee *callee, int error);

/* Sets the text for a call that failed, and returns its error. See rp_channel_report(). */
int rp_callee_explain(struct rp_callee *callee, const struct rp_call *call, int timeout_ms);

/* Whether a flush has anything to try. */
static inline bool rp_callee_has_backlog(const struct rp_callee *callee)
{
	return !TAILQ_EMPTY(&callee->queue) || callee->cancelled_ticket != RP_NO_TICKET ||
	       callee->opening;
}

/* After reading with no flush: calls that waited for the tickets now free get the next turn. */
static inline void rp_callee_resume(struct rp_callee *callee)
{
	if (rp_unlikely(!TAILQ_EMPTY(&callee->queue)) && callee->free_ticket != RP_NO_TICKET)
		rp_poller_set_events(&callee->channel->handle, RP_IN | RP_OUT);
}

static inline void rp_ticket_free(struct rp_callee *callee, uint32_t number)
{
	callee->tickets[number] = (struct rp_ticket){ .next = callee->free_ticket };
	callee->free_ticket = number;
}

/*
 * The fast path of rp_callee_submit(), for a call that wants a reply: sends it if that takes no
 * more than a copy. Pass the call to rp_callee_record_sent() before anything else is done.
 */
static inline bool rp_callee_try(struct rp_callee *callee, uint32_t handler, const void *data,
				 size_t length)
{
	return callee->free_ticket != RP_NO_TICKET && !rp_callee_has_backlog(callee) &&
	       !callee->send_error &&
	       rp_wire_try(callee->channel, rp_tag(RP_CALL_REQUEST, handler, callee->free_ticket),
			   data, length);
}

static inline void rp_callee_record_sent(struct rp_callee *callee, struct rp_call *call)
{
	struct rp_ticket *ticket = &callee->tickets[callee->free_ticket];

	call->ticket = callee->free_ticket;
	call->done = 0;
	callee->free_ticket = ticket->next;
	*ticket = (struct rp_ticket){ .call = call, .unanswered = true };
}

/* The rest of rp_callee_read(), for all but the plain reply to a call that is still wanted. */
struct rp_call *rp_callee_decode(struct rp_callee *callee, const struct rp_message *message);

/*
 * Reads one message. Returns the call that it answers, if any, with its result filled in; the data
 * lies in the channel until the next read or rp_release(). Pass it to rp_callee_keep_reply(), or
 * take it out of the table.
 */
static inline struct rp_call *rp_callee_read(struct rp_callee *callee)
{
	struct rp_message message;
	struct rp_call *call;
	int err = rp_wire_get(callee->channel, &message);
	uint32_t number;

	if (rp_unlikely(err)) {
		/* A reply waits for room only where that holds up no other address. */
		if (err == -ENOMEM && !atomic_load(&callee->channel->status) &&
		    callee->set->set.count == 1)
			callee->set->shortage = err;
		else if (err != -EAGAIN)
			rp_callee_fail(callee, err);
		return NULL;
	}
	number = rp_tag_ticket(message.tag);
	call = number < callee->ticket_count ? callee->tickets[number].call : NULL;
	if (rp_unlikely(!call || rp_tag_kind(message.tag) != RP_CALL_REPLY))
		return rp_callee_decode(callee, &message);
	rp_ticket_free(callee, number);
	call->result.data = message.data;
	call->result.length = message.length;
	call->result.status = rp_narrow_status(rp_tag_value(message.tag));
	return call;
}

#endif
