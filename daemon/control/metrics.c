#include "control/metrics.h"

#include <errno.h>
#include <event2/buffer.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "control/admin_json.h"
#include "control/admin_page.h"
#include "control/admin_peers.h"
#include "control/admin_status.h"
#include "core/link/link.h"

/* Even if JSON doubles it, a page and one more line fit in a reply. */
#define PAGE_BYTES (32 * KIB)
#define PAGE_REPORTS ADMIN_PAGE_ITEMS
/* A cursor holds a family's place in the table, above the key of the last series written. */
#define KEY_BITS 56

enum subject {
	OF_NODE,
	OF_MEMORY,
	OF_PEER,
	OF_USER
};

/* One metric, and the field of ringpostctl's JSON that it repeats. A null gives no series. */
struct family {
	enum subject subject;
	const char *name; /* that of a counter ends in "_total", and of a time in "_seconds" */
	const char *field, *help;
	const char *label; /* if set, the value is 1, and @field is text for a label of this name */
	const char *equals; /* if set, the value says whether @field has this text */
};

#define NUMBER(subject, name, field, help)                                                         \
	{                                                                                          \
		subject, name, field, help, NULL, NULL                                             \
	}

static const struct family families[] = {
	{ OF_NODE, "build_info", "version", "The daemon's version.", "version", NULL },
	{ OF_NODE, "node_info", "node", "This node's name.", "node", NULL },
	{ OF_NODE, "rdma_info", "rdma_devices", "The RDMA devices in use.", "devices", NULL },
	NUMBER(OF_NODE, "uptime_seconds", "uptime_s", "How long this process has served."),
	NUMBER(OF_NODE, "peers", "peers", "Other nodes in the configuration."),
	NUMBER(OF_NODE, "links_up", "links_up", "Links that have a path."),
	NUMBER(OF_NODE, "clients", "clients", "Connected processes."),
	NUMBER(OF_NODE, "ports", "ports", "Listeners."),
	NUMBER(OF_NODE, "channels", "channels", "Channel ends on this node."),
	NUMBER(OF_NODE, "users", "tenants", "Users that hold anything."),
	NUMBER(OF_NODE, "channels_opened_total", "counters.channels_opened", "Channels opened."),
	NUMBER(OF_NODE, "quota_refusals_total", "counters.quota_refusals",
	       "Requests refused for any limit."),
	NUMBER(OF_NODE, "memlock_refusals_total", "counters.memlock_refusals",
	       "Requests refused for the memlock limit."),
	NUMBER(OF_NODE, "violations_total", "counters.violations",
	       "Times that a client or a peer broke the protocol."),
	NUMBER(OF_NODE, "rings_grown_total", "counters.rings_grown", "Times that a ring grew."),
	NUMBER(OF_NODE, "rings_shrunk_total", "counters.rings_shrunk", "Times that a ring shrank."),

	NUMBER(OF_MEMORY, "memory_budget_bytes", "budget_bytes", "The budget for channel memory."),
	NUMBER(OF_MEMORY, "memory_used_bytes", "used_bytes", "Memory charged to the budget."),
	NUMBER(OF_MEMORY, "memory_elastic_bytes", "elastic_bytes", "What rings have grown by."),
	NUMBER(OF_MEMORY, "memory_pinned_bytes", "pinned_bytes",
	       "Channel memory registered with a device."),
	NUMBER(OF_MEMORY, "memory_pin_limit_bytes", "pin_limit_bytes",
	       "The most that the memlock limit lets channels pin."),
	NUMBER(OF_MEMORY, "rdma_regions", "regions", "Registered memory regions."),
	NUMBER(OF_MEMORY, "rdma_queue_pairs", "queue_pairs", "Queue pairs."),

	{ OF_PEER, "peer_up", "state", "Whether the link has a path.", NULL, "up" },
	{ OF_PEER, "peer_down", "state", "Whether the link has failed, and is not just unused.",
	  NULL, "down" },
	{ OF_PEER, "peer_rdma", "transport", "Whether the latest path was RDMA.", NULL, "rdma" },
	NUMBER(OF_PEER, "peer_round_trip_seconds", "round_trip_ns", "The latest round trip."),
	NUMBER(OF_PEER, "peer_channels", "channels", "Channels on the link."),
	NUMBER(OF_PEER, "peer_queued_bytes", "queued_bytes", "Written by apps and not yet sent."),
	NUMBER(OF_PEER, "peer_inflight_bytes", "inflight_bytes", "Sent and not yet acknowledged."),
	NUMBER(OF_PEER, "peer_sent_bytes_total", "counters.sent_bytes", "Stream bytes sent."),
	NUMBER(OF_PEER, "peer_received_bytes_total", "counters.received_bytes",
	       "Stream bytes received."),
	NUMBER(OF_PEER, "peer_reconnects_total", "reconnects", "Paths after the first."),

	NUMBER(OF_USER, "user_memory_bytes", "memory_bytes", "The user's channel memory."),
	NUMBER(OF_USER, "user_memory_limit_bytes", "limits.memory_bytes", "The limit on that."),
	NUMBER(OF_USER, "user_channels", "channels", "The user's channel ends."),
	NUMBER(OF_USER, "user_clients", "clients", "The user's connections."),
	NUMBER(OF_USER, "user_sent_bytes_total", "sent_bytes", "Stream bytes sent over links."),
	NUMBER(OF_USER, "user_received_bytes_total", "received_bytes",
	       "Stream bytes received over links."),
};

struct writer {
	struct admin_call *call;
	struct evbuffer *text;
	size_t bytes, described;
	bool failed;
	json_t *reports[OF_PEER]; /* made when first needed */
};

__attribute__((format(printf, 2, 3))) static void put(struct writer *writer, const char *format,
						      ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = evbuffer_add_vprintf(writer->text, format, arguments);
	va_end(arguments);
	if (length < 0)
		writer->failed = true;
	else
		writer->bytes += (size_t)length;
}

/* admin_text() has left printable ASCII only. */
static void put_label(struct writer *writer, const char *name, const char *value)
{
	char escaped[2 * RP_CAUSE_BYTES];
	size_t length = 0;

	for (; value && *value && length + 2 < sizeof(escaped); value++) {
		if (*value == '"' || *value == '\\')
			escaped[length++] = '\\';
		escaped[length++] = *value;
	}
	put(writer, "{%s=\"%.*s\"}", name, (int)length, escaped);
}

static bool ends_with(const char *text, const char *end)
{
	size_t length = strlen(text);

	return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static const json_t *field_of(const json_t *report, const char *field)
{
	const char *dot = strchr(field, '.');
	char outer[32];

	if (!dot)
		return json_object_get(report, field);
	snprintf(outer, sizeof(outer), "%.*s", (int)(dot - field), field);
	return json_object_get(json_object_get(report, outer), dot + 1);
}

static void put_series(struct writer *writer, const struct family *family, const json_t *report,
		       bool *has_header)
{
	const json_t *value = field_of(report, family->field);
	uint64_t number = (uint64_t)json_integer_value(value);

	writer->failed |= !value;
	if (!value || json_is_null(value))
		return;
	if (!*has_header)
		put(writer, "# HELP ringpost_%s %s\n# TYPE ringpost_%s %s\n", family->name,
		    family->help, family->name,
		    ends_with(family->name, "_total") ? "counter" : "gauge");
	*has_header = true;

	put(writer, "ringpost_%s", family->name);
	if (family->label)
		put_label(writer, family->label, json_string_value(value));
	else if (family->subject == OF_PEER)
		put_label(writer, "peer", json_string_value(json_object_get(report, "node")));
	else if (family->subject == OF_USER)
		put(writer, "{uid=\"%lld\"}", json_integer_value(json_object_get(report, "uid")));

	if (family->label || family->equals)
		put(writer, " %d\n",
		    family->label || strcmp(json_string_value(value), family->equals) == 0);
	else if (ends_with(family->field, "_ns"))
		put(writer, " %" PRIu64 ".%09" PRIu64 "\n", number / NS_PER_S, number % NS_PER_S);
	else
		put(writer, " %" PRIu64 "\n", number);
}

static void put_single(struct writer *writer, const struct family *family)
{
	json_t **report = &writer->reports[family->subject];
	struct admin_call call = *writer->call;
	bool has_header = false;

	if (!*report) {
		(family->subject == OF_NODE ? admin_status : admin_memory)(&call);
		*report = call.answer;
	}
	put_series(writer, family, *report, &has_header);
}

static void add_subjects(struct admin_page *page, enum subject subject)
{
	const struct core *core = page->call->setup->core;

	if (subject == OF_USER) {
		admin_add_tenants(page);
		return;
	}
	list_for_each(node, &core->links) {
		struct link *link = container_of(node, struct link, node);

		admin_page_add(page, link->saved.id, link);
	}
}

/*
 * Writes some of the series after @key, and returns the key to go on from, or 0 after the last.
 * It stops only behind a series, so a key other than 0 means that the family has its heading.
 */
static uint64_t put_several(struct writer *writer, const struct family *family, uint64_t key)
{
	struct admin_call call = *writer->call;
	struct admin_page page = { .call = &call };
	bool has_header = key != 0, with_queue = strcmp(family->field, "queued_bytes") == 0;

	do {
		call.request.id = key;
		page.count = 0;
		page.more = false;
		add_subjects(&page, family->subject);
		for (size_t i = 0; i < page.count; i++) {
			const struct admin_item *item = &page.items[i];
			json_t *report = family->subject == OF_USER
						 ? admin_describe_tenant(item)
						 : admin_describe_link(item->object, with_queue);

			put_series(writer, family, report, &has_header);
			json_decref(report);
			key = item->key;
			if (has_header &&
			    (writer->bytes >= PAGE_BYTES || ++writer->described >= PAGE_REPORTS))
				return key;
		}
	} while (page.more);
	return 0;
}

int metrics_page(struct admin_call *call, struct evbuffer *text)
{
	struct writer writer = { .call = call, .text = text };
	uint64_t place = call->request.id >> KEY_BITS;
	uint64_t key = call->request.id - (place << KEY_BITS);

	call->next = 0;
	for (; place < array_length(families) && !call->next; place++, key = 0) {
		if (families[place].subject < OF_PEER)
			put_single(&writer, &families[place]);
		else if ((key = put_several(&writer, &families[place], key)))
			call->next = place << KEY_BITS | key;
	}
	for (size_t i = 0; i < array_length(writer.reports); i++)
		json_decref(writer.reports[i]);
	return writer.failed ? cause_set(&call->cause, -ENOMEM, "the daemon is out of memory") : 0;
}

int admin_metrics(struct admin_call *call)
{
	struct evbuffer *text = evbuffer_new();
	int err;

	if (!text)
		return cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
	err = metrics_page(call, text);
	if (!err && evbuffer_add(text, "", 1) == 0)
		call->answer = json_pack("{ss}", "text", evbuffer_pullup(text, -1));
	evbuffer_free(text);
	return err;
}
