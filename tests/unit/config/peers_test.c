#include <stdio.h>

#include "unit/config/config_test.h"

static const struct {
	const char *peers;
	size_t count;
	const char *node, *host;
	uint16_t port;
} listings[] = {
	{ "a:", 1, "a", "a", 7471 },
	{ "a: ~", 1, "a", "a", 7471 },
	{ "a: 192.0.2.1", 1, "a", "192.0.2.1", 7471 },
	{ "a: a-mgmt.example:7000 # old", 1, "a", "a-mgmt.example", 7000 },
	{ "a: 2001:db8::1", 1, "a", "2001:db8::1", 7471 },
	{ "a: 2001:db8::", 1, "a", "2001:db8::", 7471 },
	{ "a: [::1]", 1, "a", "::1", 7471 },
	{ "a: [fe80::1%eth0]:7000", 1, "a", "fe80::1%eth0", 7000 },
	{ "a: '[::1]:7000'", 1, "a", "::1", 7000 },
	{ "{a: [::1]:1, b: [::2]:2}", 2, "b", "::2", 2 },
	{ "{a: 2001:db8::1, b: ::2}", 2, "a", "2001:db8::1", 7471 },
	{ "{a: 2001:db8::1, b: ::2}", 2, "b", "::2", 7471 },
	{ "gpu[001-128]:", 128, "gpu010", "gpu010", 7471 },
	{ "login, gpu[8-11,200]: 7000", 6, "gpu10", "gpu10", 7000 },
	{ "r[1-2]n[01-03]: 192.0.2.[11-16]:7000", 6, "r2n01", "192.0.2.14", 7000 },
	{ "n[1-16384]:", 16384, "n16384", "n16384", 7471 },
	{ "- a\n  - b[1-2]\n  - c: 192.0.2.3", 4, "c", "192.0.2.3", 7471 },
	{ "cn[01-04]", 4, "cn04", "cn04", 7471 },
	{ "login cn[01-02]  io1,", 4, "io1", "io1", 7471 },
	{ "a,\n  b\n  c", 3, "c", "c", 7471 },
	{ "- a b,\n  - c,", 3, "b", "b", 7471 },
	{ "a b: 192.0.2.1 192.0.2.2,", 2, "b", "192.0.2.2", 7471 },
	{ "a: 192.0.2.1:7000,\n  b: 192.0.2.2,", 2, "a", "192.0.2.1", 7000 },
	{ "a: [::1]:7000,\n  b: ::2,", 2, "a", "::1", 7000 },
	{ "a, b,: 7000,", 2, "b", "b", 7000 },
	{ "[login, cn[01-04,07],\n   io[1-2] gpu[1-2]-ib, ]", 10, "gpu2-ib", "gpu2-ib", 7471 },
	{ "{cn[1-2]: 192.0.2.[1-2]:7000, b: [::1]}", 3, "cn2", "192.0.2.2", 7000 },
};

START_TEST(peers_get_their_addresses)
{
	const struct peer_setting *peer;
	struct settings settings;
	char text[256];

	snprintf(text, sizeof(text), "peers:\n  %s\n", listings[_i].peers);
	parse_ok(text, &settings);
	ck_assert_uint_eq(settings.peer_count, listings[_i].count);
	peer = settings_find_peer(&settings, listings[_i].node);
	ck_assert_ptr_nonnull(peer);
	ck_assert_str_eq(peer->endpoint.host, listings[_i].host);
	ck_assert_uint_eq(peer->endpoint.port, listings[_i].port);
	settings_fini(&settings);
}
END_TEST

static const struct {
	const char *asked, *found;
} names[] = {
	{ "a", "a" },
	{ "A.example.org", "a" },
	{ "b", "B.example.org" },
	{ "b.EXAMPLE.org", "B.example.org" },
	{ "b.example.com", NULL },
	{ "b-1", "b-1" },
	{ "c", NULL },
	{ "c.west", "c.west" },
	{ "192", NULL },
	{ "192.0.2.1", "192.0.2.1" },
	{ "z", NULL },
	{ "", NULL },
	{ ".", NULL },
};

START_TEST(short_and_full_names_find_a_peer)
{
	const struct peer_setting *peer;
	struct settings settings;

	parse_ok("peers: [c.west, a, a-1, B.example.org, b-1, c.east, 192.0.2.1]", &settings);
	peer = settings_find_peer(&settings, names[_i].asked);
	ck_assert_pstr_eq(peer ? peer->node : NULL, names[_i].found);
	settings_fini(&settings);
}
END_TEST

static const struct {
	const char *text, *warning;
} unnamed[] = {
	{ "node: a\npeers:\n  b:\n  192.0.2.2:\n", ":4: the peer \"192.0.2.2\" is an address" },
	{ "node: a\npeers: [192.0.2.2]\n", "\"NAME: 192.0.2.2\"" },
	{ "node: a\npeers: 192.0.2.[1-4]\n", "\"NAME: 192.0.2.1\"" },
	{ "node: a\npeers: b 192.0.2.2\n", "\"NAME: 192.0.2.2\"" },
	{ "node: a\npeers: {192.0.2.2: 7000}\n", "\"NAME: 192.0.2.2\"" },
	{ "node: a\npeers: {192.0.2.2: b}\n", "\"NAME: 192.0.2.2\"" },
	{ "node: a\npeers: b 7000\n", "\"7000\" is an address or a number" },
	{ "node: 192.0.2.1\npeers: [192.0.2.1, 192.0.2.2]\n", "" },
	{ "node: a\npeers: {192.0.2.2: '192.0.2.2:7000'}\n", "" },
	{ "node: 1\npeers: {1: 192.0.2.1, 2: 192.0.2.2}\n", "" },
};

START_TEST(an_address_in_place_of_a_name_is_noticed)
{
	struct settings settings;

	parse_ok(unnamed[_i].text, &settings);
	if (*unnamed[_i].warning)
		assert_mentions(&settings.warnings[WARNING_PEER_ADDRESS], unnamed[_i].warning);
	else
		ck_assert_str_eq(settings.warnings[WARNING_PEER_ADDRESS].text, "");
	settings_fini(&settings);
}
END_TEST

START_TEST(listen_takes_a_port_or_an_address_alone)
{
	struct settings settings;

	parse_ok("listen: 7000", &settings);
	ck_assert_str_eq(settings.listen.host, "");
	ck_assert_uint_eq(settings.listen.port, 7000);
	settings_fini(&settings);

	parse_ok("listen: ::", &settings);
	ck_assert_str_eq(settings.listen.host, "::");
	ck_assert_uint_eq(settings.listen.port, 7471);
	settings_fini(&settings);
}
END_TEST

void add_peer_tests(TCase *tests)
{
	tcase_add_loop_test(tests, peers_get_their_addresses, 0, array_length(listings));
	tcase_add_loop_test(tests, short_and_full_names_find_a_peer, 0, array_length(names));
	tcase_add_loop_test(tests, an_address_in_place_of_a_name_is_noticed, 0,
			    array_length(unnamed));
	tcase_add_test(tests, listen_takes_a_port_or_an_address_alone);
}
