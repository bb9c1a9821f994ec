/* A refusal names the limit that was reached, and its node, whatever kind of open has met it. */
#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/values.h"

#define NOBODY_HAS_THIS_MANY 5000

/* Node b alone has these @settings. */
static void start_with_tight_b(struct rig *rig, const char *settings)
{
	rig->b->settings = settings;
	daemon_start(rig->a);
	daemon_start(rig->b);
}

static void expect_limit(int err, const char *name, const char *node)
{
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_TEXT(rp_last_error(), name);
	EXPECT_TEXT(rp_last_error(), node);
	EXPECT_THAT(!strstr(rp_last_error(), "maybe"), "it guesses: %s", rp_last_error());
}

static int open_until_refused(struct rp_client *client, const char *address)
{
	struct rp_channel *channel;
	size_t count = 0;
	int err;

	while (!(err = rp_open(client, address, NULL, PATIENCE_MS, &channel)))
		EXPECT_NUMBER(++count, <, NOBODY_HAS_THIS_MANY);
	return err;
}

static void expect_opens_to_meet(struct rig *rig, const char *name)
{
	must_listen(rig_connect(rig->b), "port", LISTEN_OPTIONS(.window_bytes = 64 * KIB));
	expect_limit(open_until_refused(rig_connect(rig->a), address_of(rig, NULL, "port")), name,
		     "node b");
}

TEST(the_other_nodes_quota_of_memory_is_named, ON_TCP)
{
	start_with_tight_b(rig, "limits: {default: {memory: 1M}}\n");
	expect_opens_to_meet(rig, "\"memory\" under \"limits\"");
}

TEST(the_other_nodes_budget_is_named, ON_TCP)
{
	start_with_tight_b(rig, "memory: {budget: 4M}\nlimits: {default: {memory: 1G}}\n");
	expect_opens_to_meet(rig, "\"memory: budget\"");
	EXPECT(!strstr(rp_last_error(), "quota"));
}

TEST(the_other_nodes_memlock_limit_is_named, ON_RDMA | AS_ROOT)
{
	rig->b->user = SERVICE;
	rig->b->memlock_bytes = 4 * MIB;
	rig_start(rig, "");
	must_listen(rig_connect(rig->b), "port", LISTEN_OPTIONS(.window_bytes = 8 * MIB));
	expect_limit(open_until_refused(rig_connect(rig->a), "b/port"), "memlock", "node b");
	EXPECT(!strstr(rp_last_error(), "quota"));
}

TEST(every_kind_of_open_names_the_other_nodes_quota_of_channels, ON_TCP)
{
	static const char key[] = "\"channels\" under \"limits\"";
	struct rp_subscription *subscription;
	struct rp_message message = { 0 };
	struct rp_result result = { 0 };
	struct rp_channel *channel;
	struct rp_caller *caller;
	struct rp_client *client;
	const char *address;

	start_with_tight_b(rig, "limits: {default: {channels: 4}}\n");
	expect_opens_to_meet(rig, key);
	client = rig_connect(rig->a);
	address = address_of(rig, NULL, "nobody-listens");

	EXPECT_OK(
		rp_open(client, address, CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK), 0, &channel));
	expect_limit(rp_recv(channel, &message, PATIENCE_MS), key, "node b");
	expect_limit(rp_send(channel, 0, "x", 1, PATIENCE_MS), key, "node b");
	EXPECT_TEXT(text_field(find_row(ctl_json(rig->a, NULL, "channels"), "state", "failed"),
			       "error"),
		    "quota of channels");

	expect_limit(rp_subscribe(client, address, NULL, PATIENCE_MS, &subscription), key,
		     "node b");
	expect_limit(rp_fetch(client, address, 1, "key", NULL, NULL, PATIENCE_MS), key, "node b");
	expect_limit(rp_scope_abort(client, &address, 1, 1, 1, PATIENCE_MS), key, "node b");
	EXPECT_OK(rp_caller_open(client, address, CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK), 0,
				 &caller));
	expect_limit(rp_call(caller, 1, "x", 1, NULL, &result, PATIENCE_MS), key, "node b");
}

/* The subscription itself is admitted, and the relay that it needs is not. */
TEST(a_refused_relay_names_the_limit_of_the_node_that_refused, ON_TCP)
{
	struct rp_subscription *subscription;

	/* For the publisher and the member, but not the feed. */
	start_with_tight_b(rig, "limits: {default: {channels: 2}}\n");
	must_create(rig_connect(rig->b), NULL);
	expect_limit(rp_subscribe(rig_connect(rig->a), address_of(rig, NULL, "topic"), NULL,
				  PATIENCE_MS, &subscription),
		     "\"channels\"", "node b");

	rig->a->settings = "limits: {default: {channels: 1}}\n";
	daemon_configure(rig->a);
	ctl(rig->a, "reload");
	WAIT_UNTIL(!ctl_rows(rig->a, NULL, "channels") && ctl_rows(rig->b, NULL, "channels") == 1);
	expect_limit(rp_subscribe(rig_connect(rig->a), address_of(rig, NULL, "topic"), NULL,
				  PATIENCE_MS, &subscription),
		     "\"channels\"", "this node");
}

TEST(a_scope_that_cannot_be_remembered_names_the_quota, ON_SHM)
{
	struct rp_producer *producer;
	uint64_t scope = 0;
	int err;

	rig_start(rig, "limits: {default: {memory: 1M}}\n");
	EXPECT_OK(rp_producer_open(rig_connect(rig->a), "values", NULL, &producer));
	while (!(err = rp_scope_close(producer, scope)))
		EXPECT_NUMBER(scope += 2, <, MIB);
	expect_limit(err, "\"memory\" under \"limits\"", "this node");
}
