#include "arguments.h"
#include "base/util.h"
#include "ringpost.h"
#include "unit/unit.h"

#include <errno.h>

START_TEST(addresses_are_split_and_users_resolved)
{
	struct rp_submission plain = { 0 }, named = { 0 }, numbered = { 0 };

	ck_assert_int_eq(rp_address_read("./a.b_c-9", &plain), 0);
	ck_assert_str_eq(plain.node, ".");
	ck_assert_str_eq(plain.port, "a.b_c-9");
	ck_assert_uint_eq(plain.owner_uid, RP_OWN_UID);
	ck_assert_int_eq(rp_address_read("root@gpu001/p", &named), 0);
	ck_assert_str_eq(named.node, "gpu001");
	ck_assert_uint_eq(named.owner_uid, 0);
	ck_assert_int_eq(rp_address_read("61234@b/p", &numbered), 0);
	ck_assert_uint_eq(numbered.owner_uid, 61234);
}
END_TEST

START_TEST(bad_addresses_are_explained)
{
	static const char *const cases[][2] = {
		{ "", "not an address" },	 { "node", "not an address" },
		{ "/p", "not an address" },	 { "a b/p", "not an address" },
		{ "root@/p", "not an address" }, { "a/", "not a port" },
		{ "a/b/c", "not a port" },	 { "@a/p", "no user" },
		{ "4294967295@a/p", "no user" }, { "no such user@a/p", "no user" },
	};

	for (size_t i = 0; i < array_length(cases); i++) {
		struct rp_submission request = { 0 };

		ck_assert_int_eq(rp_address_read(cases[i][0], &request), -EINVAL);
		ck_assert_msg(strstr(rp_last_error(), cases[i][1]), "%s", rp_last_error());
	}
}
END_TEST

START_TEST(allow_lists_put_users_before_groups)
{
	struct rp_allow allow = { 0 }, everyone = { 0 }, bad = { 0 }, full = { 0 };
	char many[2 * RP_ALLOW_MAX + 2] = "7";

	ck_assert_int_eq(rp_allow_read("@50, root ,@root,1002", &allow), 0);
	ck_assert(!allow.everyone && allow.user_count == 2 && allow.group_count == 2);
	ck_assert(allow.ids[0] == 0 && allow.ids[1] == 1002 && allow.ids[2] + allow.ids[3] == 50);
	ck_assert_int_eq(rp_allow_read("*", &everyone), 0);
	ck_assert(everyone.everyone);
	ck_assert_int_eq(rp_allow_read("root,", &bad), -EINVAL);
	ck_assert_int_eq(rp_allow_read("@", &bad), -EINVAL);

	for (int i = 0; i < RP_ALLOW_MAX; i++)
		memcpy(many + 1 + 2 * i, ",7", 3);
	ck_assert_int_eq(rp_allow_read(many, &full), -EINVAL);
	ck_assert_uint_eq(full.user_count, RP_ALLOW_MAX);
}
END_TEST

START_TEST(options_may_be_older_or_newer)
{
	struct {
		struct rp_channel_options known;
		uint64_t later;
	} given = { { .size = 8, .flags = 1, .window_bytes = 2 }, 0 };
	struct rp_channel_options options = { 0 };

	ck_assert_int_eq(rp_options_read(&given, &options, sizeof(options)), 0);
	ck_assert(options.flags == 1 && options.window_bytes == 0);
	given.known.size = sizeof(given);
	ck_assert_int_eq(rp_options_read(&given, &options, sizeof(options)), 0);
	ck_assert_uint_eq(options.window_bytes, 2);
	given.later = 1;
	ck_assert_int_eq(rp_options_read(&given, &options, sizeof(options)), -EINVAL);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, addresses_are_split_and_users_resolved);
	tcase_add_test(tests, bad_addresses_are_explained);
	tcase_add_test(tests, allow_lists_put_users_before_groups);
	tcase_add_test(tests, options_may_be_older_or_newer);
}
