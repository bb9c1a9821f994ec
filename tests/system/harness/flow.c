#include "system/harness/flow.h"

/* The last message, which says how many came before it. */
#define TRAILER_TAG UINT32_MAX
/* Closing never waits, so without a flush now and then the sender would open without bound. */
#define CHANNELS_AHEAD 4

static size_t flow_length(const struct flow *flow, uint32_t number)
{
	uint64_t random = scramble(~(uint64_t)number);

	if (flow->length)
		return flow->length;
	return (random >> 8) % ((flow->max_length >> random % 16) + 1);
}

static bool flow_changes_channel(const struct flow *flow, uint32_t count)
{
	return flow->per_channel && count % flow->per_channel == 0;
}

static void flow_send(struct rig *rig, const struct flow *flow)
{
	const char *address = text(rig, "%s/%s", flow->to->name, flow->port);
	struct rp_client *client = rig_connect(flow->from);
	struct rp_channel *channel = must_open(client, address, NULL);
	uint32_t count = 0;

	while (flow->count ? count < flow->count : !flow->sender->stop) {
		send_numbered(channel, count, flow_length(flow, count));
		atomic_store_explicit(&flow->sender->count, ++count, memory_order_relaxed);
		if (flow->pause_us)
			sleep_us(flow->pause_us);
		if (!flow_changes_channel(flow, count))
			continue;
		if (count / flow->per_channel % CHANNELS_AHEAD == 0)
			EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
		rp_close(channel);
		channel = must_open(client, address, NULL);
	}
	EXPECT_OK(rp_send(channel, TRAILER_TAG, &count, sizeof(count), PATIENCE_MS));
	EXPECT_OK(rp_shutdown(channel));
	EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	rp_disconnect(client);
}

static void flow_receive(const struct flow *flow)
{
	struct rp_client *client = rig_connect(flow->to);
	struct rp_listener *listener = must_listen(client, flow->port, NULL);
	struct rp_channel *channel = must_accept(listener);
	struct rp_message message;
	uint32_t count = 0;

	for (;;) {
		EXPECT_OK(rp_recv(channel, &message, PATIENCE_MS));
		if (message.tag == TRAILER_TAG)
			break;
		pattern_check(&message, count, flow_length(flow, count));
		atomic_store_explicit(&flow->receiver->count, ++count, memory_order_relaxed);
		if (!flow_changes_channel(flow, count))
			continue;
		EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
		rp_close(channel);
		channel = must_accept(listener);
	}
	EXPECT_NUMBER(message.length, ==, sizeof(count));
	EXPECT_NUMBER(*(const uint32_t *)message.data, ==, count);
	EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
	rp_disconnect(client);
}

void flow_start(struct rig *rig, struct flow *flow)
{
	flow->port = flow->port ? flow->port : "flow";
	flow->from = flow->from ? flow->from : rig->a;
	flow->to = flow->to ? flow->to : rig->b;
	flow->max_length = flow->max_length ? flow->max_length : 64 * KIB;
	if (flow->to->pid || flow->to->external)
		IN_APP(flow->receiver, rig, flow->user)
			flow_receive(flow);
	if (flow->from->pid || flow->from->external)
		IN_APP(flow->sender, rig, flow->user)
			flow_send(rig, flow);
	EXPECT(flow->sender || flow->receiver);
}

static bool flow_passed(const struct flow *flow, const struct app *app, uint64_t mark)
{
	if (flow->sender)
		app_expect_alive(flow->sender);
	if (flow->receiver)
		app_expect_alive(flow->receiver);
	return app->count > mark;
}

void flow_await_progress(struct flow *flow)
{
	const struct app *first = flow->sender ? flow->sender : flow->receiver;
	const struct app *last = flow->receiver ? flow->receiver : flow->sender;
	uint64_t mark;

	EXPECT(first && last);
	mark = first->count + 1;
	WAIT_UNTIL(flow_passed(flow, last, mark));
}

void flow_finish(struct flow *flow)
{
	if (flow->sender)
		flow->sender->stop = true;
	if (flow->receiver)
		app_join(flow->receiver);
	if (flow->sender)
		app_join(flow->sender);
	if (flow->count && flow->receiver)
		EXPECT_NUMBER(flow->receiver->count, ==, flow->count);
}

void flow_abandon(struct flow *flow)
{
	freeze(flow->receiver->pid);
	app_kill(flow->sender);
	app_kill(flow->receiver);
}

struct flow bystander_start(struct rig *rig, const struct user *user)
{
	struct flow flow = { .port = "bystander", .user = user, .max_length = 8 * KIB };

	flow.pause_us = (unsigned int)sized(rig, 1000, 10000);
	flow_start(rig, &flow);
	flow_await_progress(&flow);
	return flow;
}

void bystander_finish(struct flow *flow)
{
	flow_await_progress(flow);
	flow_finish(flow);
}
