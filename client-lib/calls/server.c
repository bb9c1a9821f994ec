/* A server's port, its callers, and the running of its handlers. */
#include "arguments.h"
#include "calls/reply.h"
#include "error.h"
#include "listener.h"
#include "poll/nested.h"
#include "unwind_guard.h"

#include <stdlib.h>

#define DEFAULT_MAX_QUEUED_BYTES (UINT64_C(64) << 20)
#define DEFAULT_MAX_DEFERRED 65536
#define SWEEPS_PER_DEPARTURE 4
#define REQUESTS_PER_TURN 128
/* As a channel's reader does, a server that has caught up with a stream backs off. */
#define STREAM_MIN_BATCH 2
#define STREAM_GOOD_BATCH 64
#define BACK_OFF_PAUSES 128
/* A caller that could not be taken in or served still waits, and is left alone for this long. */
#define PAUSE_MS 100

struct binding {
	rp_handler *handler;
	void *context;
};

struct rp_server {
	struct rp_nested_set nested; /* each member's context is its peer, or else the listener */
	struct rp_listener *listener;
	struct rp_reply_policy policy;
	struct rp_guard guard;		  /* around rp_dispatch() */
	struct rp_server_request running; /* its peer is NULL unless a handler runs */
	struct rp_channel *newcomer;	  /* accepted, and still without a peer */
	bool exhausted;			  /* making room has not helped, since the last retry */
	bool fails_when_short;		  /* rp_dispatch() gives a shortage as its result */
	bool just_caught_up;		  /* with a stream of requests from within the node */

	struct binding *bindings;
	uint32_t binding_count;
	LIST_HEAD(, rp_peer) peers, departed; /* the latter stay for their deferred requests */
	LIST_HEAD(, rp_peer) paused;
	struct rp_peer *sweep; /* the departed one to look at next; NULL for the first */
	struct rp_index accounts;
};

static struct rp_account *account_get(struct rp_server *server, uint32_t uid)
{
	struct rp_account *account = (struct rp_account *)rp_index_find(&server->accounts, uid);

	if (!account) {
		account = rp_index_reserve(&server->accounts) ? NULL : calloc(1, sizeof(*account));
		if (!account)
			return NULL;
		account->uid = uid;
		rp_index_add(&server->accounts, &account->by_uid, uid);
	}
	account->peers++;
	return account;
}

static int peer_new(struct rp_server *server, struct rp_channel *channel)
{
	struct rp_peer *peer = malloc(sizeof(*peer));
	char *node = strdup(channel->node);
	struct rp_account *account = peer && node ? account_get(server, channel->uid) : NULL;

	if (!account) {
		free(peer);
		free(node);
		return -ENOMEM;
	}
	*peer = (struct rp_peer){ .policy = &server->policy,
				  .account = account,
				  .node = node,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .channel = channel };
	STAILQ_INIT(&peer->queue);
	LIST_INSERT_HEAD(&server->peers, peer, list_node);
	channel->nonblocking = true;
	channel->handle.reader = &channel->reader;
	rp_nested_add(&server->nested, &channel->handle, RP_IN, peer);
	return 0;
}

static void peer_unpause(struct rp_peer *peer)
{
	if (peer->paused)
		LIST_REMOVE(peer, paused_node);
	peer->paused = false;
}

static void peer_free(struct rp_server *server, struct rp_peer *peer)
{
	peer_unpause(peer);
	rp_peer_close_channel(peer);
	rp_peer_clear(peer);
	if (!--peer->account->peers) {
		rp_index_remove(&server->accounts, &peer->account->by_uid);
		free(peer->account);
	}
	LIST_REMOVE(peer, list_node);
	free(peer->node);
	free(peer);
}

static void peers_free(struct rp_server *server, struct rp_peer *peer)
{
	while (peer) {
		struct rp_peer *next = LIST_NEXT(peer, list_node);

		peer_free(server, peer);
		peer = next;
	}
}

/* Frees departed peers that no request refers to any more. It looks at more than have come. */
static void sweep_departed(struct rp_server *server)
{
	for (int i = 0; i < SWEEPS_PER_DEPARTURE && !LIST_EMPTY(&server->departed); i++) {
		struct rp_peer *peer =
			server->sweep ? server->sweep : LIST_FIRST(&server->departed);

		server->sweep = LIST_NEXT(peer, list_node);
		if (!atomic_load(&peer->deferred))
			peer_free(server, peer);
	}
}

static void peer_depart(struct rp_server *server, struct rp_peer *peer)
{
	peer_unpause(peer);
	rp_peer_close_channel(peer);
	LIST_REMOVE(peer, list_node);
	LIST_INSERT_HEAD(&server->departed, peer, list_node);
	if (!atomic_load(&peer->deferred))
		peer_free(server, peer);
	sweep_departed(server);
}

/* After -ENOMEM: idle callers may still have large rings mapped. Returns whether to try again. */
__attribute__((cold, noinline)) static bool make_room(struct rp_server *server)
{
	if (server->exhausted)
		return false;
	for (struct rp_peer *peer = LIST_FIRST(&server->peers); peer;
	     peer = LIST_NEXT(peer, list_node))
		rp_peer_rest(peer);
	return true;
}

/* Has the server try again soon what has failed with @err. */
static void retry_later(struct rp_server *server, int err)
{
	if (err == -ENOMEM || err == -EMFILE)
		server->nested.shortage = err;
	server->exhausted |= err == -ENOMEM;
	if (atomic_load(&server->nested.set.due_ns) == RP_NEVER)
		rp_nested_publish(&server->nested, false, rp_deadline_ns(PAUSE_MS));
}

/* Whether room would come too late for a caller. */
static bool is_lost(struct rp_channel *channel)
{
	int ended = rp_channel_receive_error(channel);

	if (ended)
		return ended != -ESHUTDOWN || rp_reader_lacks_rest(&channel->reader);
	/* From another node, the end comes behind the data. But nobody is left to take a reply. */
	return rp_channel_send_error(channel) && rp_reader_lacks_rest(&channel->reader) &&
	       rp_tag_kind(channel->reader.tag) != RP_CALL_NOTICE;
}

/* For a caller whose request cannot be read, or reply written, for want of memory. */
static void peer_pause(struct rp_server *server, struct rp_peer *peer)
{
	if (is_lost(peer->channel)) {
		peer_depart(server, peer);
		return;
	}
	if (!peer->paused)
		LIST_INSERT_HEAD(&server->paused, peer, paused_node);
	peer->paused = true;
	rp_peer_watch(peer, false);
	retry_later(server, -ENOMEM);
}

static void peers_resume(struct rp_server *server)
{
	struct rp_peer *peer;

	while ((peer = LIST_FIRST(&server->paused))) {
		peer_unpause(peer);
		rp_peer_watch(peer, true);
	}
}

static int take_in(struct rp_server *server)
{
	int err = server->newcomer ? 0
				   : rp_listener_accept(server->listener, 0, 0, &server->newcomer);

	if (!err)
		err = peer_new(server, server->newcomer);
	if (!err)
		server->newcomer = NULL;
	return err;
}

/* Returns 0, unless the daemon has refused the port. It waits for nothing. */
static int admit(struct rp_server *server)
{
	struct rp_listener *listener = server->listener;
	int err = atomic_load(&listener->listening.result);

	if (err)
		return err;
	err = take_in(server);
	if (err == -ENOMEM && make_room(server))
		err = take_in(server);
	if (server->newcomer ||
	    (err && err != -EAGAIN && listener->handle.ops->ready(&listener->handle, RP_IN))) {
		rp_poller_set_events(&listener->handle, 0);
		retry_later(server, err);
	}
	return 0;
}

static void retry(struct rp_server *server)
{
	server->exhausted = false;
	rp_nested_publish(&server->nested, false, RP_NEVER);
	rp_poller_set_events(&server->listener->handle, RP_IN);
	peers_resume(server);
	if (server->newcomer)
		admit(server);
}

/* Returns how many handlers ran. */
static int run(struct rp_server *server, struct rp_peer *peer, const struct rp_message *message)
{
	uint32_t kind = rp_tag_kind(message->tag), number = rp_tag_value(message->tag);
	struct rp_server_request *request = &server->running;
	int32_t status;

	request->incoming =
		(struct rp_incoming){ .data = message->data,
				      .length = message->length,
				      .handler = number,
				      .flags = kind == RP_CALL_NOTICE ? RP_CALL_ONE_WAY : 0,
				      .uid = peer->account->uid,
				      .node = peer->node };
	request->ticket = rp_tag_ticket(message->tag);
	if (rp_unlikely(kind > RP_CALL_NOTICE)) {
		if (kind == RP_CALL_CANCEL)
			rp_peer_cancel(peer, request->ticket);
		else
			rp_channel_fail(peer->channel, -EPROTO);
		return 0;
	}
	request->peer = peer;
	if (rp_unlikely(number >= server->binding_count || !server->bindings[number].handler)) {
		rp_server_request_refuse(request, RP_FAILURE_NO_HANDLER);
		request->peer = NULL;
		return 0;
	}
	request->open = true;
	request->refused = false;
	status = server->bindings[number].handler(server->bindings[number].context,
						  &request->incoming);
	if (request->open)
		rp_server_request_finish(request, status);
	request->peer = NULL;
	return 1;
}

static struct rp_server *server_of(struct rp_guard *guard)
{
	return (struct rp_server *)((char *)guard - offsetof(struct rp_server, guard));
}

/* Does for a handler that will never return what would have followed. */
static void server_repair(struct rp_guard *guard)
{
	struct rp_server_request *request = &server_of(guard)->running;

	if (request->peer && !rp_client_inherited(request->peer->policy->client)) {
		if (request->open)
			rp_server_request_refuse(request, request->refused ? RP_FAILURE_TOO_MANY
									   : RP_FAILURE_NO_RETURN);
		rp_release(request->peer->channel);
	}
	request->open = false;
	request->peer = NULL;
}

/* Returns whether no reply is left waiting. If one is, @peer may have departed. */
static bool send_queued(struct rp_server *server, struct rp_peer *peer)
{
	int err = rp_peer_flush(peer);

	if (err == -ENOMEM && make_room(server))
		err = rp_peer_flush(peer);
	if (err == -ENOMEM)
		peer_pause(server, peer);
	return !err;
}

/* Gives one caller its turn. Returns how many handlers ran. */
static int serve_peer(struct rp_server *server, struct rp_peer *peer)
{
	struct rp_channel *channel = peer->channel;
	struct rp_message message;
	int ran = 0, left = REQUESTS_PER_TURN, err;
	uint64_t end = 0;

	if (rp_unlikely(rp_peer_congested(peer)) && !send_queued(server, peer))
		return 0;
	do {
		err = rp_wire_get(channel, &message);
		if (!err)
			ran += run(server, peer, &message);
	} while (!err && --left && !rp_peer_congested(peer) && rp_wire_turn_lasts(channel, &end));
	if (rp_unlikely(err == -ENOMEM) && make_room(server)) {
		struct rp_message retried;

		err = rp_recv(channel, &retried, 0);
		if (!err)
			ran += run(server, peer, &retried);
	}

	if (!err || err == -EAGAIN) {
		server->just_caught_up =
			channel->end.file && ran >= STREAM_MIN_BATCH && ran < STREAM_GOOD_BATCH;
		rp_release(channel);
		return ran;
	}
	if (err == -ENOMEM)
		peer_pause(server, peer);
	else
		peer_depart(server, peer);
	return ran;
}

/* Returns how many handlers ran, -EAGAIN if there was nothing to do, or another error. */
static int serve_round(struct rp_server *server)
{
	struct rp_nested_set *nested = &server->nested;
	bool worked = rp_set_due(&nested->set);
	uint32_t looks;
	int ran = 0, err;
	void *member;

	if (rp_unlikely(worked))
		retry(server);
	looks = rp_nested_begin(nested);
	while ((member = rp_nested_next(nested, &looks))) {
		worked = true;
		if (member != server->listener)
			ran += serve_peer(server, member);
		else if ((err = admit(server)))
			return err;
		/* A handler may have forked, and the child has no shared memory to look at. */
		if (rp_unlikely(rp_client_inherited(rp_nested_client(nested))))
			return -ECHILD;
	}
	return worked ? ran : -EAGAIN;
}

/* @frame is that of the public call. */
static inline int server_check(struct rp_server *server, const void *frame)
{
	int err = rp_nested_usable((struct rp_nested_set *)server);

	if (rp_unlikely(err))
		return rp_fail(err);
	if (rp_unlikely(rp_guard_running(&server->guard)) &&
	    !rp_guard_repair_jump(&server->guard, frame))
		return rp_fail_with(-EINVAL,
				    "a handler of this server is running; let it return first");
	return 0;
}

static void back_off(struct rp_server *server, int timeout_ms)
{
	/* With more than its port and one caller, the time is better spent on the others. */
	if (server->just_caught_up && timeout_ms && server->nested.set.hot_count <= 2)
		for (int i = 0; i < BACK_OFF_PAUSES; i++)
			rp_cpu_relax();
	server->just_caught_up = false;
}

RP_FLAT static int dispatch(struct rp_guard *guard, int timeout_ms)
{
	struct rp_server *server = server_of(guard);
	struct rp_waiter waiter = { .client = rp_nested_client(&server->nested),
				    .spins = &server->nested.set.spins,
				    .timeout_ms = timeout_ms };
	int result;

	back_off(server, timeout_ms);
	while ((result = serve_round(server)) == -EAGAIN &&
	       !(result = rp_nested_wait(&server->nested, &waiter)))
		;
	return result;
}

static int report_shortage(struct rp_server *server)
{
	int err = server->nested.shortage;

	server->nested.shortage = 0;
	rp_fail_with(err, "a caller has to wait until this process has room: %s",
		     rp_usual_text(-err));
	return server->fails_when_short ? err : 0;
}

int rp_dispatch(struct rp_server *server, int timeout_ms)
{
	int result = server_check(server, __builtin_frame_address(0));

	if (result)
		return result;
	/* A shortage is left from a round that had a number of handlers to return instead. */
	if (rp_likely(!server->nested.shortage))
		result = rp_guard_run(&server->guard, dispatch, timeout_ms);
	if (rp_unlikely(server->nested.shortage) && !result)
		return report_shortage(server);
	if (rp_likely(result >= 0))
		return result;
	if (result == atomic_load(&server->listener->listening.result))
		return rp_operation_report(&server->listener->listening);
	return rp_fail(result);
}

int rp_handle(struct rp_server *server, uint32_t number, rp_handler *handler, void *context)
{
	int err = rp_nested_usable((struct rp_nested_set *)server);

	if (err)
		return rp_fail(err);
	if (number >= RP_HANDLERS)
		return rp_fail_with(-EINVAL, "%u is no handler's number; use one below %d", number,
				    RP_HANDLERS);
	if (number >= server->binding_count) {
		struct binding *grown = reallocarray(server->bindings, number + 1, sizeof(*grown));

		if (!grown)
			return rp_fail(-ENOMEM);
		memset(grown + server->binding_count, 0,
		       (number - server->binding_count) * sizeof(*grown));
		server->bindings = grown;
		server->binding_count = number + 1;
	}
	server->bindings[number] = (struct binding){ .handler = handler, .context = context };
	return 0;
}

static void server_free(struct rp_server *server)
{
	rp_guard_fini(&server->guard);
	rp_abort(server->newcomer);
	rp_close(server->newcomer);
	peers_free(server, LIST_FIRST(&server->peers));
	peers_free(server, LIST_FIRST(&server->departed));
	rp_index_fini(&server->accounts);
	rp_nested_fini(&server->nested);
	free(server->bindings);
	free(server);
}

static void server_drop(struct rp_nested_set *set)
{
	struct rp_server *server = (struct rp_server *)set;

	server->listener->handle.ops->drop(&server->listener->handle);
	server_free(server);
}

int rp_serve(struct rp_client *client, const char *port, const struct rp_server_options *options,
	     struct rp_server **server)
{
	struct rp_server_options known = { 0 };
	struct rp_listen_options listening = { .size = sizeof(listening) };
	struct rp_server *fresh;
	int err;

	if (!client || !port || !server)
		return rp_fail(-EINVAL);
	err = rp_options_read(options, &known, sizeof(known));
	if (err)
		return err;
	fresh = calloc(1, sizeof(*fresh));
	err = fresh ? rp_nested_init(&fresh->nested, client, server_drop) : rp_fail(-ENOMEM);
	if (!fresh || err) {
		free(fresh);
		return err;
	}

	rp_guard_init(&fresh->guard, server_repair);
	/* Many a loop ends at any error, and no other user may have the power to cause one. */
	fresh->fails_when_short =
		known.flags & RP_SERVE_REPORT_SHORTAGE || !known.allow || !*known.allow;
	listening.flags = known.flags & ~(uint32_t)RP_SERVE_REPORT_SHORTAGE;
	listening.window_bytes = known.window_bytes;
	listening.max_message_bytes = known.max_message_bytes;
	listening.allow = known.allow;
	err = rp_listen_as(client, RP_ROLE_CALLER, port, &listening, &fresh->listener);
	if (err) {
		server_free(fresh);
		return err;
	}
	fresh->policy.client = client;
	fresh->policy.max_queued_bytes =
		known.max_queued_bytes ? known.max_queued_bytes : DEFAULT_MAX_QUEUED_BYTES;
	fresh->policy.max_deferred = known.max_deferred ? known.max_deferred : DEFAULT_MAX_DEFERRED;
	fresh->nested.port = &fresh->listener->handle;
	rp_nested_add(&fresh->nested, fresh->nested.port, RP_IN, fresh->listener);
	*server = fresh;
	return 0;
}

/* Sends the replies that wait, and runs no handler. */
static int flush_before_close(struct rp_server *server, int timeout_ms)
{
	struct rp_nested_set *set = &server->nested;
	struct rp_progress progress = { 0 };
	struct rp_waiter waiter = { .client = rp_nested_client(set),
				    .timeout_ms = timeout_ms,
				    .progress = &progress };
	struct rp_peer *peer;
	uint32_t congested = 0;
	int err = 0;

	atomic_store(&server->policy.closing, true);
	rp_nested_publish(set, false, RP_NEVER);
	peers_resume(server);
	for (peer = LIST_FIRST(&server->peers); peer; peer = LIST_NEXT(peer, list_node))
		congested += rp_peer_flush(peer) != 0;
	while (congested && !(err = rp_nested_wait(set, &waiter)))
		for (uint32_t looks = rp_nested_begin(set); (peer = rp_nested_next(set, &looks));) {
			congested -= rp_peer_flush(peer) == 0;
			rp_progress_note(&progress, progress.mark + 1);
		}
	if (err == -EAGAIN || err == -ETIMEDOUT)
		return rp_fail_with(
			err,
			"%u callers had not read their replies, which were dropped; allow longer",
			congested);
	return rp_fail(err);
}

int rp_unserve(struct rp_server *server, int timeout_ms)
{
	struct rp_time_limit limit = rp_time_limit(timeout_ms, 0);
	int err = server ? server_check(server, __builtin_frame_address(0)) : 0;

	if (!server || err == -EINVAL)
		return err;
	/* A poller in another thread would look at the port through it. */
	if (!err)
		rp_nested_watch(&server->nested, 0, NULL);
	rp_listener_close(server->listener, timeout_ms > 0 && timeout_ms < RP_UNLISTEN_WAIT_MS
						    ? timeout_ms
						    : RP_UNLISTEN_WAIT_MS);
	rp_time_limit_shorten(limit, &timeout_ms);
	if (!err)
		err = flush_before_close(server, timeout_ms);
	server_free(server);
	return err;
}

int rp_server_watch(struct rp_server *server, uint32_t events, void *context)
{
	return rp_nested_watch((struct rp_nested_set *)server, events, context);
}
