/* status and memory: the node as a whole. */
#include "ctl/query.h"
#include "ctl/view.h"

static void view_uptime(const json_t *value, char *cell)
{
	long long seconds = json_integer_value(value);

	snprintf(cell, VIEW_CELL_BYTES, "%lldd %02lld:%02lld:%02lld", seconds / 86400,
		 seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

static void view_status(const struct column *lines, const json_t *status)
{
	json_t *warnings = json_object_get(status, "warnings"), *warning;
	const char *name;

	view_details(lines, status);
	json_object_foreach(warnings, name, warning) {
		char line[2 * RP_CAUSE_BYTES];

		snprintf(line, sizeof(line), "%s: %s", name,
			 json_is_string(warning) ? json_string_value(warning) : "");
		make_plain(line);
		printf("\nWarning: %s\n", line);
	}
}

static int run_status(const struct invocation *invocation)
{
	static const struct column lines[] = {
		{ "Node", "node", view_text },
		{ "Version", "version", view_text },
		{ "Process", "pid", view_text },
		{ "Uptime", "uptime_s", view_uptime },
		{ "Incarnation", "incarnation", view_text },
		{ "Supervisor", "supervisor", view_text },
		{ "Membarrier", "membarrier", view_text },
		{ "Configuration", "config", view_text },
		{ "Socket", "socket", view_text },
		{ "Listens on", "listen", view_text },
		{ "Transport", "transport", view_text },
		{ "RDMA devices", "rdma_devices", view_text },
		{ "No RDMA", "rdma_error", view_text },
		{ "Metrics on", "metrics", view_text },
		{ "No metrics", "metrics_error", view_text },
		{ "Peers", "peers", view_text },
		{ "Links up", "links_up", view_text },
		{ "Clients", "clients", view_text },
		{ "Ports", "ports", view_text },
		{ "Channel ends", "channels", view_text },
		{ "Memory used", "memory_used_bytes", view_bytes },
		{ "Memory budget", "memory_budget_bytes", view_bytes },
		{ "Budget from", "memory_budget_source", view_text },
		{ "Cgroup limit", "cgroup_limit_bytes", view_bytes },
		{ "Huge pages", "huge_pages", view_text },
		{ "Quota refusals", "counters.quota_refusals", view_text },
		{ "Violations", "counters.violations", view_text },
		{ 0 },
	};

	return view_answer(invocation, query_object(invocation, RP_ADMIN_STATUS, 0), view_status,
			   lines);
}

const struct command command_status = {
	.name = "status",
	.summary = "Show the daemon, and what it holds",
	.options = { OPTION_JSON },
	.run = run_status,
};

static void view_memory(const struct column *lines, const json_t *memory)
{
	static const struct column columns[] = {
		{ "USER", "uid", view_user },
		{ "MEMORY", "memory_bytes", view_bytes },
		{ "ELASTIC", "elastic_bytes", view_bytes },
		{ "SCOPES", "scope_bytes", view_bytes },
		{ "LIMIT", "limits.memory_bytes", view_bytes },
		{ "CLIENTS", "clients", view_text },
		{ "PORTS", "ports", view_text },
		{ "CHANNELS", "channels", view_text },
		{ "WEIGHT", "limits.weight", view_text },
		{ "CAP/S", "limits.rate_bytes_per_s", view_bytes },
		{ "SENT", "sent_bytes", view_bytes },
		{ "RECEIVED", "received_bytes", view_bytes },
		{ 0 },
	};

	view_details(lines, memory);
	putchar('\n');
	view_table(columns, json_object_get(memory, "tenants"));
}

static int run_memory(const struct invocation *invocation)
{
	static const struct column lines[] = {
		{ "Budget", "budget_bytes", view_bytes },
		{ "Used", "used_bytes", view_bytes },
		{ "Elastic", "elastic_bytes", view_bytes },
		{ "Slabs", "slabs", view_text },
		{ "Pinned", "pinned_bytes", view_bytes },
		{ "Pin limit", "pin_limit_bytes", view_bytes },
		{ "Pinned for links", "link_bytes", view_bytes },
		{ "Regions", "regions", view_text },
		{ "Protection domains", "domains", view_text },
		{ "Queue pairs", "queue_pairs", view_text },
		{ 0 },
	};
	json_t *memory = query_object(invocation, RP_ADMIN_MEMORY, 0);

	if (memory && json_object_set_new(memory, "tenants",
					  query_list(invocation, RP_ADMIN_TENANTS, NULL)) != 0) {
		json_decref(memory);
		memory = NULL;
	}
	return view_answer(invocation, memory, view_memory, lines);
}

const struct command command_memory = {
	.name = "memory",
	.summary = "Show the memory budget, what is pinned, and each user's share",
	.details = "Admins see every user, and others only themselves.",
	.options = { OPTION_JSON },
	.run = run_memory,
};
