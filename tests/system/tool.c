/* ringpostctl and the examples, with real files. */
#include <signal.h>
#include <sys/stat.h>

#include "system/harness/stream.h"

/* Sends @path from a to b, and expects @wanted to be printed. */
static void expect_transfer(struct rig *rig, const char *option, const char *path,
			    const char *wanted, size_t length)
{
	struct command send = { .input_file = path }, recv = { 0 };

	command_start(
		rig, &send,
		ctl_line(rig->a, text(rig, "send %s%s", option, address_of(rig, NULL, "file"))));
	command_start(rig, &recv, ctl_line(rig->b, text(rig, "recv %sfile", option)));
	EXPECT_NUMBER(command_wait(&send), ==, 0);
	EXPECT_NUMBER(command_wait(&recv), ==, 0);
	EXPECT_NUMBER(recv.output_bytes, ==, length);
	EXPECT(!memcmp(recv.output, wanted, length));
}

static void expect_file_to_arrive(struct rig *rig, const char *option, const char *path)
{
	size_t length = 0;
	const char *contents = rig_keep(rig, file_read(path, &length));

	expect_transfer(rig, option, path, contents, length);
}

TEST(lines_arrive_as_they_were, ON_ALL)
{
	static const char odd[] = "first\n\n\r\nzero \0 byte\n\xff\xfe\nlast\n";
	const char *long_line = text(rig, "%0*d\n", (int)sized(rig, 20 * MIB, MIB), 7);

	rig_start(rig, "");
	expect_file_to_arrive(rig, "", "/etc/passwd");
	file_write("odd", odd, sizeof(odd) - 2, 0644);
	expect_transfer(rig, "", "odd", odd, sizeof(odd) - 1);
	file_write("long", long_line, strlen(long_line), 0644);
	expect_file_to_arrive(rig, "", "long");
}

TEST(raw_files_arrive_unchanged, ON_ALL)
{
	const size_t length = sized(rig, 100 * MIB, 4 * MIB) + 13;
	void *data = rig_alloc(rig, length);

	rig_start(rig, "");
	expect_file_to_arrive(rig, "--raw ", "../bin/ringpostd");
	expect_file_to_arrive(rig, "--raw ", "/dev/null");
	pattern_fill(data, length, 1);
	file_write("large", data, length, 0644);
	expect_transfer(rig, "--raw ", "large", data, length);
}

TEST(send_succeeds_only_once_all_is_consumed, ON_ALL)
{
	const char *line = ctl_line(rig->a, text(rig, "send %s", address_of(rig, NULL, "pair")));
	struct command send = { .input_file = "lines" };
	struct pair pair = pair_start(rig);
	struct rp_channel *channel;

	file_write("lines", "one\ntwo\n", 8, 0644);
	command_start(rig, &send, line);
	channel = must_accept(pair.listener);
	EXPECT_OK(next_result(channel, PATIENCE_MS));
	rp_release(channel);
	rp_close(channel);
	EXPECT_NUMBER(command_wait(&send), ==, 1);
	EXPECT(*send.errors);
}

TEST(recv_fails_without_a_clean_end, ON_ALL)
{
	struct command recv = { 0 };
	struct rp_channel *channel;

	rig_start(rig, "");
	command_start(rig, &recv, ctl_line(rig->b, "recv port"));
	channel = open_to(rig, "port");
	EXPECT_OK(rp_send(channel, 0, "hello", 5, PATIENCE_MS));
	EXPECT_OK(rp_flush(channel, RP_CONSUMED, PATIENCE_MS));
	rp_abort(channel);
	EXPECT_NUMBER(command_wait(&recv), ==, 1);
	EXPECT(!strcmp(recv.output, "hello\n") && *recv.errors);
}

TEST(mistakes_get_one_sentence, ON_SHM)
{
	struct command command = { 0 };

	rig_start(rig, "");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "send no-slash"), "no-slash");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "send nowhere/port"), "nowhere");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "send --no-wait a/nobody"),
			       "nobody");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "recv bad/port"), "bad/port");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "ping nowhere"), "nowhere");
	command_expect_refusal(rig, &command, ctl_line(rig->a, "frobnicate"), "frobnicate");
}

TEST(ping_prints_round_trips_or_the_cause, ON_LINKS)
{
	struct command ping = { 0 };
	const char *output;

	daemon_start(rig->a);
	command_expect_refusal(rig, &ping, ctl_line(rig->a, "ping b"), "refused");
	EXPECT_TEXT(text_field(ctl_peer(rig->a, rig->b), "state"), "down");
	daemon_start(rig->b);
	output = ctl(rig->a, "ping b");
	EXPECT_TEXT(output, text(rig, "from b over %s", rig->route->transport));
	EXPECT_TEXT(output, "seq=3");
	EXPECT(!*text_field(ctl_peer(rig->a, rig->b), "error"));
}

TEST(status_and_peers_come_as_tables_and_as_json, ON_TCP)
{
	struct pair pair = pair_start(rig);
	json_t *status = ctl_json(rig->b, NULL, "status");

	pair_exchange(&pair);
	EXPECT(!strcmp(text_field(status, "node"), "b"));
	EXPECT_NUMBER(number_field(status, "pid"), ==, rig->b->pid);
	EXPECT_NUMBER(number_field(status, "ports"), ==, 1);
	EXPECT_NUMBER(number_field(status, "channels"), ==, 1);
	EXPECT_TEXT(ctl(rig->b, "status"), text(rig, "%d", rig->b->pid));
	EXPECT_NUMBER(ctl_rows(rig->a, NULL, "peers"), ==, 1);
	EXPECT_TEXT(ctl(rig->a, "peers"), " up ");
	EXPECT_TEXT(ctl(rig->a, "peers"), " tcp ");
}

TEST(keygen_makes_a_key_that_links_nodes, ON_TCP)
{
	struct command again = { 0 };
	struct stat status;

	must_run(rig, NULL, "ringpostctl keygen first.key");
	must_run(rig, NULL, "ringpostctl keygen second.key");
	EXPECT_SYSCALL(stat("first.key", &status));
	EXPECT_NUMBER(status.st_mode & 0777, ==, 0600);
	rig->a->key = rig_keep(rig, file_read("first.key", NULL));
	EXPECT_NUMBER(file_count("second.key", rig->a->key), ==, 0);
	command_expect_refusal(rig, &again, "ringpostctl keygen first.key", "first.key");
	rig->b->key = rig_keep(rig, file_read("first.key", NULL));
	rig_start(rig, "");
	ctl(rig->a, "ping -c 1 b");
}

TEST(the_examples_echo, ON_ALL)
{
	struct command server = { 0 };

	rig_start(rig, "");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->b->socket, 1));
	command_start(rig, &server, "server echo");
	EXPECT_SYSCALL(setenv("RINGPOST_SOCKET", rig->a->socket, 1));
	for (size_t i = 0; i < 2; i++)
		EXPECT_TEXT(
			must_run(rig, NULL,
				 text(rig, "client %s hello world", address_of(rig, NULL, "echo"))),
			"hello\nworld\n");
	EXPECT_SYSCALL(kill(server.pid, SIGTERM));
	EXPECT_NUMBER(command_wait(&server), ==, 128 + SIGTERM);
	EXPECT(!*server.errors);
}
