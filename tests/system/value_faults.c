/* Rendezvous through deaths, restarts and link cuts, and from a producer that writes nonsense. */
#include <sys/socket.h>

#include "handle.h"
#include "system/harness/holdings.h"
#include "system/harness/values.h"

#define LARGE_BYTES 70000
#define SLOW_BYTES (4 * MIB)
/* A value of SLOW_BYTES then stays on its way for a minute. */
#define SLOW_LINK "limits: {default: {rate: 64K}}\n"

TEST(a_restarted_producer_is_told_apart, ON_HOST)
{
	struct market market = { .capacity = LARGE_BYTES };
	struct rp_transfer *waiting, *claim, *offer;
	struct rp_value *value = VALUE();
	struct app *first;

	rig_start(rig, "");
	market_open_buyer(rig, &market);
	waiting = market_ask(&market, 2);
	IN_APP(first, rig, NULL) {
		market_open_seller(rig, &market);
		market_offer(&market, 1, LARGE_BYTES, NULL);
		app_linger();
	}
	claim = market_claim(&market, 1);
	await_producer(waiting);
	app_kill(first);
	EXPECT_RESULT(outcome_of(waiting), -ECONNRESET);
	WAIT_UNTIL(rp_transfer_wait(claim, value, 0) == -ECONNRESET);

	/* A producer that is named has started, so there is none to wait for. */
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key",
			       FETCH_OPTIONS(.producer_id = value->producer_id), NULL, PATIENCE_MS),
		      -ECONNRESET);

	market_open_seller(rig, &market);
	EXPECT(value->producer_id && value->producer_id != rp_producer_id(market.producer));
	offer = market_offer(&market, 1, 0, NULL);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key",
			       FETCH_OPTIONS(.producer_id = value->producer_id), value,
			       PATIENCE_MS),
		      -EIDRM);
	EXPECT(value->producer_id == rp_producer_id(market.producer));
	EXPECT_OK(rp_fetch(market.buyer, market.address, 1, "key",
			   FETCH_OPTIONS(.producer_id = value->producer_id), NULL, PATIENCE_MS));
	EXPECT_OK(outcome_of(offer));

	offer = market_offer(&market, 3, LARGE_BYTES, NULL);
	rp_producer_close(market.producer);
	EXPECT_RESULT(outcome_of(offer), -ECONNRESET);
}

/* Returns once some of the value has landed. */
static struct rp_transfer *catch_midway(struct market *market, uint64_t scope)
{
	struct rp_transfer *fetch;

	memset(market->sink, 0, market->capacity);
	fetch = market_ask(market, scope);
	WAIT_UNTIL(*(volatile uint64_t *)market->sink);
	return fetch;
}

static void expect_untouched(struct market *market)
{
	memset(market->sink, 0, market->capacity);
	sleep_us(1000 * MOMENT_MS);
	for (size_t at = 0; at < market->capacity; at += 512)
		EXPECT(!market->sink[at]);
}

TEST(a_buffer_is_not_free_while_the_peer_can_write_it, ON_LINKS)
{
	struct rp_transfer *offer, *fetch;
	struct market market;

	rig_start(rig, SLOW_LINK);
	market = market_open(rig, SLOW_BYTES);
	offer = market_offer(&market, 1, market.capacity, NULL);
	fetch = catch_midway(&market, 1);
	freeze(rig->b->pid);
	rp_transfer_cancel(fetch);
	/* Only a slow machine gets to see the link go down here. */
	EXPECT(rp_transfer_wait(fetch, NULL, MOMENT_MS) == -ETIMEDOUT ||
	       !link_is_up(rig->a, rig->b, rig->route->transport));
	thaw(rig->b->pid);
	EXPECT_RESULT(outcome_of(fetch), -ECANCELED);
	expect_untouched(&market);

	rp_transfer_close(catch_midway(&market, 1));
	expect_untouched(&market);

	fetch = catch_midway(&market, 1);
	rp_transfer_close(offer);
	EXPECT_RESULT(outcome_of(fetch), -ECONNRESET);
	expect_untouched(&market);
}

TEST(a_buffer_is_not_free_while_a_path_can_read_it, ON_LINKS)
{
	struct rp_transfer *offer, *fetch;
	struct market market;
	long long sent;

	rig_start(rig, SLOW_LINK);
	market = market_open(rig, SLOW_BYTES);
	offer = market_offer(&market, 1, market.capacity, NULL);
	fetch = catch_midway(&market, 1);
	freeze(rig->a->pid);
	rp_transfer_cancel(offer);
	EXPECT(rp_transfer_wait(offer, NULL, MOMENT_MS) == -ETIMEDOUT ||
	       !link_is_up(rig->b, rig->a, rig->route->transport));
	thaw(rig->a->pid);
	EXPECT_RESULT(outcome_of(offer), -ECANCELED);

	/* Nothing that the producer writes from now on can reach the consumer. */
	memset(market.source, 0, market.capacity);
	EXPECT_RESULT(outcome_of(fetch), -ECONNRESET);
	sent = number_field(ctl_peer(rig->a, rig->b), "counters.received_bytes");
	pattern_check(&(struct rp_message){ .data = market.sink, .length = sent, .tag = 1 }, 1,
		      sent);
}

TEST(every_end_stops_a_value_on_its_way, ON_TCP)
{
	struct market market = { .capacity = SLOW_BYTES };
	struct rp_transfer *fetch;
	struct app *producer;

	rig_start(rig, SLOW_LINK);
	IN_APP(producer, rig, NULL) {
		market_open_seller(rig, &market);
		market_offer(&market, 1, market.capacity, NULL);
		market_offer(&market, 2, market.capacity, NULL);
		app_announce(producer, 1);
		app_linger();
	}
	market_open_buyer(rig, &market);
	app_await(producer, 1);
	fetch = catch_midway(&market, 1);
	EXPECT_OK(rp_scope_abort(market.buyer, &market.address, 1, 1, 5, PATIENCE_MS));
	EXPECT_RESULT(outcome_of(fetch), -ECONNABORTED);
	expect_untouched(&market);

	EXPECT_OK(rp_fetch_start(market.buyer, market.address, 2, "key",
				 FETCH_OPTIONS(.data = market.sink, .capacity = market.capacity,
					       .deadline_ms = MOMENT_MS),
				 &fetch));
	EXPECT_RESULT(outcome_of(fetch), -ETIME);
	expect_untouched(&market);

	fetch = catch_midway(&market, 2);
	app_kill(producer);
	EXPECT_RESULT(outcome_of(fetch), -ECONNRESET);
	expect_untouched(&market);
}

TEST(a_dead_consumers_buffer_stays_while_the_peer_can_write_it, ON_LINKS)
{
	struct market market = { .capacity = SLOW_BYTES };
	struct holdings start;
	struct app *consumer;

	rig_start(rig, SLOW_LINK);
	start = holdings_at_start(rig);
	market_open_seller(rig, &market);
	market_offer(&market, 1, market.capacity, NULL);
	IN_APP(consumer, rig, NULL) {
		market_open_buyer(rig, &market);
		catch_midway(&market, 1);
		app_announce(consumer, 1);
		app_linger();
	}
	app_await(consumer, 1);
	freeze(rig->b->pid);
	app_kill(consumer);
	sleep_us(1000 * MOMENT_MS);
	EXPECT(ctl_number(rig->a, "memory", "used_bytes") >= (long long)market.capacity ||
	       !link_is_up(rig->a, rig->b, rig->route->transport));
	thaw(rig->b->pid);
	rig_disconnect(rig, market.seller);
	holdings_await(rig, &start);
}

TEST(a_consumer_that_dies_leaves_the_value_and_nothing_else, ON_HOST)
{
	struct market market = { .capacity = SLOW_BYTES };
	struct rp_transfer *offer;
	struct holdings start;
	struct app *consumer;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	market_open_seller(rig, &market);
	offer = market_offer(&market, 1, SLOW_BYTES, NULL);
	IN_APP(consumer, rig, NULL) {
		market_open_buyer(rig, &market);
		catch_midway(&market, 1);
	}
	app_join(consumer);
	market_open_buyer(rig, &market);
	market_take(&market, 1, SLOW_BYTES);
	EXPECT_OK(outcome_of(offer));
	rig_disconnect(rig, market.buyer);
	rig_disconnect(rig, market.seller);
	holdings_await(rig, &start);
}

TEST(offers_fetches_and_scopes_outlive_a_daemon, ON_HOST)
{
	struct rp_transfer *offer, *claim, *waiting, *timed;
	struct rp_value *value = VALUE();
	struct market market;
	uint64_t id;

	rig_start_supervised(rig, "");
	market = market_open(rig, LARGE_BYTES);
	id = rp_producer_id(market.producer);
	EXPECT_OK(rp_scope_close(market.producer, 0));
	offer = market_offer(&market, 1, LARGE_BYTES, OFFER_OPTIONS(.fetches = 2));
	market_take(&market, 1, LARGE_BYTES);
	claim = market_claim(&market, 1);
	waiting = market_ask(&market, 2);
	EXPECT_OK(rp_offer(market.producer, 3, "key", VALUE(), OFFER_OPTIONS(.deadline_ms = 500),
			   &timed));
	daemon_kill(rig->b);
	if (rig->a != rig->b)
		daemon_kill(rig->a);

	memset(market.sink, 0, LARGE_BYTES);
	EXPECT_OK(rp_fetch_into(claim, market.sink, LARGE_BYTES));
	EXPECT_OK(rp_transfer_wait(claim, value, PATIENCE_MS));
	value_check(value, 1, LARGE_BYTES);
	EXPECT_OK(outcome_of(offer));
	offer = market_offer(&market, 2, 8, NULL);
	EXPECT_OK(outcome_of(waiting));
	EXPECT_OK(outcome_of(offer));
	EXPECT_RESULT(outcome_of(market_ask(&market, 0)), -ESTALE);
	EXPECT_RESULT(outcome_of(timed), -ETIME);
	EXPECT(rp_producer_id(market.producer) == id);
}

TEST(each_fetch_counts_once_through_kills, ON_ALL)
{
	rig_start_supervised(rig, "");
	steps_through(rig, setting("RINGPOST_TEST_KILLS", sized(rig, 10, 3)), daemon_kill);
}

TEST(a_lost_node_or_daemon_ends_its_transfers, ON_TCP)
{
	struct rp_transfer *fetch, *offer;
	struct market market;

	rig_start(rig, "peer_timeout_s: 2\n");
	market = market_open(rig, LARGE_BYTES);
	offer = market_offer(&market, 1, LARGE_BYTES, NULL);
	fetch = market_ask(&market, 2);
	await_producer(fetch);
	daemon_kill(rig->b);
	EXPECT_RESULT(outcome_of(offer), -ENOTCONN);
	EXPECT_RESULT(outcome_of(fetch), -EHOSTUNREACH);
}

#define MARK 0x6d61726bU

/* Finds the note, of this process's own, whose type is MARK. */
static void find_note(void *context, unsigned char *page, size_t length, bool writable)
{
	const uint32_t mark = MARK;
	unsigned char *at = writable ? memmem(page, length, &mark, sizeof(mark)) : NULL;

	if (at)
		*(struct rp_note **)context = (void *)(at - 4 - offsetof(struct rp_note, bytes));
}

TEST(a_note_that_lies_is_refused, ON_HOST)
{
	/* The value's length; and a byte of its note, counted from the length field, to change. */
	static const struct {
		size_t length, at;
		unsigned char byte;
	} lies[] = {
		{ 8, 0, 0 },	   /* no note */
		{ 8, 1, 0xff },	   /* a note that is too long */
		{ 8, 8, 2 },	   /* version */
		{ 8, 9, 1 },	   /* no value, but a length */
		{ 8, 9, 0x80 },	   /* flags */
		{ 8, 10, 200 },	   /* rank */
		{ 8, 16, 9 },	   /* more than the note holds */
		{ 0, 17, 16 },	   /* a body that is not there */
		{ 4096, 17, 0 },   /* a body that should not be there */
		{ 4096, 17, 8 },   /* a longer one */
		{ 4096, 23, 0x80 } /* an absurd length */
	};
	struct market market = { .capacity = LARGE_BYTES };
	struct app *liar;

	rig_start(rig, "");
	IN_APP(liar, rig, NULL) {
		market_open_seller(rig, &market);
		for (size_t i = 0; i < array_length(lies); i++) {
			struct rp_transfer *offer;
			struct rp_note *note = NULL;

			EXPECT_OK(rp_offer(market.producer, i, "key",
					   VALUE(.data = market.source, .length = lies[i].length,
						 .type = MARK),
					   NULL, &offer));
			own_pages(find_note, &note);
			EXPECT(note);
			note->bytes[4] = 0;
			((unsigned char *)note)[lies[i].at] = lies[i].byte;
		}
		app_announce(liar, 1);
		app_linger();
	}
	app_await(liar, 1);
	market_open_buyer(rig, &market);
	for (size_t i = 0; i < array_length(lies); i++)
		EXPECT_THAT(outcome_of(market_ask(&market, i)) == -EPROTO, "lie %zu passed", i);
	app_kill(liar);
}

/* A daemon that dies between a reply and the removal of its request leaves that to run again. */
TEST(a_repeated_close_changes_no_value, ON_SHM)
{
	struct rp_request again = { .header = { .version = RP_CONTROL_VERSION,
						.type = RP_REQUEST_UNLISTEN } };
	struct market market = market_start(rig, KIB);
	uint32_t words[RP_VALUE_SMALL_BYTES / sizeof(uint32_t)];
	struct rp_listener *listener = must_listen(market.seller, "brief", NULL);
	struct rp_transfer *offer;

	for (size_t i = 0; i < array_length(words); i++)
		words[i] = RP_SLOT_BOUND;
	again.slot = ((struct rp_handle *)listener)->index;
	rp_unlisten(listener);
	/* Its slot is free, and the offer's note is the next to need one. */
	EXPECT_OK(rp_offer(market.producer, 0, "key", VALUE(.data = words, .length = sizeof(words)),
			   NULL, &offer));
	EXPECT_SYSCALL(send(market.seller->control_fd, &again, sizeof(again), 0));
	must_listen(market.seller, "after", NULL);
	EXPECT_OK(rp_fetch(market.buyer, market.address, 0, "key",
			   FETCH_OPTIONS(.data = market.sink, .capacity = KIB), NULL, PATIENCE_MS));
	EXPECT(!memcmp(market.sink, words, sizeof(words)));
	EXPECT_OK(outcome_of(offer));
}

TEST(a_value_that_has_landed_holds_up_no_drain, ON_TCP)
{
	struct rp_transfer *fetch;
	struct rp_event event;
	struct market market;

	/* Longer than any test may take. */
	rig_start(rig, "drain_timeout_s: 3600\n");
	market = market_open(rig, 4096);
	market_offer(&market, 1, 4096, NULL);
	fetch = market_ask(&market, 1);
	EXPECT_OK(rp_transfer_watch(fetch, RP_END, NULL));
	EXPECT_RESULT(rp_poll(market.buyer, &event, 1, PATIENCE_MS), 1);
	daemon_stop(rig->b);
	rp_transfer_close(fetch);
}
