#include "control/admin_clients.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "control/admin_json.h"
#include "control/admin_page.h"
#include "core/channel/channel_handle.h"
#include "core/channel/report.h"

#define PORT_NAMES_SHOWN 16

static json_t *describe_port_names(const struct client *client)
{
	json_t *names = json_array();

	list_for_each(node, &client->ports) {
		const struct port *port = container_of(node, struct port, node);

		if (json_array_size(names) == PORT_NAMES_SHOWN)
			break;
		json_array_append_new(names, admin_text(port->saved.name));
	}
	return names;
}

/* The daemon makes such a client itself, to hold a relay's ring where no subscriber can reach. */
static bool keeps_relay(const struct client *client)
{
	return !list_empty(&client->handles) &&
	       list_first(&client->handles, struct handle, client_node)->type->kind == KIND_RELAY;
}

static json_t *describe_pid(const struct client *client)
{
	return !client || !client->saved.credentials.pid
		       ? json_null()
		       : admin_number(client->saved.credentials.pid);
}

static const char *client_state_name(const struct client *client)
{
	if (keeps_relay(client))
		return "relay";
	return client->saved.gone ? "gone" : "connected";
}

static json_t *describe_client(const struct admin_item *item)
{
	const struct client *client = item->object;
	struct admin_field fields[] = {
		{ "id", admin_number(client->saved.id) },
		{ "uid", admin_number(client->saved.credentials.uid) },
		{ "pid", describe_pid(client) },
		{ "state", admin_text(client_state_name(client)) },
		{ "channels", admin_number(client->handle_count) },
		{ "ports", admin_number(client->port_count) },
		{ "port_names", describe_port_names(client) },
		{ "requests", admin_number(client->request_count) },
		{ "sent_bytes", admin_number(client->traffic ? client->traffic->sent_bytes : 0) },
		{ "received_bytes",
		  admin_number(client->traffic ? client->traffic->received_bytes : 0) },
		{ "slabs", admin_number(client->pool.slab_count) },
		{ "source_bytes", admin_number(client->pool.bytes[REGION_SOURCE]) },
		{ "receive_bytes", admin_number(client->pool.bytes[REGION_RECEIVE]) },
	};

	return admin_object(fields, array_length(fields));
}

static struct admin_item client_after(const struct admin_call *call, uint64_t key)
{
	struct core *core = call->setup->core;
	struct tree_entry *entry =
		admin_seek(call, &core->clients_by_id, &core->clients_by_user, key);
	struct client *client;

	if (!entry)
		return (struct admin_item){ 0 };
	client = call->privileged ? container_of(entry, struct client, by_id)
				  : container_of(entry, struct client, by_user);
	return (struct admin_item){ client->saved.id, client };
}

int admin_clients(struct admin_call *call)
{
	static const struct admin_listing clients = { client_after, describe_client };

	return admin_page_write(call, &clients);
}

/* ESHUTDOWN is how the services' handles end in good order. */
static bool has_failed(const struct handle_report *report)
{
	return report->error && report->error != ESHUTDOWN;
}

static const char *state_name(const struct handle_report *report)
{
	static const char *const names[] = { [HANDLE_OPENING] = "opening",
					     [HANDLE_QUEUED] = "queued",
					     [HANDLE_OPEN] = "open",
					     [HANDLE_CLOSING] = "closing",
					     [HANDLE_STOPPED] = "finished" };

	return has_failed(report) ? "failed" : names[report->phase];
}

static json_t *describe_error(const struct handle_report *report)
{
	const struct rp_limit_text *limit = rp_limit_text(report->limit);
	char text[RP_CAUSE_BYTES];

	if (report->error != EDQUOT)
		return admin_text(has_failed(report) ? strerror((int)report->error) : NULL);
	snprintf(text, sizeof(text), "%s is used up", limit ? limit->name : "a limit");
	return admin_text(text);
}

/* @client is NULL for a reader on another node. */
static json_t *describe_reader(const char *node, uint32_t uid, const struct client *client)
{
	struct admin_field fields[] = {
		{ "node", admin_text(node) },
		{ "uid", admin_number(uid) },
		{ "pid", describe_pid(client) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_slow_reader(const struct handle *handle, const struct handle_report *report)
{
	const struct client *client = handle->client;

	if (report->stalled_on_peer)
		return describe_reader(report->node, report->peer_uid, report->peer_client);
	if (report->stalled_here && client)
		return describe_reader(handle->core->settings.node, client->saved.credentials.uid,
				       client);
	return json_null();
}

static json_t *describe_reported(const struct handle *handle, const struct handle_report *report)
{
	const struct saved_client *client = handle->client ? &handle->client->saved : NULL;
	struct admin_field fields[] = {
		{ "id", admin_number(handle->saved.id) },
		{ "client", client ? admin_number(client->id) : json_null() },
		{ "uid", client ? admin_number(client->credentials.uid) : json_null() },
		{ "pid", describe_pid(handle->client) },
		{ "role", admin_text(report->opener ? "opener" : "acceptor") },
		{ "kind", admin_text(handle->type->name) },
		{ "port", admin_text(report->port) },
		{ "node", admin_text(report->node) },
		{ "peer_uid", admin_number(report->peer_uid) },
		{ "local", json_boolean(report->local) },
		{ "state", admin_text(state_name(report)) },
		{ "error", describe_error(report) },
		{ "committed_bytes", admin_number(report->committed) },
		{ "sent_bytes", admin_number(report->sent) },
		{ "delivered_bytes", admin_number(report->delivered) },
		{ "consumed_bytes", admin_number(report->consumed) },
		{ "received_bytes", admin_number(report->received) },
		{ "released_bytes", admin_number(report->released) },
		{ "source_bytes", admin_number(report->source_bytes) },
		{ "receive_bytes", admin_number(report->receive_bytes) },
		{ "stalled", json_boolean(report->stalled_on_peer || report->stalled_here) },
		{ "slow_reader", describe_slow_reader(handle, report) },
	};

	return admin_object(fields, array_length(fields));
}

/* To admins, every handle is a channel of some kind. */
static json_t *describe_channel(const struct admin_item *item)
{
	struct handle_report report;

	handle_report(item->object, &report);
	return describe_reported(item->object, &report);
}

static struct admin_item channel_after(const struct admin_call *call, uint64_t key)
{
	struct core *core = call->setup->core;
	struct tree_entry *entry =
		admin_seek(call, &core->handles_by_id, &core->handles_by_user, key);
	struct handle *handle;

	if (!entry)
		return (struct admin_item){ 0 };
	handle = call->privileged ? container_of(entry, struct handle, by_id)
				  : container_of(entry, struct handle, by_user);
	return (struct admin_item){ handle->saved.id, handle };
}

int admin_channels(struct admin_call *call)
{
	static const struct admin_listing channels = { channel_after, describe_channel };

	return admin_page_write(call, &channels);
}

static int refuse_id(struct admin_call *call, const char *kind)
{
	return cause_set(&call->cause, -ENOENT,
			 "there is no %s %" PRIu64 "; \"ringpostctl %ss\" lists them", kind,
			 call->request.id, kind);
}

int admin_close(struct admin_call *call)
{
	struct handle *handle = handle_find(call->setup->core, call->request.id);
	struct handle_report report;

	if (!handle)
		return refuse_id(call, "channel");
	handle_report(handle, &report);
	log_info(call->setup->host->log, "admin-close",
		 "uid %u closed channel %" PRIu64 " (port %s, node %s)", call->uid,
		 handle->saved.id, report.port, report.node);
	handle_reset(handle);
	call->answer = json_object();
	return 0;
}

int admin_drop(struct admin_call *call)
{
	const struct admin_setup *setup = call->setup;
	struct client *client = client_find(setup->core, call->request.id);

	if (!client)
		return refuse_id(call, "client");
	if (client->saved.gone)
		return cause_set(
			&call->cause, -EALREADY,
			"that client has gone, and stays only to deliver what it sent; close its channels to discard that");
	log_info(setup->host->log, "admin-drop", "uid %u dropped client %" PRIu64 " (uid %u, %s)",
		 call->uid, client->saved.id, client->saved.credentials.uid,
		 process_name(&client->saved.credentials).text);
	setup->drop_client(setup->context, client);
	call->answer = json_object();
	return 0;
}
