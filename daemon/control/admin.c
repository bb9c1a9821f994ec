/*
 * Admin connections. Callers with a request wait in one queue, which is served a request at a time.
 * A long answer is made in pieces, with pauses among them, so that reports take a bounded share
 * of the loop, in short spells, however many are asked for and however long they are.
 */
#include "control/admin.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host_event.h"
#include "control/admin_call.h"
#include "control/admin_clients.h"
#include "control/admin_json.h"
#include "control/admin_peers.h"
#include "control/admin_status.h"
#include "control/admin_traffic.h"
#include "control/exporter.h"
#include "control/fabric_lead.h"
#include "control/metrics.h"
#include "control/socket.h"
#include "core/link/dial.h"
#include "store/descriptor.h"

#define CALLERS_PER_USER 16
#define CALLERS_PER_ADMIN 128
#define USER_CALLERS 256 /* all users together; admins do not count */

/* Outlives its caller, since a task cannot be called off. */
struct task_wait {
	struct caller *caller; /* NULL once that has gone */
	struct admin_call call;
};

struct caller {
	struct admin *admin;
	struct list node;
	struct list wait_node; /* in admin->queue or admin->pings */
	int fd;
	struct event *readable;
	struct credentials credentials;
	bool privileged; /* when it connected */
	uint32_t number; /* of the request being answered */

	struct link *ping_link;
	uint64_t ping_serial;
	struct task_wait *task;
	bool used_fabric, awaits_fabric;
};

struct admin {
	struct admin_setup setup;
	struct exporter *exporter;
	struct list callers, queue, pings;
	struct event *turn;
	uint64_t started_ns;
	uint64_t pings_ended; /* the core's count, when @pings were last looked at */
	struct admin_pace pace;
	struct caller *serving; /* has had only a part of @call made */
	struct admin_call call;
	char page[RP_ADMIN_JSON_MAX_BYTES], json[RP_ADMIN_JSON_MAX_BYTES];
};

static bool is_privileged(const struct admin *admin, const struct credentials *credentials)
{
	return credentials->uid == 0 || credentials->uid == geteuid() ||
	       settings_in_admin_group(admin->setup.settings, credentials);
}

static void end_ping(struct caller *caller)
{
	if (caller->ping_link)
		link_put(caller->ping_link);
	caller->ping_link = NULL;
}

static void caller_free(struct caller *caller)
{
	end_ping(caller);
	if (caller->task)
		caller->task->caller = NULL;
	if (caller->admin->serving == caller)
		caller->admin->serving = NULL;
	if (caller->used_fabric)
		fabric_leave(caller->admin->setup.fabric, caller);
	list_remove(&caller->node);
	list_remove(&caller->wait_node);
	if (caller->readable)
		host_event_free(caller->readable);
	descriptor_close(caller->fd);
	free(caller);
}

/* Takes call->answer. Returns false if the socket is full or closed. */
static bool send_reply(struct admin *admin, int fd, int result, struct admin_call *call)
{
	struct rp_admin_reply reply = {
		.header = { RP_CONTROL_VERSION, RP_REQUEST_ADMIN, call->request.header.number },
		.result = result,
		.next = call->next,
	};
	struct iovec parts[] = { { &reply, sizeof(reply) }, { admin->json, 0 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = array_length(parts) };
	size_t length = call->page_bytes;

	if (length)
		parts[1].iov_base = call->page;
	else
		length = json_dumpb(call->answer, admin->json, sizeof(admin->json), JSON_COMPACT);
	if (result == 0 && length > 0 && length <= sizeof(admin->json))
		parts[1].iov_len = length;
	else if (result == 0)
		reply.result = cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
	memcpy(reply.cause, call->cause.text, sizeof(reply.cause));
	json_decref(call->answer);
	return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

/* May free @caller. */
static void caller_listen(struct caller *caller)
{
	static const struct timeval idle = { .tv_sec = RP_ADMIN_IDLE_S };

	if (event_add(caller->readable, &idle) < 0)
		caller_free(caller);
}

/* Ends the present request. One that does not read its replies is freed, not waited for. */
static void caller_reply(struct caller *caller, int result, struct admin_call *call)
{
	list_remove(&caller->wait_node);
	end_ping(caller);
	call->request.header.number = caller->number;
	if (send_reply(caller->admin, caller->fd, result, call))
		caller_listen(caller);
	else
		caller_free(caller);
}

static void ping_check(struct caller *caller)
{
	const struct link *link = caller->ping_link;
	struct admin_call call = { 0 };

	if (link->ping_answered >= caller->ping_serial) {
		call.answer = admin_describe_ping(link);
		caller_reply(caller, 0, &call);
	} else if (!link->ping_awaited) {
		cause_set(&call.cause, 0, "cannot reach %.64s: %s", link->saved.node,
			  *link->error.text ? link->error.text : "the link was closed; try again");
		caller_reply(caller, -EHOSTUNREACH, &call);
	}
}

static void ping_start(struct caller *caller, struct admin_call *call)
{
	struct link *link = admin_link_named(call);

	if (!link) {
		caller_reply(caller, -ENXIO, call);
		return;
	}
	caller->ping_link = link;
	link_hold(link);
	caller->ping_serial = link_ping(link);
	list_append(&caller->admin->pings, &caller->wait_node);
	caller_listen(caller);
}

static void task_done(void *context, int err, const char *cause)
{
	struct task_wait *wait = context;
	struct caller *caller = wait->caller;
	struct admin_call call = wait->call;

	free(wait);
	if (!caller)
		return;
	caller->task = NULL;
	if (err)
		cause_set(&call.cause, err, "%s", cause);
	else if (call.request.command == RP_ADMIN_UPGRADE)
		err = admin_status(&call);
	else
		call.answer = json_pack("{so}", "note", admin_text(cause));
	caller_reply(caller, err, &call);
}

/* The caller is not watched meanwhile, and so counts against its user until the task ends. */
static void task_start(struct caller *caller, struct admin_call *call)
{
	const struct admin_setup *setup = call->setup;
	admin_task *task =
		call->request.command == RP_ADMIN_UPGRADE ? setup->upgrade : setup->reload;

	caller->task = malloc(sizeof(*caller->task));
	if (!caller->task) {
		caller_reply(caller,
			     cause_set(&call->cause, -ENOMEM, "the daemon is out of memory"), call);
		return;
	}
	*caller->task = (struct task_wait){ .caller = caller, .call = *call };
	task(setup->context, task_done, caller->task);
}

static void fabric_done(void *context, int result, struct admin_call *call)
{
	struct caller *caller = context;

	caller->awaits_fabric = false;
	caller_reply(caller, result, call);
}

static void fabric_start(struct caller *caller, struct admin_call *call)
{
	int err = fabric_serve(call->setup->fabric, call, fabric_done, caller);

	caller->used_fabric = true;
	caller->awaits_fabric = err == -EINPROGRESS;
	if (caller->awaits_fabric)
		caller_listen(caller);
	else
		caller_reply(caller, err, call);
}

/* A command either answers at once, or starts something that will. */
static const struct command {
	bool for_admins;
	int (*answer)(struct admin_call *call);
	void (*start)(struct caller *caller, struct admin_call *call);
} commands[] = {
	[RP_ADMIN_STATUS] = { .answer = admin_status },
	[RP_ADMIN_MEMORY] = { .answer = admin_memory },
	[RP_ADMIN_PING] = { .start = ping_start },
	[RP_ADMIN_PEERS] = { .answer = admin_peers },
	[RP_ADMIN_CLIENTS] = { .answer = admin_clients },
	[RP_ADMIN_CHANNELS] = { .answer = admin_channels },
	[RP_ADMIN_TENANTS] = { .answer = admin_tenants },
	[RP_ADMIN_TRAFFIC] = { .answer = admin_traffic },
	[RP_ADMIN_METRICS] = { .answer = admin_metrics },
	[RP_ADMIN_CLOSE] = { .for_admins = true, .answer = admin_close },
	[RP_ADMIN_DROP] = { .for_admins = true, .answer = admin_drop },
	[RP_ADMIN_RELOAD] = { .for_admins = true, .start = task_start },
	[RP_ADMIN_UPGRADE] = { .for_admins = true, .start = task_start },
	[RP_ADMIN_FABRIC] = { .for_admins = true, .start = fabric_start },
	[RP_ADMIN_FABRIC_STEP] = { .for_admins = true, .start = fabric_start },
};

static int check_request(struct admin_call *call, size_t length)
{
	const struct rp_admin_request *request = &call->request;

	if (request->header.version != RP_CONTROL_VERSION || request->version != RP_ADMIN_VERSION)
		return cause_set(
			&call->cause, -EPROTONOSUPPORT,
			"the daemon, version " PACKAGE_VERSION
			", speaks another protocol; use the ringpostctl that came with it");
	if (length < RP_ADMIN_REQUEST_MIN_BYTES || request->header.type != RP_REQUEST_ADMIN ||
	    !memchr(request->node, '\0', sizeof(request->node)))
		return cause_set(&call->cause, -EPROTO, "the request is malformed");
	if (request->command < RP_ADMIN_STATUS || request->command >= array_length(commands))
		return cause_set(&call->cause, -EOPNOTSUPP,
				 "the daemon, version " PACKAGE_VERSION
				 ", does not know this command; upgrade it");
	if (length > sizeof(*request))
		return cause_set(&call->cause, -EOPNOTSUPP,
				 "the daemon, version " PACKAGE_VERSION
				 ", does not know an option of this command; upgrade it");
	if (commands[request->command].for_admins && !call->privileged)
		return cause_set(
			&call->cause, -EACCES,
			"permission denied: only root, the daemon's user and members of admin_group may do this");
	return 0;
}

static void caller_answer(struct caller *caller)
{
	struct admin *admin = caller->admin;
	int err = commands[admin->call.request.command].answer(&admin->call);

	admin->serving = err == -EINPROGRESS ? caller : NULL;
	if (!admin->serving)
		caller_reply(caller, err, &admin->call);
}

static void caller_serve(struct caller *caller)
{
	struct admin *admin = caller->admin;
	struct admin_call *call = &admin->call;
	ssize_t length;
	int err;

	*call = (struct admin_call){
		.setup = &admin->setup,
		.started_ns = admin->started_ns,
		.uid = caller->credentials.uid,
		.privileged = is_privileged(admin, &caller->credentials),
		.page = admin->page,
	};
	length = recv(caller->fd, &call->request, sizeof(call->request), MSG_DONTWAIT | MSG_TRUNC);
	if (length <= 0) {
		caller_free(caller);
		return;
	}
	caller->number = call->request.header.number;
	err = check_request(call, (size_t)length);
	if (err)
		caller_reply(caller, err, call);
	else if (commands[call->request.command].start)
		commands[call->request.command].start(caller, call);
	else
		caller_answer(caller);
}

static void schedule_turn(struct admin *admin)
{
	struct timeval delay = admin_time_until(admin->pace.resume_ns);

	if ((admin->serving || !list_empty(&admin->queue)) && !evtimer_pending(admin->turn, NULL))
		evtimer_add(admin->turn, &delay);
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct admin *admin = context;
	uint64_t start_ns = admin_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	(void)fd;
	(void)what;
	if (admin->serving) {
		caller_answer(admin->serving);
	} else if (!list_empty(&admin->queue)) {
		struct caller *caller = list_first(&admin->queue, struct caller, wait_node);

		list_remove(&caller->wait_node);
		caller_serve(caller);
	}
	admin_pace_count(&admin->pace, start_ns);
	schedule_turn(admin);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct caller *caller = context;
	char byte;

	/* During a ping or a benchmark this is a hang-up, or a request out of turn. */
	if (!(what & EV_READ) || caller->ping_link || caller->awaits_fabric ||
	    socket_peek(fd, &byte, 1) <= 0) {
		caller_free(caller);
		return;
	}
	list_append(&caller->admin->queue, &caller->wait_node);
	schedule_turn(caller->admin);
}

static bool has_room(const struct admin *admin, const struct credentials *credentials)
{
	size_t own = 0, users = 0;

	list_for_each(node, &admin->callers) {
		const struct caller *caller = container_of(node, struct caller, node);

		own += caller->credentials.uid == credentials->uid;
		users += !caller->privileged;
	}
	if (is_privileged(admin, credentials))
		return own < CALLERS_PER_ADMIN;
	return own < CALLERS_PER_USER && users < USER_CALLERS;
}

static void refuse_connection(struct admin *admin, int fd, uint32_t uid)
{
	struct admin_call call = { 0 };

	log_warning(admin->setup.host->log, "admin-busy",
		    "refused a request from uid %u: too many are open at once", uid);
	/* Closing with the request unread would show the caller a reset in place of the reply. */
	recv(fd, &call.request, sizeof(call.request), MSG_DONTWAIT);
	cause_set(
		&call.cause, 0,
		"too many ringpostctl commands are running at once: the fixed limits are %d for a user, %d for all users and %d for an admin; try again",
		CALLERS_PER_USER, USER_CALLERS, CALLERS_PER_ADMIN);
	send_reply(admin, fd, -EDQUOT, &call);
	descriptor_close(fd);
}

void admin_adopt(struct admin *admin, int fd, const struct credentials *credentials)
{
	struct caller *caller = has_room(admin, credentials) ? calloc(1, sizeof(*caller)) : NULL;
	int buffer_bytes = RP_ADMIN_JSON_MAX_BYTES; /* which the kernel doubles */

	if (!caller) {
		refuse_connection(admin, fd, credentials->uid);
		return;
	}
	caller->admin = admin;
	caller->fd = fd;
	caller->credentials = *credentials;
	caller->privileged = is_privileged(admin, credentials);
	list_init(&caller->node);
	list_init(&caller->wait_node);
	list_append(&admin->callers, &caller->node);
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));

	caller->readable = host_event_new(admin->setup.host, fd, EV_READ, on_readable, caller);
	if (caller->readable)
		caller_listen(caller);
	else
		caller_free(caller);
}

void admin_gain_rdma(struct admin *admin, struct rdma *rdma)
{
	admin->setup.rdma = rdma;
}

const char *admin_configure(struct admin *admin)
{
	exporter_configure(admin->exporter);
	return exporter_error(admin->exporter);
}

void admin_poll(struct admin *admin)
{
	if (admin->pings_ended == admin->setup.core->pings_ended)
		return;
	admin->pings_ended = admin->setup.core->pings_ended;
	list_for_each(node, &admin->pings)
		ping_check(container_of(node, struct caller, wait_node));
}

int admin_new(const struct admin_setup *setup, struct admin **admin)
{
	struct admin *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->turn = host_timer_new(setup->host, on_turn, fresh);
	if (!fresh->turn) {
		free(fresh);
		return -ENOMEM;
	}
	fresh->setup = *setup;
	fresh->started_ns = admin_clock_ns(CLOCK_MONOTONIC);
	list_init(&fresh->callers);
	list_init(&fresh->queue);
	list_init(&fresh->pings);
	if (exporter_new(&fresh->setup, fresh->started_ns, &fresh->exporter)) {
		host_event_free(fresh->turn);
		free(fresh);
		return -ENOMEM;
	}
	fresh->setup.metrics_error = exporter_error(fresh->exporter);
	*admin = fresh;
	return 0;
}

void admin_free(struct admin *admin)
{
	if (!admin)
		return;
	list_for_each(node, &admin->callers)
		caller_free(container_of(node, struct caller, node));
	exporter_free(admin->exporter);
	host_event_free(admin->turn);
	free(admin);
}
