/* What happens beside many other objects. tests/bench/growth measures what it costs. */
#include "system/harness/calling.h"
#include "system/harness/holdings.h"

/* More than the daemon admits in one turn, and than a set looks at one by one. */
#define CROWD 64

TEST(a_new_port_admits_a_crowd_of_waiting_opens_in_order, ON_HOST)
{
	struct rp_listener *listener = NULL;
	struct rp_client *near;
	const char *address;

	rig_start(rig, "");
	near = rig_connect(rig->a);
	address = address_of(rig, NULL, "late");
	for (uint32_t i = 0; i < 2 * CROWD; i++) {
		if (i == CROWD)
			listener = must_listen(rig_connect(rig->b), "late", NULL);
		send_numbered(must_open(near, address, CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC)), i,
			      10);
	}
	for (uint32_t i = 0; i < 2 * CROWD; i++)
		expect_numbered(must_accept(listener), i, 10);
}

TEST(a_channel_that_comes_and_goes_beside_full_slabs_makes_small_ones, ON_TCP)
{
	struct pair pair = pair_start(rig);
	long long full_bytes, brief_bytes = 0;

	for (int i = 1; i < CROWD; i++)
		pair_another(&pair);
	full_bytes = ctl_number(rig->a, "memory", "used_bytes");
	for (int i = 0; i < 2; i++) {
		struct pair brief = pair_another(&pair);

		brief_bytes = ctl_number(rig->a, "memory", "used_bytes") - full_bytes;
		rp_close(brief.near);
		rp_close(brief.far);
		WAIT_UNTIL(ctl_number(rig->a, "memory", "used_bytes") == full_bytes);
	}
	/* Its two floors. */
	EXPECT_NUMBER(brief_bytes, ==, 12 * KIB);
}

static int32_t count_call(void *context, struct rp_incoming *request)
{
	(void)request;
	++*(int *)context;
	return 0;
}

TEST(a_watched_server_that_has_gone_quiet_hears_each_of_its_callers, ON_HOST)
{
	struct rp_caller *callers[CROWD];
	struct rp_client *near, *far;
	struct rp_server *server;
	struct rp_event event;
	int calls = 0;

	rig_start(rig, "");
	near = rig_connect(rig->a);
	far = rig_connect(rig->b);
	server = must_serve(far, NULL);
	EXPECT_OK(rp_handle(server, DO_NOTE, count_call, &calls));
	EXPECT_OK(rp_server_watch(server, RP_IN, server));
	for (int i = 0; i < 2 * CROWD; i++) {
		if (i < CROWD)
			callers[i] = must_reach(near, address_of(rig, NULL, "calls"), NULL);
		EXPECT_OK(rp_call(callers[i % CROWD], DO_NOTE, "", 0,
				  CALL_OPTIONS(.flags = RP_CALL_ONE_WAY), NULL, PATIENCE_MS));
		while (calls <= i) {
			EXPECT_RESULT(rp_poll(far, &event, 1, PATIENCE_MS), 1);
			rp_dispatch(server, 0);
		}
		for (int idle = 0; idle < 100; idle++)
			rp_poll(far, &event, 1, 0);
	}
	EXPECT_NUMBER(calls, ==, 2 * CROWD);
}

TEST(a_link_counts_what_its_channels_have_queued, ON_TCP)
{
	struct pair first = pair_start(rig), second = pair_another(&first);
	uint32_t counts[2] = { 0 };
	long long one;

	FILL_UNTIL(first.near, counts[0], KIB,
		   (one = number_field(ctl_peer(rig->a, rig->b), "queued_bytes")) > 0);
	FILL_UNTIL(second.near, counts[1], KIB,
		   number_field(ctl_peer(rig->a, rig->b), "queued_bytes") > one);
	rp_abort(first.near);
	expect_series(second.far, counts[1], KIB);
	WAIT_UNTIL(number_field(ctl_peer(rig->a, rig->b), "queued_bytes") == 0);
}
