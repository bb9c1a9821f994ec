#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "ctl/rates.h"
#include "ctl/screen.h"
#include "ctl/view.h"

/* The heading, a blank line and the titles for each table, and the cursor's line. */
#define FIXED_LINES 10

static void view_stalls(const json_t *count, char *cell)
{
	if (json_integer_value(count))
		snprintf(cell, VIEW_CELL_BYTES, "%lld STALLED", json_integer_value(count));
}

/* A full ring that still moves has only a reader that is slower than its writer. */
static void view_stall(const json_t *channel, char *cell)
{
	char reader[VIEW_CELL_BYTES];

	if (!json_is_true(json_object_get(channel, "stalled")))
		return;
	view_reader(json_object_get(channel, "slow_reader"), reader);
	snprintf(cell, VIEW_CELL_BYTES, "%s by %.400s",
		 json_is_true(json_object_get(channel, "stuck")) ? "STALLED" : "slowed", reader);
}

#define RATE_COLUMNS                                                                               \
	{ "SENT/S", "sent_bytes_per_s", view_bytes },                                              \
	{                                                                                          \
		"RECEIVED/S", "received_bytes_per_s", view_bytes                                   \
	}

static const struct column peer_columns[] = {
	{ "PEER", "node", view_text },
	{ "STATE", "state", view_text },
	{ "TRANSPORT", "transport", view_text },
	{ "CHANNELS", "channels", view_text },
	RATE_COLUMNS,
	{ "QUEUED", "queued_bytes", view_bytes },
	{ "STALLS", "stuck_channels", view_stalls },
	{ 0 },
};

static const struct column user_columns[] = {
	{ "USER", "uid", view_user },
	{ "CHANNELS", "channels", view_text },
	{ "MEMORY", "memory_bytes", view_bytes },
	RATE_COLUMNS,
	{ "STALLS", "stuck_channels", view_stalls },
	{ 0 },
};

static const struct column process_columns[] = {
	{ "PID", "pid", view_text },
	{ "USER", "uid", view_user },
	{ "CLIENT", "client", view_text },
	{ "STATE", "state", view_text },
	RATE_COLUMNS,
	{ "STALLS", "stuck_channels", view_stalls },
	{ 0 },
};

static bool is_ended_channels(const json_t *channel)
{
	return json_is_null(json_object_get(channel, "id"));
}

static void view_channel(const json_t *channel, char *cell)
{
	if (is_ended_channels(channel))
		snprintf(cell, VIEW_CELL_BYTES, "(ended)");
	else
		view_text(json_object_get(channel, "id"), cell);
}

static size_t count_ends(const json_t *channels)
{
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(channels); i++)
		count += !is_ended_channels(json_array_get(channels, i));
	return count;
}

static const struct column channel_columns[] = {
	{ "CHANNEL", NULL, view_channel }, { "USER", "uid", view_user },
	{ "PID", "pid", view_text },	   { "NODE", "node", view_text },
	{ "PORT", "port", view_text },	   RATE_COLUMNS,
	{ "STALL", NULL, view_stall },	   { 0 },
};

/* Returns how many rows it printed. */
static size_t print_first(const struct column *columns, json_t *rows, size_t most)
{
	while (json_array_size(rows) > most)
		json_array_remove(rows, json_array_size(rows) - 1);
	putchar('\n');
	view_table(columns, rows);
	return json_array_size(rows);
}

static void print_tables(json_t *rates, size_t rows, const char *hint)
{
	json_t *peers = json_object_get(rates, "peers"), *users = json_object_get(rates, "users");
	json_t *channels = json_object_get(rates, "channels");
	char node[VIEW_CELL_BYTES];
	size_t share = max_u64(rows / 5, 1);

	view_text(json_object_get(rates, "node"), node);
	make_plain(node);
	printf("Node %s over %.1f s. Peers: %zu, users: %zu, channel ends: %zu.%s\n", node,
	       json_number_value(json_object_get(rates, "interval_ms")) / 1000,
	       json_array_size(peers), json_array_size(users), count_ends(channels), hint);
	rows -= print_first(peer_columns, peers, share);
	rows -= print_first(user_columns, users, share);
	rows -= print_first(process_columns, json_object_get(rates, "processes"), share);
	print_first(channel_columns, channels, rows);
}

static void print_rates(const struct invocation *invocation, json_t *rates, bool live, bool first)
{
	if (command_option(invocation, "json")) {
		rates_set_ended_apart(rates);
		json_dumpf(rates, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
	} else if (live) {
		print_tables(rates,
			     max_u64((uint64_t)screen_begin(), FIXED_LINES + 4) - FIXED_LINES,
			     " q quits.");
		screen_end();
	} else {
		if (!first)
			putchar('\n');
		print_tables(rates, SIZE_MAX, "");
	}
}

static int watch(const struct invocation *invocation, uint64_t count, int interval_ms, bool live)
{
	struct reading before, after;
	int status = EXIT_SUCCESS;

	if (!reading_take(&before, invocation))
		return EXIT_FAILURE;
	for (uint64_t shown = 0; shown < count && !status; shown++) {
		json_t *rates;

		if (!live)
			poll(NULL, 0, interval_ms);
		else if (!screen_pause(interval_ms))
			break;
		if (!reading_take(&after, invocation)) {
			status = EXIT_FAILURE;
			break;
		}
		rates = rates_between(&before, &after);
		if (rates)
			print_rates(invocation, rates, live, shown == 0);
		status = rates ? fflush(stdout) != 0 : fail("out of memory");
		json_decref(rates);
		reading_fini(&before);
		before = after;
	}
	reading_fini(&before);
	return status;
}

static int run_top(const struct invocation *invocation)
{
	const char *terminal = getenv("TERM");
	bool live = isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0 &&
		    !command_option(invocation, "batch") && !command_option(invocation, "json");
	uint64_t count = live ? UINT64_MAX : 1;
	int interval_ms = 1000;

	if (command_count(invocation, "the count", command_option(invocation, "count"), &count) ||
	    command_seconds(invocation, "the interval", command_option(invocation, "interval"),
			    3600, &interval_ms))
		return EXIT_USAGE;
	if (interval_ms < 10)
		return fail_usage(invocation->command,
				  "the interval must be at least 0.01 seconds");
	/* One write for each picture, so that it does not flicker. */
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
	return watch(invocation, count, interval_ms, live);
}

const struct command command_top = {
	.name = "top",
	.summary = "Watch the rates of peers, users, processes and channels, with stalls marked",
	.details =
		"On a terminal it redraws until q is typed. Otherwise it prints one full report.\n"
		"Admins see every user's channels, and others only their own.",
	.options = { { "count", 'n', "COUNT", "stop after so many reports" },
		     { "interval", 'i', "SECONDS", "the time that each covers (1)" },
		     { "batch", 'b', NULL, "print as if to a file, even on a terminal" },
		     { "json", 0, NULL, "print each report as one line of JSON" } },
	.run = run_top,
};
