#include "calls/reply.h"

#include "error.h"
#include "poll/poller.h"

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
struct rp_queued_reply {
	struct answer answer;
	STAILQ_ENTRY(rp_queued_reply) node;
	unsigned char bytes[];
};

/* Returns whether it took the lock, which is needed only if another thread could have it. */
static bool lock_if_shared(struct rp_peer *peer)
{
	if (rp_likely(!atomic_load_explicit(&peer->deferred, memory_order_acquire)))
		return false;
	pthread_mutex_lock(&peer->lock);
	return true;
}

static void unlock_if_locked(struct rp_peer *peer, bool locked)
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
	struct rp_queued_reply *queued = peer->spare_reply;

	if (queued && answer->length <= RP_CALL_SMALL_BYTES)
		peer->spare_reply = NULL;
	else
		queued = malloc(sizeof(*queued) + rp_max(answer->length, RP_CALL_SMALL_BYTES));
	if (!queued)
		return -ENOMEM;
	queued->answer = *answer;
	queued->answer.data = queued->bytes;
	if (answer->length)
		memcpy(queued->bytes + answer->done, (const char *)answer->data + answer->done,
		       answer->length - answer->done);
	STAILQ_INSERT_TAIL(&peer->queue, queued, node);
	peer->queued_bytes += answer->length;
	rp_poller_set_events(&peer->channel->handle, RP_OUT);
	return 0;
}

static void dequeue(struct rp_peer *peer)
{
	struct rp_queued_reply *queued = STAILQ_FIRST(&peer->queue);

	STAILQ_REMOVE_HEAD(&peer->queue, node);
	peer->queued_bytes -= queued->answer.length;
	if (!peer->spare_reply && queued->answer.length <= RP_CALL_SMALL_BYTES)
		peer->spare_reply = queued;
	else
		free(queued);
}

/* Gives up on replies, after @err from a send or the end of the channel. */
static void stop_replies(struct rp_peer *peer, int err)
{
	/* The fault is this end's, and the caller would wait for ever. */
	if (err == -ENOMEM)
		rp_abort(peer->channel);
	peer->replies_stopped = true;
	while (!STAILQ_EMPTY(&peer->queue))
		dequeue(peer);
	for (struct rp_server_request *request = LIST_FIRST(&peer->requests); request;
	     request = LIST_NEXT(request, node))
		atomic_store(&request->unwanted, true);
}

/* Whether an answer that was refused with @err can go later. */
static bool can_wait(const struct rp_peer *peer, int err)
{
	return err == -EAGAIN || (err == -ENOMEM && !atomic_load(&peer->policy->closing));
}

static int flush(struct rp_peer *peer)
{
	while (!STAILQ_EMPTY(&peer->queue)) {
		int err = put(peer, &STAILQ_FIRST(&peer->queue)->answer);

		if (can_wait(peer, err))
			return err;
		if (err)
			stop_replies(peer, err);
		else
			dequeue(peer);
	}
	if (peer->channel)
		rp_poller_set_events(&peer->channel->handle,
				     atomic_load(&peer->policy->closing) ? 0 : RP_IN);
	return 0;
}

/* Returns 0, -ENOBUFS or -ENOMEM. */
static int deliver(struct rp_peer *peer, struct answer *answer)
{
	bool behind = !STAILQ_EMPTY(&peer->queue) && flush(peer);
	int err;

	if (rp_unlikely(peer->replies_stopped))
		return 0;
	if (rp_unlikely(behind) && answer->length &&
	    peer->queued_bytes >= peer->policy->max_queued_bytes)
		return -ENOBUFS;
	err = behind ? -EAGAIN : put(peer, answer);
	if (can_wait(peer, err))
		return enqueue(peer, answer);
	if (err)
		stop_replies(peer, err);
	return 0;
}

static void deliver_failure(struct rp_server_request *request, enum rp_call_failure failure)
{
	struct answer answer = { .tag = rp_tag(RP_CALL_FAILURE, failure, request->ticket) };

	if (deliver(request->peer, &answer)) {
		stop_replies(request->peer, -ENOMEM);
		flush(request->peer);
	}
}

static int deliver_reply(struct rp_server_request *request, int32_t status, const void *data,
			 size_t length)
{
	struct rp_peer *peer = request->peer;
	uint32_t bits = (uint32_t)status;
	struct answer answer = { .tag = rp_tag(RP_CALL_REPLY, bits, request->ticket),
				 .data = data,
				 .length = length };

	if (request->incoming.flags & RP_CALL_ONE_WAY || peer->replies_stopped)
		return 0;
	if (rp_unlikely(atomic_load_explicit(&request->unwanted, memory_order_relaxed))) {
		deliver_failure(request, RP_FAILURE_UNWANTED);
		return 0;
	}
	if (rp_unlikely(!rp_wire_fits(peer->channel, length))) {
		deliver_failure(request, RP_FAILURE_TOO_LARGE);
		return -EMSGSIZE;
	}
	if (rp_unlikely(rp_narrow_status(bits) != status)) {
		answer.high_tag = rp_tag(RP_CALL_HIGH_BITS, 0, 0) | bits >> RP_VALUE_BITS;
		answer.tag = rp_tag(RP_CALL_WIDE_REPLY, bits, request->ticket);
	}
	return deliver(peer, &answer);
}

static void request_close(struct rp_server_request *request)
{
	struct rp_peer *peer = request->peer;

	request->open = false;
	if (!request->deferred)
		return;
	LIST_REMOVE(request, node);
	if (peer->channel) {
		if (!(request->incoming.flags & RP_CALL_ONE_WAY))
			peer->by_ticket[request->ticket] = NULL;
		LIST_INSERT_HEAD(&peer->spare_requests, request, node);
	} else {
		free(request);
	}
	atomic_fetch_sub(&peer->account->deferred, 1);
	/* Last, since the dispatching thread may then go on without the lock. */
	atomic_fetch_sub(&peer->deferred, 1);
}

static int request_check(const struct rp_server_request *request)
{
	if (rp_unlikely(!request))
		return rp_fail(-EINVAL);
	if (rp_unlikely(request->peer && rp_client_inherited(request->peer->policy->client)))
		return rp_fail(-ECHILD);
	if (rp_unlikely(!request->peer || !request->open))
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

__attribute__((noinline)) static int reply(struct rp_server_request *request, int32_t status,
					   const void *data, size_t length)
{
	int err = data || !length ? request_check(request) : rp_fail(-EINVAL);
	struct rp_peer *peer;
	bool locked;

	if (err)
		return err;
	peer = request->peer;
	locked = lock_if_shared(peer);
	err = deliver_reply(request, status, data, length);
	if (!err || err == -EMSGSIZE)
		request_close(request);
	unlock_if_locked(peer, locked);
	return err ? reply_failure(err, length) : 0;
}

/* Whether its reply needs no lock, has none to wait behind, and is wanted. */
static bool request_is_plain(const struct rp_server_request *request)
{
	struct rp_peer *peer = request->peer;

	return request->open && !(request->incoming.flags & RP_CALL_ONE_WAY) &&
	       !atomic_load_explicit(&peer->deferred, memory_order_acquire) &&
	       STAILQ_EMPTY(&peer->queue) && !peer->replies_stopped;
}

RP_FLAT int rp_reply(struct rp_incoming *request, int32_t status, const void *data, size_t length)
{
	struct rp_server_request *own = (struct rp_server_request *)request;

	if (rp_unlikely(!own || (!data && length) || rp_narrow_status((uint32_t)status) != status ||
			!request_is_plain(own) ||
			!rp_wire_try(own->peer->channel,
				     rp_tag(RP_CALL_REPLY, (uint32_t)status, own->ticket), data,
				     length)))
		return reply(own, status, data, length);
	own->open = false;
	return 0;
}

int rp_wanted(struct rp_incoming *request)
{
	struct rp_server_request *own = (struct rp_server_request *)request;
	int err = request_check(own);

	if (!err && (request->flags & RP_CALL_ONE_WAY || atomic_load(&own->unwanted)))
		err = rp_fail_with(
			-ECANCELED,
			"nobody waits for this reply; give an empty one, to free the request");
	return err;
}

static int tickets_fit(struct rp_peer *peer, uint32_t ticket)
{
	uint32_t count = rp_max(peer->tickets, TICKETS_MIN);
	struct rp_server_request **grown;

	if (ticket < peer->tickets)
		return 0;
	while (count <= ticket)
		count *= 2;
	grown = reallocarray(peer->by_ticket, count, sizeof(struct rp_server_request *));
	if (!grown)
		return -ENOMEM;
	memset(grown + peer->tickets, 0,
	       (count - peer->tickets) * sizeof(struct rp_server_request *));
	peer->by_ticket = grown;
	peer->tickets = count;
	return 0;
}

static int request_keep(const struct rp_server_request *request, struct rp_incoming **deferred)
{
	struct rp_peer *peer = request->peer;
	struct rp_server_request *kept = LIST_FIRST(&peer->spare_requests);
	bool ticketed = !(request->incoming.flags & RP_CALL_ONE_WAY);

	if (ticketed && tickets_fit(peer, request->ticket))
		return -ENOMEM;
	if (ticketed && peer->by_ticket[request->ticket])
		return rp_channel_fail(peer->channel, -EPROTO);
	if (kept)
		LIST_REMOVE(kept, node);
	else
		kept = malloc(sizeof(*kept));
	if (!kept)
		return -ENOMEM;

	*kept = (struct rp_server_request){ .incoming = request->incoming,
					    .peer = peer,
					    .ticket = request->ticket,
					    .deferred = true,
					    .open = true,
					    .unwanted = peer->replies_stopped };
	kept->incoming.data = NULL;
	kept->incoming.length = 0;
	LIST_INSERT_HEAD(&peer->requests, kept, node);
	if (ticketed)
		peer->by_ticket[request->ticket] = kept;
	atomic_fetch_add(&peer->account->deferred, 1);
	atomic_fetch_add(&peer->deferred, 1);
	*deferred = &kept->incoming;
	return 0;
}

int rp_defer(struct rp_incoming *request, struct rp_incoming **deferred)
{
	struct rp_server_request *own = (struct rp_server_request *)request;
	int err = request_check(own);
	struct rp_peer *peer;

	if (err)
		return err;
	if (!deferred)
		return rp_fail(-EINVAL);
	if (own->deferred)
		return rp_fail_with(-EINVAL, "that request is deferred already; reply to it");
	peer = own->peer;
	own->refused = true;
	if (atomic_load(&peer->account->deferred) >= peer->policy->max_deferred)
		return rp_fail_with(
			-EDQUOT,
			"%" PRIu64
			" requests of user %u are deferred; reply to those that rp_wanted() rules out, or raise max_deferred",
			peer->policy->max_deferred, request->uid);

	pthread_mutex_lock(&peer->lock);
	err = request_keep(own, deferred);
	pthread_mutex_unlock(&peer->lock);
	own->open = err;
	return rp_fail(err);
}

void rp_server_request_refuse(struct rp_server_request *request, enum rp_call_failure failure)
{
	bool locked = lock_if_shared(request->peer);

	if (!(request->incoming.flags & RP_CALL_ONE_WAY))
		deliver_failure(request, failure);
	unlock_if_locked(request->peer, locked);
}

void rp_server_request_finish(struct rp_server_request *request, int32_t status)
{
	struct rp_peer *peer = request->peer;

	if (request->refused)
		rp_server_request_refuse(request, RP_FAILURE_TOO_MANY);
	else if (rp_reply(&request->incoming, status, NULL, 0))
		rp_abort(peer->channel);
}

int rp_peer_flush(struct rp_peer *peer)
{
	bool locked = lock_if_shared(peer);
	int err = flush(peer);

	unlock_if_locked(peer, locked);
	return err;
}

void rp_peer_watch(struct rp_peer *peer, bool watched)
{
	bool locked = lock_if_shared(peer);
	uint32_t events = STAILQ_EMPTY(&peer->queue) ? RP_IN : RP_OUT;

	rp_poller_set_events(&peer->channel->handle, watched ? events : 0);
	unlock_if_locked(peer, locked);
}

void rp_peer_rest(struct rp_peer *peer)
{
	bool locked = lock_if_shared(peer);

	rp_reader_rest(&peer->channel->reader);
	rp_writer_rest(&peer->channel->writer);
	unlock_if_locked(peer, locked);
}

void rp_peer_cancel(struct rp_peer *peer, uint32_t ticket)
{
	bool locked = lock_if_shared(peer);

	if (ticket < peer->tickets && peer->by_ticket[ticket])
		atomic_store(&peer->by_ticket[ticket]->unwanted, true);
	unlock_if_locked(peer, locked);
}

static void requests_free(struct rp_server_request *request)
{
	while (request) {
		struct rp_server_request *next = LIST_NEXT(request, node);

		free(request);
		request = next;
	}
}

/* Without a channel no quota counts the peer, and one deferred request may keep it for long. */
static void spares_free(struct rp_peer *peer)
{
	requests_free(LIST_FIRST(&peer->spare_requests));
	LIST_INIT(&peer->spare_requests);
	free(peer->spare_reply);
	peer->spare_reply = NULL;
	free(peer->by_ticket);
	peer->by_ticket = NULL;
	peer->tickets = 0;
}

void rp_peer_close_channel(struct rp_peer *peer)
{
	bool locked = !rp_client_inherited(peer->policy->client) && lock_if_shared(peer);

	if (peer->channel) {
		stop_replies(peer, 0);
		rp_close(peer->channel);
		peer->channel = NULL;
		spares_free(peer);
	}
	unlock_if_locked(peer, locked);
}

void rp_peer_clear(struct rp_peer *peer)
{
	/* The thread that gave the last reply may not have let go yet. */
	if (!rp_client_inherited(peer->policy->client)) {
		pthread_mutex_lock(&peer->lock);
		pthread_mutex_unlock(&peer->lock);
	}
	requests_free(LIST_FIRST(&peer->requests));
}
