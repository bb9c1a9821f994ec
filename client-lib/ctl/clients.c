/* clients and channels: who holds what. */
#include "ctl/query.h"
#include "ctl/view.h"

static double field(const json_t *row, const char *name)
{
	return json_number_value(json_object_get(row, name));
}

static void view_held(const json_t *row, char *cell)
{
	format_bytes(field(row, "source_bytes") + field(row, "receive_bytes"), cell,
		     VIEW_CELL_BYTES);
}

static int run_clients(const struct invocation *invocation)
{
	static const struct column columns[] = {
		{ "ID", "id", view_text },
		{ "USER", "uid", view_user },
		{ "PID", "pid", view_text },
		{ "STATE", "state", view_text },
		{ "CHANNELS", "channels", view_text },
		{ "MEMORY", NULL, view_held },
		{ "SENT", "sent_bytes", view_bytes },
		{ "RECEIVED", "received_bytes", view_bytes },
		{ "PORTS", "ports", view_text },
		{ "PORT-NAMES", "port_names", view_text },
		{ 0 },
	};

	return view_answer(invocation, query_list(invocation, RP_ADMIN_CLIENTS, NULL), view_table,
			   columns);
}

const struct command command_clients = {
	.name = "clients",
	.summary = "List the processes that are connected",
	.details = "Admins see every user's, and others only their own.",
	.options = { OPTION_JSON },
	.run = run_clients,
};

static void view_unread(const json_t *channel, char *cell)
{
	format_bytes(field(channel, "received_bytes") - field(channel, "released_bytes"), cell,
		     VIEW_CELL_BYTES);
}

static int run_channels(const struct invocation *invocation)
{
	static const struct column columns[] = {
		{ "ID", "id", view_text },
		{ "USER", "uid", view_user },
		{ "PID", "pid", view_text },
		{ "KIND", "kind", view_text },
		{ "ROLE", "role", view_text },
		{ "NODE", "node", view_text },
		{ "PORT", "port", view_text },
		{ "STATE", "state", view_text },
		{ "SENT", "committed_bytes", view_bytes },
		{ "RECEIVED", "received_bytes", view_bytes },
		{ "UNREAD", NULL, view_unread },
		{ "MEMORY", NULL, view_held },
		{ "SLOW-READER", "slow_reader", view_reader },
		{ 0 },
	};

	return view_answer(invocation, query_list(invocation, RP_ADMIN_CHANNELS, NULL), view_table,
			   columns);
}

const struct command command_channels = {
	.name = "channels",
	.summary = "List the channel ends on this node, and who holds up a stalled one",
	.details = "Admins see every user's, and others only their own. NODE is the other end's.",
	.options = { OPTION_JSON },
	.run = run_channels,
};
