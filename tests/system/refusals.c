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

/* What one client asks for again and again, of ports that it or node b has opened before. */
struct asker {
	struct rig *rig;
	struct rp_client *client;
	struct rp_producer *producer;
	unsigned int count;
};

static int ask_for_channel(struct asker *asker)
{
	struct rp_channel *channel;

	return rp_open(asker->client, address_of(asker->rig, NULL, "port"), NULL, PATIENCE_MS,
		       &channel);
}

static int ask_for_subscription(struct asker *asker)
{
	struct rp_subscription *subscription;

	return rp_subscribe(asker->client, address_of(asker->rig, NULL, "topic"), NULL, PATIENCE_MS,
			    &subscription);
}

static int ask_for_caller(struct asker *asker)
{
	struct rp_caller *caller;

	return rp_caller_open(asker->client, address_of(asker->rig, NULL, "server"), NULL,
			      PATIENCE_MS, &caller);
}

static int ask_for_buffer(struct asker *asker)
{
	void *data;

	return rp_alloc(asker->client, 64 * KIB, &data);
}

/* Nobody is at the other end, so a transfer that is not refused stays pending. */
static int refusal_of(int err, struct rp_transfer **transfer)
{
	if (!err)
		err = rp_transfer_wait(*transfer, NULL, 1);
	return err == -ETIMEDOUT ? 0 : err;
}

static int ask_for_offer(struct asker *asker)
{
	struct rp_transfer *offer;

	if (!asker->producer)
		EXPECT_OK(rp_producer_open(asker->client, "own", NULL, &asker->producer));
	return refusal_of(rp_offer(asker->producer, asker->count, "key", VALUE(), NULL, &offer),
			  &offer);
}

static int ask_for_fetch(struct asker *asker)
{
	struct rp_transfer *fetch;

	return refusal_of(rp_fetch_start(asker->client, address_of(asker->rig, NULL, "nobody"), 1,
					 "key", NULL, &fetch),
			  &fetch);
}

static int ask_for_port(struct asker *asker)
{
	struct rp_listener *listener;

	return rp_listen(asker->client, text(asker->rig, "port%u", asker->count), NULL, &listener);
}

static int ask_for_client(struct asker *asker)
{
	struct rp_client *client;

	return rp_connect(asker->rig->a->socket, &client);
}

/* Node a has these @settings, and each of @asks, up to a NULL, must meet the limit @name. */
static void expect_own_limit(struct rig *rig, const char *settings, const char *name,
			     int (*const *asks)(struct asker *asker))
{
	rig->a->settings = settings;
	daemon_start(rig->a);
	if (rig->b != rig->a)
		daemon_start(rig->b);
	for (; *asks; asks++) {
		struct asker asker = { .rig = rig };
		struct rp_server *server;
		struct rp_client *host;
		int err;

		WAIT_UNTIL(!ctl_rows(rig->a, NULL, "clients") &&
			   !ctl_rows(rig->b, NULL, "clients"));
		EXPECT_OK(rp_connect(rig->b->socket, &host));
		must_create(host, NULL);
		must_listen(host, "port", NULL);
		EXPECT_OK(rp_serve(host, "server", NULL, &server));
		EXPECT_OK(rp_connect(rig->a->socket, &asker.client));
		while (!(err = (*asks)(&asker)))
			EXPECT_NUMBER(++asker.count, <, NOBODY_HAS_THIS_MANY);
		expect_limit(err, name, "node");
		rp_disconnect(asker.client);
		rp_disconnect(host);
	}
}

#define ASKS(...) ((int (*const[])(struct asker *)){ __VA_ARGS__, NULL })

TEST(every_request_names_the_own_quota_of_channels, ON_HOST)
{
	expect_own_limit(rig, "limits: {default: {channels: 8}}\n", "\"channels\" under \"limits\"",
			 ASKS(ask_for_channel, ask_for_subscription, ask_for_caller, ask_for_offer,
			      ask_for_fetch));
}

TEST(every_request_names_the_own_quota_of_memory, ON_HOST)
{
	expect_own_limit(
		rig, "limits: {default: {memory: 1M}}\n", "\"memory\" under \"limits\"",
		ASKS(ask_for_channel, ask_for_subscription, ask_for_caller, ask_for_buffer));
}

TEST(every_request_names_the_own_nodes_budget, ON_TCP)
{
	expect_own_limit(
		rig, "memory: {budget: 4M}\nlimits: {default: {memory: 1G}}\n",
		"\"memory: budget\"",
		ASKS(ask_for_channel, ask_for_subscription, ask_for_caller, ask_for_buffer));
}

TEST(the_quota_of_ports_is_named, ON_SHM)
{
	expect_own_limit(rig, "limits: {default: {ports: 8}}\n", "\"ports\" under \"limits\"",
			 ASKS(ask_for_port));
}

TEST(the_quota_of_clients_is_named, ON_SHM)
{
	expect_own_limit(rig, "limits: {default: {clients: 4}}\n", "\"clients\" under \"limits\"",
			 ASKS(ask_for_client));
}
