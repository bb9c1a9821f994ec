#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "unit/unit.h"
#include "wire/handshake.h"

#define HEADER_BYTES 8 /* of each message */

struct side {
	struct handshake_hello hello;
	struct handshake handshake;
	struct handshake_note note;
	int event; /* the latest, other than HANDSHAKE_MORE */
};

struct talk {
	struct side connector, acceptor;
	size_t carried, damaged; /* bytes so far, and which of them changes on its way */
};

static void talk_init(struct talk *talk)
{
	const struct handshake_endpoint near = { { 1 }, 40000 }, far = { { 2 }, 7471 };

	ck_assert_int_ge(sodium_init(), 0);
	*talk = (struct talk){ .damaged = SIZE_MAX };
	talk->connector.hello = (struct handshake_hello){ .version_min = 1,
							  .version_max = 3,
							  .features = 5,
							  .incarnation = 11,
							  .nonce = { 1 },
							  .local = near,
							  .remote = far,
							  .node = "a",
							  .dialled = "b" };
	talk->acceptor.hello = (struct handshake_hello){ .version_min = 2,
							 .version_max = 4,
							 .incarnation = 22,
							 .nonce = { 2 },
							 .local = far,
							 .remote = near,
							 .node = "b",
							 .no_rdma = "no\033device" };
}

/* Each letter of @letters stands for one key. */
static void side_start(struct side *side, enum handshake_role role, const char *letters)
{
	unsigned char keys[HANDSHAKE_KEYS_MAX][HANDSHAKE_KEY_BYTES];
	unsigned int count = 0;

	for (; letters[count]; count++)
		memset(keys[count], letters[count], HANDSHAKE_KEY_BYTES);
	handshake_init(&side->handshake, role, &side->hello, keys, count);
}

static void feed(struct side *side, const unsigned char *bytes, size_t length)
{
	for (size_t i = 0; i < length && side->event >= 0; i++) {
		int event = handshake_feed(&side->handshake, &bytes[i], 1, &side->note);

		if (event != HANDSHAKE_MORE)
			side->event = event;
	}
}

static void carry(struct talk *talk, struct side *from, struct side *to)
{
	struct handshake *handshake = &from->handshake;

	if (talk->damaged - talk->carried < handshake->output_length)
		handshake->output[talk->damaged - talk->carried] ^= 1;
	talk->carried += handshake->output_length;
	feed(to, handshake->output, handshake->output_length);
	handshake->output_length = 0;
}

static void talk_finish(struct talk *talk)
{
	for (int round = 0; round < 2; round++) {
		carry(talk, &talk->connector, &talk->acceptor);
		carry(talk, &talk->acceptor, &talk->connector);
	}
}

static void talk_run(struct talk *talk, const char *connector_keys, const char *acceptor_keys)
{
	side_start(&talk->connector, HANDSHAKE_CONNECTOR, connector_keys);
	side_start(&talk->acceptor, HANDSHAKE_ACCEPTOR, acceptor_keys);
	talk_finish(talk);
}

static void assert_both(const struct talk *talk, int event)
{
	ck_assert_int_eq(talk->connector.event, event);
	ck_assert_int_eq(talk->acceptor.event, event);
}

START_TEST(nodes_link_if_they_share_any_key)
{
	static const char *const sets[] = { "x", "y", "xy", "yx", "zx", "yz", "z" };

	for (size_t c = 0; c < array_length(sets); c++) {
		for (size_t a = 0; a < array_length(sets); a++) {
			bool shared = strpbrk(sets[c], sets[a]);
			struct talk talk;

			talk_init(&talk);
			talk_run(&talk, sets[c], sets[a]);
			assert_both(&talk, shared ? HANDSHAKE_AUTHENTICATED : -EKEYREJECTED);
			if (shared)
				ck_assert_mem_eq(talk.connector.handshake.session_key,
						 talk.acceptor.handshake.session_key,
						 HANDSHAKE_KEY_BYTES);
		}
	}
}
END_TEST

START_TEST(greetings_arrive_and_settle_the_version)
{
	struct talk talk;

	talk_init(&talk);
	talk_run(&talk, "x", "x");
	ck_assert_str_eq(talk.acceptor.handshake.peer.dialled, "b");
	ck_assert_uint_eq(talk.acceptor.handshake.peer.features, 5);
	ck_assert_uint_eq(talk.connector.handshake.peer.incarnation, 22);
	ck_assert_str_eq(talk.connector.handshake.peer.no_rdma, "no?device");
	ck_assert_uint_eq(handshake_version(&talk.connector.handshake), 3);
	ck_assert_uint_eq(handshake_version(&talk.acceptor.handshake), 3);

	talk_init(&talk);
	talk.acceptor.hello.version_min = 4;
	talk_run(&talk, "x", "x");
	assert_both(&talk, HANDSHAKE_AUTHENTICATED);
	ck_assert_uint_eq(handshake_version(&talk.connector.handshake), 0);
}
END_TEST

START_TEST(only_features_that_both_offer_are_agreed)
{
	static const struct {
		uint64_t connector, acceptor, agreed;
	} cases[] = {
		{ 0x5, 0x6, 0x4 },
		{ UINT64_MAX, 0, 0 },
		{ 0, UINT64_MAX, 0 },
		{ UINT64_MAX, 0x8000000100000001, 0x8000000100000001 },
	};

	for (size_t i = 0; i < array_length(cases); i++) {
		struct talk talk;

		talk_init(&talk);
		talk.connector.hello.features = cases[i].connector;
		talk.acceptor.hello.features = cases[i].acceptor;
		talk_run(&talk, "x", "x");
		assert_both(&talk, HANDSHAKE_AUTHENTICATED);
		ck_assert_uint_eq(handshake_features(&talk.connector.handshake), cases[i].agreed);
		ck_assert_uint_eq(handshake_features(&talk.acceptor.handshake), cases[i].agreed);
	}
}
END_TEST

/* Otherwise the two sides could disagree on what the link speaks. */
START_TEST(the_proofs_cover_the_versions_and_features)
{
	const size_t fields_bytes = 2 * sizeof(uint16_t) + sizeof(uint64_t);
	unsigned char body[HANDSHAKE_MESSAGE_BYTES];

	for (size_t i = 0; i < fields_bytes; i++) {
		struct talk talk;

		talk_init(&talk);
		talk.damaged = HEADER_BYTES + i;
		if (_i == HANDSHAKE_ACCEPTOR)
			talk.damaged +=
				HEADER_BYTES + handshake_encode_hello(body, &talk.connector.hello);
		talk_run(&talk, "x", "x");
		assert_both(&talk, -EKEYREJECTED);
	}
}
END_TEST

/* Plays a later connector, whose hello has flags and fields that this version does not know. */
START_TEST(a_hello_may_grow_and_the_proofs_cover_what_it_adds)
{
	const size_t body_bytes = HANDSHAKE_MESSAGE_BYTES - HEADER_BYTES;
	struct talk talk;
	struct handshake *later = &talk.connector.handshake;

	talk_init(&talk);
	talk.connector.hello.flags = 0xf8;
	side_start(&talk.connector, HANDSHAKE_CONNECTOR, "x");
	side_start(&talk.acceptor, HANDSHAKE_ACCEPTOR, "x");
	memset(later->output + later->output_length, 0xa5,
	       HANDSHAKE_MESSAGE_BYTES - later->output_length);
	later->output_length = HANDSHAKE_MESSAGE_BYTES;
	later->output[6] = (unsigned char)body_bytes;
	later->output[7] = (unsigned char)(body_bytes >> 8);
	crypto_generichash(later->hello_hashes[HANDSHAKE_CONNECTOR], crypto_generichash_BYTES,
			   later->output + HEADER_BYTES, body_bytes, NULL, 0);
	if (_i)
		talk.damaged = HANDSHAKE_MESSAGE_BYTES - 1;
	talk_finish(&talk);
	assert_both(&talk, _i ? -EKEYREJECTED : HANDSHAKE_AUTHENTICATED);
}
END_TEST

START_TEST(the_longest_greeting_fits)
{
	struct handshake_hello *hello;
	struct talk talk;

	talk_init(&talk);
	hello = &talk.connector.hello;
	memset(hello->node, 'n', HANDSHAKE_TEXT_BYTES - 1);
	memset(hello->dialled, 'd', HANDSHAKE_TEXT_BYTES - 1);
	memset(hello->no_rdma, 'r', HANDSHAKE_TEXT_BYTES - 1);
	talk_run(&talk, "x", "x");
	assert_both(&talk, HANDSHAKE_AUTHENTICATED);
	ck_assert_str_eq(talk.acceptor.handshake.peer.no_rdma, hello->no_rdma);
}
END_TEST

START_TEST(no_byte_can_be_changed_unnoticed)
{
	struct talk whole, talk;

	talk_init(&whole);
	talk_run(&whole, "x", "x");
	assert_both(&whole, HANDSHAKE_AUTHENTICATED);
	for (size_t i = 0; i < whole.carried; i++) {
		talk_init(&talk);
		talk.damaged = i;
		talk_run(&talk, "x", "x");
		ck_assert_int_ne(talk.connector.event, HANDSHAKE_AUTHENTICATED);
	}
}
END_TEST

START_TEST(a_relayed_connection_is_refused)
{
	struct talk talk;

	talk_init(&talk);
	(_i ? &talk.acceptor.hello.local : &talk.acceptor.hello.remote)->port++;
	talk_run(&talk, "x", "x");
	assert_both(&talk, -EADDRNOTAVAIL);
}
END_TEST

START_TEST(a_recorded_proof_is_worthless)
{
	struct talk talk;
	struct side later = { 0 };

	talk_init(&talk);
	later.hello = talk.acceptor.hello;
	later.hello.nonce[0]++;
	side_start(&later, HANDSHAKE_ACCEPTOR, "x");
	side_start(&talk.connector, HANDSHAKE_CONNECTOR, "x");
	side_start(&talk.acceptor, HANDSHAKE_ACCEPTOR, "x");
	for (int round = 0; round < 2; round++) {
		feed(&later, talk.connector.handshake.output,
		     talk.connector.handshake.output_length);
		carry(&talk, &talk.connector, &talk.acceptor);
		carry(&talk, &talk.acceptor, &talk.connector);
	}
	assert_both(&talk, HANDSHAKE_AUTHENTICATED);
	ck_assert_int_eq(later.event, -EKEYREJECTED);
}
END_TEST

START_TEST(a_note_is_good_once_and_in_one_direction)
{
	const struct handshake_note note = {
		HANDSHAKE_TRY_RDMA, 2, { { { 7 }, 1 }, { { 8 }, 2 } }, "why"
	};
	struct handshake *acceptor;
	struct talk talk;

	talk_init(&talk);
	talk_run(&talk, "x", "x");
	acceptor = &talk.acceptor.handshake;
	handshake_send(acceptor, &note);
	feed(&talk.connector, acceptor->output, acceptor->output_length);
	ck_assert_int_eq(talk.connector.event, HANDSHAKE_NOTE);
	ck_assert_mem_eq(&talk.connector.note, &note, sizeof(note));

	feed(&talk.connector, acceptor->output, acceptor->output_length);
	acceptor->output[5] = HANDSHAKE_CONNECTOR; /* the header's role, which is not sealed */
	feed(&talk.acceptor, acceptor->output, acceptor->output_length);
	assert_both(&talk, -EBADMSG);
}
END_TEST

START_TEST(tickets_agree_and_never_repeat)
{
	unsigned char tickets[4][HANDSHAKE_TICKET_BYTES];
	struct talk talk;

	talk_init(&talk);
	talk_run(&talk, "x", "x");
	handshake_ticket(&talk.connector.handshake, HANDSHAKE_CONNECTOR, tickets[0]);
	handshake_ticket(&talk.acceptor.handshake, HANDSHAKE_CONNECTOR, tickets[1]);
	handshake_ticket(&talk.acceptor.handshake, HANDSHAKE_ACCEPTOR, tickets[2]);
	talk.connector.hello.nonce[0]++;
	talk_run(&talk, "x", "x");
	handshake_ticket(&talk.connector.handshake, HANDSHAKE_CONNECTOR, tickets[3]);
	ck_assert_mem_eq(tickets[0], tickets[1], HANDSHAKE_TICKET_BYTES);
	ck_assert_mem_ne(tickets[0], tickets[2], HANDSHAKE_TICKET_BYTES);
	ck_assert_mem_ne(tickets[0], tickets[3], HANDSHAKE_TICKET_BYTES);
}
END_TEST

START_TEST(a_greeting_needs_a_plain_name)
{
	static const char names[][8] = { "", "a b", "a/b", "u@a", "a\n" };
	struct talk talk;

	talk_init(&talk);
	memcpy(talk.connector.hello.node, names[_i], sizeof(names[_i]));
	talk_run(&talk, "x", "x");
	ck_assert_int_eq(talk.acceptor.event, -EBADMSG);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, nodes_link_if_they_share_any_key);
	tcase_add_test(tests, greetings_arrive_and_settle_the_version);
	tcase_add_test(tests, only_features_that_both_offer_are_agreed);
	tcase_add_loop_test(tests, the_proofs_cover_the_versions_and_features, 0, 2);
	tcase_add_loop_test(tests, a_hello_may_grow_and_the_proofs_cover_what_it_adds, 0, 2);
	tcase_add_test(tests, the_longest_greeting_fits);
	tcase_add_test(tests, no_byte_can_be_changed_unnoticed);
	tcase_add_loop_test(tests, a_relayed_connection_is_refused, 0, 2);
	tcase_add_test(tests, a_recorded_proof_is_worthless);
	tcase_add_test(tests, a_note_is_good_once_and_in_one_direction);
	tcase_add_test(tests, tickets_agree_and_never_repeat);
	tcase_add_loop_test(tests, a_greeting_needs_a_plain_name, 0, 5);
}
