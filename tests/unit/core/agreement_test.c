/* What two libraries, and two daemons, agree on although they are of different releases. */
#include "fuzz/rig.h"
#include "unit/unit.h"

#define FREE_SLOT (RIG_OPENING + 1)
/* Each has bits that the other lacks, and both have one that the first release did not know. */
#define HERE (RP_FORMAT_LOCAL_1 | RP_FORMAT_CALLS_1 | 0x80000100)
#define THERE (RP_FORMAT_CALLS_1 | RP_FORMAT_TOPIC_1 | 0x80000200)
#define BOTH (RP_FORMAT_CALLS_1 | 0x80000000)

static struct rig rig;

static void start(uint64_t features)
{
	rig_init(&rig);
	rig.features = features;
	rig_populate(&rig);
}

static void tear_down(void)
{
	rig_fini(&rig);
}

static void submit(unsigned int client, struct rp_submission submission)
{
	struct rp_completion completion;

	submission.owner_uid = RIG_UID;
	submission.port_slot = FREE_SLOT;
	submission.allow.everyone = 1;
	strcpy(submission.port, "n");
	rig_submit(&rig, client, submission);
	rig_poll(&rig);
	ck_assert(rig_take_completion(&rig, client, &completion));
	ck_assert_int_eq(completion.result, 0);
}

static void listen_offering(uint32_t formats)
{
	submit(0, (struct rp_submission){
			  .type = RP_REQUEST_LISTEN, .slot = FREE_SLOT, .formats = formats });
}

static void accept_one(void)
{
	submit(0, (struct rp_submission){ .type = RP_REQUEST_ACCEPT, .slot = FREE_SLOT + 1 });
}

static uint32_t formats_in(unsigned int client, uint32_t slot)
{
	ck_assert(rig.controls[client]->slots[slot].open);
	return rig.controls[client]->slots[slot].formats;
}

static void restart(void)
{
	rig_stop(&rig);
	ck_assert(rig_start(&rig));
	rig_poll(&rig);
}

START_TEST(both_local_ends_see_the_formats_that_both_offer)
{
	start(WIRE_FEATURES);
	listen_offering(HERE);
	if (_i)
		restart();
	submit(1,
	       (struct rp_submission){
		       .type = RP_REQUEST_OPEN, .slot = FREE_SLOT, .formats = THERE, .node = "." });
	if (_i)
		restart();
	accept_one();
	ck_assert_uint_eq(formats_in(0, FREE_SLOT + 1), BOTH);
	ck_assert_uint_eq(formats_in(1, FREE_SLOT), BOTH);
}
END_TEST

START_TEST(a_request_on_the_socket_offers_the_first_releases_formats)
{
	start(WIRE_FEATURES);
	listen_offering(HERE);
	rig_ask(&rig, 1, RP_REQUEST_OPEN,
		(struct rp_request){
			.slot = FREE_SLOT, .owner_uid = RIG_UID, .port = "n", .node = "." });
	accept_one();
	ck_assert_uint_eq(formats_in(0, FREE_SLOT + 1), HERE & RP_FORMATS_FIRST_RELEASE);
	ck_assert_uint_eq(formats_in(1, FREE_SLOT), HERE & RP_FORMATS_FIRST_RELEASE);
}
END_TEST

static const struct {
	uint64_t features;
	uint32_t heard_there, shown_here;
} links[] = {
	{ WIRE_FEATURE_OPTIONAL_ENTRIES, HERE, BOTH },
	{ 0, RP_FORMATS_FIRST_RELEASE, HERE &RP_FORMATS_FIRST_RELEASE },
};

START_TEST(an_opener_and_a_remote_listener_agree_as_far_as_their_link_can_say)
{
	start(links[_i].features);
	submit(0,
	       (struct rp_submission){
		       .type = RP_REQUEST_OPEN, .slot = FREE_SLOT, .formats = HERE, .node = "b" });
	ck_assert_uint_eq(rig.sent[WIRE_OPEN].formats, links[_i].heard_there);
	rig_peer_admits(&rig, (struct wire_entry){ .formats = THERE });
	ck_assert_uint_eq(formats_in(0, FREE_SLOT), links[_i].shown_here);
	ck_assert_int_eq(rig.optional_entries_sent > 0, links[_i].features != 0);
}
END_TEST

START_TEST(a_listener_and_a_remote_opener_agree_as_far_as_their_link_can_say)
{
	start(links[_i].features);
	listen_offering(HERE);
	rig_peer_opens(&rig, RIG_PEER_FREE_ID, "n", "", (struct wire_entry){ .formats = THERE });
	ck_assert_uint_eq(rig.sent[WIRE_OPENED].formats, links[_i].heard_there);
	accept_one();
	ck_assert_uint_eq(formats_in(0, FREE_SLOT + 1), links[_i].shown_here);
	ck_assert_int_eq(rig.optional_entries_sent > 0, links[_i].features != 0);
}
END_TEST

START_TEST(a_peer_that_comes_back_older_is_sent_no_optional_entry)
{
	start(WIRE_FEATURES);
	rig.features = rig.optional_entries_sent = 0;
	rig.sent[WIRE_OPENED].channel = 0;
	rig_resume(&rig);
	ck_assert_uint_ne(rig.sent[WIRE_OPENED].channel, 0);
	ck_assert_uint_eq(rig.optional_entries_sent, 0);
}
END_TEST

/* Sends a ping, with a stranger of @type before it and behind it. The last may be @cut short. */
static void ping_among_strangers(unsigned char type, size_t cut)
{
	const unsigned char stranger[] = { type, 0xff, 3, 0, WIRE_PING, 0, 0 };
	unsigned char frame[64];
	struct wire_writer writer;

	wire_begin(&writer, frame, sizeof(frame));
	memcpy(frame + writer.length, stranger, sizeof(stranger));
	writer.length += sizeof(stranger);
	ck_assert(wire_put(&writer, &(struct wire_entry){ .type = WIRE_PING, .offset = type }));
	memcpy(frame + writer.length, stranger, sizeof(stranger));
	wire_finish(&writer, &(struct wire_header){ 0 });
	rig_receive(&rig, frame, writer.length + sizeof(stranger) - cut);
	rig_poll(&rig);
}

START_TEST(optional_entries_of_any_type_are_skipped)
{
	start(WIRE_FEATURES);
	for (unsigned int type = WIRE_OPTIONAL; type <= UINT8_MAX; type++) {
		ping_among_strangers(type, 0);
		ck_assert_uint_eq(rig.sent[WIRE_PONG].offset, type);
	}
	ck_assert(rig.attached);
	ck_assert_uint_eq(rig.core->counters.violations, 0);
}
END_TEST

START_TEST(any_other_unknown_entry_breaks_the_link)
{
	static const unsigned char types[] = { 0, WIRE_TYPES, WIRE_OPTIONAL - 1 };

	start(WIRE_FEATURES);
	ping_among_strangers(types[_i], 0);
	ck_assert(!rig.attached);
	ck_assert_uint_eq(rig.core->counters.violations, 1);
	ck_assert_uint_eq(rig.sent[WIRE_PONG].type, 0);
}
END_TEST

START_TEST(an_optional_entry_that_is_cut_short_breaks_the_link)
{
	start(WIRE_FEATURES);
	ping_among_strangers(UINT8_MAX, _i);
	ck_assert(!rig.attached);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_loop_test(tests, both_local_ends_see_the_formats_that_both_offer, 0, 2);
	tcase_add_test(tests, a_request_on_the_socket_offers_the_first_releases_formats);
	tcase_add_loop_test(tests,
			    an_opener_and_a_remote_listener_agree_as_far_as_their_link_can_say, 0,
			    array_length(links));
	tcase_add_loop_test(tests,
			    a_listener_and_a_remote_opener_agree_as_far_as_their_link_can_say, 0,
			    array_length(links));
	tcase_add_test(tests, a_peer_that_comes_back_older_is_sent_no_optional_entry);
	tcase_add_test(tests, optional_entries_of_any_type_are_skipped);
	tcase_add_loop_test(tests, any_other_unknown_entry_breaks_the_link, 0, 3);
	tcase_add_loop_test(tests, an_optional_entry_that_is_cut_short_breaks_the_link, 1, 7);
}
