#include "control/app.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/host_event.h"
#include "control/socket.h"
#include "core/channel/departure.h"
#include "shm/size_limit.h"
#include "store/descriptor.h"

#define CONFIRM_DEADLINE_S 10
/* Room for a few replies, which bounds the descriptors that a client can leave unread. */
#define SEND_BUFFER_BYTES 4096
/* Of greeting a client, of storing its descriptors, and of hanging up on it. */
#define COST_CONNECTION (15 * COST_SYSTEM_CALL)
/* The loop itself watches this many clients of one user: see watch_group.h. */
#define UNGROUPED_CLIENTS_MAX 16

/* A connection without a client keeps no tenant alive: its work is unowned if there is none. */
static void ask_for_turn(struct app *app, enum watch which)
{
	struct core *core = app->control->setup.core;
	struct tenant *tenant =
		app->client
			? tenant_ref(app->client->tenant)
			: tenant_get(core, &(struct credentials){ .uid = app->credentials.uid });

	app->fired[which] = true;
	work_queue_add(tenant ? &tenant->work : &core->work.unowned, &app->work);
	if (tenant)
		tenant_put(tenant);
}

static void on_request(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	ask_for_turn(context, WATCH_REQUESTS);
}

static void on_room(evutil_socket_t fd, short what, void *context)
{
	struct app *app = context;

	(void)fd;
	(void)what;
	client_ring(app->client);
	if (app_watch(app))
		app_drop(app);
}

static void on_refund(struct work *retry)
{
	ask_for_turn(container_of(retry, struct app, refund_wait.retry), WATCH_REQUESTS);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
	struct app *app = context;

	(void)fd;
	(void)what;
	client_ring(app->client);
	ask_for_turn(app, WATCH_WAKE);
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	ask_for_turn(context, WATCH_PROCESS);
}

/* Returns false if the app has closed it. */
static bool empty_wake_socket(struct app *app)
{
	char bytes[4096];
	ssize_t length = socket_peek(app->wake, bytes, sizeof(bytes));

	core_spend(app->client->core, COST_SYSTEM_CALL);
	if (length == -EAGAIN)
		return true;
	if (length <= 0 ||
	    recv(app->wake, bytes, min_u64(length, sizeof(bytes)), MSG_DONTWAIT) <= 0)
		return false;
	if ((size_t)length >= sizeof(bytes))
		ask_for_turn(app, WATCH_WAKE);
	return true;
}

/*
 * The sockets are edge-triggered, so that those which wait for a turn cost the loop nothing. Each
 * is therefore served until it is empty.
 */
static void take_turn(struct work *work)
{
	struct app *app = container_of(work, struct app, work);
	bool woken = app->fired[WATCH_WAKE];

	app->fired[WATCH_WAKE] = false;
	if (app->fired[WATCH_PROCESS] || (woken && !empty_wake_socket(app))) {
		app_drop(app);
		return;
	}
	if (!app->fired[WATCH_REQUESTS])
		return;
	/* First, because the request may free @app. */
	ask_for_turn(app, WATCH_REQUESTS);
	if (app->control->serve_next(app) == -EAGAIN)
		app->fired[WATCH_REQUESTS] = false;
}

static int watch_start(struct app *app, enum watch which, int fd, short what,
		       event_callback_fn callback)
{
	static const struct timeval deadline = { .tv_sec = CONFIRM_DEADLINE_S };
	struct event **watch = &app->watches[which];

	if (!*watch)
		*watch = host_event_new(app->control->setup.host, fd, what, callback, app);
	return *watch && !event_add(*watch, fd < 0 ? &deadline : NULL) ? 0 : -ENOMEM;
}

static void watch_stop(struct app *app, enum watch which)
{
	if (app->watches[which])
		host_event_free(app->watches[which]);
	app->watches[which] = NULL;
	grouped_watch_stop(&app->grouped[which]);
	app->fired[which] = false;
}

static void watch_stop_all(struct app *app)
{
	for (enum watch which = 0; which < WATCHES; which++)
		watch_stop(app, which);
	refund_wait_cancel(&app->refund_wait);
	work_cancel(&app->work);
	descriptor_close(app->process);
	app->process = -1;
}

/* Starting anew reports whatever is waiting, so nothing is lost in a move to the user's group. */
static int watch_reads(struct app *app, enum watch which, int fd, event_callback_fn callback)
{
	struct tenant *tenant = app->client ? app->client->tenant : NULL;

	if (app->grouped[which].group)
		return 0;
	if (tenant && tenant->quotas[RESOURCE_CLIENTS].used > UNGROUPED_CLIENTS_MAX) {
		watch_stop(app, which);
		if (!grouped_watch_start(&app->grouped[which], &app->control->watch_groups, tenant,
					 fd, callback, app))
			return 0;
	}
	return watch_start(app, which, fd, EV_READ | EV_PERSIST | EV_ET, callback);
}

int app_watch(struct app *app)
{
	int err = watch_reads(app, WATCH_REQUESTS, app->socket, on_request);

	if (!err && app->wake >= 0)
		err = watch_reads(app, WATCH_WAKE, app->wake, on_wake);
	if (!err && app->process >= 0)
		err = watch_reads(app, WATCH_PROCESS, app->process, on_end);
	if (!err && app->stage != STAGE_CONFIRMED)
		err = watch_start(app, WATCH_DEADLINE, -1, 0, on_end);
	return err;
}

void app_await_room(struct app *app)
{
	watch_stop(app, WATCH_REQUESTS);
	if (watch_start(app, WATCH_ROOM, app->socket, EV_WRITE | EV_ET, on_room))
		app_drop(app);
}

void app_log_drop(const struct app *app, const char *why)
{
	log_warning(app->control->setup.host->log, "client-dropped", "%s of uid %u: %s",
		    process_name(&app->credentials).text, app->credentials.uid, why);
}

bool app_send_file(struct app *app, uint32_t number, int fd)
{
	const struct rp_control_header header = { .version = RP_CONTROL_VERSION, .number = number };
	int err = descriptor_send(app->socket, &header, sizeof(header), &fd, 1, MSG_DONTWAIT);

	if (!err)
		return true;
	if (err == -EAGAIN)
		err = watch_start(app, WATCH_ROOM, app->socket, EV_WRITE | EV_ET, on_room);
	if (err && err != -EPIPE && err != -ECONNRESET)
		app_log_drop(app, strerror(-err));
	/* The core cannot be called from here, so the loop will end the client. */
	if (err)
		shutdown(app->socket, SHUT_RDWR);
	return false;
}

bool app_dead(const struct app *app)
{
	struct pollfd signs[] = { { .fd = app->socket, .events = POLLRDHUP },
				  { .fd = app->process, .events = POLLIN } };

	return app->socket < 0 || poll(signs, array_length(signs), 0) > 0;
}

static struct app *app_new(struct control *control, struct list *list,
			   const struct credentials *credentials)
{
	struct app *app = calloc(1, sizeof(*app));

	if (!app)
		return NULL;
	app->control = control;
	app->credentials = *credentials;
	app->socket = app->wake = app->process = -1;
	refund_wait_init(&app->refund_wait, on_refund);
	work_init(&app->work, take_turn);
	list_init(&app->node);
	list_append(list, &app->node);
	return app;
}

void app_free(struct app *app)
{
	watch_stop_all(app);
	descriptor_close(app->socket);
	descriptor_close(app->wake);
	arena_fini(&app->arena);
	list_remove(&app->node);
	free(app);
}

void app_accept(struct control *control, int fd, const struct credentials *credentials)
{
	struct app *app = app_new(control, &control->silent, credentials);

	if (!app) {
		descriptor_close(fd);
		return;
	}
	app->socket = fd;
	if (app_watch(app))
		app_drop(app);
}

void app_pass_to_admin(struct app *app)
{
	const struct control_setup *setup = &app->control->setup;

	watch_stop_all(app);
	setup->adopt_admin(setup->context, app->socket, &app->credentials);
	app->socket = -1;
	app_free(app);
}

static void limit_sending(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
}

/* Gives a new client its wake socket, and finds its process. */
static int open_wake_socket(struct app *app, int *app_wake_fd)
{
	const struct quota *clients = &app->client->tenant->quotas[RESOURCE_CLIENTS];
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair))
		return -errno;
	if (!descriptor_within_budget(pair[1], clients->used * DESCRIPTORS_PER_CLIENT)) {
		close(pair[0]);
		close(pair[1]);
		return -EMFILE;
	}
	app->wake = pair[0];
	*app_wake_fd = pair[1];
	limit_sending(app->socket);
	limit_sending(app->wake);
	socket_refuse_descriptors(app->wake);
	/* Otherwise urgent data, and descriptors with it, would slip past socket_peek(). */
	setsockopt(app->wake, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));

	app->process = socket_process(app->socket);
	return app->process == -ESRCH ? -ESRCH : app_watch(app);
}

static bool address_space_is_limited(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static int hello_failed(struct app *app, int err, struct cause *cause)
{
	if (err == -EMFILE)
		err = cause_set(
			cause, -EDQUOT,
			"the daemon has no descriptors left for another client of this user; close some clients, or raise its limit on open files (LimitNOFILE=, ulimit -n)");
	else if (err == -ENOMEM && address_space_is_limited())
		cause_set(
			cause, err,
			"the daemon has no memory or address space for another client; raise its limit on address space (ulimit -v)");
	else if (err != -EFBIG || !size_limit_check(cause))
		cause_set(cause, err, "the daemon cannot admit a client: %s; try again later",
			  strerror(-err));
	log_warning(app->control->setup.host->log, "client-refused", "uid %u: %s",
		    app->credentials.uid, cause->text);
	return err;
}

int app_hello(struct app *app, bool fenced, int *app_wake_fd, struct cause *cause)
{
	struct control *control = app->control;
	int err = arena_create(&app->arena);

	core_spend(control->setup.core, COST_CONNECTION);
	if (err)
		return hello_failed(app, err, cause);
	/* The daemon is a client itself while it echoes for "ringpostctl fabric". */
	if (app->credentials.pid == (uint32_t)getpid())
		err = client_new_for_daemon(control->setup.core, &app->credentials,
					    app->arena.control, app, &app->client, cause);
	else
		err = client_new(control->setup.core, &app->credentials, app->arena.control, app,
				 &app->client, cause);
	if (err) {
		arena_fini(&app->arena);
		return err;
	}
	app->stage = STAGE_GREETED;
	list_append(&control->known, &app->node);
	if (control->setup.fenced)
		atomic_store(&app->arena.control->fenced, RP_FENCED_SELF | RP_FENCED_ALL);
	else if (fenced)
		atomic_store(&app->arena.control->fenced, RP_FENCED_SELF);

	err = open_wake_socket(app, app_wake_fd);
	return err ? hello_failed(app, err, cause) : 0;
}

int app_confirm(struct app *app, struct cause *cause)
{
	struct store *store = app->control->setup.store;
	uint64_t id = app->client->saved.id;
	int err;

	if (app->stage == STAGE_CONFIRMED)
		return 0;
	core_spend(app->client->core, COST_CONNECTION);
	err = store_add(store, STORED_ARENA, id, app->arena.fd, cause);
	if (err)
		return err;
	app->arena_stored = true;
	err = store_add(store, STORED_WAKE, id, app->wake, cause);
	if (err)
		return err;
	err = store_add(store, STORED_SOCKET, id, app->socket, cause);
	if (err) {
		store_remove(store, STORED_WAKE, id);
		return err;
	}
	app->sockets_stored = true;

	client_confirm(app->client);
	app->stage = STAGE_CONFIRMED;
	watch_stop(app, WATCH_DEADLINE);
	return 0;
}

void app_hang_up(struct app *app)
{
	struct control *control = app->control;

	if (app->arena.control)
		atomic_store(&app->arena.control->gone, 1);
	if (app->socket < 0)
		return;
	core_spend(control->setup.core, COST_CONNECTION);
	watch_stop_all(app);
	/* The store's copies would hide a close(). */
	shutdown(app->socket, SHUT_RDWR);
	if (app->wake >= 0)
		shutdown(app->wake, SHUT_RDWR);
	if (app->sockets_stored) {
		store_remove(control->setup.store, STORED_SOCKET, app->client->saved.id);
		store_remove(control->setup.store, STORED_WAKE, app->client->saved.id);
	}
	closer_add(&control->closer, app->credentials.uid, app->socket, app->wake);
	app->socket = app->wake = -1;
}

void app_drop(struct app *app)
{
	if (app->client)
		client_gone(app->client);
	app_hang_up(app);
	if (!app->client)
		app_free(app);
}

void app_wake(struct app *app)
{
	/* If the socket is full, the app has been woken already. */
	if (app->wake >= 0)
		send(app->wake, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void free_job_run(struct job *job)
{
	arena_fini(&container_of(job, struct app, free_job)->arena);
}

static void free_job_done(struct job *job)
{
	app_free(container_of(job, struct app, free_job));
}

void app_release(struct app *app)
{
	const struct control_setup *setup = &app->control->setup;

	core_spend(setup->core, 4 * COST_SYSTEM_CALL);
	app_hang_up(app);
	if (app->arena_stored)
		store_remove(setup->store, STORED_ARENA, app->client->saved.id);
	app->client = NULL;
	list_remove(&app->node);
	app->free_job = (struct job){ .run = free_job_run,
				      .done = free_job_done,
				      .uid = app->credentials.uid };
	setup->host->submit(setup->host, JOB_CLOSE, &app->free_job);
}

int app_provide(struct control *control, struct client *client)
{
	struct app *app = app_new(control, &control->known, &client->saved.credentials);
	const struct quota *quotas = client->tenant->quotas;
	/* Each relay has one descriptor, and counts with its subscription as two channels. */
	uint64_t tenant_fds = quotas[RESOURCE_CLIENTS].used * DESCRIPTORS_PER_CLIENT +
			      quotas[RESOURCE_CHANNELS].used / 2;
	int err = app ? arena_create(&app->arena) : -ENOMEM;

	if (!err && !descriptor_within_budget(app->arena.fd, tenant_fds))
		err = -EMFILE;
	if (!err)
		err = store_add(control->setup.store, STORED_ARENA, client->saved.id, app->arena.fd,
				NULL);
	if (err) {
		if (app)
			app_free(app);
		return err;
	}
	app->arena_stored = true;
	app->stage = STAGE_CONFIRMED;
	app->client = client;
	client->control = app->arena.control;
	client->host = app;
	return 0;
}

/* Sockets that are left unclaimed are hung up on later, with the other orphans. */
static void app_claim_sockets(struct app *app)
{
	struct store *store = app->control->setup.store;
	const struct saved_client *saved = &app->client->saved;

	if (saved->gone || !store_has_inherited(store, STORED_SOCKET, saved->id) ||
	    !store_has_inherited(store, STORED_WAKE, saved->id))
		return;
	app->socket = store_claim(store, STORED_SOCKET, saved->id);
	app->wake = store_claim(store, STORED_WAKE, saved->id);
	app->sockets_stored = true;
	app->process = socket_process(app->socket);
	if (app->process == -ESRCH)
		app_hang_up(app);
}

int app_restore(struct control *control, struct client *client)
{
	struct app *app = app_new(control, &control->known, &client->saved.credentials);
	int fd, err;

	if (!app)
		return -ENOMEM;
	fd = store_claim(control->setup.store, STORED_ARENA, client->saved.id);
	err = fd < 0 ? fd : arena_open(&app->arena, fd);
	if (err) {
		if (fd >= 0)
			store_remove(control->setup.store, STORED_ARENA, client->saved.id);
		app_free(app);
		return err;
	}
	app->arena_stored = true;
	app->stage = STAGE_CONFIRMED;
	app->client = client;
	client->control = app->arena.control;
	client->host = app;
	if (control->setup.fenced)
		atomic_fetch_or(&client->control->fenced, RP_FENCED_SELF);
	else
		atomic_fetch_and(&client->control->fenced, ~(uint32_t)RP_FENCED_ALL);
	app_claim_sockets(app);
	return 0;
}
