/* One core, with clients and a peer that do what the simulator's never would. */
#include <errno.h>

#include "core/services/topics/publisher.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

#define FREE_SLOT (RIG_OPENING + 1)
#define CROWD 40
#define CROWD_ID 100

static struct rig rig;

static void set_up(void)
{
	rig_init(&rig);
	rig_populate(&rig);
}

static void tear_down(void)
{
	rig_fini(&rig);
}

static void restart(void)
{
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
}

static void listen_as(uint32_t role)
{
	rig_ask(&rig, 0, RP_REQUEST_LISTEN,
		(struct rp_request){
			.slot = FREE_SLOT, .role = role, .port = "n", .allow.everyone = 1 });
}

/* Each comes from a user of its own, so that no quota is in the way. */
static void peer_opens(uint64_t id, struct wire_entry entry)
{
	struct credentials opener = { .uid = (uint32_t)(2 * RIG_UID + id) };
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];

	entry.type = WIRE_OPEN;
	entry.channel = wire_channel_name(id, true);
	entry.uid = opener.uid;
	entry.owner_uid = RIG_UID;
	entry.tail = tail;
	entry.tail_length = wire_open_tail(tail, "n", "", &opener);
	rig_receive_entry(&rig, &entry);
}

static struct channel *opened_by_peer(uint64_t id)
{
	struct channel *channel = rig_channel_on_wire(&rig, wire_channel_name(id, true));

	ck_assert_ptr_nonnull(channel);
	return channel;
}

START_TEST(of_the_verdicts_that_wait_for_a_producer_the_first_holds)
{
	for (uint64_t i = 0; i < CROWD; i++)
		peer_opens(CROWD_ID + i,
			   (struct wire_entry){ .role = RP_ROLE_SCOPE_END, .status = 1 + i });
	listen_as(RP_ROLE_FETCH);
	peer_opens(CROWD_ID + CROWD, (struct wire_entry){ .role = RP_ROLE_FETCH });
	ck_assert_int_eq(opened_by_peer(CROWD_ID + CROWD)->saved.status, 1);
}
END_TEST

static void ring(unsigned int client, uint32_t slot)
{
	rp_bitmap_mark(&rig.controls[client]->doorbells, slot);
	client_ring(rig.clients[client]);
	rig_poll(&rig);
}

static void close_slot(unsigned int client, uint32_t slot)
{
	rig.controls[client]->slots[slot].app_flags |= RP_APP_CLOSED;
	ring(client, slot);
}

START_TEST(a_crowd_keeps_its_order_through_a_late_listen_and_a_restart)
{
	for (uint64_t i = 0; i < CROWD; i++)
		peer_opens(CROWD_ID + i, (struct wire_entry){ .role = RP_ROLE_FETCH });
	/* The crowd takes these cells, in another order than that of their numbers. */
	for (uint32_t slot = 1; slot < 5; slot++)
		rig_ask(&rig, 1, RP_REQUEST_OPEN,
			(struct rp_request){ .slot = slot,
					     .role = RP_ROLE_BUFFER,
					     .length = 1,
					     .port = "x",
					     .node = "." });
	for (uint32_t slot = 1; slot < 5; slot++)
		close_slot(1, slot);
	listen_as(RP_ROLE_FETCH);
	restart();
	rig_ask(&rig, 0, RP_REQUEST_OPEN,
		(struct rp_request){ .slot = FREE_SLOT + 1,
				     .role = RP_ROLE_OFFER,
				     .port_slot = FREE_SLOT,
				     .buffer_slot = RP_NO_SLOT,
				     .note_slot = RIG_SLOTS,
				     .count = 2,
				     .port = "n",
				     .node = "." });
	for (uint64_t i = 0; i < CROWD; i++)
		/* A supply ends its stream when it is matched with an offer. */
		ck_assert_int_eq(opened_by_peer(CROWD_ID + i)->saved.own_end.read_error,
				 i < 2 ? ESHUTDOWN : 0);
}
END_TEST

START_TEST(a_batch_of_verdicts_fails_the_fetches_of_its_scopes_alone)
{
	for (uint64_t i = 0; i < CROWD; i++)
		peer_opens(CROWD_ID + i,
			   (struct wire_entry){ .role = RP_ROLE_FETCH, .subject = i });
	/* Each of these users takes a record, and the rig has few. */
	for (uint64_t i = 1; i < CROWD; i += 4)
		peer_opens(CROWD_ID + CROWD + i, (struct wire_entry){ .role = RP_ROLE_SCOPE_END,
								      .subject = i,
								      .status = i });
	listen_as(RP_ROLE_FETCH);
	for (uint64_t i = 0; i < CROWD; i++)
		ck_assert_int_eq(opened_by_peer(CROWD_ID + i)->saved.status, i % 4 == 1 ? i : 0);
}
END_TEST

START_TEST(a_publisher_cannot_run_its_offsets_beyond_what_a_successor_restores)
{
	struct rp_slot *slot = &rig.controls[0]->slots[FREE_SLOT];
	struct stream *stream;

	rig_ask(&rig, 0, RP_REQUEST_OPEN,
		(struct rp_request){
			.slot = FREE_SLOT, .role = RP_ROLE_PUBLISHER, .port = "n", .node = "." });
	/* Getting this far takes hours. */
	stream = &publisher_of(handle_in_slot(rig.clients[0], FREE_SLOT))->sender.stream;
	stream->tail = stream->head = STREAM_OFFSET_MAX;
	slot->out.head = STREAM_OFFSET_MAX + RP_STREAM_ALIGN;
	ring(0, FREE_SLOT);
	restart();
	ck_assert_uint_eq(slot->send_error, EPROTO);
}
END_TEST

START_TEST(a_peer_cannot_end_a_stream_cleanly_without_saying_where)
{
	rig_receive_entry(&rig, &(struct wire_entry){ .type = WIRE_FINISH,
						      .channel = rig.opened_name,
						      .delivered = RP_STREAM_ORIGIN,
						      .consumed = RP_STREAM_ORIGIN,
						      .read_error = ESHUTDOWN });
	ck_assert_uint_eq(rig.controls[0]->slots[RIG_OPENED].recv_error, EPROTO);
}
END_TEST

/* And lets enough time pass for rings to give way, but too little for them to shrink unasked. */
static void be_refused_a_buffer(unsigned int client)
{
	struct rp_request request = { .header = { RP_CONTROL_VERSION, RP_REQUEST_OPEN,
						  ++rig.request_count },
				      .slot = FREE_SLOT,
				      .role = RP_ROLE_BUFFER,
				      .length = MIB,
				      .port = "x",
				      .node = "." };

	ck_assert_int_eq(rig_request(&rig, client, &request), -EDQUOT);
	rig.core->now_ns += 450 * NS_PER_MS;
	rig_poll(&rig);
}

START_TEST(a_user_at_its_own_limit_shrinks_no_ring_of_another)
{
	const struct window *source =
		&rig_channel(&rig, 0, RIG_OPENED)->on_link.sender.stream.window;
	struct rp_slot *slot = &rig.controls[0]->slots[RIG_OPENED];

	slot->want_room = 64 * KIB;
	ring(0, RIG_OPENED);
	slot->want_room = 0;
	ring(0, RIG_OPENED);
	ck_assert(window_is_elastic(source));

	rig.clients[1]->tenant->limits.most[RESOURCE_MEMORY] = 64 * KIB;
	be_refused_a_buffer(1);
	ck_assert(window_is_elastic(source));

	rig.clients[1]->tenant->limits.most[RESOURCE_MEMORY] = GIB;
	rig.core->settings.memory_bytes = 512 * KIB;
	be_refused_a_buffer(1);
	ck_assert(!window_is_elastic(source));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, of_the_verdicts_that_wait_for_a_producer_the_first_holds);
	tcase_add_test(tests, a_crowd_keeps_its_order_through_a_late_listen_and_a_restart);
	tcase_add_test(tests, a_batch_of_verdicts_fails_the_fetches_of_its_scopes_alone);
	tcase_add_test(tests, a_publisher_cannot_run_its_offsets_beyond_what_a_successor_restores);
	tcase_add_test(tests, a_peer_cannot_end_a_stream_cleanly_without_saying_where);
	tcase_add_test(tests, a_user_at_its_own_limit_shrinks_no_ring_of_another);
}
