/* A server's answers: now or later, straight into the ring or through a queue. */
#include "calls/server.h"
#include "error.h"

#include <inttypes.h>
#include <stdlib.h>

#define TICKETS_MIN 64U

struct answer {
	uint32_t high_tag; /* 0, or that of a message that has to go first */
	uint32_t tag;
	const void *data;
	size_t length, done;
};

/* An answer that found no room. */
struct rp_parcel {
	struct answer answer;
	STAILQ_ENTRY(rp_parcel) node;
	unsigned char bytes[];
};

/* Returns whether it took the lock, which is needed only if another thread could have it. */
static bool enter(struct rp_peer *peer)
{
	if (rp_likely(!atomic_load_explicit(&peer->deferred, memory_order_acquire)))
		return false;
	pthread_mutex_lock(&peer->lock);
	return true;
}

static void leave(struct rp_peer *peer, bool locked)
{
	if (locked)
		pthread_mutex_unlock(&peer->lock);
}

static int put(struct rp_peer *peer, struct answer *answer)
{
	if (rp_unlikely(answer->high_tag)) {
		int err = rp_send(peer->channel, answer->high_tag, "", 0, 0);

		if (err)
			return err;
		answer->high_tag = 0;
	}
	return rp_wire_put(peer->channel, answer->tag, answer->data, answer->length, &answer->done);
}

static int enqueue(struct rp_peer *peer, const struct answer *answer)
{
	struct rp_parcel *parcel = peer->spare_parcel;

	if (parcel && answer->length <= RP_CALL_SMALL_BYTES)
		peer->spare_parcel = NULL;
	else
		parcel = malloc(sizeof(*parcel) + rp_max(answer->length, RP_CALL_SMALL_BYTES));
	if (!parcel)
		return -ENOMEM;
	parcel->answer = *answer;
	parcel->answer.data = parcel->bytes;
	if (answer->length)
		memcpy(parcel->bytes + answer->done, (const char *)answer->data + answer->done,
		       answer->length - answer->done);
	STAILQ_INSERT_TAIL(&peer->queue, parcel, node);
	peer->queued_bytes += answer->length;
	rp_member_await(&peer->member, RP_OUT);
	return 0;
}

static void dequeue(struct rp_peer *peer)
{
	struct rp_parcel *parcel = STAILQ_FIRST(&peer->queue);

	STAILQ_REMOVE_HEAD(&peer->queue, node);
	peer->queued_bytes -= parcel->answer.length;
	if (!peer->spare_parcel && parcel->answer.length <= RP_CALL_SMALL_BYTES)
		peer->spare_parcel = parcel;
	else
		free(parcel);
}

/* Gives up on replies, after @err from a send or the end of the channel. */
static void deafen(struct rp_peer *peer, int err)
{
	/* The fault is this end's, and the caller would wait for ever. */
	if (err == -ENOMEM)
		rp_abort(peer->channel);
	peer->deaf = true;
	while (!STAILQ_EMPTY(&peer->queue))
		dequeue(peer);
	for (struct rp_duty *duty = LIST_FIRST(&peer->duties); duty; duty = LIST_NEXT(duty, node))
		atomic_store(&duty->unwanted, true);
}

static bool flush(struct rp_peer *peer)
{
	while (!STAILQ_EMPTY(&peer->queue)) {
		int err = put(peer, &STAILQ_FIRST(&peer->queue)->answer);

		if (err == -EAGAIN)
			return false;
		if (err)
			deafen(peer, err);
		else
			dequeue(peer);
	}
	if (peer->channel)
		rp_member_await(&peer->member, atomic_load(&peer->server->closing) ? 0 : RP_IN);
	return true;
}

/* Returns 0, -ENOBUFS or -ENOMEM. */
static int deliver(struct rp_peer *peer, struct answer *answer)
{
	bool behind = !STAILQ_EMPTY(&peer->queue) && !flush(peer);
	int err;

	if (rp_unlikely(peer->deaf))
		return 0;
	if (rp_unlikely(behind) && answer->length &&
	    peer->queued_bytes >= peer->server->max_queued_bytes)
		return -ENOBUFS;
	err = behind ? -EAGAIN : put(peer, answer);
	if (err == -EAGAIN)
		return enqueue(peer, answer);
	if (err)
		deafen(peer, err);
	return 0;
}

static void deliver_failure(struct rp_duty *duty, enum rp_call_failure failure)
{
	struct answer answer = { .tag = rp_tag(RP_CALL_FAILURE, failure, duty->ticket) };

	if (deliver(duty->peer, &answer)) {
		deafen(duty->peer, -ENOMEM);
		flush(duty->peer);
	}
}

static int deliver_reply(struct rp_duty *duty, int32_t status, const void *data, size_t length)
{
	struct rp_peer *peer = duty->peer;
	uint32_t bits = (uint32_t)status;
	struct answer answer = { .tag = rp_tag(RP_CALL_REPLY, bits, duty->ticket),
				 .data = data,
				 .length = length };

	if (duty->incoming.flags & RP_CALL_ONE_WAY || peer->deaf)
		return 0;
	if (rp_unlikely(atomic_load_explicit(&duty->unwanted, memory_order_relaxed))) {
		deliver_failure(duty, RP_FAILURE_UNWANTED);
		return 0;
	}
	if (rp_unlikely(!rp_wire_fits(peer->channel, length))) {
		deliver_failure(duty, RP_FAILURE_TOO_LARGE);
		return -EMSGSIZE;
	}
	if (rp_unlikely(rp_narrow_status(bits) != status)) {
		answer.high_tag = rp_tag(RP_CALL_HIGH_BITS, 0, 0) | bits >> RP_VALUE_BITS;
		answer.tag = rp_tag(RP_CALL_WIDE_REPLY, bits, duty->ticket);
	}
	return deliver(peer, &answer);
}

static void duty_close(struct rp_duty *duty)
{
	struct rp_peer *peer = duty->peer;

	duty->open = false;
	if (!duty->deferred)
		return;
	LIST_REMOVE(duty, node);
	if (peer->channel) {
		if (!(duty->incoming.flags & RP_CALL_ONE_WAY))
			peer->by_ticket[duty->ticket] = NULL;
		LIST_INSERT_HEAD(&peer->spare_duties, duty, node);
	} else {
		free(duty);
	}
	atomic_fetch_sub(&peer->account->deferred, 1);
	/* Last, since the dispatching thread may then go on without the lock. */
	atomic_fetch_sub(&peer->deferred, 1);
}

static int duty_check(const struct rp_duty *duty)
{
	int err = duty ? rp_set_usable(&duty->peer->server->set) : -EINVAL;

	if (rp_unlikely(err))
		return rp_fail(err);
	if (rp_unlikely(!duty->open))
		return rp_fail_with(
			-EINVAL,
			"that request has been answered or deferred; reply once, and after rp_defer() use the request that it gave");
	return 0;
}

static int reply_failure(int err, size_t length)
{
	if (err == -EMSGSIZE)
		return rp_fail_with(
			err,
			"a reply of %zu bytes is over the caller's limit; raise its max_message_bytes",
			length);
	if (err == -ENOBUFS)
		return rp_fail_with(
			err,
			"too many replies wait for this caller to read them; reply later or with no data, or raise max_queued_bytes");
	return rp_fail(err);
}

__attribute__((noinline)) static int reply(struct rp_duty *duty, int32_t status, const void *data,
					   size_t length)
{
	int err = data || !length ? duty_check(duty) : rp_fail(-EINVAL);
	struct rp_peer *peer;
	bool locked;

	if (err)
		return err;
	peer = duty->peer;
	locked = enter(peer);
	err = deliver_reply(duty, status, data, length);
	if (!err || err == -EMSGSIZE)
		duty_close(duty);
	leave(peer, locked);
	return err ? reply_failure(err, length) : 0;
}

/* Whether its reply needs no lock, has none to wait behind, and is wanted. */
static bool duty_is_plain(const struct rp_duty *duty)
{
	struct rp_peer *peer = duty->peer;

	return duty->open && !(duty->incoming.flags & RP_CALL_ONE_WAY) &&
	       !atomic_load_explicit(&peer->deferred, memory_order_acquire) &&
	       STAILQ_EMPTY(&peer->queue) && !peer->deaf;
}

RP_FLAT int rp_reply(struct rp_incoming *request, int32_t status, const void *data, size_t length)
{
	struct rp_duty *duty = (struct rp_duty *)request;

	if (rp_unlikely(!duty || (!data && length) ||
			rp_narrow_status((uint32_t)status) != status || !duty_is_plain(duty) ||
			!rp_wire_try(duty->peer->channel,
				     rp_tag(RP_CALL_REPLY, (uint32_t)status, duty->ticket), data,
				     length)))
		return reply(duty, status, data, length);
	duty->open = false;
	return 0;
}

int rp_wanted(struct rp_incoming *request)
{
	struct rp_duty *duty = (struct rp_duty *)request;
	int err = duty_check(duty);

	if (!err && (request->flags & RP_CALL_ONE_WAY || atomic_load(&duty->unwanted)))
		err = rp_fail_with(
			-ECANCELED,
			"nobody waits for this reply; give an empty one, to free the request");
	return err;
}

static int tickets_fit(struct rp_peer *peer, uint32_t ticket)
{
	uint32_t count = rp_max(peer->tickets, TICKETS_MIN);
	struct rp_duty **grown;

	if (ticket < peer->tickets)
		return 0;
	while (count <= ticket)
		count *= 2;
	grown = reallocarray(peer->by_ticket, count, sizeof(struct rp_duty *));
	if (!grown)
		return -ENOMEM;
	memset(grown + peer->tickets, 0, (count - peer->tickets) * sizeof(struct rp_duty *));
	peer->by_ticket = grown;
	peer->tickets = count;
	return 0;
}

static int duty_keep(const struct rp_duty *duty, struct rp_incoming **deferred)
{
	struct rp_peer *peer = duty->peer;
	struct rp_duty *kept = LIST_FIRST(&peer->spare_duties);
	bool ticketed = !(duty->incoming.flags & RP_CALL_ONE_WAY);

	if (ticketed && tickets_fit(peer, duty->ticket))
		return -ENOMEM;
	if (ticketed && peer->by_ticket[duty->ticket])
		return rp_channel_fail(peer->channel, -EPROTO);
	if (kept)
		LIST_REMOVE(kept, node);
	else
		kept = malloc(sizeof(*kept));
	if (!kept)
		return -ENOMEM;

	*kept = (struct rp_duty){ .incoming = duty->incoming,
				  .peer = peer,
				  .ticket = duty->ticket,
				  .deferred = true,
				  .open = true,
				  .unwanted = peer->deaf };
	kept->incoming.data = NULL;
	kept->incoming.length = 0;
	LIST_INSERT_HEAD(&peer->duties, kept, node);
	if (ticketed)
		peer->by_ticket[duty->ticket] = kept;
	atomic_fetch_add(&peer->account->deferred, 1);
	atomic_fetch_add(&peer->deferred, 1);
	*deferred = &kept->incoming;
	return 0;
}

int rp_defer(struct rp_incoming *request, struct rp_incoming **deferred)
{
	struct rp_duty *duty = (struct rp_duty *)request;
	int err = duty_check(duty);
	struct rp_peer *peer;

	if (err)
		return err;
	if (!deferred)
		return rp_fail(-EINVAL);
	if (duty->deferred)
		return rp_fail_with(-EINVAL, "that request is deferred already; reply to it");
	peer = duty->peer;
	duty->refused = true;
	if (atomic_load(&peer->account->deferred) >= peer->server->max_deferred)
		return rp_fail_with(
			-EDQUOT,
			"%" PRIu64
			" requests of user %u are deferred; reply to those that rp_wanted() rules out, or raise max_deferred",
			peer->server->max_deferred, request->uid);

	pthread_mutex_lock(&peer->lock);
	err = duty_keep(duty, deferred);
	pthread_mutex_unlock(&peer->lock);
	duty->open = err;
	return rp_fail(err);
}

void rp_duty_refuse(struct rp_duty *duty, enum rp_call_failure failure)
{
	bool locked = enter(duty->peer);

	if (!(duty->incoming.flags & RP_CALL_ONE_WAY))
		deliver_failure(duty, failure);
	leave(duty->peer, locked);
}

void rp_duty_finish(struct rp_duty *duty, int32_t status)
{
	struct rp_peer *peer = duty->peer;

	if (duty->refused)
		rp_duty_refuse(duty, RP_FAILURE_TOO_MANY);
	else if (rp_reply(&duty->incoming, status, NULL, 0))
		rp_abort(peer->channel);
}

bool rp_peer_flush(struct rp_peer *peer)
{
	bool locked = enter(peer), flushed = flush(peer);

	leave(peer, locked);
	return flushed;
}

void rp_peer_cancel(struct rp_peer *peer, uint32_t ticket)
{
	bool locked = enter(peer);

	if (ticket < peer->tickets && peer->by_ticket[ticket])
		atomic_store(&peer->by_ticket[ticket]->unwanted, true);
	leave(peer, locked);
}

static void duties_free(struct rp_duty *duty)
{
	while (duty) {
		struct rp_duty *next = LIST_NEXT(duty, node);

		free(duty);
		duty = next;
	}
}

/* Without a channel no quota counts the peer, and one deferred request may keep it for long. */
static void spares_free(struct rp_peer *peer)
{
	duties_free(LIST_FIRST(&peer->spare_duties));
	LIST_INIT(&peer->spare_duties);
	free(peer->spare_parcel);
	peer->spare_parcel = NULL;
	free(peer->by_ticket);
	peer->by_ticket = NULL;
	peer->tickets = 0;
}

void rp_peer_hang_up(struct rp_peer *peer)
{
	bool locked = !rp_set_usable(&peer->server->set) && enter(peer);

	if (peer->channel) {
		deafen(peer, 0);
		rp_set_remove(&peer->server->set, &peer->member);
		rp_close(peer->channel);
		peer->channel = NULL;
		spares_free(peer);
	}
	leave(peer, locked);
}

void rp_peer_clear(struct rp_peer *peer)
{
	/* The thread that gave the last reply may not have let go yet. */
	if (!rp_set_usable(&peer->server->set)) {
		pthread_mutex_lock(&peer->lock);
		pthread_mutex_unlock(&peer->lock);
	}
	duties_free(LIST_FIRST(&peer->duties));
}
