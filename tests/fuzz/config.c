/* The configuration file. Parsing from memory opens no file and looks up no name. */
#include <ctype.h>

#include "fuzz/fuzz.h"
#include "main/config_file.h"
#include "main/config_tree.h"

void fuzz_make_seeds(const char *directory)
{
	static const char cluster[] = "node: a\n"
				      "socket: /run/ringpost/socket\n"
				      "listen: '[::1]:7471'\n"
				      "transport: auto\n"
				      "key_file: /etc/ringpost/cluster.key\n"
				      "peer_timeout_s: 0.5\n"
				      "link_inflight: 2MiB\n"
				      "rdma: {device: mlx5_0, tos: 96}\n"
				      "peers:\n"
				      "  a: 127.0.0.1:7471\n"
				      "  b.example: 127.0.0.2\n"
				      "  gpu[001-008,12]:\n";
	static const char rewritten[] = "\xef\xbb\xbf# caf\xe9\r\n"
					"listen: :: \t# all\r\n"
					"\t\r"
					"peers: {a: [fe80::1%eth0]:7000, b: 2001:db8::1}";
	static const char one_line[] = "node: a\npeers: login cn[01-04], 192.0.2.[1-2],\n";
	static const char bracketed[] = "peers: [login, cn[01-04] io1,\n {r[1-2]: h[1-2]:7000}]\n";
	static const char synonym[] = "rdma.Traffic-Class: 96\n";
	static const char utf16[] = "\xfe\xff\0n\0o\0d\0e\0:\0 \0z\0\n";

	seed_write(directory, "cluster", cluster, sizeof(cluster) - 1);
	seed_write(directory, "rewritten", rewritten, sizeof(rewritten) - 1);
	seed_write(directory, "one_line", one_line, sizeof(one_line) - 1);
	seed_write(directory, "bracketed", bracketed, sizeof(bracketed) - 1);
	seed_write(directory, "synonym", synonym, sizeof(synonym) - 1);
	seed_write(directory, "utf16", utf16, sizeof(utf16) - 1);
}

static bool names_a_line(const struct cause *cause)
{
	static const char path[] = "configuration:";

	return strncmp(cause->text, path, strlen(path)) == 0 &&
	       isdigit((unsigned char)cause->text[strlen(path)]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct settings settings;
	struct cause cause = { 0 };

	if (config_parse(data, size, &settings, &cause)) {
		expect(cause.text[0] && !strchr(cause.text, '\n'));
		expect(names_a_line(&cause) || size > CONFIG_MAX_BYTES);
		return 0;
	}
	expect(settings.core.node[0] && settings.socket[0] && settings.core.peer_timeout_ns);
	expect(round_up_pow2(settings.core.max_window_bytes) == settings.core.max_window_bytes);
	for (size_t i = 0; i < settings.peer_count; i += 1 + settings.peer_count / 16)
		expect(settings_find_peer(&settings, settings.peers[i].node));
	settings_fini(&settings);
	return 0;
}
