/* What ringpostctl shows of links and channels at work: peers in depth, stalls, and top. */
#include "system/harness/flow.h"

static json_t *peer_in_depth(struct rig *rig)
{
	return json_array_get(ctl_json(rig->a, NULL, "peers b"), 0);
}

static size_t count_stalled(const struct daemon *daemon)
{
	json_t *rows = ctl_json(daemon, NULL, "channels");
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		count += json_is_true(field(json_array_get(rows, i), "stalled"));
	return count;
}

TEST(a_link_is_shown_in_depth, ON_LINKS)
{
	bool rdma = rig->route->place == ON_RDMA;
	struct pair pair;
	const char *shown, *device;
	uint32_t count = 0;
	json_t *peer;

	rig_start_supervised(rig, "");
	pair = pair_open(rig);
	FILL_UNTIL(pair.near, count, 1000, count_stalled(rig->a));
	WAIT_UNTIL(number_field(peer_in_depth(rig), "queued_bytes") > 0);
	peer = peer_in_depth(rig);
	device = text_field(peer, "device");
	EXPECT_NUMBER(*device != 0, ==, rdma);
	EXPECT_TEXT(text_field(ctl_json(rig->a, NULL, "status"), "rdma_devices"), device);
	EXPECT_TEXT(text_field(peer, "reason"), rdma ? text(rig, "%s port ", device) : "TCP with");
	EXPECT_NUMBER(number_field(peer, "round_trip_ns"), >, 0);
	EXPECT_NUMBER(number_field(peer, "path_counters.work_requests"), >, 0);
	EXPECT_NUMBER(number_field(peer, "path_counters.completions"), >, 0);
	EXPECT_NUMBER(number_field(peer, "reconnects"), ==, 0);
	EXPECT(!*text_field(peer, "last_error"));

	daemon_kill(rig->b);
	expect_series(pair.far, count, 1000);
	pair_exchange(&pair);
	peer = peer_in_depth(rig);
	EXPECT_NUMBER(number_field(peer, "queued_bytes"), ==, 0);
	EXPECT_NUMBER(number_field(peer, "reconnects"), >=, 1);
	shown = ctl(rig->a, "peers b");
	EXPECT_TEXT(shown, "\nLatest round trip ");
	EXPECT_TEXT(shown, "\nQueued ");
	EXPECT_NUMBER(strstr(shown, "\nDevice ") != NULL, ==, rdma);
	/* An RDMA path may be replaced by the peer's new one before it is seen to fail. */
	if (!rdma)
		EXPECT_TEXT(shown, "\nLast error ");
}

TEST(unread_data_is_no_stall_while_the_sender_has_room, ON_HOST)
{
	struct pair pair;
	uint32_t count = 0;

	rig_start(rig, "");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.window_bytes = MIB),
			      LISTEN_OPTIONS(.window_bytes = MIB));
	send_series(pair.near, 200, 1000);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	EXPECT_NUMBER(count_stalled(rig->a) + count_stalled(rig->b), ==, 0);
	expect_series(pair.far, 200, 1000);

	FILL_UNTIL(pair.near, count, 1000, count_stalled(rig->a) && count_stalled(rig->b));
	expect_series(pair.far, count, 1000);
	WAIT_UNTIL(!count_stalled(rig->a) && !count_stalled(rig->b));
}

static json_t *top(const struct daemon *daemon)
{
	return ctl_json(daemon, NULL, "top -i 0.1");
}

static json_t *first_row(json_t *report, const char *table)
{
	EXPECT_NUMBER(json_array_size(field(report, table)), >, 0);
	return json_array_get(field(report, table), 0);
}

static bool all_send(struct rig *rig, json_t *report)
{
	json_t *channel = find_row(field(report, "channels"), "port", "flow");

	return number_field(channel, "sent_bytes_per_s") +
			       number_field(channel, "received_bytes_per_s") >
		       0 &&
	       number_field(first_row(report, "users"), "sent_bytes_per_s") > 0 &&
	       (rig->a == rig->b ||
		number_field(first_row(report, "peers"), "sent_bytes_per_s") > 0);
}

static bool pair_alone_stalls(json_t *report)
{
	json_t *rows = field(report, "channels"), *row;
	size_t i, stalled = 0;

	json_array_foreach(rows, i, row) {
		if (!json_is_true(field(row, "stalled")))
			continue;
		if (strcmp(text_field(row, "port"), "pair") != 0)
			return false;
		stalled++;
	}
	return stalled;
}

TEST(top_shows_rates_and_puts_stalls_first, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct flow flow = { .length = 1000, .pause_us = 2000 };
	uint32_t count = 0;
	json_t *report;

	flow_start(rig, &flow);
	flow_await_progress(&flow);
	WAIT_UNTIL(all_send(rig, report = top(rig->a)));
	EXPECT_NUMBER(number_field(find_row(field(report, "channels"), "port", "pair"),
				   "sent_bytes_per_s"),
		      ==, 0);

	FILL_UNTIL(pair.near, count, 1000, strstr(ctl(rig->a, "top -i 0.1"), "  STALLED by "));
	FILL_UNTIL(pair.near, count, 1000, pair_alone_stalls(report = top(rig->a)));
	EXPECT(!strcmp(text_field(first_row(report, "channels"), "port"), "pair"));
	EXPECT_TEXT(text_field(first_row(report, "channels"), "slow_reader.node"), rig->b->name);
	EXPECT_NUMBER(number_field(first_row(report, "users"), "stalled_channels"), >, 0);
	if (rig->a != rig->b)
		EXPECT_NUMBER(number_field(first_row(report, "peers"), "stalled_channels"), >, 0);
	flow_finish(&flow);
}

TEST(top_prints_as_many_reports_as_asked_and_no_controls, ON_SHM)
{
	struct command command = { 0 };

	rig_start(rig, "");
	EXPECT_NUMBER(command_run(rig, &command, ctl_line(rig->a, "top -n 3 -i 0.01")), ==, 0);
	EXPECT_NUMBER(file_count(command.output_file, "Node a over"), ==, 3);
	EXPECT(!strchr(command.output, '\033'));
	EXPECT_NUMBER(command_run(rig, &command, ctl_line(rig->a, "top -n 2 -i 0.01 --json")), ==,
		      0);
	EXPECT_NUMBER(file_count(command.output_file, "\n"), ==, 2);
	command_expect_refusal(rig, &command, ctl_line(rig->a, "top -i 0"), "interval");
}
