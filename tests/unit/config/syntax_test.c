#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "main/config_text.h"
#include "unit/config/config_test.h"

void parse_ok(const char *text, struct settings *settings)
{
	struct cause cause = { 0 };

	ck_assert_msg(config_parse(text, strlen(text), settings, &cause) == 0, "%s: %s", text,
		      cause.text);
}

void assert_mentions(const struct cause *cause, const char *expected)
{
	ck_assert_msg(strstr(cause->text, expected), "no <%s> in <%s>", expected, cause->text);
}

START_TEST(nothing_gives_the_defaults)
{
	struct settings settings;

	parse_ok("# only a comment\nrdma:\nmemory:\npeers:\nlimits:\n", &settings);
	ck_assert_str_ne(settings.core.node, "");
	ck_assert_str_eq(settings.socket, "/run/ringpost/socket");
	ck_assert_str_eq(settings.listen.host, "");
	ck_assert_uint_eq(settings.listen.port, 7471);
	ck_assert_int_eq(settings.transport, TRANSPORT_AUTO);
	ck_assert_int_eq(settings.log_level, LOG_LEVEL_INFO);
	ck_assert_int_eq(settings.cpu, -1);
	ck_assert_uint_eq(settings.key_count, 0);
	ck_assert_uint_eq(settings.drain_timeout_ns, 5 * NS_PER_S);
	ck_assert_uint_eq(settings.core.peer_timeout_ns, 60 * NS_PER_S);
	ck_assert_uint_eq(settings.core.inflight_bytes, 2 * MIB);
	ck_assert_uint_eq(settings.core.max_window_bytes, 4 * MIB);
	ck_assert_uint_eq(settings.default_limits.most[RESOURCE_MEMORY],
			  settings.core.memory_bytes / 2);
	ck_assert_uint_eq(settings.default_limits.most[RESOURCE_CHANNELS], 100000);
	ck_assert_uint_eq(settings.default_limits.most[RESOURCE_PORTS], 10000);
	ck_assert_uint_eq(settings.default_limits.most[RESOURCE_CLIENTS], 2048);
	ck_assert_uint_eq(settings.default_limits.weight, 1);
	settings_fini(&settings);
}
END_TEST

START_TEST(every_setting_arrives)
{
	struct settings settings;

	parse_ok("socket: '/tmp/a #b'\ntransport: RDMA\npeer_timeout_s: 1.5\nlog_level: Debug\n"
		 "admin_group: 27\ndrain_timeout_s: 0\nbusy_poll: Yes\ncpu: 0\nlink_inflight: 64K\n"
		 "rdma: {device: mlx5_0, tos: 0x68}\n"
		 "memory: {max_window: 3M, protection_domain: Peer, regions: DEDICATED,\n"
		 "  huge_pages: on}\n",
		 &settings);
	ck_assert_str_eq(settings.socket, "/tmp/a #b");
	ck_assert_int_eq(settings.transport, TRANSPORT_RDMA);
	ck_assert_uint_eq(settings.core.peer_timeout_ns, 1500 * NS_PER_MS);
	ck_assert_int_eq(settings.log_level, LOG_LEVEL_DEBUG);
	ck_assert(settings.has_admin_group && settings.admin_gid == 27);
	ck_assert_uint_eq(settings.drain_timeout_ns, 0);
	ck_assert(settings.core.busy_poll && settings.huge_pages);
	ck_assert_int_eq(settings.cpu, 0);
	ck_assert_uint_eq(settings.core.inflight_bytes, 64 * KIB);
	ck_assert_str_eq(settings.rdma_device, "mlx5_0");
	ck_assert_uint_eq(settings.rdma_tos, 104);
	ck_assert_uint_eq(settings.core.max_window_bytes, 2 * MIB);
	ck_assert(settings.core.domain_per_peer && settings.core.region_per_channel);
	settings_fini(&settings);
}
END_TEST

static const char *const spellings[] = {
	"node: a\nmemory:\n  budget: 1536M",
	"node: a\r\nmemory:\r\n  budget: 1536 MiB\r\n",
	"node: a\rmemory:\r  budget: 1.5G\r",
	"\xef\xbb\xbfnode: a\nmemory:\n  budget: 1.5 gb\n",
	"---\n\"node\": 'a'\nmemory: {budget: 1610612736}\n...\n",
	"# caf\xe9's\nnode:\ta \t# \xff\n\t\n\t# tab\nmemory:\n      budget: 1572864Ki\n---\n",
	"\xef\xbb\xbf# caf\xe9\nnode: a\nmemory:\n  budget: 1536M\n",
	"node: >-\n  a  # old \nmemory:\n  budget: |-\n    1536M \n",
	"{\n\t\"node\": \"a\",\n\t\"memory\": {\n\t\t\"budget\": \"1.5G\"\n\t}\n}",
};

START_TEST(spellings_mean_the_same)
{
	struct settings settings;

	parse_ok(spellings[_i], &settings);
	ck_assert_str_eq(settings.core.node, "a");
	ck_assert_uint_eq(settings.core.memory_bytes, 1536 * MIB);
	settings_fini(&settings);
}
END_TEST

START_TEST(utf16_is_read_in_either_byte_order)
{
	static const char latin1[] = "# caf\xe9\r\n\t\r\nnode: z\r\nlisten: [::1]:7000\r\n";
	uint16_t text[sizeof(latin1)];
	struct settings settings;

	for (size_t i = 0; i < array_length(text); i++) {
		uint16_t unit = i ? (unsigned char)latin1[i - 1] : 0xfeff;

		text[i] = _i ? htobe16(unit) : htole16(unit);
	}
	ck_assert_int_eq(config_parse(text, sizeof(text), &settings, NULL), 0);
	ck_assert_str_eq(settings.core.node, "z");
	ck_assert_str_eq(settings.listen.host, "::1");
	settings_fini(&settings);
}
END_TEST

START_TEST(bytes_that_are_not_text_are_refused_with_their_line)
{
	static const char zero[] = "node: a\r\r# \0\n", half_a_pair[] = "\xff\xfe\n\0\0\xd8z\0";
	struct settings settings;
	struct cause cause;

	ck_assert_int_eq(config_parse(zero, sizeof(zero) - 1, &settings, &cause), -EINVAL);
	assert_mentions(&cause, ":3: this is not plain text (it holds a zero byte)");
	ck_assert_int_eq(config_parse(half_a_pair, sizeof(half_a_pair) - 1, &settings, &cause),
			 -EINVAL);
	assert_mentions(&cause, ":2: this is not plain text (broken UTF-16)");
}
END_TEST

static const char *const plain_yaml[] = {
	"node: a\r\n\rpeers:\n  b: 2001:db8::1\n  c[1-2]: 192.0.2.[1-2]:7000",
	"listen: '[::1]:7471'\nsocket: \"/a: [::1] #b\"\nkey_file: /a#b\n",
	"{\n\t\"peers\": [a, b]\n}\n",
	"rdma: {tos: 1}\nsocket: /a[\npeers:\n  - a, b[1-2]\n  - ['c[1-2]']\n  - d[1,2]\n",
};

START_TEST(plain_yaml_reaches_libyaml_unchanged)
{
	struct config_reader reader = { .path = "" };
	char *yaml = config_text_for_yaml(&reader, plain_yaml[_i], strlen(plain_yaml[_i]));

	ck_assert_int_eq(reader.err, 0);
	ck_assert_str_eq(yaml, plain_yaml[_i]);
	free(yaml);
}
END_TEST

static const struct {
	const char *text, *place, *advice;
} refusals[] = {
	{ "node: a\r\ntrasport: tcp\r\n", ":2: unknown key \"trasport\"", "\"transport\"" },
	{ "timeout: 5\n", ":1: unknown key", "\"peer_timeout_s\"" },
	{ "Node: a\n", ":1: unknown key", "\"node\"" },
	{ "key: /k\n", ":1: unknown key", "\"key_file\"" },
	{ "memory:\n  hugepages: on\n", ":2: unknown key", "\"huge_pages\"" },
	{ "memory:\nbudget: 1G\n", ":2: ", "under \"memory:\"" },
	{ "node: a\n\nnode: b\n", ":3: duplicate key \"node\"", "line 1" },
	{ "peers:\n\ta: b\n", ":2: ", "tab" },
	{ "node: a\r\r\tcpu: 1\r", ":3: ", "indented with a tab" },
	{ "peers:\r\n  a:\r\n  \tb:\r\n", ":3: ", "indented with a tab" },
	{ "{\n\tnode: [a}\n}\n", ":2: ", "brackets" },
	{ "cpu: 1\nrdma: {tos: 1\n\n# end\n", ":2: ", "brackets" },
	{ "cpu: 1\rnode: \xff\r", ":2: ", "UTF-8" },
	{ "peers:\n\xc2\xa0 a: b\n", ":2: ", "no-break space" },
	{ "node:a\n", ":1: ", "space after the colon" },
	{ "cpu: 1\nnode:a\nsocket: /s\n", ":2: ", "key: value" },
	{ "cpu: 1\nnode: \"a\n\n\n", ":2: ", "quotes" },
	{ "cpu: 1\nnode: \xff\n", ":2: ", "UTF-8" },
	{ "- a\n", ":1: ", "not a list" },
	{ "node: [a]\n", ":1: node must be", "not a list" },
	{ "node:\n", ":1: node must be", "not empty" },
	{ "node: a/b\n", ":1: node must be", "letters" },
	{ "node: \"a\\0b\"\n", ":1: ", "control character" },
	{ "memory: 4G\n", ":1: memory needs keys", "budget" },
	{ "metrics: 9471\n", ":1: metrics needs keys", "listen" },
	{ "metrics:\n  listen: login:9471\n", ":2: listen must be", "IP address" },
	{ "metrics:\n  listen: 0\n", ":2: listen must be", "port" },
	{ "transport: ib\n", ":1: ", "auto, rdma or tcp" },
	{ "busy_poll: maybe\n", ":1: ", "true or false" },
	{ "peer_timeout_s: 5m\n", ":1: ", "seconds" },
	{ "peer_timeout_s: -1\n", ":1: ", "seconds" },
	{ "link_inflight: 2\n", ":1: ", "from 64K to 1G" },
	{ "link_inflight: 1,5M\n", ":1: ", "1.5M" },
	{ "memory: {budget: 99999999999999999999999G}\n", ":1: ", "size" },
	{ "rdma: {tos: 256}\n", ":1: ", "0 to 255" },
	{ "cpu: 1.5\n", ":1: ", "whole number" },
	{ "socket: ~/s\n", ":1: ", "plain path" },
	{ "previous_key_file: /k\n", ":1: ", "key_file" },
	{ "node: &n a\nsocket: *n\n", ":2: ", "aliases" },
	{ "node: a\n---\nnode: b\n", ":3: ", "second document" },
	{ "node: [[[[[[[[[[a]]]]]]]]]]\n", ":1: ", "8 levels" },
	{ "limits: {default: {rate: 10Gb/s}}\n", ":1: ", "bytes a second" },
	{ "limits: {default: {weight: 0}}\n", ":1: ", "1 to 1000" },
	{ "limits:\n  users:\n    7: {}\n    007: {}\n", ":4: duplicate", "line 3" },
	{ "listen: 192.0.2.256\n", ":1: ", "address" },
	{ "listen: a:0\n", ":1: ", "address" },
	{ "listen: a:65536\n", ":1: ", "address" },
	{ "listen: [::1]7471\n", ":1: ", "address" },
	{ "peers: a:7471\n", ":1: ", "then \": \" and any address" },
	{ "peers: a; b\n", ":1: ", "not \"a;\"" },
	{ "peers: a,,b\n", ":1: ", "rising range" },
	{ "peers: gpu [1-4]\n", ":1: ", "rising range" },
	{ "peers: a b a\n", ":1: duplicate peer", "line 1" },
	{ "peers:\n  a: 192.0.2.1 192.0.2.2\n", ":2: ", "each of its 1 names" },
	{ "rdma: {traffic_class: 96}\n", ":1: unknown key", "valid key is \"tos\"" },
	{ "rdma: {Traffic-Class: 96}\n", ":1: unknown key", "valid key is \"tos\"" },
	{ "traffic_class: 96\n", ":1: unknown key",
	  "\"tos\", which belongs indented under \"rdma:" },
	{ "rdma.tos: 96\n", ":1: unknown key", "\"tos\", which belongs indented under \"rdma:" },
	{ "metrics_port: 1\n", ":1: unknown key",
	  "\"listen\", which belongs indented under \"metr" },
	{ "hugepage: on\n", ":1: unknown key", "\"huge_pages\", which belongs" },
	{ "port: 7000\n", ":1: unknown key", "valid key is \"listen\"" },
	{ "nodes: [a]\n", ":1: unknown key", "valid key is \"peers\"" },
	{ "hostname: a\n", ":1: unknown key", "valid key is \"node\"" },
	{ "rdma: {hca: mlx5_0}\n", ":1: unknown key", "valid key is \"device\"" },
	{ "memory: {limit: 1G}\n", ":1: unknown key", "valid key is \"budget\"" },
	{ "limits: {default: {bandwidth: 1G}}\n", ":1: unknown key", "valid key is \"rate\"" },
	{ "rdma: {gid_index: 3}\n", ":1: unknown key", "the valid keys here are device, tos" },
	{ "rdma: {mtu: 4096}\n", ":1: unknown key", "the valid keys here are device, tos" },
	{ "peers:\n  a: 10.1\n", ":2: ", "address" },
	{ "peers:\n  g[1-3]:\n  G2:\n", ":3: duplicate peer", "line 2" },
	{ "peers:\n  a:\n  a-b:\n  a.example:\n", ":4: duplicate peer", "line 2" },
	{ "peers:\n  g[3-1]:\n", ":2: ", "rising range" },
	{ "peers:\n  g[1-:\n", ":2: ", "rising range" },
	{ "peers:\n  g[1-999999999][1-999999999]:\n", ":2: ", "16384 peers" },
	{ "peers:\n  g[1-3]: 192.0.2.1\n", ":2: ", "each of its 3 names" },
	{ "peers:\n  g[1-3]: h[1-4]\n", ":2: ", "each of its 3 names" },
};

START_TEST(a_refusal_gives_the_line_and_advice)
{
	const char *text = refusals[_i].text;
	struct settings settings;
	struct cause cause;

	ck_assert_msg(config_parse(text, strlen(text), &settings, &cause) == -EINVAL, "%s", text);
	assert_mentions(&cause, refusals[_i].place);
	assert_mentions(&cause, refusals[_i].advice);
}
END_TEST

START_TEST(the_size_limit_is_exact)
{
	char *text = malloc(CONFIG_MAX_BYTES + 1);
	struct settings settings;
	struct cause cause;

	ck_assert_ptr_nonnull(text);
	memset(text, '#', CONFIG_MAX_BYTES + 1);
	ck_assert_int_eq(config_parse(text, CONFIG_MAX_BYTES + 1, &settings, &cause), -EINVAL);
	assert_mentions(&cause, "1 MiB");
	ck_assert_int_eq(config_parse(text, CONFIG_MAX_BYTES, &settings, &cause), 0);
	settings_fini(&settings);
	free(text);
}
END_TEST

START_TEST(a_user_comes_before_its_first_group)
{
	struct credentials caller = { .uid = 7, .group_count = 2, .groups = { 30, 20 } };
	struct tenant_limits limits;
	struct settings settings;

	parse_ok("limits:\n"
		 "  groups: {7: {weight: 9}, 20: {weight: 2}, 30: {weight: 3}}\n"
		 "  users: {7: {rate: 1.5 MiB/s}}\n"
		 "  default:\n    ports: 12,000\n"
		 "memory: {budget: 1G}\n",
		 &settings);
	settings_limits_for(&settings, &caller, &limits);
	ck_assert_uint_eq(limits.rate_bytes_per_s, 1536 * KIB);
	ck_assert_uint_eq(limits.weight, 1);
	ck_assert_uint_eq(limits.most[RESOURCE_PORTS], 12000);
	ck_assert_uint_eq(limits.most[RESOURCE_MEMORY], 512 * MIB);

	caller.uid = 8;
	settings_limits_for(&settings, &caller, &limits);
	ck_assert_uint_eq(limits.weight, 2);

	caller.group_count = 0;
	settings_limits_for(&settings, &caller, &limits);
	ck_assert_uint_eq(limits.weight, 1);
	ck_assert_uint_eq(limits.rate_bytes_per_s, 0);
	settings_fini(&settings);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, nothing_gives_the_defaults);
	tcase_add_test(tests, every_setting_arrives);
	tcase_add_loop_test(tests, spellings_mean_the_same, 0, array_length(spellings));
	tcase_add_loop_test(tests, utf16_is_read_in_either_byte_order, 0, 2);
	tcase_add_test(tests, bytes_that_are_not_text_are_refused_with_their_line);
	tcase_add_loop_test(tests, plain_yaml_reaches_libyaml_unchanged, 0,
			    array_length(plain_yaml));
	tcase_add_loop_test(tests, a_refusal_gives_the_line_and_advice, 0, array_length(refusals));
	tcase_add_test(tests, the_size_limit_is_exact);
	tcase_add_test(tests, a_user_comes_before_its_first_group);
	add_peer_tests(tests);
	add_file_tests(tests);
}
