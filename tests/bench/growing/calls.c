/* Servers, callers and calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/growing/stage.h"

#define CROWD_GROUP 1
#define EMPTY_GROUPS 64

enum {
	DO_ANSWER,
	DO_HOLD
};

static int32_t answer(void *context, struct rp_incoming *request)
{
	(void)request;
	((struct stage *)context)->handled++;
	return 0;
}

static int32_t hold(void *context, struct rp_incoming *request)
{
	MUST(rp_defer(request, &((struct stage *)context)->held));
	return answer(context, request);
}

static struct rp_server *serve_on(struct stage *stage, const char *port)
{
	struct rp_server *server;

	MUST(rp_serve(stage->far, port, OPTIONS(rp_server_options, .max_deferred = UINT32_MAX),
		      &server));
	MUST(rp_handle(server, DO_ANSWER, answer, stage));
	MUST(rp_handle(server, DO_HOLD, hold, stage));
	MUST(rp_server_watch(server, RP_IN, NULL));
	return server;
}

static struct rp_caller *reach(struct stage *stage, const char *addresses)
{
	struct rp_caller *caller;

	MUST(rp_caller_open(stage->near, addresses, NULL, PATIENCE_MS, &caller));
	MUST(rp_caller_watch(caller, RP_IN, NULL));
	return caller;
}

/* Runs both ends until the server has handled @total requests. The caller may still be opening. */
static void handle_up_to(struct stage *stage, struct rp_caller *caller, uint64_t total)
{
	while (stage->handled < total) {
		int ran;

		rp_call_wait(caller, RP_ANY_GROUP, 0);
		ran = rp_dispatch(stage->server, 1);
		if (ran != -ETIMEDOUT)
			MUST(ran);
	}
}

static void start(struct rp_caller *caller, uint32_t handler, uint64_t group, int32_t deadline_ms)
{
	MUST(rp_call_start(caller, handler, "", 0,
			   OPTIONS(rp_call_options, .group = group, .deadline_ms = deadline_ms)));
}

static void start_and_handle(struct stage *stage, struct rp_caller *caller, uint32_t handler,
			     uint64_t group, int32_t deadline_ms)
{
	start(caller, handler, group, deadline_ms);
	handle_up_to(stage, caller, stage->handled + 1);
}

static void collect(struct rp_caller *caller, uint64_t group, int error)
{
	struct rp_result result;

	MUST(rp_call_next(caller, group, &result, PATIENCE_MS));
	MUST_GIVE(result.error, error);
}

static void call_once(struct stage *stage, struct rp_caller *caller)
{
	start_and_handle(stage, caller, DO_ANSWER, ++stage->serial, PATIENCE_MS);
	collect(caller, stage->serial, 0);
}

static void set_up(struct stage *stage)
{
	stage->server = serve_on(stage, "calls");
	stage->caller = reach(stage, far_address(stage, "calls").bytes);
	call_once(stage, stage->caller);
}

static void run_serve(struct stage *stage)
{
	MUST(rp_unserve(serve_on(stage, numbered("brief", stage->serial++).bytes), PATIENCE_MS));
}

/* Waits at one end at a time, since a wait that times out would be most of the cost. */
static void run_caller(struct stage *stage)
{
	struct rp_caller *caller = reach(stage, far_address(stage, "calls").bytes);
	uint64_t total = stage->handled + 1;

	MUST_GIVE(strcmp(rp_caller_address(caller, 0), far_address(stage, "calls").bytes), 0);
	MUST(rp_call(caller, DO_ANSWER, "", 0, OPTIONS(rp_call_options, .flags = RP_CALL_ONE_WAY),
		     NULL, PATIENCE_MS));
	handle_up_to(stage, caller, total);
	rp_caller_close(caller);
}

static void run_call(struct stage *stage)
{
	call_once(stage, stage->caller);
}

static void run_defer(struct stage *stage)
{
	start_and_handle(stage, stage->caller, DO_HOLD, ++stage->serial, 0);
	MUST(rp_wanted(stage->held));
	MUST(rp_reply(stage->held, 0, "", 0));
	MUST(rp_call_wait(stage->caller, stage->serial, PATIENCE_MS));
	collect(stage->caller, stage->serial, 0);
}

static void run_cancel(struct stage *stage)
{
	start_and_handle(stage, stage->caller, DO_HOLD, ++stage->serial, 0);
	MUST(rp_call_cancel(stage->caller, stage->serial));
	collect(stage->caller, stage->serial, -ECANCELED);
	MUST(rp_reply(stage->held, 0, "", 0));
}

/* The library alone: nothing is sent. */
static void run_empty_group(struct stage *stage)
{
	uint64_t group = UINT64_MAX - stage->serial++ % EMPTY_GROUPS;

	MUST(rp_call_cancel(stage->caller, group));
	MUST(rp_call_wait(stage->caller, group, 0));
}

/* rp_poll() has to notice the deadline. */
static void run_expire(struct stage *stage)
{
	struct rp_event event = { 0 };
	struct rp_result result;

	start_and_handle(stage, stage->caller, DO_HOLD, ++stage->serial, 2);
	while (rp_call_next(stage->caller, stage->serial, &result, 0) == -EAGAIN)
		MUST(rp_poll(stage->near, &event, 1, PATIENCE_MS));
	MUST(rp_reply(stage->held, 0, "", 0));
}

static void make_call_in(struct stage *stage, size_t index, uint64_t group)
{
	/* In no order of their deadlines. */
	start_and_handle(stage, stage->caller, DO_HOLD, group,
			 HOUR_MS + (int32_t)(index * 7919 % 100000));
	stage->crowd[index] = stage->held;
}

static void make_call(struct stage *stage, size_t index)
{
	make_call_in(stage, index, CROWD_GROUP);
}

static void make_group(struct stage *stage, size_t index)
{
	make_call_in(stage, index, CROWD_GROUP + index);
}

static void release_held(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		MUST(rp_reply(stage->crowd[i], 0, "", 0));
	/* Replies that found no room leave only while both ends run. */
	start_and_handle(stage, stage->caller, DO_ANSWER, ++stage->serial, 0);
	while (rp_call_wait(stage->caller, stage->serial, 0))
		rp_dispatch(stage->server, 1);
	collect(stage->caller, stage->serial, 0);
}

static void end_calls(struct stage *stage)
{
	MUST(rp_call_cancel(stage->caller, CROWD_GROUP));
	for (size_t i = 0; i < stage->count; i++)
		collect(stage->caller, CROWD_GROUP, -ECANCELED);
	release_held(stage);
}

/* The newest first, which is the furthest from the front of any list. */
static void end_groups(struct stage *stage)
{
	for (size_t i = stage->count; i-- > 0;)
		MUST(rp_call_cancel(stage->caller, CROWD_GROUP + i));
	for (size_t i = 0; i < stage->count; i++)
		collect(stage->caller, CROWD_GROUP + i, -ECANCELED);
	release_held(stage);
}

static void call_every_target(struct stage *stage)
{
	MUST(rp_call_start(stage->caller, DO_ANSWER, "", 0,
			   OPTIONS(rp_call_options, .target = RP_EVERY_TARGET)));
	handle_up_to(stage, stage->caller, stage->handled + stage->count);
	for (size_t i = 0; i < stage->count; i++)
		collect(stage->caller, RP_ANY_GROUP, 0);
}

/* The stage's own caller gets them all, and so its server has as many callers. */
static void open_targets(struct stage *stage)
{
	struct text address = far_address(stage, "calls");
	char *list = allocate(stage->count * (sizeof(address) + 1)), *end = list;

	for (size_t i = 0; i < stage->count; i++)
		end += snprintf(end, sizeof(address) + 1, "%s%s", i ? "," : "", address.bytes);
	rp_caller_close(stage->caller);
	stage->caller = reach(stage, list);
	free(list);
	call_every_target(stage);
}

static void end_targets(struct stage *stage)
{
	rp_caller_close(stage->caller);
	stage->caller = reach(stage, far_address(stage, "calls").bytes);
	call_once(stage, stage->caller);
}

/* Each is watched, and has a deadline. */
static void make_caller(struct stage *stage, size_t index)
{
	struct rp_caller *caller = reach(stage, far_address(stage, "calls").bytes);

	MUST(rp_call(caller, DO_ANSWER, "", 0, OPTIONS(rp_call_options, .flags = RP_CALL_ONE_WAY),
		     NULL, PATIENCE_MS));
	start(caller, DO_HOLD, CROWD_GROUP, HOUR_MS);
	handle_up_to(stage, caller, stage->handled + 2);
	stage->crowd[index] = stage->held;
	stage->crowd[stage->count + index] = caller;
}

static void end_callers(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		rp_caller_close(stage->crowd[stage->count + i]);
	release_held(stage);
}

/* The server keeps what it knows of each, for the request that it has deferred. */
static void make_departed_caller(struct stage *stage, size_t index)
{
	make_caller(stage, index);
	rp_caller_close(stage->crowd[stage->count + index]);
}

const struct subject calls_subject = {
	set_up,
	(const struct operation[]){
		{ "serve", run_serve },
		{ "caller", run_caller },
		{ "call", run_call },
		{ "defer", run_defer },
		{ "cancel", run_cancel },
		{ "empty-group", run_empty_group },
		{ "expire", run_expire },
		{ 0 },
	},
	(const struct crowd[]){
		{ "calls", make_call, .end = end_calls },
		{ "groups", make_group, .end = end_groups },
		{ "targets", NULL, open_targets, call_every_target, end_targets },
		{ "callers", make_caller, .end = end_callers },
		{ "departed-callers", make_departed_caller, .end = release_held },
		{ 0 },
	},
};
