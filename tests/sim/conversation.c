/* What each app has really done, against which every result that the other sees is judged. */
#include <errno.h>
#include <stdio.h>

#include "sim/world.h"

void conversation_init(struct conversation *conversation, uint32_t index, struct app *opener,
		       struct app *listener)
{
	conversation->index = index;
	for (int side = OPENER; side <= ACCEPTOR; side++) {
		struct party *party = &conversation->parties[side];

		party->conversation = conversation;
		party->other = &conversation->parties[!side];
		party->app = side == OPENER ? opener : listener;
		snprintf(party->name, sizeof(party->name), "%s/%s%u", party->app->name,
			 side == OPENER ? "opener" : "acceptor", index);
		party_init(party);
	}
}

static bool admitted(const struct conversation *conversation)
{
	const struct app *listener = conversation->parties[ACCEPTOR].app;
	uint32_t uid = conversation->parties[OPENER].app->credentials.uid;

	return uid == listener->credentials.uid || listener->admits == ADMITS_ALL ||
	       (listener->admits != ADMITS_OWNER && uid == listener->guest_uid);
}

static bool may_time_out(const struct conversation *conversation)
{
	const struct world *world = conversation->parties[OPENER].app->world;

	return world->plan.impatient && world->disturbed && !conversation_is_local(conversation);
}

bool conversation_was_short(const struct conversation *conversation)
{
	for (int side = OPENER; side <= ACCEPTOR; side++) {
		const struct node *node = conversation->parties[side].app->node;

		if (node->was_short || node->heap.failures)
			return true;
	}
	return false;
}

/* Whether something has happened after which the promise of delivery no longer holds. */
static bool may_lose(const struct conversation *conversation)
{
	const struct party *acceptor = &conversation->parties[ACCEPTOR];

	return conversation->disrupted || may_time_out(conversation) ||
	       (!acceptor->held && acceptor->app->port_closed);
}

static bool is_justified(const struct party *party, int error)
{
	const struct conversation *conversation = party->conversation;
	const struct party *other = party->other;

	switch (error) {
	case ESHUTDOWN:
		return other->shut && party->received == other->sent;
	case EPIPE:
		return other->closed;
	case ECONNRESET:
		return other->aborted || other->killed || may_lose(conversation);
	case EHOSTUNREACH:
		return may_time_out(conversation);
	case ECONNREFUSED:
		return conversation->nowait && !conversation->opened;
	case EACCES:
		return !admitted(conversation);
	case EDQUOT:
	case ENOMEM:
		return conversation_was_short(conversation) && !conversation->opened;
	default:
		return false;
	}
}

static void count_error(struct world *world, int error)
{
	static const struct {
		int error;
		enum event event;
	} events[] = {
		{ ESHUTDOWN, EVENT_CLEAN_END },	 { EPIPE, EVENT_BROKEN_PIPE },
		{ ECONNRESET, EVENT_RESET },	 { EHOSTUNREACH, EVENT_UNREACHABLE },
		{ ECONNREFUSED, EVENT_REFUSED }, { EACCES, EVENT_DENIED },
		{ EDQUOT, EVENT_OVER_QUOTA },
	};

	for (size_t i = 0; i < array_length(events); i++)
		if (events[i].error == error)
			count(world, events[i].event);
}

void judge_error(struct party *party, int error, const char *call)
{
	struct world *world = party->app->world;

	trace(world, "%s: %s gives \"%s\"", party->name, call, strerror(error));
	count_error(world, error);
	require(world, party->other->app->hostile || is_justified(party, error),
		"%s: %s gives \"%s\" without cause, after %u of %u messages", party->name, call,
		strerror(error), party->received, party->other->sent);
}

void judge_end(struct party *party, int error)
{
	const struct party *other = party->other;
	struct world *world = party->app->world;

	judge_error(party, error, "receive");
	if (other->app->hostile)
		return;
	require(world, party->received >= other->promised,
		"%s gets %u messages, but a flush said that %u were delivered", party->name,
		party->received, other->promised);
	require(world,
		party->received == other->sent || other->aborted || may_lose(party->conversation),
		"%s gets %u of the %u messages that were committed", party->name, party->received,
		other->sent);
}

void judge_open(struct party *party)
{
	require(party->app->world, admitted(party->conversation), "%s gets past the allow list",
		party->name);
	party->conversation->opened |= party == &party->conversation->parties[OPENER];
}

/* If the acceptor's node gives up before the opener has had its answer, the open comes again. */
void judge_repeated_open(struct party *party)
{
	require(party->app->world, may_time_out(party->conversation) && !party->received,
		"%s is accepted twice", party->name);
}

void judge_flush(struct party *party, enum rp_stage stage)
{
	struct world *world = party->app->world;

	trace(world, "%s: has flushed %u messages to stage %d", party->name, party->sent, stage);
	count(world, EVENT_FLUSH);
	party->promised = party->sent;
	require(world,
		stage != RP_CONSUMED || party->other->app->hostile ||
			party->other->released == party->sent,
		"%s hears that %u messages were consumed, but only %u were", party->name,
		party->sent, party->other->released);
}

/* An opener that has left may still be owed its hearing. */
static bool is_over(const struct conversation *conversation)
{
	const struct party *opener = &conversation->parties[OPENER];
	const struct party *acceptor = &conversation->parties[ACCEPTOR];

	if (opener->state != PARTY_GONE)
		return false;
	if (acceptor->held)
		return acceptor->state == PARTY_GONE;
	if (!conversation->opened && (conversation->nowait || !admitted(conversation) ||
				      conversation_was_short(conversation)))
		return true;
	return !opener->sent || opener->aborted || opener->app->hostile || may_lose(conversation);
}

bool conversation_rests(const struct conversation *conversation)
{
	for (int side = OPENER; side <= ACCEPTOR; side++) {
		const struct party *party = &conversation->parties[side];

		if (party->state != PARTY_HOLDING || !party->resting ||
		    party->other->released != party->sent)
			return false;
	}
	return true;
}

bool conversations_over(struct world *world)
{
	for (uint32_t i = 0; i < world->plan.conversation_count; i++) {
		const struct conversation *conversation = &world->conversations[i];

		if (!is_over(conversation) && !conversation_rests(conversation))
			return false;
	}
	return jobs_over(world);
}
