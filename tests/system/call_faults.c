/* Calls under refusals, bad apps and deaths. Their link cuts are in outages.c and wire.c. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "calls/reply.h"
#include "poll/set.h"
#include "system/harness/calling.h"
#include "system/harness/holdings.h"

#define SMALL_WINDOWS "memory: {max_window: 256K}\n"

TEST(bad_arguments_are_refused, ON_SHM)
{
	const char *const lists[] = {
		"", "a/p,", "n[1-/p", "n[3-1]/p", "n]/p", "./p,no-port", "./p ./q",
	};
	const struct rp_call_options *options[] = {
		CALL_OPTIONS(.flags = 4),
		CALL_OPTIONS(.target = 1),
		CALL_OPTIONS(.target = -2),
		CALL_OPTIONS(.deadline_ms = -5),
	};
	struct rp_server *server, *other;
	struct rp_channel *channel;
	struct rp_client *client;
	struct rp_caller *caller;
	struct rp_result result;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	EXPECT_RESULT(rp_serve(client, "no good", NULL, &server), -EINVAL);
	EXPECT_RESULT(rp_serve(client, "calls", SERVER_OPTIONS(.flags = 1), &server), -EINVAL);
	server = must_serve(client, NULL);
	EXPECT_RESULT(rp_serve(client, "calls", NULL, &other), -EADDRINUSE);
	EXPECT_RESULT(rp_open(client, "./calls", NULL, PATIENCE_MS, &channel), -EPROTOTYPE);
	EXPECT_RESULT(rp_handle(server, RP_HANDLERS, NULL, NULL), -EINVAL);
	EXPECT_RESULT(rp_server_watch(server, RP_OUT, NULL), -EINVAL);
	EXPECT_RESULT(rp_dispatch(server, 0), -EAGAIN);
	EXPECT_RESULT(rp_dispatch(server, 1), -ETIMEDOUT);
	EXPECT_RESULT(rp_dispatch(NULL, 0), -EINVAL);
	EXPECT_RESULT(rp_reply(NULL, 0, NULL, 0), -EINVAL);
	for (size_t i = 0; i < array_length(lists); i++)
		EXPECT_RESULT(rp_caller_open(client, lists[i], NULL, PATIENCE_MS, &caller),
			      -EINVAL);

	caller = must_reach(client, "./calls", NULL);
	for (size_t i = 0; i < array_length(options); i++)
		EXPECT_RESULT(rp_call_start(caller, 0, NULL, 0, options[i]), -EINVAL);
	EXPECT_RESULT(rp_call_start(caller, 0, NULL, 1, NULL), -EINVAL);
	EXPECT_RESULT(rp_call(caller, 0, NULL, 0, CALL_OPTIONS(.target = RP_EVERY_TARGET), NULL, 1),
		      -EINVAL);
	EXPECT_RESULT(try_call(caller, RP_HANDLERS, 1), -EINVAL);
	EXPECT_RESULT(try_call(NULL, 0, 1), -EINVAL);
	EXPECT_RESULT(try_call(caller, 0, 0), -EAGAIN);
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, NULL, 0), -EINVAL);
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &result, 0), -ENOENT);
	rp_caller_close(NULL);
	EXPECT_OK(rp_unserve(NULL, 0));
}

/* Both ends in this process. */
struct couple {
	struct rp_client *near, *far;
	struct rp_server *server;
	struct rp_caller *caller;
	struct rp_incoming *kept[4];
	size_t kept_count;
};

static int32_t keep(void *context, struct rp_incoming *request)
{
	struct couple *couple = context;

	EXPECT(couple->kept_count < array_length(couple->kept));
	EXPECT_OK(rp_defer(request, &couple->kept[couple->kept_count++]));
	return 0;
}

static void couple_open(struct rig *rig, struct couple *couple,
			const struct rp_server_options *options)
{
	*couple = (struct couple){ .near = rig_connect(rig->a), .far = rig_connect(rig->b) };
	couple->server = must_serve(couple->far, options);
	couple->caller = must_reach(couple->near, address_of(rig, NULL, "calls"), NULL);
	EXPECT_OK(rp_handle(couple->server, DO_HOLD, keep, couple));
}

/* Makes a call, and runs both ends until its handler has run. */
static void couple_call(struct couple *couple, uint32_t handler)
{
	start_numbered(couple->caller, handler, 0, 0, NULL);
	WAIT_UNTIL(rp_call_wait(couple->caller, RP_ANY_GROUP, 0) == -EAGAIN &&
		   rp_dispatch(couple->server, 0) == 1);
}

static void couple_close(struct rig *rig, struct couple *couple)
{
	rig_disconnect(rig, couple->near);
	rig_disconnect(rig, couple->far);
}

static int32_t misbehave(void *context, struct rp_incoming *request)
{
	struct rp_incoming *deferred, *again;

	EXPECT_RESULT(rp_dispatch(context, 0), -EINVAL);
	EXPECT_RESULT(rp_unserve(context, 0), -EINVAL);
	EXPECT_RESULT(rp_reply(request, 0, NULL, 1), -EINVAL);
	EXPECT_OK(rp_defer(request, &deferred));
	EXPECT_RESULT(rp_defer(deferred, &again), -EINVAL);
	EXPECT_RESULT(rp_reply(request, 1, NULL, 0), -EINVAL);
	EXPECT_OK(rp_reply(deferred, 2, NULL, 0));
	return 3;
}

TEST(a_handler_answers_once_and_cannot_reenter, ON_SHM)
{
	struct couple couple;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	EXPECT_OK(rp_handle(couple.server, 0, misbehave, couple.server));
	for (int i = 0; i < 2; i++) {
		couple_call(&couple, 0);
		EXPECT_NUMBER(next_of(couple.caller, RP_ANY_GROUP).status, ==, 2);
	}
	EXPECT_OK(rp_handle(couple.server, 0, NULL, NULL));
	start_numbered(couple.caller, 0, 0, 0, NULL);
	EXPECT_RESULT(rp_dispatch(couple.server, PATIENCE_MS), 0);
	expect_failure(couple.caller, -ENOSYS, 0);
}

TEST(a_refused_call_harms_no_other, ON_ALL)
{
	char *data = rig_alloc(rig, 3000);
	struct rp_caller *caller;
	struct rp_result result;
	struct app *server;

	rig_start(rig, "");
	server = serve_on(rig->b, "calls", NULL, SERVER_OPTIONS(.max_message_bytes = 2000));
	caller = must_reach(rig_connect(rig->a), address_of(rig, NULL, "calls"),
			    CHANNEL_OPTIONS(.max_message_bytes = 1000));
	EXPECT_RESULT(rp_call(caller, DO_ECHO, data, 2001, NULL, &result, PATIENCE_MS), -EMSGSIZE);
	EXPECT_TEXT(rp_last_error(), "server's limit");
	EXPECT_NUMBER(result.flags, ==, RP_RESULT_UNSENT);
	EXPECT_RESULT(rp_call(caller, DO_ECHO, data, 2000, NULL, &result, PATIENCE_MS), -EMSGSIZE);
	EXPECT_TEXT(rp_last_error(), "caller's limit");
	EXPECT_RESULT(try_call(caller, 0, PATIENCE_MS), -ENOSYS);
	EXPECT_RESULT(try_call(caller, 4321, PATIENCE_MS), -ENOSYS);
	EXPECT_TEXT(rp_last_error(), text(rig, "handler 4321 at %s: the server has no such handler",
					  address_of(rig, NULL, "calls")));
	expect_echo(caller, 0, 1000);
	EXPECT_NUMBER(server->count, ==, 2);
}

static struct rp_caller *reach_as(struct rig *rig, const struct user *user)
{
	return must_reach(rig_connect_as(rig->a, user), address_of(rig, ALICE, "calls"), NULL);
}

TEST(a_server_admits_whom_it_names_and_knows_who_calls, ON_ALL | AS_ROOT)
{
	struct rp_result result;
	struct app *server;

	rig_start(rig, "");
	server = serve_on(rig->b, "calls", ALICE,
			  SERVER_OPTIONS(.allow = text(rig, "@%u", STAFF_GID)));
	EXPECT_RESULT(rp_call(reach_as(rig, BOB), DO_NAME, NULL, 0,
			      CALL_OPTIONS(.flags = RP_CALL_ONE_WAY), &result, PATIENCE_MS),
		      -EACCES);
	EXPECT_TEXT(rp_last_error(), "does not admit");
	for (int i = 0; i < 2; i++) {
		const struct user *user = i ? ALICE : CAROL;
		struct rp_caller *caller = reach_as(rig, user);

		EXPECT_OK(rp_call(caller, DO_NAME, NULL, 0, NULL, &result, PATIENCE_MS));
		EXPECT_TEXT(result.data, text(rig, "%u@%s", user->uid, rig->a->name));
		expect_echo(caller, 0, 100 * KIB);
	}
	EXPECT_NUMBER(server->count, ==, 4);
}

TEST(a_user_is_bounded_in_channels_and_deferred_requests, ON_HOST | AS_ROOT)
{
	struct rp_caller *first, *second, *carol;
	struct rp_client *client;

	rig_start(rig, "limits: {default: {channels: 16}}\n");
	serve_on(rig->b, "calls", ALICE, SERVER_OPTIONS(.allow = "*", .max_deferred = 2));
	first = reach_as(rig, BOB);
	for (uint32_t i = 0; i < 3; i++)
		start_numbered(first, DO_HOLD, i, 10, NULL);
	expect_failure(first, -EDQUOT, 0);
	EXPECT_TEXT(rp_last_error(), "max_deferred");
	/* A new channel buys nothing. */
	rp_caller_close(first);
	second = reach_as(rig, BOB);
	EXPECT_RESULT(try_call(second, DO_HOLD, PATIENCE_MS), -EDQUOT);
	carol = reach_as(rig, CAROL);
	start_numbered(carol, DO_HOLD, 0, 0, NULL);
	status_of(carol, DO_RELEASE);
	expect_failure(carol, 0, 0);
	start_numbered(second, DO_HOLD, 0, 0, NULL);
	status_of(second, DO_RELEASE);
	expect_failure(second, 0, 0);

	client = rig_connect_as(rig->a, BOB);
	EXPECT_RESULT(
		rp_caller_open(client, address_of(rig, NULL, "p[1-20]"), NULL, PATIENCE_MS, &first),
		-EDQUOT);
}

TEST(a_caller_that_reads_nothing_holds_up_only_itself, ON_HOST)
{
	const uint32_t count = 100;
	struct rp_caller *deaf, *other;
	struct app *server;

	rig_start(rig, SMALL_WINDOWS);
	server = serve_on(rig->b, "calls", NULL, NULL);
	deaf = reach(rig);
	other = reach(rig);
	expect_echo(deaf, 0, 10);
	for (uint32_t i = 0; i < count; i++) {
		start_numbered(deaf, DO_ECHO, i, 50 * KIB, NULL);
		expect_echo(other, i, 10);
	}
	EXPECT_NUMBER(server->count, <, count + count / 2);
	for (uint32_t i = 0; i < count; i++) {
		struct rp_result result = next_of(deaf, RP_ANY_GROUP);

		check_reply(&result, i, 50 * KIB);
	}
}

TEST(queued_replies_are_bounded_and_their_loss_is_told, ON_HOST)
{
	const size_t length = 4 * MIB;
	char *data = rig_alloc(rig, length);
	struct couple couple;

	rig_start(rig, SMALL_WINDOWS);
	couple_open(rig, &couple, SERVER_OPTIONS(.max_queued_bytes = MIB));
	for (int i = 0; i < 2; i++)
		couple_call(&couple, DO_HOLD);
	EXPECT_OK(rp_reply(couple.kept[0], 0, data, length));
	EXPECT_RESULT(rp_reply(couple.kept[1], 0, data, 1), -ENOBUFS);
	EXPECT_OK(rp_reply(couple.kept[1], 0, NULL, 0));
	EXPECT_RESULT(rp_unserve(couple.server, 10), -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "dropped");
	expect_failure(couple.caller, -EPIPE, 0);
	expect_failure(couple.caller, -EPIPE, 0);
}

static int32_t keep_all(void *context, struct rp_incoming *request)
{
	struct rp_incoming ***next = context;

	EXPECT_OK(rp_defer(request, (*next)++));
	return 0;
}

static void couple_turn(struct couple *couple)
{
	EXPECT_RESULT(rp_call_wait(couple->caller, RP_ANY_GROUP, 0), -EAGAIN);
	while (rp_dispatch(couple->server, 0) >= 0)
		continue;
}

TEST(each_freed_ticket_sends_a_call_that_waited, ON_SHM)
{
	const uint32_t extra = 8, count = RP_TICKETS + extra;
	struct rp_incoming **kept = rig_alloc(rig, count * sizeof(void *)), **next = kept;
	struct couple couple;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	EXPECT_OK(rp_handle(couple.server, DO_HOLD, keep_all, &next));
	for (uint32_t i = 0; i < count; i++)
		start_numbered(couple.caller, DO_HOLD, i, 0, NULL);
	WAIT_UNTIL((couple_turn(&couple), next == kept + RP_TICKETS));
	for (uint32_t i = 0; i < extra; i++)
		EXPECT_OK(rp_reply(kept[i], 0, NULL, 0));
	for (uint32_t i = 0; i < extra; i++)
		expect_failure(couple.caller, 0, 0);
	WAIT_UNTIL((couple_turn(&couple), next == kept + count));
}

TEST(a_closing_server_delivers_its_replies_and_fails_the_rest, ON_ALL)
{
	const size_t length = sized(rig, 4 * MIB, 600 * KIB);
	char *data = rig_alloc(rig, length);
	struct rp_caller *caller;
	struct rp_result result;
	struct couple couple;
	struct app *server;

	rig_start(rig, SMALL_WINDOWS);
	IN_APP(server, rig, NULL) {
		couple = (struct couple){ .server = must_serve(rig_connect(rig->b), NULL) };
		EXPECT_OK(rp_handle(couple.server, DO_HOLD, keep, &couple));
		while (couple.kept_count < 2)
			EXPECT_NUMBER(rp_dispatch(couple.server, PATIENCE_MS), >=, 0);
		pattern_fill(data, length, 1);
		EXPECT_OK(rp_reply(couple.kept[1], 0, data, length));
		EXPECT_OK(rp_unserve(couple.server, PATIENCE_MS));
	}
	caller = reach(rig);
	start_numbered(caller, DO_HOLD, 0, 0, NULL);
	start_numbered(caller, DO_HOLD, 0, 0, NULL);
	result = next_of(caller, RP_ANY_GROUP);
	check_reply(&result, 1, length);
	expect_failure(caller, -EPIPE, 0);
	EXPECT_TEXT(rp_last_error(), "server has closed");
	app_join(server);
}

TEST(a_servers_death_fails_its_calls_and_none_reaches_its_successor, ON_ALL)
{
	struct rp_caller *caller;
	struct rp_result result;
	struct app *server;

	rig_start(rig, "");
	server = serve_on(rig->b, "calls", NULL, NULL);
	caller = reach(rig);
	start_numbered(caller, DO_HOLD, 0, 10, NULL);
	expect_echo(caller, 0, 10);
	freeze(server->pid);
	start_numbered(caller, DO_ECHO, 0, 10, NULL);
	app_kill(server);
	expect_failure(caller, -ECONNRESET, 0);
	expect_failure(caller, -ECONNRESET, 0);
	EXPECT_TEXT(rp_last_error(), "died");

	server = serve_on(rig->b, "calls", NULL, NULL);
	EXPECT_RESULT(rp_call(caller, DO_ECHO, NULL, 0, NULL, &result, PATIENCE_MS), -ECONNRESET);
	EXPECT_NUMBER(result.flags, ==, RP_RESULT_UNSENT);
	expect_echo(reach(rig), 0, 10);
	EXPECT_NUMBER(server->count, ==, 1);
}

TEST(a_callers_death_leaves_its_requests_unwanted, ON_ALL)
{
	struct couple couple;
	struct holdings start;
	struct app *doomed;

	rig_start(rig, SMALL_WINDOWS);
	start = holdings_at_start(rig);
	IN_APP(doomed, rig, NULL) {
		struct rp_caller *caller = reach(rig);

		start_numbered(caller, DO_HOLD, 0, 0, NULL);
		start_numbered(caller, DO_HOLD, 0, 0, NULL);
		rp_call_wait(caller, RP_ANY_GROUP, -1);
	}
	couple_open(rig, &couple, NULL);
	while (couple.kept_count < 2)
		EXPECT_NUMBER(rp_dispatch(couple.server, PATIENCE_MS), >=, 0);
	EXPECT_OK(rp_wanted(couple.kept[0]));
	freeze(doomed->pid);
	EXPECT_OK(rp_reply(couple.kept[1], 0, rig_alloc(rig, MIB), MIB));
	app_kill(doomed);
	while (!rp_wanted(couple.kept[0]))
		EXPECT_RESULT(rp_dispatch(couple.server, PATIENCE_MS), 0);
	EXPECT_OK(rp_reply(couple.kept[0], 0, "late", 4));

	couple_call(&couple, DO_HOLD);
	EXPECT_OK(rp_reply(couple.kept[2], 0, NULL, 0));
	expect_failure(couple.caller, 0, 0);
	couple_close(rig, &couple);
	holdings_await(rig, &start);
}

/* No quota counts a caller that has gone, so only its deferred requests may stay. */
TEST(a_departed_caller_leaves_only_its_deferred_requests, ON_SHM)
{
	struct couple couple;
	struct rp_peer *peer;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	for (int i = 0; i < 3; i++)
		couple_call(&couple, DO_HOLD);
	peer = ((struct rp_server_request *)couple.kept[0])->peer;
	EXPECT_OK(rp_reply(couple.kept[1], 0, NULL, 0));
	rp_caller_close(couple.caller);
	while (!rp_wanted(couple.kept[0]))
		EXPECT_RESULT(rp_dispatch(couple.server, PATIENCE_MS), 0);
	EXPECT_OK(rp_reply(couple.kept[2], 0, NULL, 0));
	EXPECT(!peer->by_ticket && LIST_EMPTY(&peer->spare_requests));
	EXPECT_OK(rp_reply(couple.kept[0], 0, NULL, 0));
}

static struct rp_channel *channel_of(struct rp_caller *caller)
{
	return (struct rp_channel *)TAILQ_FIRST(&((struct rp_set *)caller)->hot);
}

/* These two reach under the layer, to write on its channels what it never would. */
static void send_as_server(struct rp_incoming *request, uint32_t tag)
{
	EXPECT_OK(rp_send(((struct rp_server_request *)request)->peer->channel, tag, "x", 1,
			  PATIENCE_MS));
}

static void send_as_caller(struct rp_caller *caller, uint32_t tag)
{
	EXPECT_OK(rp_send(channel_of(caller), tag, "x", 1, PATIENCE_MS));
}

TEST(rubbish_from_a_server_fails_its_calls, ON_ALL)
{
	const uint32_t tags[] = {
		rp_tag(RP_CALL_REPLY, 0, RP_TICKETS - 1),
		rp_tag(RP_CALL_REPLY, 0, 1), /* which has had its answer */
		rp_tag(RP_CALL_FAILURE, RP_FAILURES, 0),
	};
	struct couple couple;

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(tags); i++) {
		couple_open(rig, &couple, NULL);
		couple_call(&couple, DO_HOLD);
		couple_call(&couple, DO_HOLD);
		EXPECT_OK(rp_reply(couple.kept[1], 0, NULL, 0));
		send_as_server(couple.kept[0], tags[i]);
		expect_failure(couple.caller, 0, 0);
		expect_failure(couple.caller, -EPROTO, 0);
		EXPECT_TEXT(rp_last_error(), "nonsense");
		EXPECT_OK(rp_unserve(couple.server, 0));
		couple_close(rig, &couple);
	}
}

TEST(rubbish_from_a_caller_ends_only_its_own_channel, ON_ALL)
{
	const uint32_t tags[] = {
		rp_tag(RP_CALL_CANCEL + 1, 0, 0),
		rp_tag(RP_CALL_REQUEST, DO_HOLD, 0), /* a ticket that is in use */
	};
	struct rp_caller *bystander;
	size_t ends;

	rig_start(rig, "");
	serve_on(rig->b, "calls", NULL, NULL);
	bystander = reach(rig);
	expect_echo(bystander, 0, 10);
	ends = ctl_rows(rig->b, NULL, "channels");
	for (uint32_t i = 0; i < array_length(tags); i++) {
		struct rp_caller *caller = reach(rig);

		start_numbered(caller, DO_HOLD, 0, 10, NULL);
		expect_echo(caller, 0, 10);
		/* This is harmless: its reply might have crossed it. */
		send_as_caller(caller, rp_tag(RP_CALL_CANCEL, 0, 60000));
		expect_echo(caller, 0, 10);
		send_as_caller(caller, tags[i]);
		expect_failure(caller, -ECONNRESET, 0);
		rp_caller_close(caller);
		expect_echo(bystander, i, 10);
	}
	WAIT_UNTIL(ctl_rows(rig->b, NULL, "channels") == ends);
	EXPECT_NUMBER(status_of(bystander, DO_RELEASE), ==, array_length(tags));
}

#define LAP_BYTES MIB
#define LAPS_AHEAD 64
#define LAPS_AT_MOST 1024

/* A local writer that stays far ahead of its reader, and always stops inside a record. */
struct flood {
	pthread_t thread;
	struct rp_stream *stream;
	uint64_t start;
	_Atomic bool stop;
};

static uint64_t flood_laps_read(struct flood *flood)
{
	return (flood->stream->tail - flood->start) / LAP_BYTES;
}

static void flood_advance(struct flood *flood)
{
	uint64_t laps = rp_min(flood_laps_read(flood) + LAPS_AHEAD, LAPS_AT_MOST);

	flood->stream->head = flood->start + laps * LAP_BYTES + RP_WORD_BYTES;
}

static void *flood_main(void *context)
{
	for (struct flood *flood = context; !flood->stop; sleep_us(50))
		flood_advance(flood);
	return NULL;
}

/* Each lap of its ring holds a large message that is voided, and an empty one with @tag. */
static void flood_start(struct flood *flood, struct rp_channel *channel, uint32_t tag)
{
	uint64_t chunk_id = rp_local_large_chunk(channel->end.side, 0, LAP_BYTES);
	unsigned char *ring;
	uint64_t *words;

	EXPECT_OK(channel->end.ops->map(channel->end.context, chunk_id, true, &ring));
	words = (uint64_t *)ring;
	EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	*flood = (struct flood){ .stream = channel->writer.stream, .start = channel->writer.head };
	words[0] = rp_record_encode((struct rp_record){ .length = LAP_BYTES - 2 * RP_WORD_BYTES,
							.kind = RP_KIND_MESSAGE,
							.flags = RP_RECORD_FIRST });
	words[1] = htole64(LAP_BYTES);
	words[LAP_BYTES / RP_WORD_BYTES - 1] =
		rp_record_encode((struct rp_record){ .kind = RP_KIND_MESSAGE, .tag = tag });
	rp_window_publish(&flood->stream->window,
			  &(struct rp_window){ .rings = { { flood->start, chunk_id } } });
	flood_advance(flood);
	EXPECT_OK(pthread_create(&flood->thread, NULL, flood_main, flood));
}

/* The reader has had @turns, each for what had arrived by then and one message more. */
static void flood_finish(struct flood *flood, uint64_t turns)
{
	flood->stop = true;
	EXPECT_OK(pthread_join(flood->thread, NULL));
	EXPECT_NUMBER(flood_laps_read(flood), >, 0);
	EXPECT_NUMBER(flood_laps_read(flood), <=, turns * (LAPS_AHEAD + 2));
}

TEST(a_flood_from_a_server_overruns_no_time_out, ON_SHM)
{
	struct couple couple;
	struct flood flood;
	uint64_t started_ms;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	flood_start(&flood, ((struct rp_server_request *)couple.kept[0])->peer->channel,
		    rp_tag(RP_CALL_HIGH_BITS, 0, 0));
	EXPECT_RESULT(rp_call_wait(couple.caller, RP_ANY_GROUP, 0), -EAGAIN);
	EXPECT_NUMBER(flood_laps_read(&flood), <=, LAPS_AHEAD + 2);

	for (uint32_t i = 0; i < 10; i++)
		start_numbered(couple.caller, DO_HOLD, i, 0, CALL_OPTIONS(.deadline_ms = 1));
	started_ms = now_ms();
	WAIT_UNTIL(now_ms() > started_ms + 1);
	EXPECT_RESULT(rp_call_wait(couple.caller, RP_ANY_GROUP, 0), -EAGAIN);
	flood_finish(&flood, 4);
	expect_failure(couple.caller, -ETIMEDOUT, 0);
}

TEST(a_flood_from_a_caller_gets_one_turn, ON_SHM)
{
	struct couple couple;
	struct flood flood;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	flood_start(&flood, channel_of(couple.caller), rp_tag(RP_CALL_NOTICE, 0, 0));
	EXPECT_RESULT(rp_dispatch(couple.server, 0), 0);
	flood_finish(&flood, 1);
}

static void ignore(int number)
{
	(void)number;
}

TEST(a_signal_ends_each_wait_and_cancels_only_a_blocking_call, ON_HOST)
{
	const struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	const struct itimerval often = { { 0, 20000 }, { 0, 20000 } }, never = { 0 };
	struct rp_result result;
	struct couple couple;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	EXPECT_SYSCALL(sigaction(SIGALRM, &action, NULL));
	EXPECT_SYSCALL(setitimer(ITIMER_REAL, &often, NULL));
	EXPECT_RESULT(rp_dispatch(couple.server, -1), -EINTR);
	EXPECT_RESULT(rp_call_next(couple.caller, RP_ANY_GROUP, &result, -1), -EINTR);
	EXPECT_RESULT(rp_call_wait(couple.caller, RP_ANY_GROUP, -1), -EINTR);
	EXPECT_RESULT(try_call(couple.caller, DO_HOLD, -1), -EINTR);
	EXPECT_SYSCALL(setitimer(ITIMER_REAL, &never, NULL));
	while (couple.kept_count < 2 || !rp_wanted(couple.kept[1]))
		EXPECT_NUMBER(rp_dispatch(couple.server, PATIENCE_MS), >=, 0);
	EXPECT_OK(rp_reply(couple.kept[0], 0, NULL, 0));
	expect_failure(couple.caller, 0, 0);
}

TEST(a_child_cannot_use_or_end_them, ON_SHM)
{
	struct couple couple;
	struct app *child;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	IN_APP(child, rig, NULL) {
		EXPECT_RESULT(try_call(couple.caller, DO_HOLD, 1), -ECHILD);
		EXPECT_RESULT(rp_call_cancel(couple.caller, RP_ANY_GROUP), -ECHILD);
		EXPECT_RESULT(rp_dispatch(couple.server, 0), -ECHILD);
		EXPECT_RESULT(rp_reply(couple.kept[0], 1, NULL, 0), -ECHILD);
		EXPECT_RESULT(rp_unserve(couple.server, 0), -ECHILD);
		rp_caller_close(couple.caller);
	}
	app_join(child);
	EXPECT_OK(rp_reply(couple.kept[0], 2, NULL, 0));
	EXPECT_NUMBER(next_of(couple.caller, RP_ANY_GROUP).status, ==, 2);
}

static int32_t fork_and_return(void *context, struct rp_incoming *request)
{
	pid_t *child = context;

	(void)request;
	*child = fork();
	return 7;
}

TEST(a_child_that_returns_from_a_handler_is_told, ON_SHM)
{
	struct couple couple;
	pid_t child = -1;
	int result;

	rig_start(rig, "");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	EXPECT_OK(rp_handle(couple.server, 0, fork_and_return, &child));
	start_numbered(couple.caller, 0, 0, 0, NULL);
	result = rp_dispatch(couple.server, PATIENCE_MS);
	if (!child)
		_exit(result != -ECHILD || rp_unserve(couple.server, 0) != -ECHILD);
	EXPECT_NUMBER(result, ==, 1);
	EXPECT_NUMBER(reap(child), ==, 0);
	EXPECT_NUMBER(next_of(couple.caller, RP_ANY_GROUP).status, ==, 7);
}

TEST(a_lost_daemon_fails_both_ends, ON_HOST)
{
	struct couple couple;

	rig_start(rig, "peer_timeout_s: 1\n");
	couple_open(rig, &couple, NULL);
	couple_call(&couple, DO_HOLD);
	daemon_kill(rig->b);
	expect_failure(couple.caller, rig->a == rig->b ? -ENOTCONN : -EHOSTUNREACH, 0);
	WAIT_UNTIL(rp_dispatch(couple.server, PATIENCE_MS) == -ENOTCONN);
	EXPECT_OK(rp_reply(couple.kept[0], 0, "late", 4));
}

TEST(each_call_runs_once_through_kills, ON_ALL)
{
	const uint64_t kills = setting("RINGPOST_TEST_KILLS", sized(rig, 12, 2));
	struct dialogue dialogue;
	struct holdings start;

	rig_start_supervised(rig, "memory: {max_window: 128K}\n");
	start = holdings_at_start(rig);
	dialogue_start(rig, &dialogue);
	for (uint64_t i = 0; i < kills; i++) {
		sleep_us(scramble(i) % 5000);
		daemon_kill(i % 2 ? rig->a : rig->b);
		if (scramble(~i) % 4)
			dialogue_await_progress(&dialogue);
	}
	dialogue_finish(&dialogue);
	holdings_await(rig, &start);
}
