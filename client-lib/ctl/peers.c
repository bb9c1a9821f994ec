#include <string.h>

#include "ctl/query.h"
#include "ctl/view.h"

#define PING_TIMEOUT_MS 2000

static void view_note(const json_t *peer, char *cell)
{
	const json_t *error = json_object_get(peer, "error");
	const json_t *note = json_is_string(error) ? error : json_object_get(peer, "reason");

	if (json_is_string(note))
		view_text(note, cell);
}

static void view_each(const struct column *lines, const json_t *peers)
{
	for (size_t i = 0; i < json_array_size(peers); i++) {
		if (i)
			putchar('\n');
		view_details(lines, json_array_get(peers, i));
	}
}

/* A busy link sends no heartbeats, so its round trip may be old. This dials nobody. */
static json_t *with_fresh_round_trip(const struct invocation *invocation, json_t *peers)
{
	const char *state = json_string_value(json_object_get(json_array_get(peers, 0), "state"));
	struct query ping = { .socket = invocation->socket,
			      .command = RP_ADMIN_PING,
			      .node = invocation->operand,
			      .timeout_ms = PING_TIMEOUT_MS };

	if (json_array_size(peers) != 1 || !state || strcmp(state, "up") != 0 || query_try(&ping))
		return peers;
	json_object_set(json_array_get(peers, 0), "round_trip_ns",
			json_object_get(ping.answer, "round_trip_ns"));
	json_decref(ping.answer);
	return peers;
}

static int run_peers(const struct invocation *invocation)
{
	static const struct column columns[] = {
		{ "NODE", "node", view_text },
		{ "ADDRESS", "address", view_text },
		{ "STATE", "state", view_text },
		{ "TRANSPORT", "transport", view_text },
		{ "CHANNELS", "channels", view_text },
		{ "SENT", "counters.sent_bytes", view_bytes },
		{ "RECEIVED", "counters.received_bytes", view_bytes },
		{ "NOTE", NULL, view_note },
		{ 0 },
	};
	static const struct column lines[] = {
		{ "Node", "node", view_text },
		{ "Address", "address", view_text },
		{ "State", "state", view_text },
		{ "Transport", "transport", view_text },
		{ "Device", "device", view_text },
		{ "Path", "reason", view_text },
		{ "Incarnation", "incarnation", view_text },
		{ "Latest round trip", "round_trip_ns", view_nanoseconds },
		{ "Channels", "channels", view_text },
		{ "Queued", "queued_bytes", view_bytes },
		{ "In flight", "inflight_bytes", view_bytes },
		{ "Sent", "counters.sent_bytes", view_bytes },
		{ "Sent inside frames", "counters.copied_bytes", view_bytes },
		{ "Received", "counters.received_bytes", view_bytes },
		{ "Frames sent", "counters.sent_frames", view_text },
		{ "Frames received", "counters.received_frames", view_text },
		{ "Work requests", "path_counters.work_requests", view_text },
		{ "Doorbells", "path_counters.doorbells", view_text },
		{ "Completions", "path_counters.completions", view_text },
		{ "Reconnects", "reconnects", view_text },
		{ "Last error", "last_error", view_text },
		{ 0 },
	};
	json_t *peers = query_list(invocation, RP_ADMIN_PEERS, invocation->operand);

	if (invocation->operand)
		return view_answer(invocation, with_fresh_round_trip(invocation, peers), view_each,
				   lines);
	return view_answer(invocation, peers, view_table, columns);
}

const struct command command_peers = {
	.name = "peers",
	.operand = "[NODE]",
	.summary = "List the other nodes and their links, or show one in depth",
	.details = "A link is idle until something uses it; \"ringpostctl ping NODE\" dials it.",
	.options = { OPTION_JSON },
	.run = run_peers,
};
