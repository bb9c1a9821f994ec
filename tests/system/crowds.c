/* Users with many clients, whose sockets the daemon watches as a group. */
#include "system/harness/command.h"
#include "system/harness/files.h"
#include "system/harness/holdings.h"
#include "system/harness/stream.h"

#define CLIENTS 40

/* The rig keeps track of fewer. */
static struct rp_client *connect_one(struct rig *rig)
{
	struct rp_client *client;

	EXPECT_RESULT(rp_connect(rig->a->socket, &client), 0);
	return client;
}

/* The daemon is asleep between these requests, so each has to wake it. */
static void listen_on_each(struct rig *rig, struct rp_client **clients, const char *prefix)
{
	for (size_t i = 0; i < CLIENTS; i++) {
		WAIT_UNTIL(daemons_busy_poll() || process_state(daemon_worker(rig->a)) == 'S');
		must_listen(clients[i], text(rig, "%s%zu", prefix, i), NULL);
	}
}

TEST(each_of_many_clients_is_heard_before_and_after_a_restart, ON_SHM)
{
	struct rp_client *clients[CLIENTS];

	rig_start_supervised(rig, "");
	for (size_t i = 0; i < CLIENTS; i++)
		clients[i] = connect_one(rig);
	listen_on_each(rig, clients, "before");
	daemon_kill(rig->a);
	daemon_await(rig->a);
	listen_on_each(rig, clients, "after");
	for (size_t i = 0; i < CLIENTS; i++)
		rp_disconnect(clients[i]);
}

TEST(a_process_with_many_clients_leaves_nothing, ON_SHM)
{
	struct holdings start;
	struct app *app;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	IN_APP(app, rig, NULL) {
		for (size_t i = 0; i < CLIENTS; i++)
			must_listen(connect_one(rig), text(rig, "p%zu", i), NULL);
		app_announce(app, 1);
		app_await(app, 2);
	}
	app_await(app, 1);
	app_kill(app);
	holdings_await(rig, &start);
}

static long long loop_cost_of(struct rig *rig, const struct user *user)
{
	json_t *tenants = field(ctl_json(rig->a, NULL, "memory"), "tenants"), *tenant;
	size_t index;

	json_array_foreach(tenants, index, tenant)
		if (number_field(tenant, "uid") == user->uid)
			return number_field(tenant, "loop_cost");
	return 0;
}

TEST(the_loops_work_shows_under_the_user_who_caused_it, ON_SHM | AS_ROOT)
{
	struct rp_client *busy;

	rig_start(rig, "");
	must_listen(rig_connect_as(rig->a, BOB), "idle", NULL);
	busy = rig_connect_as(rig->a, ALICE);
	for (int i = 0; i < 2000; i++)
		rp_unlisten(must_listen(busy, "busy", NULL));
	EXPECT_NUMBER(loop_cost_of(rig, BOB), >, 0);
	EXPECT_NUMBER(loop_cost_of(rig, ALICE), >, 4 * loop_cost_of(rig, BOB));
}
