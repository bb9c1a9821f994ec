#include "control/serve.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "control/socket.h"
#include "core/request.h"
#include "engine/locals.h"
#include "store/descriptor.h"

struct answer {
	struct rp_reply reply;
	struct cause cause;
	int fds[DESCRIPTORS_PER_PACKET];
	size_t fd_count;
	int app_wake_fd; /* the one among @fds that is not borrowed, or -1 */
};

static void answer_who(struct answer *answer, uint32_t uid, const char *node)
{
	answer->reply.uid = uid;
	snprintf(answer->reply.node, sizeof(answer->reply.node), "%s", node);
}

static int serve_hello(struct app *app, const struct rp_request *request, struct answer *answer)
{
	int err = app_hello(app, request->flags & RP_REQUEST_FENCED, &answer->app_wake_fd,
			    &answer->cause);

	if (err)
		return err;
	answer->fds[answer->fd_count++] = app->arena.fd;
	answer->fds[answer->fd_count++] = answer->app_wake_fd;
	answer_who(answer, app->credentials.uid, app->client->core->settings.node);
	return 0;
}

/* Returns the name under which the core knows the node @name, or NULL and the remedy. */
static const char *resolve_node(const struct control_setup *setup, const char *name,
				struct cause *cause)
{
	const char *own = setup->core->settings.node;
	const struct peer_setting *peer;
	const struct link *link;

	if (!strcmp(name, ".") || settings_same_node(name, own))
		return own;
	if (!setup->settings->key_count) {
		cause_set(
			cause, -ENXIO,
			"node %.64s is out of reach, because the daemon on %.64s has no cluster key; make one with `ringpostctl keygen`, and set key_file and peers",
			name, own);
		return NULL;
	}
	peer = settings_find_peer(setup->settings, name);
	if (peer)
		return peer->node;
	link = link_find(setup->core, name);
	if (link)
		return link->saved.node;
	cause_set(
		cause, -ENXIO,
		"there is no node %.64s; check the name, or add it to peers in the configuration of %.64s",
		name, own);
	return NULL;
}

static void answer_channel(struct answer *answer, const struct channel *channel)
{
	answer_who(answer, channel->saved.peer_uid,
		   link_is_self(channel->link) ? channel->core->settings.node
					       : channel->link->saved.node);
	if (channel->local)
		answer->fds[answer->fd_count++] = ((struct local *)channel->local->file)->fd;
}

static int serve_open(struct app *app, const struct rp_request *request, struct answer *answer)
{
	const struct quota *quotas = app->client->tenant->quotas;
	struct control *control = app->control;
	struct cause unknown;
	const char *node = resolve_node(&control->setup, request->node, &unknown);
	struct channel *channel;
	int err;

	/* Each local channel has two ends, and one descriptor. */
	control->requester_fds = quotas[RESOURCE_CLIENTS].used * DESCRIPTORS_PER_CLIENT +
				 quotas[RESOURCE_CHANNELS].used / 2;
	err = request_open(app->client, request, node, &channel, &answer->cause);
	control->requester_fds = 0;
	if (err == -ENXIO && !node)
		answer->cause = unknown;
	if (!err)
		answer_channel(answer, channel);
	return err;
}

static int serve_accept(struct app *app, const struct rp_request *request, struct answer *answer)
{
	struct channel *channel;
	int err = request_accept(app->client, request, &channel, &answer->cause);

	if (!err)
		answer_channel(answer, channel);
	return err;
}

static int serve_listen(struct app *app, const struct rp_request *request, struct answer *answer)
{
	struct client *holder = request_port_holder(app->client, request);

	if (holder && holder != app->client && app_dead(holder->host))
		app_drop(holder->host);
	return request_listen(app->client, request, &answer->cause);
}

static int serve_explain(struct app *app, const struct rp_request *request, struct answer *answer)
{
	const struct control_setup *setup = &app->control->setup;
	const char *node = resolve_node(setup, request->node, &answer->cause);
	const struct link *link = node ? link_find(setup->core, node) : NULL;

	if (link && (link->error.text[0] || request->flags & RP_REQUEST_PRESENT))
		answer->cause = link->error;
	else if (link)
		answer->cause = link->last_error;
	return 0;
}

static int serve_request(struct app *app, const struct rp_request *request, struct answer *answer)
{
	/* The decoder lets nothing else through before there is a client. */
	if (!app->client)
		return serve_hello(app, request, answer);

	switch (request->header.type) {
	case RP_REQUEST_CONFIRM:
		return app_confirm(app, &answer->cause);
	case RP_REQUEST_LISTEN:
		return serve_listen(app, request, answer);
	case RP_REQUEST_UNLISTEN:
		return request_unlisten(app->client, request, &answer->cause);
	case RP_REQUEST_OPEN:
		return serve_open(app, request, answer);
	case RP_REQUEST_ACCEPT:
		return serve_accept(app, request, answer);
	case RP_REQUEST_LAND:
		return request_land(app->client, request, &answer->cause);
	default:
		return serve_explain(app, request, answer);
	}
}

static int answer_send(struct answer *answer, int socket, const struct rp_request *request)
{
	int err;

	answer->reply.header = request->header;
	answer->reply.header.version = RP_CONTROL_VERSION;
	snprintf(answer->reply.cause, sizeof(answer->reply.cause), "%s", answer->cause.text);
	err = descriptor_send(socket, &answer->reply, sizeof(answer->reply), answer->fds,
			      answer->fd_count, MSG_DONTWAIT);
	descriptor_close(answer->app_wake_fd);
	return err;
}

bool serve_submission(struct app *app, const struct rp_submission *submission,
		      struct rp_completion *completion)
{
	struct answer answer = { .app_wake_fd = -1 };
	struct rp_request request = {
		.header = { RP_CONTROL_VERSION, submission->type, submission->number },
		.slot = submission->slot,
		.flags = submission->flags | RP_REQUEST_QUEUED,
		.port_slot = submission->port_slot,
		.owner_uid = submission->owner_uid,
		.window_bytes = submission->window_bytes,
		.max_message_bytes = submission->max_message_bytes,
		.allow = submission->allow,
		.role = submission->role,
		.buffer_slot = submission->buffer_slot,
		.note_slot = submission->note_slot,
		.status = submission->status,
		.scope = submission->scope,
		.offset = submission->offset,
		.length = submission->length,
		.count = submission->count,
		.deadline_ms = submission->deadline_ms,
	};

	memcpy(request.port, submission->port, sizeof(request.port));
	memcpy(request.node, submission->node, sizeof(request.node));
	memcpy(request.key, submission->key, sizeof(request.key));
	if (app->stage != STAGE_CONFIRMED)
		return false;
	completion->result = serve_request(app, &request, &answer);
	completion->uid = answer.reply.uid;
	memcpy(completion->node, answer.reply.node, sizeof(completion->node));
	memcpy(completion->cause, answer.cause.text, sizeof(completion->cause));
	if (!answer.fd_count)
		return true;
	completion->flags = RP_COMPLETION_FILE;
	if (!descriptor_send(app->socket, &request.header, sizeof(request.header), answer.fds, 1,
			     MSG_DONTWAIT))
		return true;
	app_await_room(app);
	return false;
}

static void drop_for(struct app *app, const char *why)
{
	log_warning(app->control->setup.host->log, "client-dropped", "pid %u of uid %u: %s",
		    app->credentials.pid, app->credentials.uid, why);
	app_drop(app);
}

static void serve_packet(struct app *app, const void *packet, size_t length)
{
	struct answer answer = { .app_wake_fd = -1 };
	struct rp_request request;
	int fault = request_decode(packet, length, app->stage, &request, &answer.cause);
	int err;

	if (!fault && request.header.type == RP_REQUEST_ADMIN) {
		app_pass_to_admin(app);
		return;
	}
	answer.reply.result = fault ? fault : serve_request(app, &request, &answer);
	err = answer_send(&answer, app->socket, &request);

	/* The request stays where it is and runs again, as it would after a restart. */
	if (err == -EAGAIN && !fault && app->stage == STAGE_CONFIRMED) {
		app_await_room(app);
		return;
	}
	recv(app->socket, &request, sizeof(request.header), MSG_DONTWAIT);

	if (fault)
		drop_for(app, answer.cause.text);
	else if (err && err != -EPIPE && err != -ECONNRESET)
		drop_for(app, strerror(-err));
	else if (err || (answer.reply.result && app->stage != STAGE_CONFIRMED))
		app_drop(app);
}

int serve_next(struct app *app)
{
	struct rp_request packet;
	ssize_t length = socket_peek(app->socket, &packet, sizeof(packet));

	if (length == -EAGAIN)
		return -EAGAIN;
	if (length == -EBADMSG)
		drop_for(app, "it sent descriptors, which no request takes");
	else if (length <= 0 || (app->client && app->client->saved.gone))
		app_drop(app);
	else
		serve_packet(app, &packet, (size_t)length);
	return 0;
}
