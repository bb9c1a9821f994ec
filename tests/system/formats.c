/*
 * A peer whose library shares no format with this one. No such library exists yet, so each test
 * stops the daemon and strikes the format from the slot, where the daemon has said what was agreed.
 */
#include "handle.h"
#include "poll/set.h"
#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/values.h"

#define ASYNC CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC)

static void strike(struct rig *rig, void *handle, uint32_t format)
{
	struct rp_slot *slot = ((struct rp_handle *)handle)->slot;

	WAIT_UNTIL(slot->open);
	freeze(rig->a->pid);
	EXPECT(atomic_fetch_and(&slot->formats, ~format) & format);
}

static void expect_peer_named(struct rig *rig)
{
	EXPECT_TEXT(rp_last_error(), text(rig, "node %s", rig->b->name));
	EXPECT_TEXT(rp_last_error(), "upgrade");
	thaw(rig->a->pid);
}

/* The port comes last, so that the channel has not opened when the library first sees it. */
TEST(a_local_channel_needs_a_common_layout, ON_SHM)
{
	struct rp_channel *sender, *receiver;
	struct rp_listener *listener;
	struct rp_client *client;

	rig_start(rig, "");
	client = rig_connect(rig->a);
	sender = must_open(client, "./port", ASYNC);
	receiver = must_open(client, "./port", ASYNC);
	listener = must_listen(client, "port", NULL);
	must_accept(listener);
	send_numbered(must_accept(listener), 0, 10);
	strike(rig, sender, RP_FORMAT_LOCAL_1);
	strike(rig, receiver, RP_FORMAT_LOCAL_1);
	EXPECT_RESULT(try_numbered(sender, 0, 10, 0), -EOPNOTSUPP);
	EXPECT_RESULT(next_result(receiver, 0), -EOPNOTSUPP);
	expect_peer_named(rig);
}

TEST(a_call_needs_common_tags, ON_HOST)
{
	struct rp_caller *caller;
	struct app *server;

	rig_start(rig, "");
	caller = reach(rig);
	server = serve_on(rig->b, "calls", NULL, NULL);
	strike(rig, TAILQ_FIRST(&((struct rp_set *)caller)->hot), RP_FORMAT_CALLS_1);
	EXPECT_RESULT(try_call(caller, DO_ECHO, PATIENCE_MS), -EOPNOTSUPP);
	expect_peer_named(rig);
	EXPECT_NUMBER(server->count, ==, 0);
}

TEST(a_subscriber_needs_common_records, ON_HOST)
{
	struct rp_subscription *subscription;

	rig_start(rig, "");
	EXPECT_OK(rp_subscribe(rig_connect(rig->a), address_of(rig, NULL, "topic"), ASYNC,
			       PATIENCE_MS, &subscription));
	must_create(rig_connect(rig->b), NULL);
	/* Its first member is its channel. */
	strike(rig, *(void **)subscription, RP_FORMAT_TOPIC_1);
	EXPECT_RESULT(next_news(subscription, 0), -EOPNOTSUPP);
	expect_peer_named(rig);
}

TEST(a_fetch_needs_common_notes, ON_HOST)
{
	struct market market = market_start(rig, 4096);
	struct rp_transfer *fetch = market_ask(&market, 1);

	strike(rig, fetch, RP_FORMAT_NOTE_1);
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, 0), -EAGAIN);
	thaw(rig->a->pid);
	EXPECT_RESULT(outcome_of(fetch), -EOPNOTSUPP);
	expect_peer_named(rig);
}
