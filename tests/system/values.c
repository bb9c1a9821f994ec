/* Rendezvous: offers, fetches and buffers. Scopes and faults have files of their own. */
#include <pthread.h>

#include "system/harness/holdings.h"
#include "system/harness/values.h"

#define LARGE_BYTES 70001

static long long link_counter(struct rig *rig, const char *name)
{
	return number_field(ctl_peer(rig->b, rig->a), text(rig, "counters.%s", name));
}

TEST(every_size_arrives_whoever_comes_first, ON_ALL)
{
	const size_t lengths[] = { 0, 1, 8, 511, 512, 513, 520, 4095, 4096, LARGE_BYTES, MIB - 1 };
	struct holdings start;
	struct market market;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	market = market_open(rig, MIB);
	for (size_t i = 0; i < array_length(lengths); i++) {
		struct rp_transfer *offer = market_offer(&market, i, lengths[i], NULL), *fetch;
		struct rp_value *value = VALUE();

		EXPECT_RESULT(rp_transfer_wait(offer, NULL, 0), -EAGAIN);
		market.sink[lengths[i]] = 0x5a;
		market_take(&market, i, lengths[i]);
		EXPECT_NUMBER(market.sink[lengths[i]], ==, 0x5a);
		EXPECT_OK(outcome_of(offer));

		fetch = market_ask(&market, 100 + i);
		await_producer(fetch);
		offer = market_offer(&market, 100 + i, lengths[i], NULL);
		EXPECT_OK(rp_transfer_wait(fetch, value, PATIENCE_MS));
		value_check(value, 100 + i, lengths[i]);
		EXPECT(value->producer_id == rp_producer_id(market.producer));
		EXPECT_OK(outcome_of(offer));
		EXPECT_OK(outcome_of(fetch));
	}
	rig_disconnect(rig, market.buyer);
	rig_disconnect(rig, market.seller);
	holdings_await(rig, &start);
}

TEST(small_values_and_none_need_no_buffer, ON_HOST)
{
	struct market market = market_start(rig, 1);
	char sent[RP_VALUE_SMALL_BYTES] = "small", got[RP_VALUE_SMALL_BYTES];
	struct rp_transfer *small, *none;
	struct rp_value *value = VALUE();

	EXPECT_OK(rp_offer(market.producer, 1, "small", VALUE(.data = sent, .length = sizeof(sent)),
			   NULL, &small));
	EXPECT_OK(rp_offer(market.producer, 1, "none", VALUE(.flags = RP_VALUE_NONE, .type = 7),
			   NULL, &none));
	sent[0] = 0;
	EXPECT_OK(rp_fetch(market.buyer, market.address, 1, "none", NULL, value, PATIENCE_MS));
	EXPECT(value->flags == RP_VALUE_NONE && value->type == 7 && !value->length);
	EXPECT_OK(rp_fetch(market.buyer, market.address, 1, "small",
			   FETCH_OPTIONS(.data = got, .capacity = sizeof(got)), value,
			   PATIENCE_MS));
	EXPECT(!value->flags && value->length == sizeof(sent) && !strcmp(got, "small"));
	EXPECT_OK(outcome_of(small));
	EXPECT_OK(outcome_of(none));
	if (rig->a != rig->b)
		EXPECT_NUMBER(link_counter(rig, "sent_bytes"), ==, 0);
}

TEST(a_consumer_learns_the_metadata_before_it_allocates, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *offer = market_offer(&market, 1, LARGE_BYTES, NULL), *fetch;
	struct rp_value *value = VALUE();
	void *data;

	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key", NULL, value, PATIENCE_MS),
		      -EMSGSIZE);
	EXPECT_NUMBER(value->length, ==, LARGE_BYTES);
	fetch = market_claim(&market, 1);
	EXPECT_RESULT(rp_transfer_wait(fetch, value, 0), -ENOBUFS);
	EXPECT_TEXT(rp_last_error(), "rp_fetch_into");
	data = must_alloc(market.buyer, value->length);
	EXPECT_RESULT(rp_fetch_into(fetch, data, value->length - 1), -EMSGSIZE);
	EXPECT_RESULT(rp_fetch_into(fetch, rig_alloc(rig, value->length), value->length), -EINVAL);
	EXPECT_OK(rp_fetch_into(fetch, data, value->length));
	EXPECT_RESULT(rp_fetch_into(fetch, data, value->length), -EINVAL);
	EXPECT_OK(rp_transfer_wait(fetch, value, PATIENCE_MS));
	value_check(value, 1, LARGE_BYTES);
	EXPECT_OK(outcome_of(offer));
}

TEST(a_value_stays_within_the_room_that_it_is_given, ON_HOST)
{
	const size_t capacities[] = { 100, 4096, LARGE_BYTES - 1 };
	struct market market = market_start(rig, MIB);
	struct rp_transfer *offer = market_offer(&market, 1, LARGE_BYTES, NULL);
	struct rp_fetch_options *options = FETCH_OPTIONS(.data = market.sink + 64);
	struct rp_value *value = VALUE();

	for (size_t i = 0; i < array_length(capacities); i++) {
		struct rp_transfer *fetch;

		options->capacity = capacities[i];
		EXPECT_OK(rp_fetch_start(market.buyer, market.address, 1, "key", options, &fetch));
		/* The daemons get time to do harm before the library looks. */
		sleep_us(1000 * MOMENT_MS);
		EXPECT_RESULT(outcome_of(fetch), -EMSGSIZE);
		for (size_t at = 64 + capacities[i]; at < 64 + LARGE_BYTES; at++)
			EXPECT(!market.sink[at]);
	}
	options->capacity = LARGE_BYTES;
	EXPECT_OK(rp_fetch(market.buyer, market.address, 1, "key", options, value, PATIENCE_MS));
	value_check(value, 1, LARGE_BYTES);
	EXPECT_OK(outcome_of(offer));
}

TEST(a_large_value_crosses_once_and_is_not_copied, ON_ALL)
{
	/* It lies in more than one region of memory at each end. */
	const size_t skip = sized(rig, 0, 63 * MIB);
	/* The last slice is small enough to tempt the daemon to put it in a frame. */
	const size_t length = sized(rig, 130 * MIB, 2 * MIB) + 8;
	struct market market = market_start(rig, skip + length);
	struct rp_transfer *offer;

	market.source += skip;
	offer = market_offer(&market, 1, length, NULL);
	market.capacity = length;
	market.sink += skip;
	market_take(&market, 1, length);
	EXPECT_OK(outcome_of(offer));
	if (rig->a == rig->b)
		return;
	EXPECT_NUMBER(link_counter(rig, "sent_bytes"), ==, length);
	EXPECT_NUMBER(link_counter(rig, "copied_bytes"), ==, 0);
}

TEST(a_buffer_that_cannot_be_pinned_works_by_copying, ON_RDMA | AS_ROOT)
{
	struct rp_transfer *offer;
	struct market market;

	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = 4 * MIB;
	market = market_start(rig, 4 * MIB);
	offer = market_offer(&market, 1, 8 * LARGE_BYTES, NULL);
	market_take(&market, 1, 8 * LARGE_BYTES);
	EXPECT_OK(outcome_of(offer));
	EXPECT_NUMBER(link_counter(rig, "copied_bytes"), ==, 8 * LARGE_BYTES);
}

TEST(a_value_may_exceed_4_gib, ON_HOST)
{
	const size_t length = 4096 * MIB + MIB + 3;
	struct rp_transfer *offer;
	struct market market;

	if (!setting("RINGPOST_TEST_HUGE", 0))
		test_skip("it takes 9 GiB of memory; set RINGPOST_TEST_HUGE=1");
	rig_start(rig, "memory: {budget: 10G}\nlimits: {default: {memory: 10G}}\n");
	market = market_open(rig, length);
	offer = market_offer(&market, 1, length, NULL);
	market_take(&market, 1, length);
	EXPECT_OK(outcome_of(offer));
}

TEST(a_value_serves_its_number_of_fetches, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *offer =
		market_offer(&market, 1, LARGE_BYTES, OFFER_OPTIONS(.fetches = 3));
	struct rp_transfer *late;

	EXPECT_RESULT(rp_offer(market.producer, 1, "key", VALUE(), NULL, &late), -EEXIST);
	for (size_t i = 0; i < 3; i++) {
		rp_transfer_close(market_claim(&market, 1));
		EXPECT_RESULT(rp_transfer_wait(offer, NULL, 0), -EAGAIN);
		market_take(&market, 1, LARGE_BYTES);
	}
	EXPECT_OK(outcome_of(offer));

	late = market_ask(&market, 1);
	await_producer(late);
	EXPECT_RESULT(rp_transfer_wait(late, NULL, MOMENT_MS), -ETIMEDOUT);
	offer = market_offer(&market, 1, 10, NULL);
	EXPECT_OK(outcome_of(late));
	EXPECT_OK(outcome_of(offer));
}

TEST(a_crowd_at_one_key_is_served_oldest_first, ON_HOST)
{
	const size_t count = setting("RINGPOST_TEST_CROWD", 100), half = count / 2;
	struct rp_transfer **fetches = rig_alloc(rig, count * sizeof(void *));
	struct market market = market_start(rig, 1);
	struct rp_transfer *offer, *stranger = NULL;

	for (size_t i = 0; i < count; i++) {
		fetches[i] = market_ask(&market, 1);
		if (i == half / 2)
			stranger = market_ask(&market, 2);
	}
	await_producer(fetches[count - 1]);
	for (size_t first = 0; first + half <= count; first += half) {
		offer = market_offer(&market, 1, 0, OFFER_OPTIONS(.fetches = (uint32_t)half));
		for (size_t i = first; i < first + half; i++)
			EXPECT_OK(outcome_of(fetches[i]));
		EXPECT_OK(outcome_of(offer));
	}
	EXPECT_RESULT(rp_transfer_wait(stranger, NULL, 0), -EAGAIN);
}

TEST(rivals_get_no_more_fetches_than_were_offered, ON_HOST)
{
	struct market rivals[5] = { market_start(rig, LARGE_BYTES) };
	struct rp_transfer *fetches[array_length(rivals)], *offer;

	for (size_t i = 0; i < array_length(rivals); i++) {
		rivals[i] = rivals[0];
		market_open_buyer(rig, &rivals[i]);
		fetches[i] = market_ask(&rivals[i], 1);
		await_producer(fetches[i]);
	}
	offer = market_offer(rivals, 1, LARGE_BYTES, OFFER_OPTIONS(.fetches = 3));

	/* The oldest come first, and one that gives up makes way for the next. */
	rp_transfer_close(fetches[0]);
	for (size_t i = 3; i > 0; i--) {
		struct rp_value *value = VALUE();

		EXPECT_RESULT(rp_transfer_wait(offer, NULL, 0), -EAGAIN);
		EXPECT_OK(rp_transfer_wait(fetches[i], value, PATIENCE_MS));
		value_check(value, 1, LARGE_BYTES);
	}
	EXPECT_OK(outcome_of(offer));
	EXPECT_RESULT(rp_transfer_wait(fetches[4], NULL, MOMENT_MS), -ETIMEDOUT);
}

TEST(time_outs_and_cancellations_consume_nothing, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *fetch = market_ask(&market, 1), *offer;
	struct rp_event event;

	await_producer(fetch);
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 1, "key", NULL, NULL, MOMENT_MS),
		      -ETIMEDOUT);
	EXPECT_RESULT(
		rp_fetch(market.buyer, address_of(rig, NULL, "nobody"), 1, "key", NULL, NULL, 0),
		-EAGAIN);
	EXPECT_TEXT(rp_last_error(), "no producer");

	/* All of it has arrived, but the app has not taken it. */
	offer = market_offer(&market, 1, LARGE_BYTES, NULL);
	EXPECT_OK(rp_transfer_watch(fetch, RP_END, NULL));
	EXPECT_RESULT(rp_poll(market.buyer, &event, 1, PATIENCE_MS), 1);
	rp_transfer_cancel(fetch);
	EXPECT_RESULT(outcome_of(fetch), -ECANCELED);
	market_take(&market, 1, LARGE_BYTES);
	EXPECT_OK(rp_transfer_wait(offer, NULL, PATIENCE_MS));
	rp_transfer_cancel(offer);
	EXPECT_OK(outcome_of(offer));

	offer = market_offer(&market, 2, LARGE_BYTES, NULL);
	fetch = market_claim(&market, 2);
	rp_transfer_cancel(offer);
	EXPECT_RESULT(outcome_of(offer), -ECANCELED);
	WAIT_UNTIL(rp_transfer_wait(fetch, NULL, 0) == -ECONNRESET);
}

TEST(deadlines_hold_while_the_app_is_away, ON_HOST)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *lasting =
		market_offer(&market, 2, 8, OFFER_OPTIONS(.deadline_ms = ~0U));
	struct rp_transfer *offer =
		market_offer(&market, 1, LARGE_BYTES, OFFER_OPTIONS(.deadline_ms = 20));
	uint64_t start_ms = now_ms();
	struct rp_transfer *fetch;
	struct rp_event event;

	EXPECT_OK(rp_fetch_start(market.buyer, market.address, 3, "key",
				 FETCH_OPTIONS(.deadline_ms = 200), &fetch));
	EXPECT_OK(rp_transfer_watch(fetch, RP_IN, NULL));
	EXPECT_RESULT(rp_poll(market.buyer, &event, 1, PATIENCE_MS), 1);
	EXPECT_NUMBER(now_ms() - start_ms, >=, 190);
	EXPECT_RESULT(outcome_of(fetch), -ETIME);
	EXPECT_TEXT(rp_last_error(), "deadline");
	EXPECT_RESULT(outcome_of(offer), -ETIME);
	market_take(&market, 2, 8);
	EXPECT_OK(outcome_of(lasting));
}

TEST(one_loop_polls_many_transfers, ON_HOST)
{
	const size_t count = 1000;
	struct market market = market_start(rig, 1);
	struct rp_transfer **fetches = rig_alloc(rig, count * sizeof(void *));
	struct rp_transfer **offers = rig_alloc(rig, count * sizeof(void *));
	uint64_t *numbers = rig_alloc(rig, count * sizeof(*numbers));
	struct rp_event event;

	for (size_t i = 0; i < count; i++) {
		EXPECT_OK(rp_fetch_start(market.buyer, market.address, 1, text(rig, "%zu", i), NULL,
					 &fetches[i]));
		EXPECT_OK(rp_transfer_watch(fetches[i], RP_IN | RP_END, &fetches[i]));
	}
	EXPECT_RESULT(rp_poll(market.buyer, &event, 1, MOMENT_MS), -ETIMEDOUT);
	for (uint64_t i = 0; i < count; i++) {
		EXPECT_OK(rp_offer(market.producer, 1, text(rig, "%zu", (size_t)i),
				   VALUE(.data = &i, .length = sizeof(i)), NULL, &offers[i]));
		EXPECT_OK(rp_transfer_watch(offers[i], RP_END, offers[i]));
	}
	for (size_t turns = 0; turns < 2 * count; turns++) {
		size_t i;

		EXPECT_RESULT(rp_poll(market.buyer, &event, 1, PATIENCE_MS), 1);
		i = (size_t)((struct rp_transfer **)event.context - fetches);
		if (event.events == RP_IN) {
			EXPECT_OK(rp_fetch_into(fetches[i], &numbers[i], sizeof(*numbers)));
			continue;
		}
		EXPECT_OK(outcome_of(fetches[i]));
		EXPECT_NUMBER(numbers[i], ==, i);
	}
	for (size_t i = 0; i < count; i++) {
		EXPECT_RESULT(rp_poll(market.seller, &event, 1, PATIENCE_MS), 1);
		EXPECT_OK(outcome_of(event.context));
	}
}

static void *cancel_soon(void *transfer)
{
	sleep_us(1000 * MOMENT_MS);
	rp_transfer_cancel(transfer);
	return NULL;
}

TEST(another_thread_cancels_and_a_child_touches_nothing, ON_SHM)
{
	struct market market = market_start(rig, LARGE_BYTES);
	struct rp_transfer *fetch = market_ask(&market, 1), *unused;
	struct app *child;
	pthread_t thread;
	void *data;

	IN_APP(child, rig, NULL) {
		EXPECT_RESULT(rp_transfer_wait(fetch, NULL, 0), -ECHILD);
		EXPECT_RESULT(rp_alloc(market.buyer, 1, &data), -ECHILD);
		EXPECT_RESULT(rp_offer(market.producer, 1, "key", VALUE(), NULL, &unused), -ECHILD);
		EXPECT_RESULT(rp_scope_close(market.producer, 1), -ECHILD);
		rp_transfer_cancel(fetch);
		rp_free(market.buyer, market.sink);
		rp_transfer_close(fetch);
		rp_disconnect(market.seller);
	}
	app_join(child);
	await_producer(fetch);
	EXPECT_OK(pthread_create(&thread, NULL, cancel_soon, fetch));
	EXPECT_RESULT(rp_transfer_wait(fetch, NULL, -1), -ECANCELED);
	EXPECT_OK(pthread_join(thread, NULL));
}

TEST(only_admitted_users_fetch_or_abort, ON_HOST | AS_ROOT)
{
	const char *address = address_of(rig, ALICE, "values");
	struct rp_producer *producer;
	struct rp_transfer *offer;
	struct rp_client *bob;

	rig_start(rig, "");
	bob = rig_connect_as(rig->a, BOB);
	EXPECT_OK(rp_producer_open(rig_connect_as(rig->b, ALICE), "values",
				   LISTEN_OPTIONS(.allow = text(rig, "@%u", STAFF_GID)),
				   &producer));
	EXPECT_OK(rp_offer(producer, 1, "key", VALUE(), NULL, &offer));
	EXPECT_RESULT(rp_fetch(bob, address, 1, "key", NULL, NULL, PATIENCE_MS), -EACCES);
	EXPECT_RESULT(rp_scope_abort(bob, &address, 1, 1, 5, PATIENCE_MS), -EACCES);
	EXPECT_TEXT(rp_last_error(), "allow");
	EXPECT_OK(rp_fetch(rig_connect_as(rig->a, CAROL), address, 1, "key", NULL, NULL,
			   PATIENCE_MS));
	EXPECT_OK(outcome_of(offer));
}

TEST(buffers_and_transfers_are_charged, ON_HOST)
{
	struct rp_transfer *offer;
	struct market market;
	size_t count = 0;
	unsigned char *data;
	void *more;
	int err;

	rig_start(rig, "limits: {default: {memory: 3M, channels: 12}}\n");
	market = market_open(rig, 1);
	data = must_alloc(market.seller, 2 * MIB);
	EXPECT_RESULT(rp_alloc(market.seller, 2 * MIB, &more), -EDQUOT);
	EXPECT_TEXT(rp_last_error(), "memory");

	/* An offer keeps a buffer that the app has freed. */
	market.source = data;
	offer = market_offer(&market, 1, 4096, NULL);
	rp_free(market.seller, data);
	EXPECT_RESULT(rp_alloc(market.seller, 2 * MIB, &more), -EDQUOT);
	market.sink = must_alloc(market.buyer, market.capacity = 4096);
	market_take(&market, 1, 4096);
	EXPECT_OK(outcome_of(offer));
	WAIT_UNTIL(!rp_alloc(market.seller, 2 * MIB, &more));
	EXPECT(!*(uint64_t *)more);

	while (!(err = rp_offer(market.producer, ++count, "key", VALUE(), NULL, &offer)))
		EXPECT_NUMBER(count, <, 12);
	EXPECT_RESULT(err, -EDQUOT);
	/* The end of a fetch that waits at the producer counts too. */
	EXPECT_RESULT(rp_fetch(market.buyer, market.address, 0, "key", NULL, NULL, PATIENCE_MS),
		      -EDQUOT);
}

/* A region is registered whole, so a peer that can reach one buffer could reach its neighbours. */
TEST(buffers_share_no_region_when_peers_are_kept_apart, ON_TCP)
{
	struct rp_client *client;

	rig_start(rig, "memory: {protection_domain: peer}\n");
	client = rig_connect(rig->a);
	for (size_t i = 0; i < 8; i++)
		must_alloc(client, 1);
	EXPECT_NUMBER(ctl_number(rig->a, "memory", "slabs"), ==, 8);
}

TEST(bad_arguments_are_refused, ON_HOST)
{
	struct market market = market_start(rig, 4096);
	char *key = memset(rig_alloc(rig, 128), 'k', 128);
	const struct rp_value *bad[] = {
		VALUE(.flags = 2),
		VALUE(.rank = RP_VALUE_MAX_RANK + 1),
		VALUE(.length = 1),
		VALUE(.flags = RP_VALUE_NONE, .data = key, .length = 1),
		VALUE(.data = rig_alloc(rig, 1000), .length = 1000),
		VALUE(.data = market.sink, .length = 1000),
		VALUE(.data = market.source + 8, .length = 1000),
		VALUE(.data = market.source + 64, .length = 4096),
		VALUE(.data = market.source, .length = UINT64_MAX),
		&(struct rp_value){ .size = 8 },
	};
	struct rp_transfer *offer;
	struct rp_channel *channel;
	void *data;

	for (size_t i = 0; i < array_length(bad); i++)
		EXPECT_RESULT(rp_offer(market.producer, 1, "key", bad[i], NULL, &offer), -EINVAL);
	EXPECT_RESULT(rp_offer(market.producer, 1, key, VALUE(), NULL, &offer), -EINVAL);
	EXPECT_TEXT(rp_last_error(), "127 bytes");
	EXPECT_RESULT(rp_alloc(market.buyer, 0, &data), -EINVAL);
	EXPECT_RESULT(rp_alloc(market.buyer, SIZE_MAX, &data), -EDQUOT);
	EXPECT_RESULT(rp_fetch(market.buyer, "nowhere/values", 1, "key", NULL, NULL, -1), -ENXIO);
	EXPECT_RESULT(rp_scope_abort(market.buyer, &market.address, 1, 1, 0, -1), -EINVAL);

	EXPECT_RESULT(rp_open(market.buyer, market.address, NULL, PATIENCE_MS, &channel),
		      -EPROTOTYPE);
	must_listen(market.seller, "plain", NULL);
	EXPECT_RESULT(rp_fetch(market.buyer, address_of(rig, NULL, "plain"), 1, "key", NULL, NULL,
			       PATIENCE_MS),
		      -EPROTOTYPE);

	EXPECT_OK(rp_offer(market.producer, UINT64_MAX, key + 1, VALUE(), NULL, &offer));
	EXPECT_OK(rp_fetch(market.buyer, market.address, UINT64_MAX, key + 1, NULL, NULL,
			   PATIENCE_MS));
	EXPECT_OK(outcome_of(offer));
}

TEST(the_parameter_server_converges, ON_ALL)
{
	struct command workers[3] = { 0 }, server = { 0 };

	rig_start(rig, "");
	for (size_t i = 0; i < array_length(workers); i++) {
		EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", (i ? rig->a : rig->b)->socket, 1));
		command_start(rig, &workers[i],
			      text(rig, "parameters work w%zu %s %zu", i,
				   address_of(rig, NULL, "model"), 1000 * (i + 1)));
	}
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->b->socket, 1));
	/* Each step halves the distance to the mean, which is 2,000 for the last weight. */
	EXPECT_NUMBER(command_run(rig, &server,
				  text(rig, "parameters serve model 4 1875 ./w0 %s/w1 %s/w2",
				       rig->a->name, rig->a->name)),
		      ==, 0);
	EXPECT_TEXT(server.output, "from 1.000 to 1875.000");
	for (size_t i = 0; i < array_length(workers); i++)
		EXPECT_NUMBER(command_wait(&workers[i]), ==, 0);
}

TEST(a_failed_step_ends_the_server_and_every_worker, ON_HOST)
{
	struct command worker = { 0 }, server = { 0 };
	struct market market = market_start(rig, 1);

	/* The test is the second worker, and its third step fails. */
	for (uint64_t step = 0; step < 2; step++) {
		struct rp_transfer *gradient;

		EXPECT_OK(rp_offer(market.producer, step, "gradient", VALUE(), NULL, &gradient));
	}
	EXPECT_OK(rp_scope_abort(market.seller, &market.address, 1, 2, 9, PATIENCE_MS));
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	command_start(rig, &worker,
		      text(rig, "parameters work w %s 1", address_of(rig, NULL, "model")));
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->b->socket, 1));
	command_start(rig, &server,
		      text(rig, "parameters serve model 9 2 %s/w ./values", rig->a->name));
	for (uint64_t step = 0; step < 2; step++)
		EXPECT_OK(rp_fetch(market.buyer, address_of(rig, NULL, "model"), step, "weights",
				   FETCH_OPTIONS(.data = rig_alloc(rig, 8), .capacity = 8), NULL,
				   PATIENCE_MS));
	EXPECT_NUMBER(command_wait(&server), ==, 1);
	EXPECT_TEXT(server.errors, "status 9");
	EXPECT_NUMBER(command_wait(&worker), ==, 1);
}
