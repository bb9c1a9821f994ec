/* Calls in good order. What goes wrong with them is in call_faults.c. */
#include <poll.h>
#include <pthread.h>

#include "system/harness/calling.h"
#include "system/harness/holdings.h"

#define SMALL_WINDOWS "memory: {max_window: 256K}\n"

static struct app *start(struct rig *rig)
{
	rig_start(rig, SMALL_WINDOWS);
	return serve_on(rig->b, "calls", NULL, NULL);
}

TEST(payloads_of_every_size_go_and_return, ON_ALL)
{
	const size_t lengths[] = { 0, 1, 64, 512, 513, 70000, sized(rig, 5 * MIB, 300 * KIB), 7 };
	struct rp_client *client;
	struct rp_caller *caller;
	struct holdings before;
	struct app *server;

	rig_start(rig, SMALL_WINDOWS);
	before = holdings_at_start(rig);
	client = rig_connect(rig->a);
	/* The caller may come first. */
	caller = must_reach(client, address_of(rig, NULL, "calls"), NULL);
	server = serve_on(rig->b, "calls", NULL, NULL);
	for (uint32_t i = 0; i < array_length(lengths); i++)
		expect_echo(caller, i, lengths[i]);
	for (uint32_t i = 0; i < array_length(lengths); i++)
		start_numbered(caller, DO_ECHO, i, lengths[i], NULL);
	EXPECT_OK(rp_call_wait(caller, RP_ANY_GROUP, PATIENCE_MS));
	for (uint32_t i = 0; i < array_length(lengths); i++) {
		struct rp_result result = next_of(caller, RP_ANY_GROUP);

		check_reply(&result, i, lengths[i]);
	}
	status_of(caller, DO_CLOSE);
	app_join(server);
	rig_disconnect(rig, client);
	holdings_await(rig, &before);
}

TEST(a_reply_can_be_the_next_request, ON_HOST)
{
	const size_t lengths[] = { 100, 9000, MIB };
	struct rp_caller *caller;
	struct rp_result result;

	start(rig);
	caller = reach(rig);
	for (uint32_t i = 0; i < 2 * array_length(lengths); i++) {
		start_numbered(caller, DO_ECHO, i, lengths[i / 2], NULL);
		if (i % 2)
			EXPECT_OK(rp_call_wait(caller, RP_ANY_GROUP, PATIENCE_MS));
		result = next_of(caller, RP_ANY_GROUP);
		for (int j = 0; j < 3; j++) {
			/* The request has to wait behind this one, whose reply comes meanwhile. */
			start_numbered(caller, DO_ECHO, 99, MIB, NULL);
			EXPECT_OK(rp_call(caller, DO_ECHO, result.data, result.length, NULL,
					  &result, PATIENCE_MS));
			check_reply(&result, i, lengths[i / 2]);
		}
		for (int j = 0; j < 3; j++)
			EXPECT_OK(next_of(caller, RP_ANY_GROUP).error);
	}
}

TEST(any_status_comes_back, ON_HOST)
{
	const int32_t statuses[] = { 0,	    1,	   -1,	      8191,	 8192,
				     -8192, -8193, INT32_MAX, INT32_MIN, -ENOSYS };
	struct rp_caller *caller;
	struct rp_result result;

	start(rig);
	caller = reach(rig);
	for (size_t i = 0; i < array_length(statuses); i++) {
		EXPECT_OK(rp_call(caller, DO_RETURN, &statuses[i], sizeof(statuses[i]), NULL,
				  &result, PATIENCE_MS));
		EXPECT_NUMBER(result.status, ==, statuses[i]);
		EXPECT(!result.error && !result.length);
	}
}

TEST(one_way_calls_run_in_order_and_outlive_their_caller, ON_ALL)
{
	const uint32_t count = sized(rig, 3000, 200);
	struct app *server = start(rig), *sender;

	IN_APP(sender, rig, NULL) {
		struct rp_caller *caller = reach(rig);
		char data[200];

		for (uint32_t i = 0; i < count; i++) {
			pattern_fill(data, sizeof(data), i);
			EXPECT_OK(rp_call(caller, DO_NOTE, data, sizeof(data),
					  CALL_OPTIONS(.flags = RP_CALL_ONE_WAY), NULL,
					  PATIENCE_MS));
		}
		/* Nobody hears that this one has no handler. */
		start_numbered(caller, 999, 0, 0, CALL_OPTIONS(.flags = RP_CALL_ONE_WAY));
		start_numbered(caller, DO_NOTE, count, MIB, CALL_OPTIONS(.flags = RP_CALL_ONE_WAY));
		expect_failure(caller, 0, 0);
		expect_failure(caller, 0, 0);
		rp_caller_close(caller);
	}
	app_join(sender);
	WAIT_UNTIL(server->count > count);
	EXPECT_NUMBER(status_of(reach(rig), DO_NOTE), ==, count + 1);
}

TEST(thousands_are_outstanding_and_finish_in_any_order, ON_ALL)
{
	const uint32_t count = sized(rig, 20000, 2000);
	struct rp_caller *caller;
	struct rp_result result;

	start(rig);
	caller = reach(rig);
	for (uint32_t i = 0; i < count; i++)
		start_numbered(caller, DO_HOLD, i, i % 100, CALL_OPTIONS(.context = as_context(i)));
	EXPECT_NUMBER(status_of(caller, DO_RELEASE), ==, 0);
	for (uint32_t i = count; i-- > 0;) {
		result = next_of(caller, RP_ANY_GROUP);
		EXPECT(result.context == as_context(i));
		check_reply(&result, i, i % 100);
	}
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &result, PATIENCE_MS), -ENOENT);
}

TEST(more_calls_than_tickets_wait_their_turn, ON_SHM)
{
	const uint32_t count = 70000;
	struct rp_caller *caller;
	struct rp_result result;
	struct app *server;

	rig_start(rig, "");
	server = serve_on(rig->b, "calls", NULL, SERVER_OPTIONS(.max_deferred = count));
	caller = reach(rig);
	for (uint32_t i = 0; i < count; i++)
		start_numbered(caller, DO_HOLD, i, 8, NULL);
	WAIT_UNTIL(rp_call_next(caller, RP_ANY_GROUP, &result, 1) == -ETIMEDOUT &&
		   server->count == 65536);
	status_of(reach(rig), DO_RELEASE);
	WAIT_UNTIL(rp_call_wait(caller, RP_ANY_GROUP, 1) == -ETIMEDOUT && server->count > count);
	status_of(reach(rig), DO_RELEASE);
	for (uint32_t i = 0; i < count; i++) {
		result = next_of(caller, RP_ANY_GROUP);
		check_reply(&result, i < 65536 ? 65535 - i : count - 1 - (i - 65536), 8);
	}
}

TEST(starting_calls_is_enough_to_send_those_that_waited, ON_HOST)
{
	struct rp_caller *caller;
	struct app *server;
	uint32_t number = 0;

	rig_start(rig, "");
	caller = reach(rig);
	start_numbered(caller, DO_NOTE, number++, 10, NULL);
	server = serve_on(rig->b, "calls", NULL, NULL);
	WAIT_UNTIL((start_numbered(caller, DO_NOTE, number++, 10, NULL), server->count > 0));
}

TEST(full_rings_in_both_directions_stop_nobody, ON_HOST)
{
	const size_t length = 100 * KIB;
	char *data = rig_alloc(rig, length);
	struct rp_caller *caller;

	start(rig);
	caller = reach(rig);
	pattern_fill(data, length, 5);
	for (int i = 0; i < 100; i++)
		EXPECT_OK(rp_call_start(caller, DO_ECHO, data, length,
					CALL_OPTIONS(.flags = RP_CALL_BORROW)));
	expect_echo(caller, 6, 10);
	for (int i = 0; i < 100; i++) {
		struct rp_result result = next_of(caller, RP_ANY_GROUP);

		check_reply(&result, 5, length);
	}
}

TEST(a_group_is_awaited_and_collected_apart, ON_HOST)
{
	/* More groups than the library has lists for. */
	const uint64_t groups = 600, slow = UINT64_MAX;
	struct rp_caller *caller;
	struct rp_result result;

	start(rig);
	caller = reach(rig);
	start_numbered(caller, DO_HOLD, 0, 10, CALL_OPTIONS(.group = slow));
	for (uint32_t i = 0; i < 2 * groups; i++)
		start_numbered(caller, DO_ECHO, i, 10, CALL_OPTIONS(.group = 1 + i % groups));
	for (uint64_t group = groups; group > 0; group--) {
		EXPECT_OK(rp_call_wait(caller, group, PATIENCE_MS));
		for (uint32_t i = 0; i < 2; i++) {
			EXPECT_OK(rp_call_next(caller, group, &result, 0));
			EXPECT(result.group == group);
			check_reply(&result, group - 1 + i * groups, 10);
		}
		EXPECT_RESULT(rp_call_next(caller, group, &result, PATIENCE_MS), -ENOENT);
	}
	EXPECT_RESULT(rp_call_wait(caller, slow, 0), -EAGAIN);
	EXPECT_RESULT(rp_call_wait(caller, RP_ANY_GROUP, 10), -ETIMEDOUT);
	status_of(caller, DO_RELEASE);
	result = next_of(caller, slow);
	check_reply(&result, 0, 10);
}

TEST(a_list_gives_a_result_for_each_address, ON_ALL)
{
	const char *const addresses[] = { "./p08", "./p09", "./p10", "./p12", "nowhere/p" };
	const int errors[] = { 0, 0, -ECONNREFUSED, -EPROTOTYPE, -ENXIO, 0 };
	bool seen[array_length(errors)] = { 0 };
	struct rp_client *client;
	struct rp_caller *caller;
	struct rp_result result;
	struct app *far = start(rig);

	serve_on(rig->a, "p08", NULL, NULL);
	serve_on(rig->a, "p09", NULL, NULL);
	client = rig_connect(rig->a);
	must_listen(client, "p12", NULL);
	caller = must_reach(
		client, text(rig, "./p[08-10,12],nowhere/p, %s", address_of(rig, NULL, "calls")),
		CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT));
	for (int32_t i = 0; i < (int32_t)array_length(addresses); i++)
		EXPECT(!strcmp(rp_caller_address(caller, i), addresses[i]));
	EXPECT(!rp_caller_address(caller, array_length(errors)) && !rp_caller_address(caller, -1));

	start_numbered(caller, DO_ECHO, 3, 3000, CALL_OPTIONS(.target = RP_EVERY_TARGET));
	for (size_t i = 0; i < array_length(errors); i++) {
		result = next_of(caller, RP_ANY_GROUP);
		EXPECT(!seen[result.target]);
		seen[result.target] = true;
		EXPECT_RESULT(result.error, errors[result.target]);
		if (result.error)
			EXPECT_TEXT(rp_last_error(), addresses[result.target]);
		else
			check_reply(&result, 3, 3000);
	}
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &result, 0), -ENOENT);
	EXPECT_OK(
		rp_call(caller, DO_NAME, NULL, 0, CALL_OPTIONS(.target = 5), &result, PATIENCE_MS));
	EXPECT_TEXT(result.data, text(rig, "%u@%s", getuid(), rig->a->name));
	EXPECT_NUMBER(far->count, ==, 2);
}

TEST(a_range_of_nodes_is_called_at_once, ON_TCP)
{
	struct daemon *nodes[] = { rig_add(rig, "node01", rig->a->host),
				   rig_add(rig, "node02", rig->a->host) };
	struct app *servers[array_length(nodes)];
	struct rp_caller *caller;

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(nodes); i++)
		servers[i] = serve_on(nodes[i], "calls", NULL, NULL);
	caller = must_reach(rig_connect(rig->a), "node[01-02]/calls", NULL);
	start_numbered(caller, DO_NOTE, 0, 10, CALL_OPTIONS(.target = RP_EVERY_TARGET, .group = 4));
	EXPECT_OK(rp_call_wait(caller, 4, PATIENCE_MS));
	for (size_t i = 0; i < array_length(nodes); i++) {
		expect_failure(caller, 0, 0);
		EXPECT_NUMBER(servers[i]->count, ==, 1);
	}
}

TEST(a_crowd_of_idle_callers_is_still_heard, ON_HOST)
{
	struct rp_caller *callers[40];
	struct app *server = start(rig);
	struct rp_client *client = rig_connect(rig->a);

	for (uint32_t i = 0; i < array_length(callers); i++) {
		callers[i] = must_reach(client, address_of(rig, NULL, "calls"), NULL);
		expect_echo(callers[i], i, 10);
	}
	/* One keeps the server awake, so that the others cool while it runs. */
	for (uint32_t i = 1; i < array_length(callers); i++) {
		struct rp_result result;

		if (i % 8 == 0)
			app_await_sleep(server, 1);
		start_numbered(callers[i], DO_ECHO, i, 10, NULL);
		for (int j = 0; j < 10; j++)
			expect_echo(callers[0], 0, 10);
		result = next_of(callers[i], RP_ANY_GROUP);
		check_reply(&result, i, 10);
	}
}

TEST(deadlines_pass_and_late_replies_are_dropped, ON_ALL)
{
	const int32_t deadlines_ms[] = { 3 * MOMENT_MS, MOMENT_MS, 2 * MOMENT_MS };
	struct app *server = start(rig);
	struct rp_caller *caller = reach(rig);
	struct rp_result result;
	uint64_t start_ms;

	expect_echo(caller, 0, 10);
	freeze(server->pid);
	start_ms = now_ms();
	start_numbered(caller, DO_ECHO, 8, 10, CALL_OPTIONS(.deadline_ms = PATIENCE_MS));
	for (uint32_t i = 0; i < array_length(deadlines_ms); i++)
		start_numbered(caller, DO_ECHO, i, 10,
			       CALL_OPTIONS(.deadline_ms = deadlines_ms[i], .group = 1 + i));
	for (size_t i = 0; i < array_length(deadlines_ms); i++) {
		result = next_of(caller, RP_ANY_GROUP);
		EXPECT_RESULT(result.error, -ETIMEDOUT);
		EXPECT_TEXT(rp_last_error(), "handler may run");
		EXPECT_NUMBER(now_ms() - start_ms, >=, deadlines_ms[result.group - 1]);
	}
	EXPECT_RESULT(rp_call(caller, DO_ECHO, "late", 4, CALL_OPTIONS(.deadline_ms = 1), NULL, -1),
		      -ETIMEDOUT);
	start_numbered(caller, DO_ECHO, 9, 10, NULL);
	thaw(server->pid);
	for (uint32_t number = 8; number <= 9; number++) {
		result = next_of(caller, RP_ANY_GROUP);
		check_reply(&result, number, 10);
	}
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &result, 0), -ENOENT);
	EXPECT_NUMBER(server->count, ==, 7);
}

TEST(a_call_that_is_given_up_unsent_never_runs, ON_HOST)
{
	struct rp_caller *caller;
	struct rp_result result;
	struct app *server;
	uint64_t start_ms;

	rig_start(rig, SMALL_WINDOWS);
	caller = reach(rig);
	EXPECT_RESULT(rp_call(caller, DO_ECHO, NULL, 0, NULL, &result, 10), -ETIMEDOUT);
	EXPECT_TEXT(rp_last_error(), "no server");
	EXPECT_NUMBER(result.flags, ==, RP_RESULT_UNSENT);
	start_numbered(caller, DO_ECHO, 0, 10, CALL_OPTIONS(.deadline_ms = 1));
	start_ms = now_ms();
	WAIT_UNTIL(now_ms() > start_ms + 2);
	server = serve_on(rig->b, "calls", NULL, NULL);
	expect_echo(reach(rig), 0, 10);
	/* This sends what waits, but not what has expired. */
	start_numbered(caller, DO_ECHO, 0, 10, NULL);
	expect_failure(caller, -ETIMEDOUT, RP_RESULT_UNSENT);
	EXPECT_OK(next_of(caller, RP_ANY_GROUP).error);

	/* Half of this one is in the ring. */
	freeze(server->pid);
	start_numbered(caller, DO_ECHO, 0, 4 * MIB, NULL);
	start_numbered(caller, DO_ECHO, 0, 10, NULL);
	EXPECT_RESULT(rp_call_wait(caller, RP_ANY_GROUP, 10), -ETIMEDOUT);
	EXPECT_OK(rp_call_cancel(caller, RP_ANY_GROUP));
	expect_failure(caller, -ECANCELED, RP_RESULT_UNSENT);
	expect_failure(caller, -ECANCELED, RP_RESULT_UNSENT);
	thaw(server->pid);
	expect_echo(caller, 1, MIB);
	EXPECT_NUMBER(server->count, ==, 3);
}

TEST(the_server_learns_of_a_cancellation, ON_ALL)
{
	struct rp_caller *caller;
	struct rp_result result;

	start(rig);
	caller = reach(rig);
	for (uint32_t i = 0; i < 6; i++)
		start_numbered(caller, DO_HOLD, i, 10, CALL_OPTIONS(.group = 1 + (i == 2)));
	expect_echo(caller, 0, 10);
	EXPECT_OK(rp_call_cancel(caller, 1));
	EXPECT_OK(rp_call_wait(caller, 1, 0));
	for (int i = 0; i < 5; i++)
		expect_failure(caller, -ECANCELED, 0);
	EXPECT_RESULT(try_call(caller, DO_HOLD, 1), -ETIMEDOUT);
	EXPECT_NUMBER(status_of(caller, DO_RELEASE), ==, 6);
	result = next_of(caller, RP_ANY_GROUP);
	check_reply(&result, 2, 10);
	EXPECT_RESULT(rp_call_next(caller, RP_ANY_GROUP, &result, 0), -ENOENT);
}

static void expect_event(struct rp_client *client, void *context)
{
	struct rp_event event;

	EXPECT_RESULT(rp_poll(client, &event, 1, PATIENCE_MS), 1);
	EXPECT(event.context == context && event.events == RP_IN);
}

static int32_t echo(void *context, struct rp_incoming *request)
{
	(void)context;
	EXPECT_OK(rp_reply(request, 0, request->data, request->length));
	return 0;
}

TEST(one_loop_around_rp_fd_serves_and_calls, ON_ALL)
{
	const size_t lengths[] = { 10, sized(rig, 2 * MIB, 300 * KIB), 0 };
	struct rp_client *clients[2];
	struct rp_server *server;
	struct rp_caller *caller;
	struct pollfd fds[2];
	uint32_t done = 0;

	rig_start(rig, SMALL_WINDOWS);
	for (size_t i = 0; i < 2; i++) {
		clients[i] = rig_connect(i ? rig->b : rig->a);
		fds[i] = (struct pollfd){ .fd = rp_fd(clients[i]), .events = POLLIN };
	}
	caller = must_reach(clients[0], address_of(rig, NULL, "calls"), NULL);
	server = must_serve(clients[1], NULL);
	EXPECT_OK(rp_handle(server, RP_HANDLERS - 1, echo, NULL));
	EXPECT_OK(rp_caller_watch(caller, RP_IN, caller));
	EXPECT_OK(rp_server_watch(server, RP_IN, server));
	start_numbered(caller, RP_HANDLERS - 1, 0, lengths[0], NULL);
	while (done < array_length(lengths)) {
		struct rp_result result;
		struct rp_event event;

		if (rp_poll(clients[1], &event, 1, 0) == 1) {
			EXPECT(event.context == server);
			rp_dispatch(server, 0);
		} else if (rp_poll(clients[0], &event, 1, 0) != 1) {
			EXPECT_NUMBER(poll(fds, 2, PATIENCE_MS), >, 0);
		} else if (!rp_call_next(event.context, RP_ANY_GROUP, &result, 0)) {
			check_reply(&result, done, lengths[done]);
			if (++done < array_length(lengths))
				start_numbered(caller, RP_HANDLERS - 1, done, lengths[done], NULL);
		}
	}
}

TEST(rp_poll_reports_deadlines_and_kept_results, ON_HOST)
{
	struct rp_client *client;
	struct rp_caller *caller;
	struct rp_result result;
	struct rp_event event;

	start(rig);
	client = rig_connect(rig->a);
	caller = must_reach(client, address_of(rig, NULL, "calls"), NULL);
	expect_echo(caller, 0, 10);
	EXPECT_OK(rp_caller_watch(caller, RP_IN, &event));
	EXPECT_RESULT(rp_poll(client, &event, 1, 10), -ETIMEDOUT);
	start_numbered(caller, DO_HOLD, 0, 10, CALL_OPTIONS(.deadline_ms = 30));
	expect_event(client, &event);
	EXPECT_OK(rp_call_next(caller, RP_ANY_GROUP, &result, 0));
	EXPECT_RESULT(result.error, -ETIMEDOUT);
	EXPECT_RESULT(rp_poll(client, &event, 1, 10), -ETIMEDOUT);

	start_numbered(caller, DO_ECHO, 0, 10, NULL);
	EXPECT_OK(rp_call_wait(caller, RP_ANY_GROUP, PATIENCE_MS));
	expect_event(client, &event);
	EXPECT_OK(rp_caller_watch(caller, 0, NULL));
	EXPECT_RESULT(rp_poll(client, &event, 1, 0), -EAGAIN);
}

#define WORKERS 3

/* A pipe carries the deferred requests to the workers. */
struct job {
	struct rp_incoming *request;
	uint32_t number;
};

static size_t reply_length(uint32_t number)
{
	return number % 50 ? number % 600 : 300 * KIB;
}

static void reply_to(struct job job)
{
	size_t length = reply_length(job.number);
	void *data = malloc(length + 1);

	EXPECT(data);
	pattern_fill(data, length, job.number);
	rp_wanted(job.request);
	EXPECT_OK(rp_reply(job.request, 0, data, length));
	free(data);
}

static int32_t hand_out(void *context, struct rp_incoming *request)
{
	struct job job = { request, *(const uint32_t *)request->data };
	const int *jobs = context;

	if (job.number % 4 == 1) {
		reply_to(job);
		return 0;
	}
	EXPECT_OK(rp_defer(request, &job.request));
	EXPECT_RESULT(write(jobs[1], &job, sizeof(job)), sizeof(job));
	return 0;
}

static void *work(void *context)
{
	const int *jobs = context;
	struct job job;

	while (read(jobs[0], &job, sizeof(job)) == sizeof(job))
		reply_to(job);
	return NULL;
}

struct customer {
	pthread_t thread;
	struct rp_client *client;
	const char *address;
	uint32_t rounds;
};

/* Each round ends with calls that are left to the workers while their caller goes. */
static void *patronise(void *context)
{
	const struct customer *customer = context;
	const uint32_t burst = 60;

	for (uint32_t round = 0; round < customer->rounds; round++) {
		struct rp_caller *caller = must_reach(customer->client, customer->address, NULL);
		struct rp_result result;

		for (uint32_t i = 0; i < 2 * burst; i++) {
			EXPECT_OK(rp_call_start(
				caller, 1, &i, sizeof(i),
				CALL_OPTIONS(.group = 1 + i / burst, .context = as_context(i))));
		}
		for (uint32_t i = 0; i < burst; i++) {
			uint32_t number;

			result = next_of(caller, 1);
			number = (uintptr_t)result.context;
			check_reply(&result, number, reply_length(number));
		}
		if (round % 2)
			EXPECT_OK(rp_call_cancel(caller, 2));
		rp_caller_close(caller);
	}
	EXPECT_RESULT(try_call(must_reach(customer->client, customer->address, NULL), 2, -1), 0);
	return NULL;
}

static int32_t count_off(void *context, struct rp_incoming *request)
{
	(void)request;
	--*(size_t *)context;
	return 0;
}

static void serve_with_workers(struct rig *rig, bool polls)
{
	struct customer customers[3];
	size_t left = array_length(customers);
	pthread_t workers[WORKERS];
	struct rp_client *near, *far;
	struct rp_server *server;
	int jobs[2];

	rig_start(rig, SMALL_WINDOWS);
	far = rig_connect(rig->b);
	/* Within a node, the server and the callers then share one way of sleeping. */
	near = rig->a == rig->b ? far : rig_connect(rig->a);
	server = must_serve(far, NULL);
	EXPECT_SYSCALL(pipe(jobs));
	EXPECT_OK(rp_handle(server, 1, hand_out, jobs));
	EXPECT_OK(rp_handle(server, 2, count_off, &left));
	EXPECT_OK(rp_server_watch(server, polls ? RP_IN : 0, server));
	for (size_t i = 0; i < WORKERS; i++)
		EXPECT_OK(pthread_create(&workers[i], NULL, work, jobs));
	for (size_t i = 0; i < array_length(customers); i++) {
		customers[i] = (struct customer){ .client = near,
						  .address = address_of(rig, NULL, "calls"),
						  .rounds = sized(rig, 6, 1) };
		EXPECT_OK(pthread_create(&customers[i].thread, NULL, patronise, &customers[i]));
	}
	while (left) {
		int result;

		if (polls)
			expect_event(far, server);
		result = rp_dispatch(server, polls ? 0 : PATIENCE_MS);
		EXPECT_THAT(result >= 0 || result == -EAGAIN, "rp_dispatch: %s", rp_last_error());
	}
	for (size_t i = 0; i < array_length(customers); i++)
		EXPECT_OK(pthread_join(customers[i].thread, NULL));
	close(jobs[1]);
	for (size_t i = 0; i < WORKERS; i++)
		EXPECT_OK(pthread_join(workers[i], NULL));
}

TEST(other_threads_reply_while_the_server_dispatches, ON_ALL)
{
	serve_with_workers(rig, false);
}

TEST(other_threads_reply_while_the_server_polls, ON_HOST)
{
	serve_with_workers(rig, true);
}

static const char *store(struct rig *rig, int status, const char *arguments)
{
	struct command command = { 0 };

	EXPECT_NUMBER(command_run(rig, &command, text(rig, "store %s", arguments)), ==, status);
	return text(rig, "%s%s", command.output, command.errors);
}

TEST(the_key_value_server_runs, ON_ALL)
{
	struct command servers[2] = { 0 }, waiter = { 0 };
	const char *both, *second;

	rig_start(rig, "");
	both = address_of(rig, NULL, "kv[1-2]");
	second = address_of(rig, NULL, "kv2");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->b->socket, 1));
	command_start(rig, &servers[0], "store serve kv1");
	command_start(rig, &servers[1], "store serve kv2");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	command_start(rig, &waiter, text(rig, "store await %s tin", second));
	EXPECT_TEXT(store(rig, 1, text(rig, "get %s tin", both)), "kv2: no such key");
	store(rig, 0, text(rig, "put %s tin 50", both));
	EXPECT_NUMBER(command_wait(&waiter), ==, 0);
	EXPECT_TEXT(waiter.output, "kv2: 50\n");
	store(rig, 0, text(rig, "put %s tin soft", second));
	EXPECT_TEXT(store(rig, 0, text(rig, "get %s tin", both)), "kv2: soft\n");
	EXPECT_TEXT(store(rig, 1, text(rig, "stop %s,nowhere/kv", both)), "no such node");
	for (size_t i = 0; i < array_length(servers); i++)
		EXPECT_NUMBER(command_wait(&servers[i]), ==, 0);
}
