/* Channels in each state that lasts. */
#include "release/compat/scene.h"
#include "system/harness/stream.h"

#define LENGTH 700
#define LIMIT_BYTES 5000
/* Several windows. */
#define LONG_BYTES (600 * KIB)
/* A full window is not needed, so this only lets the daemons move some of it. */
#define FILL_MS 5

struct state {
	struct pair pair, other;
	struct rp_message held;
	struct app *app;
	uint32_t forth, back;
	unsigned char *data;
	size_t done;
};

static struct state *state_new(const struct site *site)
{
	struct state *state = rig_alloc(site->rig, sizeof(*state));

	state->pair = (struct pair){ .near_client = site->near_client,
				     .far_client = site->far_client,
				     .address = site->address };
	return state;
}

static struct state *state_listening(const struct site *site,
				     const struct rp_listen_options *options)
{
	struct state *state = state_new(site);

	state->pair.listener = must_listen(site->far_client, site->port, options);
	return state;
}

static struct state *state_open(const struct site *site)
{
	struct state *state = state_listening(site, NULL);

	state->pair = pair_another(&state->pair);
	return state;
}

/* The channel must still work both ways, know its other end, and finish cleanly. */
static void pair_finish(const struct site *site, const struct pair *pair)
{
	struct rp_info info = { .size = sizeof(info) };

	pair_exchange(pair);
	EXPECT_OK(rp_channel_info(pair->far, &info));
	EXPECT(info.uid == geteuid() && !strcmp(info.node, site->near->name));
	EXPECT_OK(rp_flush(pair->near, RP_CONSUMED, PATIENCE_MS));
	rp_close(pair->near);
	EXPECT_RESULT(next_result(pair->far, PATIENCE_MS), -ESHUTDOWN);
	rp_close(pair->far);
}

static void *unread_begin(const struct site *site)
{
	struct state *state = state_open(site);

	send_numbered(state->pair.near, 99, 500);
	EXPECT_OK(rp_recv(state->pair.far, &state->held, PATIENCE_MS));
	state->forth = fill(state->pair.near, LENGTH, FILL_MS);
	state->back = fill(state->pair.far, LENGTH + 1, FILL_MS);
	return state;
}

static void unread_end(const struct site *site, void *context)
{
	struct state *state = context;

	pattern_check(&state->held, 99, 500);
	expect_series(state->pair.far, state->forth, LENGTH);
	expect_series(state->pair.near, state->back, LENGTH + 1);
	pair_finish(site, &state->pair);
}

static uint64_t window_of(struct rp_channel *channel)
{
	struct rp_info info = { .size = sizeof(info) };

	EXPECT_OK(rp_channel_info(channel, &info));
	return info.window_bytes;
}

static void *grown_begin(const struct site *site)
{
	struct state *state = state_open(site);
	const struct pair *pair = &state->pair;

	WAIT_UNTIL((pair_pump(pair, 512 * KIB),
		    window_of(pair->near) >= 128 * KIB && window_of(pair->far) >= 128 * KIB));
	state->forth = fill(pair->near, 5000, FILL_MS);
	return state;
}

static void grown_end(const struct site *site, void *context)
{
	struct state *state = context;

	expect_series(state->pair.far, state->forth, 5000);
	pair_pump(&state->pair, 512 * KIB);
	pair_finish(site, &state->pair);
}

static void expect_limit(struct rp_channel *sender)
{
	EXPECT_RESULT(try_numbered(sender, 0, LIMIT_BYTES + 1, PATIENCE_MS), -EMSGSIZE);
}

static void *options_begin(const struct site *site)
{
	struct state *state = state_listening(
		site, LISTEN_OPTIONS(.window_bytes = 128 * KIB, .max_message_bytes = LIMIT_BYTES));

	state->pair.near = must_open(site->near_client, site->address,
				     CHANNEL_OPTIONS(.window_bytes = 128 * KIB));
	state->pair.far = must_accept(state->pair.listener);
	send_series(state->pair.near, 20, LIMIT_BYTES);
	EXPECT_OK(rp_flush(state->pair.near, RP_DELIVERED, PATIENCE_MS));
	return state;
}

static void options_end(const struct site *site, void *context)
{
	struct state *state = context;
	struct pair later = pair_another(&state->pair), *pairs[] = { &state->pair, &later };
	struct rp_listener *rival;

	EXPECT_RESULT(rp_listen(site->far_client, site->port, NULL, &rival), -EADDRINUSE);
	EXPECT_OK(rp_flush(state->pair.near, RP_DELIVERED, 0));
	EXPECT_RESULT(rp_flush(state->pair.near, RP_CONSUMED, 0), -EAGAIN);
	expect_series(state->pair.far, 20, LIMIT_BYTES);
	for (size_t i = 0; i < array_length(pairs); i++) {
		EXPECT_NUMBER(window_of(pairs[i]->far), >=, 128 * KIB);
		expect_limit(pairs[i]->near);
		pair_finish(site, pairs[i]);
	}
}

static void *unaccepted_begin(const struct site *site)
{
	struct state *state = state_listening(site, NULL);
	struct rp_channel *closed = must_open(site->near_client, site->address, NULL);

	state->forth = fill(closed, LENGTH, FILL_MS);
	rp_close(closed);
	state->pair.near = must_open(site->near_client, site->address,
				     CHANNEL_OPTIONS(.max_message_bytes = LIMIT_BYTES));
	send_series(state->pair.near, 3, 100);
	return state;
}

static void unaccepted_end(const struct site *site, void *context)
{
	struct state *state = context;

	EXPECT_NUMBER(drain(must_accept(state->pair.listener), LENGTH, -ESHUTDOWN), ==,
		      state->forth);
	state->pair.far = must_accept(state->pair.listener);
	expect_series(state->pair.far, 3, 100);
	expect_limit(state->pair.far);
	pair_finish(site, &state->pair);
}

static void *waiting_begin(const struct site *site)
{
	struct state *state = state_new(site);

	state->pair.near =
		must_open(site->near_client, site->address,
			  CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC, .window_bytes = 128 * KIB,
					  .max_message_bytes = LIMIT_BYTES));
	state->forth = fill(state->pair.near, 100, 0);
	return state;
}

static void waiting_end(const struct site *site, void *context)
{
	struct state *state = context;

	state->pair.far = must_accept(must_listen(site->far_client, site->port, NULL));
	expect_series(state->pair.far, state->forth, 100);
	expect_limit(state->pair.far);
	EXPECT_NUMBER(window_of(state->pair.near), >=, 128 * KIB);
	pair_finish(site, &state->pair);
}

/* Moves the long message on at both ends, and returns what the receiver makes of it. */
static int long_message_step(struct state *state)
{
	int err = 0;

	if (state->done < LONG_BYTES)
		err = rp_send_part(state->pair.near, 7, state->data, LONG_BYTES, &state->done, 0);
	EXPECT_RESULT(err, err ? -EAGAIN : 0);
	err = rp_recv(state->pair.far, &state->held, 0);
	EXPECT_RESULT(err, err ? -EAGAIN : 0);
	return err;
}

static void *half_sent_begin(const struct site *site)
{
	struct state *state = state_open(site);

	state->data = rig_alloc(site->rig, LONG_BYTES);
	pattern_fill(state->data, LONG_BYTES, 7);
	WAIT_UNTIL(long_message_step(state) && state->done > 32 * KIB);
	EXPECT_NUMBER(state->done, <, LONG_BYTES);
	return state;
}

static void half_sent_end(const struct site *site, void *context)
{
	struct state *state = context;

	WAIT_UNTIL(!long_message_step(state));
	pattern_check(&state->held, 7, LONG_BYTES);
	pair_finish(site, &state->pair);
}

static void *ended_begin(const struct site *site)
{
	struct state *state = state_open(site);

	send_series(state->pair.near, 3, LENGTH);
	EXPECT_OK(rp_shutdown(state->pair.near));
	state->other = pair_another(&state->pair);
	rp_abort(state->other.near);
	EXPECT_RESULT(next_result(state->other.far, PATIENCE_MS), -ECONNRESET);
	return state;
}

static void ended_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	EXPECT_NUMBER(drain(state->pair.far, LENGTH, -ESHUTDOWN), ==, 3);
	send_series(state->pair.far, 2, LENGTH);
	rp_close(state->pair.far);
	EXPECT_NUMBER(drain(state->pair.near, LENGTH, -ESHUTDOWN), ==, 2);
	EXPECT_RESULT(next_result(state->other.near, 0), -ECANCELED);
	EXPECT_RESULT(next_result(state->other.far, 0), -ECONNRESET);
}

static void *departed_begin(const struct site *site)
{
	struct state *state = state_listening(site, NULL);

	IN_APP(state->app, site->rig, NULL) {
		struct rp_client *client = rig_connect(site->near);

		state->app->count = fill(must_open(client, site->address, NULL), LENGTH, FILL_MS);
		rp_disconnect(client);
	}
	state->pair.far = must_accept(state->pair.listener);
	app_join(state->app);
	return state;
}

static void departed_end(const struct site *site, void *context)
{
	struct state *state = context;

	(void)site;
	EXPECT_NUMBER(drain(state->pair.far, LENGTH, -ESHUTDOWN), ==, state->app->count);
}

/* An app sleeps in rp_poll(), and must be woken for a message and then for an open. */
static void sleep_and_answer(const struct site *site, struct app *self)
{
	struct rp_client *client = rig_connect(site->far);
	struct rp_listener *listener = must_listen(client, site->port, NULL);
	struct rp_channel *channel = must_accept(listener);
	struct rp_event event;

	EXPECT_OK(rp_watch(channel, RP_IN, channel));
	EXPECT_OK(rp_listener_watch(listener, RP_IN, listener));
	app_announce(self, 1);
	EXPECT_RESULT(rp_poll(client, &event, 1, -1), 1);
	EXPECT(event.context == channel);
	expect_numbered(channel, 1, LENGTH);
	send_numbered(channel, 2, LENGTH);
	EXPECT_RESULT(rp_poll(client, &event, 1, -1), 1);
	EXPECT(event.context == listener);
	app_announce(self, 2);
	app_linger();
}

static void *sleeper_begin(const struct site *site)
{
	struct state *state = state_new(site);

	IN_APP(state->app, site->rig, NULL)
		sleep_and_answer(site, state->app);
	state->pair.near = must_open(site->near_client, site->address, NULL);
	app_await_sleep(state->app, 1);
	return state;
}

static void sleeper_end(const struct site *site, void *context)
{
	struct state *state = context;

	send_numbered(state->pair.near, 1, LENGTH);
	expect_numbered(state->pair.near, 2, LENGTH);
	must_open(site->near_client, site->address, NULL);
	app_await(state->app, 2);
	app_kill(state->app);
	EXPECT_RESULT(next_result(state->pair.near, PATIENCE_MS), -ECONNRESET);
}

const struct scene channel_scenes[] = {
	{ "grown", "channel", grown_begin, grown_end },
	{ "unread", "channel", unread_begin, unread_end },
	{ "options", "channel", options_begin, options_end },
	{ "unaccepted", "channel", unaccepted_begin, unaccepted_end },
	{ "waiting", "channel", waiting_begin, waiting_end },
	{ "half-sent", "channel", half_sent_begin, half_sent_end },
	{ "ended", "channel", ended_begin, ended_end },
	{ "departed", "channel", departed_begin, departed_end },
	{ "sleeper", "channel", sleeper_begin, sleeper_end },
	{ 0 },
};
