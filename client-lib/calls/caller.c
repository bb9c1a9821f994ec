/*
 * A caller. Whatever it waits for, it sends and reads on all its channels meanwhile, so full rings
 * in both directions cannot stop it.
 */
#include "arguments.h"
#include "calls/callee.h"
#include "error.h"
#include "internal/hostlist.h"

#define CALL_FLAGS (RP_CALL_ONE_WAY | RP_CALL_BORROW)

struct rp_caller {
	struct rp_set set;
	struct rp_callee **callees;
	uint32_t count, room;

	/* The last result's data, and what that points into. */
	const void *data;
	size_t length;
	struct rp_callee *held;
	struct rp_errand *lent;
	struct rp_errand blocking; /* the call of rp_call() */

	struct rp_ledger ledger;
};

/* What a wait is for: one call; or else a result of a group, or the end of all its calls. */
struct demand {
	struct rp_errand *errand;
	uint64_t group;
	bool collects;
	struct rp_errand *found; /* its reply lies in its channel, and is handed over in place */
};

static struct rp_callee *callee_of(struct rp_caller *caller, const struct rp_errand *errand)
{
	return caller->callees[errand->result.target];
}

static inline void publish(struct rp_caller *caller)
{
	struct rp_errand *urgent = rp_ledger_urgent(&caller->ledger);

	rp_set_publish(&caller->set, !TAILQ_EMPTY(&caller->ledger.all.finished),
		       urgent ? urgent->deadline_ns : RP_NEVER);
}

static bool wants(const struct demand *demand, const struct rp_errand *errand)
{
	return errand == demand->errand ||
	       (demand->collects && (!demand->group || demand->group == errand->result.group));
}

/* Reads what is known to have arrived, until the demand is met. */
static inline void gather(struct rp_caller *caller, struct rp_callee *callee, struct demand *demand)
{
	struct rp_reader *reader = &callee->channel->reader;
	uint64_t position, end = 0;

	do {
		struct rp_errand *errand;

		position = reader->position;
		errand = rp_callee_read(callee);
		if (errand && wants(demand, errand)) {
			demand->found = errand;
			caller->held = callee;
			return;
		}
		if (errand)
			rp_callee_settle(callee, errand);
	} while (!callee->error && reader->position != position &&
		 rp_wire_turn_lasts(callee->channel, &end));
	rp_release(callee->channel);
}

/*
 * Flushes the channels of the calls that finished after @mark, which is NULL for all. This comes
 * once they have all been given up, since a flush before that could send one of them.
 */
static void tell_servers(struct rp_caller *caller, struct rp_errand *mark)
{
	struct rp_errand *errand =
		mark ? TAILQ_NEXT(mark, node) : TAILQ_FIRST(&caller->ledger.all.finished);

	for (; errand; errand = TAILQ_NEXT(errand, node))
		rp_callee_flush(callee_of(caller, errand));
	publish(caller);
}

static struct rp_errand *last_finished(struct rp_caller *caller)
{
	return TAILQ_LAST(&caller->ledger.all.finished, rp_errands);
}

/* A reply that has arrived counts, however late the app comes for it. */
__attribute__((noinline)) static void expire(struct rp_caller *caller)
{
	uint64_t now_ns = rp_clock_ns(CLOCK_MONOTONIC);
	struct demand nothing = { 0 };
	struct rp_errand *errand, *mark = last_finished(caller);

	while ((errand = rp_ledger_urgent(&caller->ledger)) && errand->deadline_ns <= now_ns) {
		struct rp_callee *callee = callee_of(caller, errand);

		if (callee->heard_ns != now_ns && !(errand->result.flags & RP_RESULT_UNSENT)) {
			callee->heard_ns = now_ns;
			/* The second time is for what lies beyond the head that was known. */
			for (int i = 0; i < 2 && !callee->error; i++)
				gather(caller, callee, &nothing);
			rp_callee_resume(callee);
		}
		if (!errand->finished)
			rp_callee_abandon(callee, errand, -ETIMEDOUT);
	}
	tell_servers(caller, mark);
}

static bool met(struct rp_caller *caller, const struct demand *demand)
{
	if (demand->found)
		return true;
	if (demand->errand)
		return demand->errand->finished;
	return (demand->collects && rp_ledger_find(&caller->ledger, demand->group, true)) ||
	       !rp_ledger_find(&caller->ledger, demand->group, false);
}

/* Gives each channel a turn, until the demand is met. Returns whether any had something to do. */
static bool work(struct rp_caller *caller, struct demand *demand)
{
	struct rp_member *member;
	bool worked = false;
	uint32_t looks;

	if (rp_unlikely(rp_set_due(&caller->set))) {
		expire(caller);
		if (met(caller, demand))
			return true;
	}
	looks = rp_set_begin(&caller->set);
	while (!demand->found && (member = rp_set_next(&caller->set, &looks))) {
		struct rp_callee *callee = (struct rp_callee *)member;

		worked = true;
		if (!atomic_load_explicit(&member->opening, memory_order_relaxed))
			gather(caller, callee, demand);
		if (rp_unlikely(rp_callee_behind(callee)))
			rp_callee_flush(callee);
	}
	return worked;
}

static int pass_time(struct rp_caller *caller, struct rp_waiter *waiter)
{
	struct rp_callee *only = caller->callees[0];
	struct rp_reader *reader = &only->channel->reader;
	int err;

	if (caller->count > 1 || atomic_load(&only->member.handle->events) != RP_IN ||
	    rp_ledger_urgent(&caller->ledger))
		return rp_set_wait(&caller->set, waiter);

	if (waiter->idle)
		rp_reader_rest(reader);
	/* With one bell to wait for, the server can wake this thread without the daemon. */
	err = rp_waiter_wait(waiter, &reader->stream->head_bell, only->channel->end.file);
	if (!err)
		rp_set_spin(&caller->set, waiter);
	return err;
}

/* Returns 0, -EAGAIN, -ETIMEDOUT or -EINTR. */
static int await(struct rp_caller *caller, struct demand *demand, int timeout_ms)
{
	struct rp_waiter waiter = { .client = caller->set.handle.client,
				    .spins = &caller->set.spins,
				    .timeout_ms = timeout_ms };
	int err;

	do {
		if (work(caller, demand))
			rp_waiter_progress(&waiter);
		if (met(caller, demand))
			return 0;
		err = pass_time(caller, &waiter);
	} while (!err);
	if (err != -ENOTCONN)
		return err;
	for (uint32_t i = 0; i < caller->count; i++)
		rp_callee_fail(caller->callees[i], rp_fail(err));
	return 0;
}

/* Ends the life of the last result. Returns the channel that it lay in, if any. */
static inline struct rp_callee *let_go(struct rp_caller *caller)
{
	struct rp_callee *held = caller->held;

	if (held && !rp_wire_more(held->channel))
		rp_reader_release(&held->channel->reader);
	if (caller->lent)
		rp_ledger_recycle(&caller->ledger, caller->lent);
	caller->length = 0;
	caller->held = NULL;
	caller->lent = NULL;
	return held;
}

static inline int call_check(struct rp_caller *caller, uint32_t handler, const void *data,
			     size_t length, const struct rp_call_options *given,
			     struct rp_call_options *options)
{
	int err = data || !length ? rp_set_usable((struct rp_set *)caller) : -EINVAL;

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
			"the flags %#x are not all known; use RP_CALL_ONE_WAY and RP_CALL_BORROW",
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

static inline void errand_fill(struct rp_errand *errand, uint32_t handler, const void *data,
			       size_t length, const struct rp_call_options *options)
{
	errand->handler = handler;
	errand->flags = options->flags;
	errand->result.data = data;
	errand->result.length = length;
	errand->result.context = options->context;
}

static inline int hand_over(struct rp_caller *caller, const struct rp_errand *errand,
			    struct rp_result *result)
{
	caller->data = errand->result.data;
	caller->length = errand->result.length;
	if (result)
		*result = errand->result;
	return rp_unlikely(errand->result.error)
		       ? rp_callee_explain(callee_of(caller, errand), errand)
		       : 0;
}

/* Readies the buffer of rp_call(), with a copy of a request that lies in the last result. */
static int call_secure(struct rp_caller *caller, struct rp_errand *errand, bool sent)
{
	struct rp_buffer former = errand->buffer;
	bool chained =
		!sent && (uintptr_t)errand->result.data - (uintptr_t)caller->data < caller->length;
	int err;

	if (rp_likely(!chained && former.capacity <= RP_CALL_SMALL_BYTES))
		return 0;
	errand->buffer = (struct rp_buffer){ 0 };
	errand->done = 0;
	err = chained ? rp_errand_keep(errand) : 0;
	rp_buffer_fini(&former);
	return err;
}

/* Runs a call that rp_call() has filled in, and may have @sent. */
static void call_run(struct rp_caller *caller, struct rp_errand *errand, bool sent, int timeout_ms)
{
	struct rp_callee *callee = callee_of(caller, errand);
	struct demand demand = { .errand = errand };
	int err = timeout_ms || errand->flags & RP_CALL_ONE_WAY ? call_secure(caller, errand, sent)
								: -EAGAIN;

	let_go(caller);
	if (rp_unlikely(err)) {
		errand->result.data = NULL;
		errand->result.length = 0;
		errand->result.error = err;
		errand->result.flags = RP_RESULT_UNSENT;
		return;
	}
	if (rp_likely(sent))
		rp_callee_note(callee, errand);
	else
		rp_callee_submit(callee, errand);
	err = errand->finished ? 0 : await(caller, &demand, timeout_ms);
	if (rp_unlikely(err)) {
		rp_callee_abandon(callee, errand, err);
		rp_callee_flush(callee);
	}
	publish(caller);
}

RP_FLAT int rp_call(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
		    const struct rp_call_options *options, struct rp_result *result, int timeout_ms)
{
	struct rp_call_options known = { 0 };
	struct rp_errand *errand;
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
	errand = &caller->blocking;
	errand->result = (struct rp_result){ .target = known.target, .group = known.group };
	errand->blocking = true;
	errand->finished = false;
	errand_fill(errand, handler, data, length, &known);
	call_run(caller, errand, sent, timeout_ms);
	return hand_over(caller, errand, result);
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
	if (rp_ledger_reserve(&caller->ledger, (size_t)(end - first), deadline_ns != RP_NEVER))
		return rp_fail(-ENOMEM);
	for (int32_t target = first; target < end; target++) {
		struct rp_callee *callee = caller->callees[target];
		bool sent = !(known.flags & RP_CALL_ONE_WAY) &&
			    rp_callee_try(callee, handler, data, length);
		struct rp_errand *errand =
			rp_ledger_enter(&caller->ledger, known.group, deadline_ns);

		errand->result.target = target;
		errand_fill(errand, handler, data, length, &known);
		if (rp_likely(sent))
			rp_callee_note(callee, errand);
		else
			rp_callee_submit(callee, errand);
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
	struct demand demand = { .group = group, .collects = true };
	int err = result ? rp_set_usable((struct rp_set *)caller) : -EINVAL;
	struct rp_errand *errand;
	struct rp_callee *last;

	if (rp_unlikely(err))
		return rp_fail(err);
	last = let_go(caller);
	errand = rp_ledger_find(&caller->ledger, group, true);
	if (!errand) {
		if (last && rp_wire_more(last->channel) && !last->error) {
			gather(caller, last, &demand);
			rp_callee_resume(last);
		}
		if (!demand.found)
			err = await(caller, &demand, timeout_ms);
		errand = demand.found ? demand.found : rp_ledger_find(&caller->ledger, group, true);
	}
	if (errand) {
		rp_ledger_strike(&caller->ledger, errand);
		caller->lent = errand;
		rp_ledger_prefetch(&caller->ledger);
		hand_over(caller, errand, result);
	}
	publish(caller);
	return errand ? 0 : wait_failure(err ? err : -ENOENT);
}

int rp_call_wait(struct rp_caller *caller, uint64_t group, int timeout_ms)
{
	struct demand demand = { .group = group };
	int err = rp_set_usable((struct rp_set *)caller);

	if (err)
		return rp_fail(err);
	let_go(caller);
	err = await(caller, &demand, timeout_ms);
	publish(caller);
	return rp_fail(err);
}

int rp_call_cancel(struct rp_caller *caller, uint64_t group)
{
	int err = rp_set_usable((struct rp_set *)caller);
	struct rp_errand *errand, *mark;

	if (err)
		return rp_fail(err);
	mark = last_finished(caller);
	while ((errand = rp_ledger_find(&caller->ledger, group, false)))
		rp_callee_abandon(callee_of(caller, errand), errand, -ECANCELED);
	tell_servers(caller, mark);
	return 0;
}

struct opening {
	struct rp_caller *caller;
	struct rp_channel_options options;
	int timeout_ms;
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
	err = rp_callee_new(&caller->set, &caller->ledger, address, &opening->options,
			    opening->timeout_ms, &caller->callees[caller->count]);
	caller->count += !err;
	opening->failed = err;
	return err;
}

static void caller_drop(struct rp_set *set)
{
	rp_caller_close((struct rp_caller *)set);
}

int rp_caller_open(struct rp_client *client, const char *addresses,
		   const struct rp_channel_options *options, int timeout_ms,
		   struct rp_caller **caller)
{
	struct opening opening = { .timeout_ms = timeout_ms };
	int err;

	if (!client || !addresses || !caller)
		return rp_fail(-EINVAL);
	err = rp_options_read(options, &opening.options, sizeof(opening.options));
	if (err)
		return err;
	opening.options.size = sizeof(opening.options);
	opening.options.flags |= RP_OPEN_ASYNC;
	opening.caller = calloc(1, sizeof(*opening.caller));
	if (!opening.caller)
		return rp_fail(-ENOMEM);
	rp_ledger_init(&opening.caller->ledger);
	err = rp_set_init(&opening.caller->set, client, caller_drop);
	if (err) {
		free(opening.caller);
		return err;
	}

	err = hostlist_expand(addresses, caller_add, &opening);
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
	if (caller->lent)
		rp_ledger_recycle(&caller->ledger, caller->lent);
	for (uint32_t i = 0; i < caller->count; i++)
		rp_callee_free(&caller->set, caller->callees[i]);
	rp_buffer_fini(&caller->blocking.buffer);
	rp_ledger_fini(&caller->ledger);
	rp_set_fini(&caller->set);
	free(caller->callees);
	free(caller);
}

const char *rp_caller_address(struct rp_caller *caller, int32_t target)
{
	return caller && (uint32_t)target < caller->count ? caller->callees[target]->address : NULL;
}

int rp_caller_watch(struct rp_caller *caller, uint32_t events, void *context)
{
	return rp_set_watch((struct rp_set *)caller, events, context);
}
