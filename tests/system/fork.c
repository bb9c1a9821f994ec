/* What a child inherits: nothing. */
#include <pthread.h>

#include "internal/syscalls.h"
#include "system/harness/calling.h"

TEST(inherited_handles_fail_and_closing_them_harms_nobody, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct rp_listener *listener;
	struct rp_channel *channel;
	struct rp_event event;
	struct app *child;
	void *data;

	pair_exchange(&pair);
	IN_APP(child, rig, NULL) {
		EXPECT_RESULT(try_numbered(pair.near, 0, 10, 0), -ECHILD);
		EXPECT_RESULT(rp_reserve(pair.near, 10, &data, 0), -ECHILD);
		EXPECT_RESULT(rp_flush(pair.near, RP_CONSUMED, 0), -ECHILD);
		EXPECT_RESULT(rp_shutdown(pair.near), -ECHILD);
		EXPECT_RESULT(next_result(pair.far, 0), -ECHILD);
		EXPECT_RESULT(rp_watch(pair.far, RP_IN, NULL), -ECHILD);
		EXPECT_RESULT(rp_accept(pair.listener, 0, &channel), -ECHILD);
		EXPECT_RESULT(rp_open(pair.near_client, pair.address, NULL, 0, &channel), -ECHILD);
		EXPECT_RESULT(rp_listen(pair.far_client, "x", NULL, &listener), -ECHILD);
		EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, 0), -ECHILD);
		EXPECT_RESULT(rp_fd(pair.far_client), -ECHILD);
		rp_release(pair.far);
		rp_abort(pair.near);
		rp_close(pair.near);
		rp_unlisten(pair.listener);
		rp_disconnect(pair.near_client);
		rp_disconnect(pair.far_client);
	}
	app_join(child);
	pair_exchange(&pair);
	pair = pair_another(&pair);
	pair_exchange(&pair);
}

TEST(a_child_has_no_socket_or_mapping_and_may_connect_anew, ON_ALL)
{
	size_t sockets = process_descriptors(getpid(), "socket:", NULL);
	struct pair pair = pair_start(rig);
	struct mapping mappings[64];
	struct app *child;

	pair_exchange(&pair);
	EXPECT_NUMBER(own_mappings(mappings, array_length(mappings)), >, 0);
	IN_APP(child, rig, NULL) {
		EXPECT_NUMBER(own_mappings(mappings, array_length(mappings)), ==, 0);
		EXPECT_NUMBER(process_descriptors(getpid(), "memfd:", NULL), ==, 0);
		EXPECT_NUMBER(process_descriptors(getpid(), "socket:", NULL), ==, sockets);
		send_numbered(open_to(rig, "pair"), 1, 10);
	}
	expect_numbered(must_accept(pair.listener), 1, 10);
	app_join(child);
}

TEST(a_surviving_child_does_not_hide_its_parents_death, ON_ALL)
{
	struct rp_channel *channel;
	struct app *parent;

	rig_start(rig, "");
	IN_APP(parent, rig, NULL) {
		open_to(rig, "port");
		if (fork() == 0) {
			app_announce(parent, 1);
			app_linger();
		}
		app_linger();
	}
	channel = accept_on(rig, "port");
	app_await(parent, 1);
	app_kill(parent);
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ECONNRESET);
}

struct serving {
	struct rp_client *client;
	_Atomic pid_t thread_id;
};

static void *serve(void *context)
{
	struct serving *serving = context;

	serving->thread_id = own_thread_id();
	EXPECT_OK(rp_unserve(must_serve(serving->client, NULL), 0));
	return NULL;
}

TEST(a_child_can_disconnect_whatever_other_threads_were_doing, ON_SHM)
{
	struct serving serving = { 0 };
	struct app *child;
	pthread_t thread;

	rig_start(rig, "");
	serving.client = rig_connect(rig->a);
	freeze(rig->a->pid);
	EXPECT_OK(pthread_create(&thread, NULL, serve, &serving));
	/* The thread gets as far as its wait for the port, with half a server. */
	WAIT_UNTIL(serving.thread_id && process_state(serving.thread_id) == 'S');
	IN_APP(child, rig, NULL) {
		rp_disconnect(serving.client);
	}
	app_join(child);
	thaw(rig->a->pid);
	EXPECT_OK(pthread_join(thread, NULL));
}
