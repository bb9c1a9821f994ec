#include "control/admin_clients.h"

#include <errno.h>
#include <inttypes.h>

#include "control/admin_json.h"
#include "control/admin_page.h"
#include "core/channel.h"
#include "core/port.h"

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
	return !list_empty(&client->channels) &&
	       list_first(&client->channels, struct channel, client_node)->saved.layer.role ==
		       ROLE_RELAY;
}

static json_t *describe_pid(const struct client *client)
{
	return !client || keeps_relay(client) ? json_null()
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
		{ "channels", admin_number(client->channel_count) },
		{ "ports", admin_number(client->port_count) },
		{ "port_names", describe_port_names(client) },
		{ "slabs", admin_number(client->pool.slab_count) },
		{ "source_bytes", admin_number(client->pool.bytes[REGION_SOURCE]) },
		{ "receive_bytes", admin_number(client->pool.bytes[REGION_RECEIVE]) },
	};

	return admin_object(fields, array_length(fields));
}

int admin_clients(struct admin_call *call)
{
	struct admin_page page = { .call = call };

	list_for_each(node, &call->setup->core->clients) {
		struct client *client = container_of(node, struct client, node);

		if (admin_may_see(call, client->saved.credentials.uid))
			admin_page_add(&page, client->saved.id, client);
	}
	return admin_page_answer(&page, describe_client);
}

/* ESHUTDOWN is how the layers' ends finish in good order. */
static bool has_failed(const struct channel *channel)
{
	return channel->saved.error && channel->saved.error != ESHUTDOWN;
}

static const char *channel_state_name(const struct channel *channel)
{
	if (has_failed(channel))
		return "failed";
	if (channel_is(channel, CHANNEL_FINISHED))
		return "finished";
	if (!channel_is(channel, CHANNEL_OPEN))
		return "opening";
	if (!channel->role->plain)
		return channel->saved.own_end.write_error ? "closing" : "open";
	if (channel->port)
		return "queued";
	return channel->slot ? "open" : "closing";
}

static const char *other_node(const struct channel *channel)
{
	return link_is_self(channel->link) ? channel->core->settings.node
					   : channel->link->saved.node;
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

static json_t *describe_slow_reader(struct channel *channel, const struct channel_report *report)
{
	const struct client *client = channel->client;
	const struct channel *other = NULL;

	if (report->stalled_on_peer) {
		if (link_is_self(channel->link))
			other = channel_on_wire(channel->link, channel_wire_name(channel));
		return describe_reader(other_node(channel), channel->saved.peer_uid,
				       other ? other->client : NULL);
	}
	if (report->stalled_here && client)
		return describe_reader(channel->core->settings.node, client->saved.credentials.uid,
				       client);
	return json_null();
}

static json_t *describe_reported(struct channel *channel, const struct channel_report *report)
{
	const struct saved_channel *saved = &channel->saved;
	const struct saved_client *client = channel->client ? &channel->client->saved : NULL;
	struct admin_field fields[] = {
		{ "id", admin_number(saved->id) },
		{ "client", client ? admin_number(client->id) : json_null() },
		{ "uid", client ? admin_number(client->credentials.uid) : json_null() },
		{ "pid", describe_pid(channel->client) },
		{ "role", admin_text(channel_is(channel, CHANNEL_OPENER) ? "opener" : "acceptor") },
		{ "kind", admin_text(channel->role->name) },
		{ "port", admin_text(saved->port) },
		{ "node", admin_text(other_node(channel)) },
		{ "peer_uid", admin_number(saved->peer_uid) },
		{ "local", json_boolean(link_is_self(channel->link)) },
		{ "state", admin_text(channel_state_name(channel)) },
		{ "error", admin_text(has_failed(channel) ? strerror((int)saved->error) : NULL) },
		{ "committed_bytes", admin_number(report->committed) },
		{ "delivered_bytes", admin_number(report->delivered) },
		{ "consumed_bytes", admin_number(report->consumed) },
		{ "received_bytes", admin_number(report->received) },
		{ "released_bytes", admin_number(report->released) },
		{ "source_bytes", admin_number(report->source_bytes) },
		{ "receive_bytes", admin_number(report->receive_bytes) },
		{ "stalled", json_boolean(report->stalled_on_peer || report->stalled_here) },
		{ "slow_reader", describe_slow_reader(channel, report) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_channel(const struct admin_item *item)
{
	struct channel_report report = { 0 };

	channel_report(item->object, &report);
	return describe_reported(item->object, &report);
}

static void add_channels(struct admin_page *page, const struct client *client)
{
	list_for_each(node, &client->channels) {
		struct channel *channel = container_of(node, struct channel, client_node);

		admin_page_add(page, channel->saved.id, channel);
	}
}

int admin_channels(struct admin_call *call)
{
	struct core *core = call->setup->core;
	struct admin_page page = { .call = call };

	if (call->privileged) {
		list_for_each(node, &core->channels) {
			struct channel *channel = container_of(node, struct channel, node);

			admin_page_add(&page, channel->saved.id, channel);
		}
	} else {
		list_for_each(node, &core->clients) {
			const struct client *client = container_of(node, struct client, node);

			if (client->saved.credentials.uid == call->uid)
				add_channels(&page, client);
		}
	}
	return admin_page_answer(&page, describe_channel);
}

static int refuse_id(struct admin_call *call, const char *kind)
{
	return cause_set(&call->cause, -ENOENT,
			 "there is no %s %" PRIu64 "; \"ringpostctl %ss\" lists them", kind,
			 call->request.id, kind);
}

int admin_close(struct admin_call *call)
{
	list_for_each(node, &call->setup->core->channels) {
		struct channel *channel = container_of(node, struct channel, node);

		if (channel->saved.id != call->request.id)
			continue;
		log_info(call->setup->host->log, "admin-close",
			 "uid %u closed channel %" PRIu64 " (port %s, node %s)", call->uid,
			 channel->saved.id, channel->saved.port, other_node(channel));
		channel_fail(channel, ECONNRESET);
		call->answer = json_object();
		return 0;
	}
	return refuse_id(call, "channel");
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
	log_info(setup->host->log, "admin-drop",
		 "uid %u dropped client %" PRIu64 " (uid %u, pid %u)", call->uid, client->saved.id,
		 client->saved.credentials.uid, client->saved.credentials.pid);
	setup->drop_client(setup->context, client);
	call->answer = json_object();
	return 0;
}
