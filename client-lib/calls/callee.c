#include "calls/callee.h"

#include "error.h"

#include <stdlib.h>

#define TICKETS_MIN 16U

int rp_callee_new(struct rp_set *set, struct rp_ledger *ledger, const char *address,
		  const struct rp_channel_options *options, int timeout_ms,
		  struct rp_callee **callee)
{
	struct rp_callee *fresh = calloc(1, sizeof(*fresh));
	char *copy = strdup(address);
	int err = -ENOMEM;

	if (fresh && copy)
		err = rp_open_as(set->handle.client, RP_ROLE_CALLER, address, options, timeout_ms,
				 &fresh->channel);
	else
		rp_fail(err);
	if (err) {
		free(fresh);
		free(copy);
		return err;
	}
	fresh->ledger = ledger;
	fresh->address = copy;
	fresh->free_ticket = fresh->owed_ticket = RP_NO_TICKET;
	TAILQ_INIT(&fresh->queue);
	atomic_store(&fresh->member.opening, true);
	fresh->member.reader = &fresh->channel->reader;
	rp_set_add(set, &fresh->member, &fresh->channel->handle);
	*callee = fresh;
	return 0;
}

void rp_callee_free(struct rp_set *set, struct rp_callee *callee)
{
	rp_set_remove(set, &callee->member);
	/* A clean close would have the daemon go on waiting for a server. */
	if (!rp_set_usable(set) && !atomic_load(&callee->channel->handle.slot->open))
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

static void finish(struct rp_callee *callee, struct rp_errand *errand)
{
	if (errand->blocking)
		errand->finished = true;
	else
		rp_ledger_finish(callee->ledger, errand);
}

static void finish_empty(struct rp_callee *callee, struct rp_errand *errand, int error)
{
	errand->result.data = NULL;
	errand->result.length = 0;
	errand->result.error = error;
	finish(callee, errand);
}

/* For a call that is in no queue, and of which no more than a part was sent. */
static void finish_unsent(struct rp_callee *callee, struct rp_errand *errand, int error)
{
	if (errand->ticket != RP_NO_TICKET)
		rp_ticket_free(callee, errand->ticket);
	finish_empty(callee, errand, error);
}

/* Returns 0, -EAGAIN, -EBUSY, an error of this call alone, or one of the channel. */
static inline int transmit(struct rp_callee *callee, struct rp_errand *errand)
{
	struct rp_result *request = &errand->result;
	bool one_way = errand->flags & RP_CALL_ONE_WAY;
	int err = rp_wire_fits(callee->channel, request->length) ? 0 : -EMSGSIZE;

	if (!err && !one_way && errand->ticket == RP_NO_TICKET) {
		err = callee->free_ticket == RP_NO_TICKET ? ticket_add(callee) : 0;
		if (!err) {
			errand->ticket = callee->free_ticket;
			callee->free_ticket = callee->tickets[errand->ticket].next;
		}
	}
	if (err)
		return err;
	return rp_wire_put(callee->channel,
			   one_way ? rp_tag(RP_CALL_NOTICE, errand->handler, 0)
				   : rp_tag(RP_CALL_REQUEST, errand->handler, errand->ticket),
			   request->data, request->length, &errand->done);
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
static inline void transmitted(struct rp_callee *callee, struct rp_errand *errand, int err)
{
	if (rp_unlikely(err)) {
		if (err != -EMSGSIZE && err != -ENOMEM && !callee->send_error) {
			callee->send_error = err;
			note_cause(callee);
		}
		finish_unsent(callee, errand, err);
		return;
	}
	errand->result.flags = 0;
	errand->done = 0;
	if (errand->flags & RP_CALL_ONE_WAY) {
		finish_empty(callee, errand, 0);
		return;
	}
	callee->tickets[errand->ticket] =
		(struct rp_ticket){ .errand = errand, .unanswered = true };
	if (rp_unlikely(errand->buffer.capacity > RP_CALL_SMALL_BYTES))
		rp_buffer_fini(&errand->buffer);
}

/* Returns 0 or -EAGAIN. Any other failure shows at the next request, or the next read. */
static int send_cancellations(struct rp_callee *callee)
{
	while (callee->owed_ticket != RP_NO_TICKET) {
		uint32_t number = callee->owed_ticket;
		struct rp_ticket *ticket = &callee->tickets[number];

		if (ticket->unanswered && !callee->send_error &&
		    rp_send(callee->channel, rp_tag(RP_CALL_CANCEL, 0, number), "", 0, 0) ==
			    -EAGAIN)
			return -EAGAIN;
		callee->owed_ticket = ticket->next;
		ticket->owed = false;
		if (!ticket->unanswered)
			rp_ticket_free(callee, number);
	}
	return 0;
}

/* Returns whether the channel has opened, or failed to. */
static bool opening_is_over(struct rp_callee *callee)
{
	struct rp_channel *channel = callee->channel;
	/* In this order, or a channel that opens and ends in between would seem refused. */
	int err = rp_channel_receive_error(channel);
	bool open = !atomic_load(&channel->failure) && atomic_load(&channel->handle.slot->open);

	if (!open && !err)
		return false;
	if (!open)
		rp_callee_fail(callee, rp_channel_report(channel, err));
	atomic_store(&callee->member.opening, false);
	return true;
}

static bool expired(const struct rp_errand *errand)
{
	return errand->rank && errand->deadline_ns <= rp_clock_ns(CLOCK_MONOTONIC);
}

void rp_callee_flush(struct rp_callee *callee)
{
	struct rp_errand *errand;
	int err = 0;

	if (atomic_load(&callee->member.opening) && !opening_is_over(callee))
		return;
	while (!callee->error) {
		errand = TAILQ_FIRST(&callee->queue);
		if (errand && expired(errand)) {
			rp_callee_abandon(callee, errand, -ETIMEDOUT);
			continue;
		}
		/* Any message would void one that is half sent. */
		err = errand && errand->done ? 0 : send_cancellations(callee);
		if (err || !errand)
			break;
		err = callee->send_error ? callee->send_error : transmit(callee, errand);
		if (must_wait(err))
			break;
		TAILQ_REMOVE(&callee->queue, errand, queue_node);
		transmitted(callee, errand, err);
	}
	if (!callee->error)
		rp_member_await(&callee->member, err == -EAGAIN ? RP_IN | RP_OUT : RP_IN);
}

void rp_callee_submit(struct rp_callee *callee, struct rp_errand *errand)
{
	int err;

	errand->ticket = RP_NO_TICKET;
	errand->done = 0;
	errand->result.flags = RP_RESULT_UNSENT;
	if (rp_unlikely(rp_callee_behind(callee)) && rp_writer_ready(&callee->channel->writer))
		rp_callee_flush(callee);
	err = callee->send_error;
	if (rp_likely(!err))
		err = rp_callee_behind(callee) ? -EBUSY : transmit(callee, errand);
	if (rp_likely(!must_wait(err))) {
		transmitted(callee, errand, err);
		return;
	}
	if (!(errand->flags & RP_CALL_BORROW) && rp_errand_keep(errand)) {
		finish_unsent(callee, errand, -ENOMEM);
		return;
	}
	TAILQ_INSERT_TAIL(&callee->queue, errand, queue_node);
	if (err == -EAGAIN)
		rp_member_await(&callee->member, RP_IN | RP_OUT);
}

void rp_callee_abandon(struct rp_callee *callee, struct rp_errand *errand, int error)
{
	if (errand->result.flags & RP_RESULT_UNSENT) {
		TAILQ_REMOVE(&callee->queue, errand, queue_node);
		finish_unsent(callee, errand, error);
		return;
	}
	callee->tickets[errand->ticket] =
		(struct rp_ticket){ .next = callee->owed_ticket, .unanswered = true, .owed = true };
	callee->owed_ticket = errand->ticket;
	finish_empty(callee, errand, error);
}

void rp_callee_fail(struct rp_callee *callee, int error)
{
	if (callee->error)
		return;
	callee->error = callee->send_error = error == -ESHUTDOWN ? -EPIPE : error;
	note_cause(callee);
	for (uint32_t i = 0; i < callee->ticket_count; i++)
		if (callee->tickets[i].errand)
			rp_callee_abandon(callee, callee->tickets[i].errand, callee->error);
	while (!TAILQ_EMPTY(&callee->queue))
		rp_callee_abandon(callee, TAILQ_FIRST(&callee->queue), callee->error);
	callee->owed_ticket = RP_NO_TICKET;
	atomic_store(&callee->member.opening, false);
	rp_member_await(&callee->member, 0);
	rp_abort(callee->channel);
}

static void result_fill(struct rp_result *result, const struct rp_message *message,
			uint32_t high_bits)
{
	static const int errors[RP_FAILURES] = {
		[RP_FAILURE_UNWANTED] = -ECANCELED,
		[RP_FAILURE_NO_HANDLER] = -ENOSYS,
		[RP_FAILURE_TOO_LARGE] = -EMSGSIZE,
		[RP_FAILURE_TOO_MANY] = -EDQUOT,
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

struct rp_errand *rp_callee_decode(struct rp_callee *callee, const struct rp_message *message)
{
	uint32_t number = rp_tag_ticket(message->tag);
	struct rp_errand *errand;

	if (rp_unlikely(rp_tag_kind(message->tag) == RP_CALL_HIGH_BITS)) {
		callee->high_bits = message->tag;
		return NULL;
	}
	if (rp_unlikely(number >= callee->ticket_count || !callee->tickets[number].unanswered)) {
		rp_callee_fail(callee, rp_channel_report(callee->channel, -EPROTO));
		return NULL;
	}
	errand = callee->tickets[number].errand;
	if (rp_unlikely(callee->tickets[number].owed))
		callee->tickets[number].unanswered = false;
	else
		rp_ticket_free(callee, number);
	if (errand)
		result_fill(&errand->result, message, callee->high_bits);
	return errand;
}

void rp_callee_settle(struct rp_callee *callee, struct rp_errand *errand)
{
	struct rp_buffer *assembled = &callee->channel->reader.buffer;

	if (errand->result.data == assembled->data &&
	    errand->result.length > RP_BUFFER_SMALL_BYTES &&
	    errand->result.length >= assembled->capacity / 2) {
		/* It has been copied out of the ring once already. */
		rp_buffer_fini(&errand->buffer);
		errand->buffer = *assembled;
		*assembled = (struct rp_buffer){ 0 };
	} else if (rp_errand_keep(errand)) {
		finish_empty(callee, errand, -ENOMEM);
		return;
	}
	finish(callee, errand);
}

static const char *error_text(const struct rp_callee *callee, const struct rp_result *result)
{
	bool unsent = result->flags & RP_RESULT_UNSENT;

	if (result->error == -EPIPE)
		return "the server has closed; open a new caller once it is back";
	if (result->error == callee->send_error && callee->cause &&
	    (unsent || result->error != -EDQUOT))
		return callee->cause;
	switch (result->error) {
	case -ENOSYS:
		return "the server has no such handler; check the number, or add it there with rp_handle()";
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
		if (unsent && atomic_load(&callee->member.opening))
			return "no server was found in time; start it, or check the port and its owner";
		return unsent ? "the call could not be sent in time; allow longer, or check that the server dispatches"
			      : "no reply came in time, though the handler may run; allow longer";
	default:
		return rp_usual_text(-result->error);
	}
}

int rp_callee_explain(const struct rp_callee *callee, const struct rp_errand *errand)
{
	return rp_fail_with(errand->result.error, "cannot call handler %u at %s: %s",
			    errand->handler, callee->address, error_text(callee, &errand->result));
}
