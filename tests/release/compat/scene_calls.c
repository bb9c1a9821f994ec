/* Calls that have no reply yet. */
#include "release/compat/scene.h"
#include "system/harness/calling.h"

enum {
	WANTED = 1,
	CANCELLED_EARLY,
	CANCELLED_LATE
};

static const size_t lengths[] = { 0, 100, 5000, 70000 };

struct state {
	struct app *server;
	struct rp_caller *caller;
};

static struct state *state_new(const struct site *site)
{
	struct state *state = rig_alloc(site->rig, sizeof(*state));

	state->caller = must_reach(site->near_client, site->address, NULL);
	return state;
}

static void start_each_length(struct state *state, uint32_t handler)
{
	for (uint32_t i = 0; i < array_length(lengths); i++)
		start_numbered(state->caller, handler, i, lengths[i],
			       CALL_OPTIONS(.group = WANTED, .context = as_context(i)));
}

static void collect_each_length(struct state *state)
{
	for (size_t i = 0; i < array_length(lengths); i++) {
		struct rp_result result = next_of(state->caller, WANTED);
		uint32_t number = (uint32_t)(uintptr_t)result.context;

		check_reply(&result, number, lengths[number]);
	}
}

/* The server must still know its caller, and have run @runs handlers before this. */
static void finish(const struct site *site, struct state *state, uint64_t runs)
{
	struct rp_result result;

	EXPECT_RESULT(rp_call_next(state->caller, RP_ANY_GROUP, &result, 0), -ENOENT);
	EXPECT_RESULT(try_call(state->caller, DO_CLOSE + 1, PATIENCE_MS), -ENOSYS);
	EXPECT_NUMBER(state->server->count, ==, runs);
	EXPECT_OK(rp_call(state->caller, DO_NAME, NULL, 0, NULL, &result, PATIENCE_MS));
	EXPECT_TEXT(result.data, text(site->rig, "%u@%s", geteuid(), site->near->name));
	EXPECT_OK(try_call(state->caller, DO_CLOSE, PATIENCE_MS));
	app_join(state->server);
	rp_caller_close(state->caller);
}

static void cancel(struct state *state, uint64_t group)
{
	EXPECT_OK(rp_call_cancel(state->caller, group));
	expect_failure(state->caller, -ECANCELED, 0);
}

static void *deferred_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->server = serve_on(site->far, site->port, NULL, NULL);
	start_each_length(state, DO_HOLD);
	start_numbered(state->caller, DO_HOLD, 0, 10, CALL_OPTIONS(.group = CANCELLED_EARLY));
	start_numbered(state->caller, DO_HOLD, 0, 10, CALL_OPTIONS(.group = CANCELLED_LATE));
	expect_echo(state->caller, 1, 100);
	cancel(state, CANCELLED_EARLY);
	return state;
}

static void deferred_end(const struct site *site, void *context)
{
	struct state *state = context;

	cancel(state, CANCELLED_LATE);
	EXPECT_NUMBER(status_of(state->caller, DO_RELEASE), ==, 2);
	collect_each_length(state);
	finish(site, state, array_length(lengths) + 4);
}

static void *unheard_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->server = serve_on(site->far, site->port, NULL, NULL);
	expect_echo(state->caller, 1, 100);
	freeze(state->server->pid);
	start_each_length(state, DO_ECHO);
	return state;
}

static void unheard_end(const struct site *site, void *context)
{
	struct state *state = context;

	thaw(state->server->pid);
	collect_each_length(state);
	finish(site, state, array_length(lengths) + 1);
}

static void *early_begin(const struct site *site)
{
	struct state *state = state_new(site);

	start_each_length(state, DO_ECHO);
	return state;
}

static void early_end(const struct site *site, void *context)
{
	struct state *state = context;

	state->server = serve_on(site->far, site->port, NULL, NULL);
	collect_each_length(state);
	finish(site, state, array_length(lengths));
}

const struct scene call_scenes[] = {
	{ "deferred", "calls", deferred_begin, deferred_end },
	{ "unheard", "calls", unheard_begin, unheard_end },
	{ "early-call", "calls", early_begin, early_end },
	{ 0 },
};
