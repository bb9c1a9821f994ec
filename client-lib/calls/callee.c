#include "calls/callee.h"

#include "error.h"
#include "open.h"

#include <stdlib.h>

#define TICKETS_MIN 16U

int rp_callee_new(struct rp_nested_set *set, struct rp_call_table *table, const char *address,
		  const struct rp_channel_options *options, struct rp_callee **callee)
{
	struct rp_callee *fresh = calloc(1, sizeof(*fresh));
	char *copy = strdup(address);
	int err = -ENOMEM;

	if (fresh && copy)
		err = rp_open_as(rp_nested_client(set), RP_ROLE_CALLER, address, options, 0, NULL,
				 &fresh->channel);
	else
		rp_fail(err);
	if (err) {
		free(fresh);
		free(copy);
		return err;
	}
	fresh->set = set;
	fresh->table = table;
	fresh->address = copy;
	fresh->free_ticket = fresh->cancelled_ticket = RP_NO_TICKET;
	TAILQ_INIT(&fresh->queue);
	fresh->opening = true;
	fresh->nonblocking = true;
	fresh->channel->handle.reader = &fresh->channel->reader;
	rp_nested_add(set, &fresh->channel->handle, RP_OPENED, fresh);
	*callee = fresh;
	return 0;
}

void rp_callee_free(struct rp_callee *callee)
{
	/* A clean close would have the daemon go on waiting for a server. */
	if (!rp_client_inherited(callee->channel->handle.client) &&
	    !atomic_load(&callee->channel->handle.slot->open))
		rp_abort(callee->channel);
	rp_close(callee->channel);
	free(callee->tickets);
	free(callee->address);
	free(callee->cause);
	free(callee);
}

/* Returns 0, -EBUSY if all are taken, or -ENOMEM. */
static int ticket_add(struct rp_callee *callee)
{
	if (callee->ticket_count == RP_TICKETS)
		return -EBUSY;
	if (callee->ticket_count == callee->ticket_room) {
		uint32_t room = rp_max(2 * (uint64_t)callee->ticket_room, TICKETS_MIN);
		struct rp_ticket *grown = reallocarray(callee->tickets, room, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		callee->tickets = grown;
		callee->ticket_room = room;
	}
	callee->free_ticket = callee->ticket_count++;
	callee->tickets[callee->free_ticket] = (struct rp_ticket){ .next = RP_NO_TICKET };
	return 0;
}

static void finish(struct rp_callee *callee, struct rp_call *call)
{
	if (call->blocking)
		call->finished = true;
	else
		rp_table_finish(callee->table, call);
}

static void finish_empty(struct rp_callee *callee, struct rp_call *call, int error)
{
	call->result.data = NULL;
	call->result.length = 0;
	call->result.error = error;
	finish(callee, call);
}

/* For a call that is in no queue, and of which no more than a part was sent. */
static void finish_unsent(struct rp_callee *callee, struct rp_call *call, int error)
{
	if (call->ticket != RP_NO_TICKET)
		rp_ticket_free(callee, call->ticket);
	finish_empty(callee, call, error);
}

/* Returns 0, -EAGAIN, -EBUSY, an error of this call alone, or one of the channel. */
static inline int transmit(struct rp_callee *callee, struct rp_call *call)
{
	struct rp_result *request = &call->result;
	bool one_way = call->flags & RP_CALL_ONE_WAY;
	int err = rp_wire_fits(callee->channel, request->length) ? 0 : -EMSGSIZE;

	if (!err && !one_way && call->ticket == RP_NO_TICKET) {
		err = callee->free_ticket == RP_NO_TICKET ? ticket_add(callee) : 0;
		if (!err) {
			call->ticket = callee->free_ticket;
			callee->free_ticket = callee->tickets[call->ticket].next;
		}
	}
	if (err)
		return err;
	return rp_wire_put(callee->channel,
			   one_way ? rp_tag(RP_CALL_NOTICE, call->handler, 0)
				   : rp_tag(RP_CALL_REQUEST, call->handler, call->ticket),
			   request->data, request->length, &call->done);
}

static void note_cause(struct rp_callee *callee)
{
	free(callee->cause);
	callee->cause = strdup(rp_last_error());
}

static bool must_wait(int err)
{
	return err == -EAGAIN || err == -EBUSY;
}

/* Follows up on a transmission that need not wait. The call is in no queue. */
static inline void transmitted(struct rp_callee *callee, struct rp_call *call, int err)
{
	if (rp_unlikely(err)) {
		if (err != -EMSGSIZE && err != -ENOMEM && !callee->send_error) {
			callee->send_error = err;
			note_cause(callee);
		}
		finish_unsent(callee, call, err);
		return;
	}
	call->result.flags = 0;
	call->done = 0;
	if (call->flags & RP_CALL_ONE_WAY) {
		finish_empty(callee, call, 0);
		return;
	}
	callee->tickets[call->ticket] = (struct rp_ticket){ .call = call, .unanswered = true };
	if (rp_unlikely(call->buffer.capacity > RP_CALL_SMALL_BYTES))
		rp_buffer_fini(&call->buffer);
}

/* Returns 0 or -EAGAIN. Any other failure shows at the next request, or the next read. */
static int send_cancellations(struct rp_callee *callee)
{
	while (callee->cancelled_ticket != RP_NO_TICKET) {
		uint32_t number = callee->cancelled_ticket;
		struct rp_ticket *ticket = &callee->tickets[number];

		if (ticket->unanswered && !callee->send_error &&
		    rp_send(callee->channel, rp_tag(RP_CALL_CANCEL, 0, number), "", 0, 0) ==
			    -EAGAIN)
			return -EAGAIN;
		callee->cancelled_ticket = ticket->next;
		ticket->cancel_unsent = false;
		if (!ticket->unanswered)
			rp_ticket_free(callee, number);
	}
	return 0;
}

/* Returns whether the channel has opened, or failed to. */
static bool opening_is_over(struct rp_callee *callee)
{
	struct rp_channel *channel = callee->channel;
	int err = rp_channel_open_result(channel);

	if (err == -EAGAIN)
		return false;
	if (err)
		rp_callee_fail(callee, rp_channel_report(channel, err, 0));
	callee->opening = false;
	return true;
}

static bool expired(const struct rp_call *call)
{
	return call->deadline.due_ns && call->deadline.due_ns <= rp_clock_ns(CLOCK_MONOTONIC);
}

void rp_callee_flush(struct rp_callee *callee)
{
	struct rp_call *call;
	int err = 0;

	if (callee->opening && !opening_is_over(callee))
		return;
	while (!callee->error) {
		call = TAILQ_FIRST(&callee->queue);
		if (call && expired(call)) {
			rp_callee_abandon(callee, call, -ETIMEDOUT);
			continue;
		}
		/* Any message would void one that is half sent. */
		err = call && call->done ? 0 : send_cancellations(callee);
		if (err || !call)
			break;
		err = callee->send_error ? callee->send_error : transmit(callee, call);
		if (must_wait(err))
			break;
		TAILQ_REMOVE(&callee->queue, call, queue_node);
		transmitted(callee, call, err);
	}
	if (!callee->error)
		rp_poller_set_events(&callee->channel->handle,
				     err == -EAGAIN ? RP_IN | RP_OUT : RP_IN);
}

void rp_callee_submit(struct rp_callee *callee, struct rp_call *call)
{
	int err;

	call->ticket = RP_NO_TICKET;
	call->done = 0;
	call->result.flags = RP_RESULT_UNSENT;
	if (rp_unlikely(rp_callee_has_backlog(callee)) &&
	    (callee->opening || rp_writer_ready(&callee->channel->writer)))
		rp_callee_flush(callee);
	err = callee->send_error;
	if (rp_likely(!err))
		err = rp_callee_has_backlog(callee) ? -EBUSY : transmit(callee, call);
	if (rp_likely(!must_wait(err))) {
		transmitted(callee, call, err);
		return;
	}
	if (!(call->flags & RP_CALL_BORROW) && rp_call_copy_data(call)) {
		finish_unsent(callee, call, -ENOMEM);
		return;
	}
	TAILQ_INSERT_TAIL(&callee->queue, call, queue_node);
	if (err == -EAGAIN)
		rp_poller_set_events(&callee->channel->handle, RP_IN | RP_OUT);
}

void rp_callee_abandon(struct rp_callee *callee, struct rp_call *call, int error)
{
	if (call->result.flags & RP_RESULT_UNSENT) {
		TAILQ_REMOVE(&callee->queue, call, queue_node);
		finish_unsent(callee, call, error);
		return;
	}
	callee->tickets[call->ticket] = (struct rp_ticket){ .next = callee->cancelled_ticket,
							    .unanswered = true,
							    .cancel_unsent = true };
	callee->cancelled_ticket = call->ticket;
	finish_empty(callee, call, error);
}

void rp_callee_fail(struct rp_callee *callee, int error)
{
	if (callee->error)
		return;
	callee->error = callee->send_error = error == -ESHUTDOWN ? -EPIPE : error;
	note_cause(callee);
	for (uint32_t i = 0; i < callee->ticket_count; i++)
		if (callee->tickets[i].call)
			rp_callee_abandon(callee, callee->tickets[i].call, callee->error);
	while (!TAILQ_EMPTY(&callee->queue))
		rp_callee_abandon(callee, TAILQ_FIRST(&callee->queue), callee->error);
	callee->cancelled_ticket = RP_NO_TICKET;
	callee->opening = false;
	rp_poller_set_events(&callee->channel->handle, 0);
	rp_abort(callee->channel);
}

static void result_fill(struct rp_result *result, const struct rp_message *message,
			uint32_t high_bits)
{
	static const int errors[RP_FAILURES] = {
		[RP_FAILURE_UNWANTED] = -ECANCELED,  [RP_FAILURE_NO_HANDLER] = -ENOSYS,
		[RP_FAILURE_TOO_LARGE] = -EMSGSIZE,  [RP_FAILURE_TOO_MANY] = -EDQUOT,
		[RP_FAILURE_NO_RETURN] = -EREMOTEIO,
	};
	uint32_t kind = rp_tag_kind(message->tag), value = rp_tag_value(message->tag);

	result->data = message->data;
	result->length = message->length;
	if (kind == RP_CALL_WIDE_REPLY) {
		result->status = (int32_t)(high_bits << RP_VALUE_BITS | value);
	} else {
		result->error = value < RP_FAILURES ? errors[value] : -EPROTO;
		result->length = 0;
	}
}

struct rp_call *rp_callee_decode(struct rp_callee *callee, const struct rp_message *message)
{
	uint32_t number = rp_tag_ticket(message->tag);
	struct rp_call *call;

	if (rp_unlikely(rp_tag_kind(message->tag) == RP_CALL_HIGH_BITS)) {
		callee->high_bits = message->tag;
		return NULL;
	}
	if (rp_unlikely(number >= callee->ticket_count || !callee->tickets[number].unanswered)) {
		rp_callee_fail(callee, rp_channel_report(callee->channel, -EPROTO, 0));
		return NULL;
	}
	call = callee->tickets[number].call;
	if (rp_unlikely(callee->tickets[number].cancel_unsent))
		callee->tickets[number].unanswered = false;
	else
		rp_ticket_free(callee, number);
	if (call)
		result_fill(&call->result, message, callee->high_bits);
	return call;
}

void rp_callee_keep_reply(struct rp_callee *callee, struct rp_call *call)
{
	struct rp_buffer *assembled = &callee->channel->reader.buffer;

	if (call->result.data == assembled->data && call->result.length > RP_BUFFER_SMALL_BYTES &&
	    call->result.length >= assembled->capacity / 2) {
		/* It has been copied out of the ring once already. */
		rp_buffer_fini(&call->buffer);
		call->buffer = *assembled;
		*assembled = (struct rp_buffer){ 0 };
	} else if (rp_call_copy_data(call)) {
		finish_empty(callee, call, -ENOMEM);
		return;
	}
	finish(callee, call);
}

static const char *error_text(const struct rp_callee *callee, const struct rp_result *result)
{
	bool unsent = result->flags & RP_RESULT_UNSENT;

	if (result->error == -EPIPE)
		return "the server has closed; open a new caller once it is back";
	if (result->error == -ENXIO)
		return rp_usual_text(ENXIO);
	if (result->error == callee->send_error && callee->cause &&
	    (unsent || result->error != -EDQUOT))
		return callee->cause;
	switch (result->error) {
	case -ENOSYS:
		return "the server has no such handler; check the number, or add it there with rp_handle()";
	case -EREMOTEIO:
		return "the handler threw an exception, or its thread ended, before it replied; see what the server reports";
	case -ECANCELED:
		return "the call was cancelled; make another if it is still wanted";
	case -EDQUOT:
		return "the server keeps too many requests of this user; wait for some replies, or raise its max_deferred";
	case -EMSGSIZE:
		return unsent ? "the request is over the server's limit; raise max_message_bytes there"
			      : "the reply is over this caller's limit; raise its max_message_bytes";
	case -EAGAIN:
		return "the call would have to wait; allow it time, or use rp_call_start()";
	case -EINTR:
		return "a signal interrupted the wait, which cancelled the call; make another if it is safe to repeat";
	case -ETIMEDOUT:
		if (unsent && callee->opening)
			return "no server was found in time; start it, or check the port and its owner";
		return unsent ? "the call could not be sent in time; allow longer, or check that the server dispatches"
			      : "no reply came in time, though the handler may run; allow longer";
	default:
		return rp_usual_text(-result->error);
	}
}

int rp_callee_explain(struct rp_callee *callee, const struct rp_call *call, int timeout_ms)
{
	int error = call->result.error;

	if ((timeout_ms || !callee->nonblocking) && !callee->explained &&
	    error == callee->send_error && (error == -EHOSTUNREACH || error == -EACCES)) {
		callee->explained = true;
		rp_channel_report(callee->channel, error, -1);
		note_cause(callee);
	}
	return rp_fail_with(error, "cannot call handler %u at %s: %s", call->handler,
			    callee->address, error_text(callee, &call->result));
}
