/*
 * A caller. Whatever it waits for, it sends and reads on all its channels meanwhile, so full rings
 * in both directions cannot stop it.
 */
#include "arguments.h"
#include "calls/callee.h"
#include "error.h"
#include "internal/hostlist.h"
#include "open.h"

#include <stdlib.h>

#define CALL_FLAGS (RP_CALL_ONE_WAY | RP_CALL_BORROW | RP_CALL_UNINTERRUPTIBLE)

struct rp_caller {
	struct rp_nested_set nested;
	struct rp_callee **callees;
	uint32_t count, room;

	/* The last result's data, and what that points into. */
	const void *data;
	size_t length;
	struct rp_callee *held;
	struct rp_call *collected;
	struct rp_call blocking; /* the call of rp_call() */

	struct rp_call_table table;
};

/* What a wait is for: one call; or else a result of a group, or the end of all its calls. */
struct goal {
	struct rp_call *call;
	uint64_t group;
	bool collects;
	struct rp_call *found; /* its reply lies in its channel, and is handed over in place */
};

static struct rp_callee *callee_of(struct rp_caller *caller, const struct rp_call *call)
{
	return caller->callees[call->result.target];
}

static inline void publish(struct rp_caller *caller)
{
	struct rp_call *first_due = rp_table_first_due(&caller->table);

	rp_nested_publish(&caller->nested, !TAILQ_EMPTY(&caller->table.all.finished),
			  first_due ? first_due->deadline.due_ns : RP_NEVER);
}

static bool wants(const struct goal *goal, const struct rp_call *call)
{
	return call == goal->call ||
	       (goal->collects && (!goal->group || goal->group == call->result.group));
}

/* Reads what is known to have arrived, until the goal is met. */
static inline void read_replies(struct rp_caller *caller, struct rp_callee *callee,
				struct goal *goal)
{
	struct rp_reader *reader = &callee->channel->reader;
	uint64_t position, end = 0;

	do {
		struct rp_call *call;

		position = reader->position;
		call = rp_callee_read(callee);
		if (call && wants(goal, call)) {
			goal->found = call;
			caller->held = callee;
			return;
		}
		if (call)
			rp_callee_keep_reply(callee, call);
	} while (!callee->error && reader->position != position &&
		 rp_wire_turn_lasts(callee->channel, &end));
	rp_release(callee->channel);
}

/*
 * Flushes the channels of the calls that finished after @mark, which is NULL for all. This comes
 * once they have all been given up, since a flush before that could send one of them.
 */
static void tell_servers(struct rp_caller *caller, struct rp_call *mark)
{
	struct rp_call *call =
		mark ? TAILQ_NEXT(mark, node) : TAILQ_FIRST(&caller->table.all.finished);

	for (; call; call = TAILQ_NEXT(call, node))
		rp_callee_flush(callee_of(caller, call));
	publish(caller);
}

static struct rp_call *last_finished(struct rp_caller *caller)
{
	return TAILQ_LAST(&caller->table.all.finished, rp_call_list);
}

/* A reply that has arrived counts, however late the app comes for it. */
__attribute__((noinline)) static void expire(struct rp_caller *caller)
{
	uint64_t now_ns = rp_clock_ns(CLOCK_MONOTONIC);
	struct goal nothing = { 0 };
	struct rp_call *call, *mark = last_finished(caller);

	while ((call = rp_table_first_due(&caller->table)) && call->deadline.due_ns <= now_ns) {
		struct rp_callee *callee = callee_of(caller, call);

		if (callee->read_ns != now_ns && !(call->result.flags & RP_RESULT_UNSENT)) {
			callee->read_ns = now_ns;
			/* The second time is for what lies beyond the head that was known. */
			for (int i = 0; i < 2 && !callee->error; i++)
				read_replies(caller, callee, &nothing);
			rp_callee_resume(callee);
		}
		if (!call->finished)
			rp_callee_abandon(callee, call, -ETIMEDOUT);
	}
	tell_servers(caller, mark);
}

static bool goal_is_met(struct rp_caller *caller, const struct goal *goal)
{
	if (goal->found)
		return true;
	if (goal->call)
		return goal->call->finished;
	return (goal->collects && rp_table_find(&caller->table, goal->group, true)) ||
	       !rp_table_find(&caller->table, goal->group, false);
}

/* Gives each channel a turn, until the goal is met. Returns whether any had something to do. */
static bool work(struct rp_caller *caller, struct goal *goal)
{
	struct rp_callee *callee;
	bool worked = false;
	uint32_t looks;

	if (rp_unlikely(rp_set_due(&caller->nested.set))) {
		expire(caller);
		if (goal_is_met(caller, goal))
			return true;
	}
	looks = rp_nested_begin(&caller->nested);
	while (!goal->found && (callee = rp_nested_next(&caller->nested, &looks))) {
		worked = true;
		if (!callee->opening)
			read_replies(caller, callee, goal);
		if (rp_unlikely(rp_callee_has_backlog(callee)))
			rp_callee_flush(callee);
	}
	return worked;
}

static int pass_time(struct rp_caller *caller, struct rp_waiter *waiter)
{
	struct rp_callee *only = caller->callees[0];
	struct rp_reader *reader = &only->channel->reader;
	int err;

	if (caller->count > 1 || atomic_load(&only->channel->handle.events) != RP_IN ||
	    rp_table_first_due(&caller->table))
		return rp_nested_wait(&caller->nested, waiter);

	if (waiter->idle)
		rp_reader_rest(reader);
	/* With one bell to wait for, the server can wake this thread without the daemon. */
	err = rp_waiter_wait(waiter, &reader->stream->head_bell, only->channel->end.file);
	if (!err)
		rp_nested_spin(&caller->nested, waiter);
	return err;
}

/* Returns 0, -EAGAIN, -ETIMEDOUT, -EINTR, or -ENOMEM if a reply cannot be read yet. */
static int await(struct rp_caller *caller, struct goal *goal, int timeout_ms)
{
	struct rp_waiter waiter = {
		.client = rp_nested_client(&caller->nested),
		.spins = &caller->nested.set.spins,
		.timeout_ms = timeout_ms,
		.uninterruptible = goal->call && goal->call->flags & RP_CALL_UNINTERRUPTIBLE
	};
	int err;

	caller->nested.shortage = 0;
	do {
		if (work(caller, goal))
			rp_waiter_progress(&waiter);
		if (goal_is_met(caller, goal))
			return 0;
		err = rp_unlikely(caller->nested.shortage) ? caller->nested.shortage
							   : pass_time(caller, &waiter);
	} while (!err);
	if (err != -ENOTCONN)
		return err;
	for (uint32_t i = 0; i < caller->count; i++)
		rp_callee_fail(caller->callees[i], rp_fail(err));
	return 0;
}

/* Ends the life of the last result. Returns the channel that it lay in, if any. */
static inline struct rp_callee *release_result(struct rp_caller *caller)
{
	struct rp_callee *held = caller->held;

	if (held && !rp_wire_more(held->channel))
		rp_reader_release(&held->channel->reader);
	if (caller->collected)
		rp_table_recycle(&caller->table, caller->collected);
	caller->length = 0;
	caller->held = NULL;
	caller->collected = NULL;
	return held;
}

static inline int call_check(struct rp_caller *caller, uint32_t handler, const void *data,
			     size_t length, const struct rp_call_options *given,
			     struct rp_call_options *options)
{
	int err = data || !length ? rp_nested_usable((struct rp_nested_set *)caller) : -EINVAL;

	if (rp_unlikely(err))
		return rp_fail(err);
	if (rp_unlikely(handler >= RP_HANDLERS))
		return rp_fail_with(-EINVAL, "%u is no handler's number; use one below %d", handler,
				    RP_HANDLERS);
	if (!given)
		return 0;
	if (rp_likely(given->size == sizeof(*given)))
		*options = *given;
	else
		err = rp_options_read(given, options, sizeof(*options));
	if (err)
		return err;
	if (options->flags & ~(uint32_t)CALL_FLAGS)
		return rp_fail_with(
			-EINVAL,
			"the flags %#x are not all known; use RP_CALL_ONE_WAY, RP_CALL_BORROW and RP_CALL_UNINTERRUPTIBLE",
			options->flags);
	if (options->target < RP_EVERY_TARGET || options->target >= (int32_t)caller->count)
		return rp_fail_with(-EINVAL, "there is no target %d; this caller's are 0 to %u",
				    options->target, caller->count - 1);
	if (options->deadline_ms < -1)
		return rp_fail_with(-EINVAL,
				    "deadline_ms is %d; give a positive time, or 0 for none",
				    options->deadline_ms);
	return 0;
}

static inline void call_fill(struct rp_call *call, uint32_t handler, const void *data,
			     size_t length, const struct rp_call_options *options)
{
	call->handler = handler;
	call->flags = options->flags;
	call->result.data = data;
	call->result.length = length;
	call->result.context = options->context;
}

static inline int hand_over(struct rp_caller *caller, const struct rp_call *call,
			    struct rp_result *result, int timeout_ms)
{
	caller->data = call->result.data;
	caller->length = call->result.length;
	if (result)
		*result = call->result;
	return rp_unlikely(call->result.error)
		       ? rp_callee_explain(callee_of(caller, call), call, timeout_ms)
		       : 0;
}

/* Readies the buffer of rp_call(), with a copy of a request that lies in the last result. */
static int call_prepare_buffer(struct rp_caller *caller, struct rp_call *call, bool sent)
{
	struct rp_buffer former = call->buffer;
	bool chained =
		!sent && (uintptr_t)call->result.data - (uintptr_t)caller->data < caller->length;
	int err;

	if (rp_likely(!chained && former.capacity <= RP_CALL_SMALL_BYTES))
		return 0;
	call->buffer = (struct rp_buffer){ 0 };
	call->done = 0;
	err = chained ? rp_call_copy_data(call) : 0;
	rp_buffer_fini(&former);
	return err;
}

/* Runs a call that rp_call() has filled in, and may have @sent. */
static void call_run(struct rp_caller *caller, struct rp_call *call, bool sent, int timeout_ms)
{
	struct rp_callee *callee = callee_of(caller, call);
	struct goal goal = { .call = call };
	int err = timeout_ms || call->flags & RP_CALL_ONE_WAY
			  ? call_prepare_buffer(caller, call, sent)
			  : -EAGAIN;

	release_result(caller);
	if (rp_unlikely(err)) {
		call->result.data = NULL;
		call->result.length = 0;
		call->result.error = err;
		call->result.flags = RP_RESULT_UNSENT;
		return;
	}
	if (rp_likely(sent))
		rp_callee_record_sent(callee, call);
	else
		rp_callee_submit(callee, call);
	err = call->finished ? 0 : await(caller, &goal, timeout_ms);
	if (rp_unlikely(err)) {
		rp_callee_abandon(callee, call, err);
		rp_callee_flush(callee);
	}
	publish(caller);
}

RP_FLAT int rp_call(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
		    const struct rp_call_options *options, struct rp_result *result, int timeout_ms)
{
	struct rp_call_options known = { 0 };
	struct rp_call *call;
	int err = call_check(caller, handler, data, length, options, &known);
	bool sent;

	if (err)
		return err;
	if (rp_unlikely(known.target == RP_EVERY_TARGET))
		return rp_fail_with(
			-EINVAL,
			"rp_call() has one result; call every target with rp_call_start()");
	if (known.deadline_ms > 0 && (timeout_ms < 0 || known.deadline_ms < timeout_ms))
		timeout_ms = known.deadline_ms;

	/* The rest is done while the request travels. */
	sent = timeout_ms && !(known.flags & RP_CALL_ONE_WAY) &&
	       rp_callee_try(caller->callees[known.target], handler, data, length);
	known.flags |= RP_CALL_BORROW;
	call = &caller->blocking;
	call->result = (struct rp_result){ .target = known.target, .group = known.group };
	call->blocking = true;
	call->finished = false;
	call_fill(call, handler, data, length, &known);
	call_run(caller, call, sent, timeout_ms);
	return hand_over(caller, call, result, timeout_ms);
}

RP_FLAT int rp_call_start(struct rp_caller *caller, uint32_t handler, const void *data,
			  size_t length, const struct rp_call_options *options)
{
	struct rp_call_options known = { 0 };
	int err = call_check(caller, handler, data, length, options, &known);
	uint64_t deadline_ns;
	int32_t first, end;

	if (err)
		return err;
	first = known.target == RP_EVERY_TARGET ? 0 : known.target;
	end = known.target == RP_EVERY_TARGET ? (int32_t)caller->count : first + 1;
	deadline_ns = known.deadline_ms > 0 ? rp_deadline_ns(known.deadline_ms) : RP_NEVER;
	if (rp_table_reserve(&caller->table, (size_t)(end - first)))
		return rp_fail(-ENOMEM);
	for (int32_t target = first; target < end; target++) {
		struct rp_callee *callee = caller->callees[target];
		bool sent = !(known.flags & RP_CALL_ONE_WAY) &&
			    rp_callee_try(callee, handler, data, length);
		struct rp_call *call = rp_table_add(&caller->table, known.group, deadline_ns);

		call->result.target = target;
		call_fill(call, handler, data, length, &known);
		if (rp_likely(sent))
			rp_callee_record_sent(callee, call);
		else
			rp_callee_submit(callee, call);
	}
	publish(caller);
	return 0;
}

static int wait_failure(int err)
{
	if (err == -ENOENT)
		return rp_fail_with(err, "no such call is left to collect; start one first");
	return rp_fail(err);
}

RP_FLAT int rp_call_next(struct rp_caller *caller, uint64_t group, struct rp_result *result,
			 int timeout_ms)
{
	struct goal goal = { .group = group, .collects = true };
	int err = result ? rp_nested_usable((struct rp_nested_set *)caller) : -EINVAL;
	struct rp_call *call;
	struct rp_callee *last;

	if (rp_unlikely(err))
		return rp_fail(err);
	last = release_result(caller);
	call = rp_table_find(&caller->table, group, true);
	if (!call) {
		if (last && rp_wire_more(last->channel) && !last->error) {
			read_replies(caller, last, &goal);
			rp_callee_resume(last);
		}
		if (!goal.found)
			err = await(caller, &goal, timeout_ms);
		call = goal.found ? goal.found : rp_table_find(&caller->table, group, true);
	}
	if (call) {
		rp_table_remove(&caller->table, call);
		caller->collected = call;
		rp_table_prefetch(&caller->table);
		hand_over(caller, call, result, timeout_ms);
	}
	publish(caller);
	return call ? 0 : wait_failure(err ? err : -ENOENT);
}

int rp_call_wait(struct rp_caller *caller, uint64_t group, int timeout_ms)
{
	struct goal goal = { .group = group };
	int err = rp_nested_usable((struct rp_nested_set *)caller);

	if (err)
		return rp_fail(err);
	release_result(caller);
	err = await(caller, &goal, timeout_ms);
	publish(caller);
	return rp_fail(err);
}

int rp_call_cancel(struct rp_caller *caller, uint64_t group)
{
	int err = rp_nested_usable((struct rp_nested_set *)caller);
	struct rp_call *call, *mark;

	if (err)
		return rp_fail(err);
	mark = last_finished(caller);
	while ((call = rp_table_find(&caller->table, group, false)))
		rp_callee_abandon(callee_of(caller, call), call, -ECANCELED);
	tell_servers(caller, mark);
	return 0;
}

struct opening {
	struct rp_caller *caller;
	struct rp_channel_options options;
	bool failed; /* and has said why */
};

static int caller_add(void *context, const char *address)
{
	struct opening *opening = context;
	struct rp_caller *caller = opening->caller;
	int err;

	opening->failed = true;
	if (caller->count == caller->room) {
		uint32_t room = 2 * caller->room + 1;
		struct rp_callee **grown =
			reallocarray(caller->callees, room, sizeof(struct rp_callee *));

		if (!grown)
			return rp_fail(-ENOMEM);
		caller->callees = grown;
		caller->room = room;
	}
	err = rp_callee_new(&caller->nested, &caller->table, address, &opening->options,
			    &caller->callees[caller->count]);
	caller->count += !err;
	opening->failed = err;
	return err;
}

/* All the opens are under way, and share one time-out. */
static int await_daemon(struct rp_caller *caller, struct rp_time_limit limit)
{
	int err = 0;

	for (uint32_t i = 0; !err && i < caller->count; i++) {
		rp_progress_note(limit.progress, i);
		caller->callees[i]->nonblocking = false;
		err = rp_open_await_daemon(caller->callees[i]->channel, limit);
	}
	return err;
}

static void caller_drop(struct rp_nested_set *set)
{
	rp_caller_close((struct rp_caller *)set);
}

int rp_caller_open(struct rp_client *client, const char *addresses,
		   const struct rp_channel_options *options, int timeout_ms,
		   struct rp_caller **caller)
{
	struct opening opening = { 0 };
	struct rp_progress progress = { 0 };
	struct rp_time_limit limit =
		rp_time_limit_with(&progress, timeout_ms, RP_OPEN_ASYNC_GRACE_MS);
	bool waits;
	int err;

	if (!client || !addresses || !caller)
		return rp_fail(-EINVAL);
	err = rp_options_read(options, &opening.options, sizeof(opening.options));
	if (err)
		return err;
	opening.options.size = sizeof(opening.options);
	waits = !(opening.options.flags & RP_OPEN_NONBLOCK);
	err = waits ? rp_backlog_await(client, limit) : 0;
	if (err)
		return err;
	opening.options.flags |= RP_OPEN_NONBLOCK;
	opening.caller = calloc(1, sizeof(*opening.caller));
	if (!opening.caller)
		return rp_fail(-ENOMEM);
	rp_table_init(&opening.caller->table);
	err = rp_nested_init(&opening.caller->nested, client, caller_drop);
	if (err) {
		free(opening.caller);
		return err;
	}

	err = hostlist_expand(addresses, caller_add, &opening);
	if (!err && waits) {
		err = await_daemon(opening.caller, limit);
		opening.failed = err;
	}
	if (!err) {
		*caller = opening.caller;
		return 0;
	}
	rp_caller_close(opening.caller);
	if (opening.failed)
		return err;
	return rp_fail_with(
		-EINVAL,
		"\"%.400s\" is not a list of addresses of up to %d bytes each; write it like node[01-16,20]/port,head/port",
		addresses, RP_NODE_NAME_BYTES - 1);
}

void rp_caller_close(struct rp_caller *caller)
{
	if (!caller)
		return;
	if (caller->collected)
		rp_table_recycle(&caller->table, caller->collected);
	for (uint32_t i = 0; i < caller->count; i++)
		rp_callee_free(caller->callees[i]);
	rp_buffer_fini(&caller->blocking.buffer);
	rp_table_fini(&caller->table);
	rp_nested_fini(&caller->nested);
	free(caller->callees);
	free(caller);
}

const char *rp_caller_address(struct rp_caller *caller, int32_t target)
{
	return caller && (uint32_t)target < caller->count ? caller->callees[target]->address : NULL;
}

int rp_caller_watch(struct rp_caller *caller, uint32_t events, void *context)
{
	return rp_nested_watch((struct rp_nested_set *)caller, events, context);
}
