#include "control/serve.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "control/socket.h"
#include "core/released_request.h"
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

	if (err == -EDQUOT && request_is_put_off(app->control->setup.core))
		return REQUEST_UNFINISHED;
	if (err)
		return err;
	answer->fds[answer->fd_count++] = app->arena.fd;
	answer->fds[answer->fd_count++] = answer->app_wake_fd;
	answer_who(answer, app->credentials.uid, app->client->core->settings.node);
	return 0;
}

/* The first release's library asks for everything here, and later ones through their queues. */
static int serve_released(struct app *app, const struct rp_request *request, struct answer *answer)
{
	struct request_answer from_core;

	released_request_run(app->client, request, &from_core);
	answer->cause = from_core.cause;
	answer_who(answer, from_core.uid, from_core.node);
	if (from_core.file)
		answer->fds[answer->fd_count++] = ((struct local *)from_core.file)->fd;
	return from_core.result;
}

static int serve_request(struct app *app, const struct rp_request *request, struct answer *answer)
{
	/* The decoder lets nothing else through before there is a client. */
	if (!app->client)
		return serve_hello(app, request, answer);
	if (request->header.type == RP_REQUEST_CONFIRM)
		return app_confirm(app, &answer->cause);
	return serve_released(app, request, answer);
}

static int serve_or_put_off(struct app *app, const struct rp_request *request,
			    struct answer *answer)
{
	struct core *core = app->control->setup.core;
	int result;

	refund_wait_enter(&app->refund_wait, core);
	result = serve_request(app, request, answer);
	if (!refund_wait_leave(&app->refund_wait, core, result == REQUEST_UNFINISHED))
		refund_wait_renew(&app->refund_wait);
	return result;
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

static void drop_for(struct app *app, const char *why)
{
	app_log_drop(app, why);
	app_drop(app);
}

/* Returns false if the request waits for refunds, which will have it run again. */
static bool serve_packet(struct app *app, const void *packet, size_t length)
{
	struct answer answer = { .app_wake_fd = -1 };
	struct rp_request request;
	int fault = request_decode(packet, length, app->stage, &request, &answer.cause);
	int err;

	if (!fault && request.header.type == RP_REQUEST_ADMIN) {
		app_pass_to_admin(app);
		return true;
	}
	answer.reply.result = fault ? fault : serve_or_put_off(app, &request, &answer);
	if (answer.reply.result == REQUEST_UNFINISHED)
		return !app->refund_wait.put_off;
	err = answer_send(&answer, app->socket, &request);

	/* The request stays where it is and runs again, as it would after a restart. */
	if (err == -EAGAIN && !fault && app->stage == STAGE_CONFIRMED) {
		app_await_room(app);
		return true;
	}
	recv(app->socket, &request, sizeof(request.header), MSG_DONTWAIT);

	if (fault)
		drop_for(app, answer.cause.text);
	else if (err && err != -EPIPE && err != -ECONNRESET)
		drop_for(app, strerror(-err));
	else if (err || (answer.reply.result && app->stage != STAGE_CONFIRMED))
		app_drop(app);
	return true;
}

int serve_next(struct app *app)
{
	struct rp_request packet;
	ssize_t length = socket_peek(app->socket, &packet, sizeof(packet));

	core_spend(app->control->setup.core, 3 * COST_SYSTEM_CALL);
	if (length == -EAGAIN)
		return -EAGAIN;
	if (length == -EBADMSG)
		drop_for(app, "it sent descriptors, which no request takes");
	else if (length <= 0 || (app->client && app->client->saved.gone))
		app_drop(app);
	else if (!serve_packet(app, &packet, (size_t)length))
		return -EAGAIN;
	return 0;
}
