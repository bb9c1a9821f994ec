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
#include "control/admin_traffic.h"

/* A cursor holds a family's place in the table, above the key of the last series written. */
#define KEY_BITS 56
#define KEY_MASK ((UINT64_C(1) << KEY_BITS) - 1)

enum subject {
	OF_NODE,
	OF_MEMORY,
	OF_PEER,
	OF_USER,
	OF_TRAFFIC /* of a user, who may have left */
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
	NUMBER(OF_USER, "user_scope_bytes", "scope_bytes", "Of that, what remembers ended scopes."),
	NUMBER(OF_USER, "user_channels", "channels", "The user's channel ends."),
	NUMBER(OF_USER, "user_clients", "clients", "The user's connections."),
	NUMBER(OF_TRAFFIC, "user_sent_bytes_total", "sent_bytes", "Stream bytes sent over links."),
	NUMBER(OF_TRAFFIC, "user_received_bytes_total", "received_bytes",
	       "Stream bytes received over links."),
};

struct writer {
	struct admin_call *call;
	struct evbuffer *text;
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
	writer->failed |= length < 0;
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

static void put_series(struct writer *writer, const struct family *family, const json_t *report)
{
	const json_t *value = field_of(report, family->field);
	uint64_t number = (uint64_t)json_integer_value(value);

	writer->failed |= !value;
	if (!value || json_is_null(value))
		return;
	if (!writer->call->has_heading)
		put(writer, "# HELP ringpost_%s %s\n# TYPE ringpost_%s %s\n", family->name,
		    family->help, family->name,
		    ends_with(family->name, "_total") ? "counter" : "gauge");
	writer->call->has_heading = true;

	put(writer, "ringpost_%s", family->name);
	if (family->label)
		put_label(writer, family->label, json_string_value(value));
	else if (family->subject == OF_PEER)
		put_label(writer, "peer", json_string_value(json_object_get(report, "node")));
	else if (family->subject == OF_USER || family->subject == OF_TRAFFIC)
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

	if (!*report) {
		(family->subject == OF_NODE ? admin_status : admin_memory)(&call);
		*report = call.answer;
	}
	put_series(writer, family, *report);
}

/* Writes the family's series after @key. Returns the key of that, or 0 if there was none left. */
static uint64_t put_next(struct writer *writer, const struct family *family, uint64_t key)
{
	static const struct admin_listing *const listings[] = {
		[OF_PEER] = &admin_link_listing,
		[OF_USER] = &admin_tenant_listing,
		[OF_TRAFFIC] = &admin_user_traffic_listing,
	};
	const struct admin_listing *listing = listings[family->subject];
	struct admin_item item = listing->after(writer->call, key);
	json_t *report;

	if (!item.key)
		return 0;
	report = listing->describe(&item);
	put_series(writer, family, report);
	json_decref(report);
	return item.key;
}

int metrics_write(struct admin_call *call, struct evbuffer *text)
{
	struct writer writer = { .call = call, .text = text };
	struct admin_piece piece = admin_piece_begin();
	uint64_t place = call->next >> KEY_BITS, key = call->next & KEY_MASK;

	while (place < array_length(families)) {
		if (families[place].subject < OF_PEER) {
			put_single(&writer, &families[place]);
			key = 0;
		} else {
			key = put_next(&writer, &families[place], key);
		}
		if (!key) {
			place++;
			call->has_heading = false;
		}
		piece.items++;
		if (admin_piece_is_full(&piece))
			break;
	}
	for (size_t i = 0; i < array_length(writer.reports); i++)
		json_decref(writer.reports[i]);
	if (writer.failed)
		return cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
	call->next = place < array_length(families) ? place << KEY_BITS | key : 0;
	return call->next ? -EINPROGRESS : 0;
}

/* Adds @text to the JSON string that the page ends in. */
static int extend_string(struct admin_call *call, struct evbuffer *text)
{
	size_t length = evbuffer_get_length(text);
	char *joint = call->page + call->page_bytes - 1;
	int err;

	if (!length)
		return 0;
	err = admin_page_put_value(call,
				   json_stringn_nocheck((char *)evbuffer_pullup(text, -1), length));
	if (err)
		return err;
	/* Takes out the quote that ended the string, and the one that starts the addition. */
	call->page_bytes -= 2;
	memmove(joint, joint + 2, (size_t)(call->page + call->page_bytes - joint));
	return 0;
}

/* A page ends only where a key other than 0 tells the next that the family has its heading. */
static bool page_may_end(const struct admin_call *call)
{
	return call->page_bytes >= ADMIN_PAGE_BYTES &&
	       (call->has_heading || !(call->next & KEY_MASK));
}

int admin_metrics(struct admin_call *call)
{
	struct evbuffer *text = evbuffer_new();
	int err;

	if (!text)
		return cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
	if (!call->page_bytes) {
		admin_page_put(call, "{\"text\":\"\"");
		call->next = call->request.id;
		call->has_heading = call->next & KEY_MASK;
	}
	err = metrics_write(call, text);
	if (!err || err == -EINPROGRESS)
		err = extend_string(call, text);
	evbuffer_free(text);
	if (err)
		return err;
	if (call->next && !page_may_end(call))
		return -EINPROGRESS;
	admin_page_put(call, "}");
	return 0;
}
