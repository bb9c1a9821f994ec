/* One caller for all targets, and one server. A call's handler number is its caller's rank. */
#include <errno.h>
#include <stdlib.h>

#include "ctl/bench/rank.h"

#define TURN_RESULTS 256
_Static_assert(RANKS_MAX <= RP_HANDLERS, "every rank has a handler");

struct calls {
	struct watcher requests, results;
	struct rp_server *server;
	struct rp_caller *caller;
};

/* A failure is left in the rank, for server_ready(). */
static int32_t handle_request(void *context, struct rp_incoming *request)
{
	struct rank *rank = context;
	struct peer *peer = &rank->peers[request->handler];

	if (!rank_take(rank, peer, peer->served++, false, request->data, request->length) &&
	    plan_echoes(&rank->plan) && rp_reply(request, 0, request->data, request->length))
		rank_fail_with(rank, peer);
	return *rank->cause ? 1 : 0;
}

static int server_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct calls *calls = rank->carrier_state;
	int handled = rp_dispatch(calls->server, 0);

	(void)watcher;
	(void)events;
	if (handled < 0 && handled != -EAGAIN)
		return rank_fail_to(rank, "serve calls");
	return *rank->cause ? -1 : 0;
}

static int take_result(struct rank *rank, const struct rp_result *result)
{
	struct operation *operation = result->context;

	if (result->error)
		return rank_fail_with(rank, operation->peer);
	/* The server has failed, and tells the director why. */
	if (result->status)
		return 0;
	if (plan_echoes(&rank->plan) && rank_take(rank, operation->peer, operation->sequence, true,
						  result->data, result->length))
		return -1;
	rank_finish(rank, operation);
	return 0;
}

static int caller_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct calls *calls = rank->carrier_state;
	struct rp_result result;

	(void)watcher;
	(void)events;
	for (int left = TURN_RESULTS; left; left--) {
		int err = rp_call_next(calls->caller, RP_ANY_GROUP, &result, 0);

		if (err == -EAGAIN || err == -ENOENT)
			break;
		if (err)
			return rank_fail_to(rank, "collect a call");
		if (take_result(rank, &result))
			return -1;
	}
	return 0;
}

static int calls_start(struct rank *rank, struct operation *operation)
{
	struct calls *calls = rank->carrier_state;
	const struct rp_call_options options = {
		.size = sizeof(options),
		.flags = rank->plan.verify ? 0 : RP_CALL_BORROW,
		.target = operation->peer->target,
		.context = operation,
	};

	if (rp_call_start(calls->caller, rank->number, rank->payload, rank->round.size_bytes,
			  &options))
		return rank_fail_with(rank, operation->peer);
	return 0;
}

static int open_server(struct rank *rank, struct calls *calls)
{
	/* The callers' depth is what limits the replies that wait. */
	const struct rp_server_options options = { sizeof(options), .max_queued_bytes = INT64_MAX };
	int err = rp_serve(rank->client, rank->port, &options, &calls->server);

	for (int i = 0; !err && i < rank->plan.ranks; i++)
		err = rp_handle(calls->server, i, handle_request, rank);
	if (err || rp_server_watch(calls->server, RP_IN, &calls->requests))
		return rank_fail_to(rank, "serve calls");
	return 0;
}

static int open_caller(struct rank *rank, struct calls *calls)
{
	char *list = calloc(rank->target_count, ADDRESS_BYTES + 1), *end = list;
	int err;

	if (!list)
		return rank_fail(rank, "out of memory");
	for (int i = 0; i < rank->target_count; i++)
		end += snprintf(end, ADDRESS_BYTES + 1, "%s%s", i ? "," : "",
				rank->targets[i]->address);
	err = rp_caller_open(rank->client, list, NULL, SILENCE_TIMEOUT_MS, &calls->caller);
	free(list);
	if (err || rp_caller_watch(calls->caller, RP_IN, &calls->results))
		return rank_fail_to(rank, "open a caller");
	return 0;
}

static int calls_open(struct rank *rank)
{
	struct calls *calls = malloc(sizeof(*calls));

	if (!calls)
		return rank_fail(rank, "out of memory");
	*calls = (struct calls){ .requests = { server_ready }, .results = { caller_ready } };
	rank->carrier_state = calls;
	if (open_server(rank, calls))
		return -1;
	return rank->target_count ? open_caller(rank, calls) : 0;
}

static void calls_close(struct rank *rank)
{
	struct calls *calls = rank->carrier_state;

	rp_caller_close(calls->caller);
	rp_unserve(calls->server, 0);
	free(calls);
}

const struct carrier carrier_calls = {
	.open = calls_open,
	.start = calls_start,
	.close = calls_close,
};
