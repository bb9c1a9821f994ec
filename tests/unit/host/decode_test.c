#include <errno.h>

#include "base/util.h"
#include "control/decode.h"
#include "unit/unit.h"

static int decode(const struct rp_request *packet, size_t length, enum connection_stage stage)
{
	struct cause cause = { 0 };
	struct rp_request request;
	int err = request_decode(packet, length, stage, &request, &cause);

	ck_assert_int_eq(err != 0, cause.text[0] != 0);
	if (length >= sizeof(request.header))
		ck_assert_uint_eq(request.header.number, packet->header.number);
	return err;
}

static struct rp_request request_of(uint16_t type)
{
	return (struct rp_request){ .header = { RP_CONTROL_VERSION, type, 77 } };
}

START_TEST(each_type_has_its_stage)
{
	static const uint32_t allowed[] = {
		[STAGE_SILENT] = 1 << RP_REQUEST_HELLO | 1 << RP_REQUEST_ADMIN,
		[STAGE_GREETED] = 1 << RP_REQUEST_CONFIRM,
		[STAGE_CONFIRMED] = 1 << RP_REQUEST_CONFIRM | 1 << RP_REQUEST_LISTEN |
				    1 << RP_REQUEST_UNLISTEN | 1 << RP_REQUEST_OPEN |
				    1 << RP_REQUEST_ACCEPT | 1 << RP_REQUEST_EXPLAIN |
				    1 << RP_REQUEST_LAND,
	};

	for (enum connection_stage stage = 0; stage < array_length(allowed); stage++) {
		for (uint16_t type = 0; type < 32; type++) {
			struct rp_request packet = request_of(type);

			ck_assert_int_eq(decode(&packet, sizeof(packet), stage),
					 allowed[stage] >> type & 1 ? 0 : -EPROTO);
		}
	}
}
END_TEST

START_TEST(a_request_may_be_longer_but_not_shorter)
{
	const struct rp_request packet = request_of(RP_REQUEST_OPEN);

	for (size_t length = 0; length < 2 * sizeof(packet); length++)
		ck_assert_int_eq(decode(&packet, length, STAGE_CONFIRMED),
				 length >= sizeof(packet) ? 0 : -EPROTO);
}
END_TEST

START_TEST(names_must_end)
{
	struct rp_request port = request_of(RP_REQUEST_OPEN), node = port, key = port;

	memset(port.port, 'x', sizeof(port.port));
	memset(node.node, 'x', sizeof(node.node));
	memset(key.key, 'x', sizeof(key.key));
	ck_assert_int_eq(decode(&port, sizeof(port), STAGE_CONFIRMED), -EPROTO);
	ck_assert_int_eq(decode(&node, sizeof(node), STAGE_CONFIRMED), -EPROTO);
	ck_assert_int_eq(decode(&key, sizeof(key), STAGE_CONFIRMED), -EPROTO);
}
END_TEST

START_TEST(another_version_is_named_whatever_its_length)
{
	struct rp_request packet = request_of(RP_REQUEST_HELLO);

	packet.header.version++;
	ck_assert_int_eq(decode(&packet, sizeof(packet.header), STAGE_SILENT), -EPROTONOSUPPORT);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, each_type_has_its_stage);
	tcase_add_test(tests, a_request_may_be_longer_but_not_shorter);
	tcase_add_test(tests, names_must_end);
	tcase_add_test(tests, another_version_is_named_whatever_its_length);
}
