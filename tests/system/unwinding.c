/* Handlers that never return: they throw, jump, or lose their thread. */
#include <pthread.h>
#include <setjmp.h>
#include <sys/syscall.h>

#include "system/harness/calling.h"

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZER "-fsanitize=address,undefined "
#elif defined(__SANITIZE_THREAD__)
#define SANITIZER "-fsanitize=thread "
#else
#define SANITIZER ""
#endif

/* As in throwing_server.cc. */
enum {
	THROW = 1,
	REPLY_AND_THROW,
	CATCH,
	THROW_THROUGH_TWO,
	COUNT,
	THROW_TO_THE_END
};

static void expect_no_return(int result)
{
	EXPECT_RESULT(result, -EREMOTEIO);
	EXPECT_TEXT(rp_last_error(), "exception");
}

TEST(a_handler_that_throws_fails_its_call_alone, ON_SHM)
{
	struct rp_caller *caller, *inner;
	struct command server = { 0 };
	struct rp_client *client;

	rig_start(rig, "");
	must_run(rig, NULL,
		 "c++ " SANITIZER "-I../source/include -o thrower "
		 "../source/tests/system/throwing_server.cc ../bin/libringpost.so.0");
	command_start(rig, &server, text(rig, "./thrower %s", rig->b->socket));
	client = rig_connect(rig->a);
	caller = must_reach(client, "./calls", NULL);
	inner = must_reach(client, "./inner", NULL);

	/* The requests behind the one that throws still run, and each once. */
	for (int i = 0; i < 3; i++)
		EXPECT_OK(rp_call_start(caller, THROW, NULL, 0, NULL));
	EXPECT_NUMBER(status_of(caller, COUNT), ==, 3);
	for (int i = 0; i < 3; i++)
		expect_failure(caller, -EREMOTEIO, 0);
	EXPECT_OK(
		rp_call(caller, THROW, NULL, 0, CALL_OPTIONS(.flags = RP_CALL_ONE_WAY), NULL, -1));
	EXPECT_NUMBER(status_of(caller, REPLY_AND_THROW), ==, 5);

	/* One server's handler dispatches another. */
	EXPECT_OK(rp_call_start(caller, CATCH, NULL, 0, NULL));
	expect_no_return(try_call(inner, THROW, PATIENCE_MS));
	EXPECT_NUMBER(next_of(caller, 0).status, ==, 6);
	EXPECT_OK(rp_call_start(caller, THROW_THROUGH_TWO, NULL, 0, NULL));
	expect_no_return(try_call(inner, THROW, PATIENCE_MS));
	expect_failure(caller, -EREMOTEIO, 0);

	EXPECT_NUMBER(status_of(caller, COUNT), ==, 6);
	expect_no_return(try_call(caller, THROW_TO_THE_END, PATIENCE_MS));
	EXPECT_THAT(!command_wait(&server), "%s", server.errors);
}

enum {
	ANSWER = 1,
	EXIT_THREAD,
	AWAIT_CANCEL,
	REPLY_WHILE_CANCELLED,
	JUMP,
	HANDLERS
};

struct service {
	struct rp_client *client;
	struct rp_server *server;
	struct rp_caller *caller;
	pthread_t thread;
	_Atomic pid_t thread_id;
	_Atomic bool waiting;
	jmp_buf way_out;
};

static int32_t leave(void *context, struct rp_incoming *request)
{
	struct service *service = context;

	EXPECT_RESULT(rp_dispatch(service->server, 0), -EINVAL);
	switch (request->handler) {
	case EXIT_THREAD:
		pthread_exit(NULL);
	case AWAIT_CANCEL:
		service->waiting = true;
		sleep_us(PATIENCE_MS * 1000ULL);
		break;
	case REPLY_WHILE_CANCELLED:
		EXPECT_OK(pthread_cancel(pthread_self()));
		EXPECT_OK(rp_reply(request, 8, NULL, 0));
		pthread_testcancel();
		break;
	case JUMP:
		longjmp(service->way_out, 1);
	default:
		break;
	}
	return 7;
}

static struct service *service_start(struct rig *rig)
{
	struct service *service = rig_alloc(rig, sizeof(*service));

	rig_start(rig, "");
	*service = (struct service){ .client = rig_connect(rig->b) };
	service->server = must_serve(service->client, NULL);
	for (uint32_t number = ANSWER; number < HANDLERS; number++)
		EXPECT_OK(rp_handle(service->server, number, leave, service));
	service->caller = reach(rig);
	return service;
}

static void *dispatch_for_ever(void *context)
{
	struct service *service = context;

	service->thread_id = (pid_t)syscall(SYS_gettid);
	while (rp_dispatch(service->server, -1) >= 0)
		;
	FAIL("rp_dispatch: %s", rp_last_error());
}

static void thread_start(struct service *service)
{
	EXPECT_OK(pthread_create(&service->thread, NULL, dispatch_for_ever, service));
	EXPECT_NUMBER(status_of(service->caller, ANSWER), ==, 7);
}

static void expect_free_port(struct service *service)
{
	service->server = must_serve(service->client, NULL);
	EXPECT_OK(rp_unserve(service->server, 0));
}

TEST(a_server_outlives_the_threads_that_end_in_its_handlers, ON_HOST)
{
	struct service *service = service_start(rig);

	thread_start(service);
	expect_no_return(try_call(service->caller, EXIT_THREAD, PATIENCE_MS));
	EXPECT_OK(pthread_join(service->thread, NULL));

	thread_start(service);
	EXPECT_OK(rp_call_start(service->caller, AWAIT_CANCEL, NULL, 0, NULL));
	WAIT_UNTIL(service->waiting);
	EXPECT_OK(pthread_cancel(service->thread));
	expect_failure(service->caller, -EREMOTEIO, 0);
	EXPECT_OK(pthread_join(service->thread, NULL));

	thread_start(service);
	EXPECT_NUMBER(status_of(service->caller, REPLY_WHILE_CANCELLED), ==, 8);
	EXPECT_OK(pthread_join(service->thread, NULL));

	EXPECT_OK(rp_unserve(service->server, PATIENCE_MS));
	expect_free_port(service);
}

TEST(a_thread_can_be_cancelled_while_it_waits_for_calls, ON_HOST)
{
	struct service *service = service_start(rig);

	for (int i = 0; i < 6; i++) {
		thread_start(service);
		if (i % 2)
			WAIT_UNTIL(process_state(service->thread_id) == 'S');
		EXPECT_OK(pthread_cancel(service->thread));
		EXPECT_OK(pthread_join(service->thread, NULL));
	}
	EXPECT_OK(rp_unserve(service->server, PATIENCE_MS));
	expect_free_port(service);
}

TEST(a_jump_out_of_a_handler_is_mended_by_the_next_call, ON_HOST)
{
	struct service *service = service_start(rig);
	struct app *app;

	IN_APP(app, rig, NULL) {
		struct rp_caller *caller = reach(rig);

		expect_no_return(try_call(caller, JUMP, PATIENCE_MS));
		EXPECT_NUMBER(status_of(caller, ANSWER), ==, 7);
		expect_no_return(try_call(caller, JUMP, PATIENCE_MS));
	}
	for (volatile int jumps = 0; jumps < 2; jumps++)
		if (!setjmp(service->way_out))
			dispatch_for_ever(service);
	EXPECT_OK(rp_unserve(service->server, PATIENCE_MS));
	expect_free_port(service);
	app_join(app);
}
