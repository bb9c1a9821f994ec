/* A server's port, its callers, and the running of its handlers. */
#include "calls/server.h"

#include "arguments.h"
#include "error.h"

#include <stdlib.h>

#define DEFAULT_MAX_QUEUED_BYTES (UINT64_C(64) << 20)
#define DEFAULT_MAX_DEFERRED 65536
#define REQUESTS_PER_TURN 128
/* As a channel's reader does, a server that has caught up with a stream stands back. */
#define STREAM_MIN_BATCH 2
#define STREAM_GOOD_BATCH 64
#define STAND_BACK_PAUSES 128
/* A caller that could not be taken in still waits, so the port is left alone for this long. */
#define ACCEPT_PAUSE_MS 100

static struct rp_account *account_get(struct rp_server *server, uint32_t uid)
{
	struct rp_account *account = LIST_FIRST(&server->accounts);

	while (account && account->uid != uid)
		account = LIST_NEXT(account, node);
	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return NULL;
		account->uid = uid;
		LIST_INSERT_HEAD(&server->accounts, account, node);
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
		rp_abort(channel);
		rp_close(channel);
		return -ENOMEM;
	}
	*peer = (struct rp_peer){ .server = server,
				  .account = account,
				  .node = node,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .channel = channel };
	STAILQ_INIT(&peer->queue);
	LIST_INSERT_HEAD(&server->peers, peer, list_node);
	peer->member.reader = &channel->reader;
	rp_set_add(&server->set, &peer->member, &channel->handle);
	return 0;
}

static void peer_free(struct rp_peer *peer)
{
	rp_peer_hang_up(peer);
	rp_peer_clear(peer);
	if (!--peer->account->peers) {
		LIST_REMOVE(peer->account, node);
		free(peer->account);
	}
	LIST_REMOVE(peer, list_node);
	free(peer->node);
	free(peer);
}

/* Frees @peer and those after it: @all of them, or those that no request refers to. */
static void peers_free(struct rp_peer *peer, bool all)
{
	while (peer) {
		struct rp_peer *next = LIST_NEXT(peer, list_node);

		if (all || !atomic_load(&peer->deferred))
			peer_free(peer);
		peer = next;
	}
}

static void peer_depart(struct rp_peer *peer)
{
	struct rp_server *server = peer->server;

	rp_peer_hang_up(peer);
	LIST_REMOVE(peer, list_node);
	LIST_INSERT_HEAD(&server->departed, peer, list_node);
	peers_free(peer, false);
}

static void admit(struct rp_server *server)
{
	struct rp_channel *channel;
	int err = rp_accept(server->listener, 0, &channel);

	if (!err)
		err = peer_new(server, channel);
	if (err && server->port.handle->ops->ready(server->port.handle, RP_IN)) {
		rp_member_await(&server->port, 0);
		rp_set_publish(&server->set, false, rp_deadline_ns(ACCEPT_PAUSE_MS));
	}
}

/* Returns how many handlers ran. */
static int run(struct rp_peer *peer, const struct rp_message *message)
{
	struct rp_server *server = peer->server;
	uint32_t kind = rp_tag_kind(message->tag), number = rp_tag_value(message->tag);
	struct rp_duty duty = {
		.incoming = { .data = message->data,
			      .length = message->length,
			      .handler = number,
			      .flags = kind == RP_CALL_NOTICE ? RP_CALL_ONE_WAY : 0,
			      .uid = peer->account->uid,
			      .node = peer->node },
		.peer = peer,
		.ticket = rp_tag_ticket(message->tag),
		.open = true,
	};
	int32_t status;

	if (rp_unlikely(kind > RP_CALL_NOTICE)) {
		if (kind == RP_CALL_CANCEL)
			rp_peer_cancel(peer, duty.ticket);
		else
			rp_channel_fail(peer->channel, -EPROTO);
		return 0;
	}
	if (rp_unlikely(number >= server->binding_count || !server->bindings[number].handler)) {
		rp_duty_refuse(&duty, RP_FAILURE_NO_HANDLER);
		return 0;
	}
	status = server->bindings[number].handler(server->bindings[number].context, &duty.incoming);
	if (duty.open)
		rp_duty_finish(&duty, status);
	return 1;
}

/* Gives one caller its turn. Returns how many handlers ran. */
static int attend(struct rp_peer *peer)
{
	struct rp_channel *channel = peer->channel;
	struct rp_message message;
	int ran = 0, left = REQUESTS_PER_TURN, err;
	uint64_t end = 0;

	if (rp_unlikely(rp_peer_congested(peer)) && !rp_peer_flush(peer))
		return 0;
	do {
		err = rp_wire_get(channel, &message);
		if (!err)
			ran += run(peer, &message);
	} while (!err && --left && !rp_peer_congested(peer) && rp_wire_turn_lasts(channel, &end));

	if (!err || err == -EAGAIN) {
		peer->server->on_heels =
			channel->end.file && ran >= STREAM_MIN_BATCH && ran < STREAM_GOOD_BATCH;
		rp_release(channel);
		return ran;
	}
	if (err == -ENOMEM)
		rp_abort(channel);
	peer_depart(peer);
	return ran;
}

/* Returns how many handlers ran, -EAGAIN if there was nothing to do, or -ECHILD. */
static int serve_round(struct rp_server *server)
{
	struct rp_set *set = &server->set;
	struct rp_member *member;
	bool worked = rp_set_due(set);
	uint32_t looks;
	int ran = 0;

	if (rp_unlikely(worked)) {
		rp_set_publish(set, false, RP_NEVER);
		rp_member_await(&server->port, RP_IN);
	}
	looks = rp_set_begin(set);
	while ((member = rp_set_next(set, &looks))) {
		worked = true;
		if (member == &server->port)
			admit(server);
		else
			ran += attend((struct rp_peer *)member);
		/* A handler may have forked, and the child has no shared memory to look at. */
		if (rp_unlikely(rp_client_inherited(set->handle.client)))
			return -ECHILD;
	}
	return worked ? ran : -EAGAIN;
}

static int server_check(struct rp_server *server)
{
	int err = rp_set_usable((struct rp_set *)server);

	if (rp_unlikely(err))
		return rp_fail(err);
	if (rp_unlikely(server->dispatching))
		return rp_fail_with(-EINVAL,
				    "a handler of this server is running; let it return first");
	return 0;
}

static void stand_back(struct rp_server *server, int timeout_ms)
{
	/* With more than its port and one caller, the time is better spent on the others. */
	if (server->on_heels && timeout_ms && server->set.hot_count <= 2)
		for (int i = 0; i < STAND_BACK_PAUSES; i++)
			rp_cpu_relax();
	server->on_heels = false;
}

RP_FLAT int rp_dispatch(struct rp_server *server, int timeout_ms)
{
	struct rp_waiter waiter = { .timeout_ms = timeout_ms };
	int result = server_check(server);

	if (result)
		return result;
	waiter.client = server->set.handle.client;
	waiter.spins = &server->set.spins;
	server->dispatching = true;
	stand_back(server, timeout_ms);
	while ((result = serve_round(server)) == -EAGAIN &&
	       !(result = rp_set_wait(&server->set, &waiter)))
		;
	server->dispatching = false;
	return result < 0 ? rp_fail(result) : result;
}

int rp_handle(struct rp_server *server, uint32_t number, rp_handler *handler, void *context)
{
	int err = rp_set_usable((struct rp_set *)server);

	if (err)
		return rp_fail(err);
	if (number >= RP_HANDLERS)
		return rp_fail_with(-EINVAL, "%u is no handler's number; use one below %d", number,
				    RP_HANDLERS);
	if (number >= server->binding_count) {
		struct rp_binding *grown =
			reallocarray(server->bindings, number + 1, sizeof(*grown));

		if (!grown)
			return rp_fail(-ENOMEM);
		memset(grown + server->binding_count, 0,
		       (number - server->binding_count) * sizeof(*grown));
		server->bindings = grown;
		server->binding_count = number + 1;
	}
	server->bindings[number] = (struct rp_binding){ .handler = handler, .context = context };
	return 0;
}

static void server_free(struct rp_server *server)
{
	peers_free(LIST_FIRST(&server->peers), true);
	peers_free(LIST_FIRST(&server->departed), true);
	rp_set_fini(&server->set);
	free(server->bindings);
	free(server);
}

static void server_drop(struct rp_set *set)
{
	struct rp_server *server = (struct rp_server *)set;

	rp_set_remove(set, &server->port);
	server->port.handle->ops->drop(server->port.handle);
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
	if (!err && known.flags)
		err = rp_fail_with(-EINVAL, "rp_serve() knows no flags; leave them zero");
	if (err)
		return err;
	fresh = calloc(1, sizeof(*fresh));
	err = fresh ? rp_set_init(&fresh->set, client, server_drop) : rp_fail(-ENOMEM);
	if (!fresh || err) {
		free(fresh);
		return err;
	}

	listening.window_bytes = known.window_bytes;
	listening.max_message_bytes = known.max_message_bytes;
	listening.allow = known.allow;
	err = rp_listen_as(client, RP_ROLE_CALLER, port, &listening, &fresh->listener);
	if (err) {
		server_free(fresh);
		return err;
	}
	fresh->max_queued_bytes =
		known.max_queued_bytes ? known.max_queued_bytes : DEFAULT_MAX_QUEUED_BYTES;
	fresh->max_deferred = known.max_deferred ? known.max_deferred : DEFAULT_MAX_DEFERRED;
	rp_set_add(&fresh->set, &fresh->port, (struct rp_handle *)fresh->listener);
	*server = fresh;
	return 0;
}

/* Sends the replies that wait, and runs no handler. */
static int linger(struct rp_server *server, int timeout_ms)
{
	struct rp_set *set = &server->set;
	struct rp_waiter waiter = { .client = set->handle.client, .timeout_ms = timeout_ms };
	struct rp_member *member;
	uint32_t congested = 0;
	int err = 0;

	atomic_store(&server->closing, true);
	rp_set_publish(set, false, RP_NEVER);
	for (struct rp_peer *peer = LIST_FIRST(&server->peers); peer;
	     peer = LIST_NEXT(peer, list_node))
		congested += !rp_peer_flush(peer);
	while (congested && !(err = rp_set_wait(set, &waiter)))
		for (uint32_t looks = rp_set_begin(set); (member = rp_set_next(set, &looks));)
			congested -= rp_peer_flush((struct rp_peer *)member);
	if (err == -EAGAIN || err == -ETIMEDOUT)
		return rp_fail_with(
			err,
			"%u callers had not read their replies, which were dropped; allow longer",
			congested);
	return rp_fail(err);
}

int rp_unserve(struct rp_server *server, int timeout_ms)
{
	int err = server ? server_check(server) : 0;

	if (!server || err == -EINVAL)
		return err;
	rp_set_remove(&server->set, &server->port);
	rp_unlisten(server->listener);
	if (!err)
		err = linger(server, timeout_ms);
	server_free(server);
	return err;
}

int rp_server_watch(struct rp_server *server, uint32_t events, void *context)
{
	return rp_set_watch((struct rp_set *)server, events, context);
}
