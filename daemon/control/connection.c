#include "control/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/serve.h"
#include "control/socket.h"
#include "store/descriptor.h"

#define CONFIRM_DEADLINE_S 10
/* Room for a few replies, which bounds the descriptors that a client can leave unread. */
#define SEND_BUFFER_BYTES 4096

static void on_request(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	serve_next(context);
}

static void on_room(evutil_socket_t fd, short what, void *context)
{
	struct connection *connection = context;

	(void)fd;
	(void)what;
	if (event_add(connection->watches[WATCH_REQUESTS], NULL))
		connection_drop(connection);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
	struct connection *connection = context;
	char bytes[4096];
	ssize_t length = socket_peek(fd, bytes, sizeof(bytes));

	(void)what;
	if (length > 0 && recv(fd, bytes, min_u64(length, sizeof(bytes)), MSG_DONTWAIT) > 0)
		client_ring(connection->client);
	else if (length != -EAGAIN)
		connection_drop(connection);
}

static void on_end(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	connection_drop(context);
}

static int watch_start(struct connection *connection, enum watch which, int fd, short what,
		       event_callback_fn callback)
{
	static const struct timeval deadline = { .tv_sec = CONFIRM_DEADLINE_S };
	struct event **watch = &connection->watches[which];

	if (!*watch)
		*watch = event_new(connection->control->setup.host->events, fd, what, callback,
				   connection);
	return *watch && !event_add(*watch, fd < 0 ? &deadline : NULL) ? 0 : -ENOMEM;
}

static void watch_stop(struct connection *connection, enum watch which)
{
	if (connection->watches[which])
		event_free(connection->watches[which]);
	connection->watches[which] = NULL;
}

static void watch_stop_all(struct connection *connection)
{
	for (enum watch which = 0; which < WATCHES; which++)
		watch_stop(connection, which);
	descriptor_close(connection->process);
	connection->process = -1;
}

int connection_watch(struct connection *connection)
{
	const short reads = EV_READ | EV_PERSIST;
	int err = watch_start(connection, WATCH_REQUESTS, connection->socket, reads, on_request);

	if (!err && connection->wake >= 0)
		err = watch_start(connection, WATCH_WAKE, connection->wake, reads, on_wake);
	if (!err && connection->process >= 0)
		err = watch_start(connection, WATCH_PROCESS, connection->process, EV_READ, on_end);
	if (!err && connection->stage != STAGE_CONFIRMED)
		err = watch_start(connection, WATCH_DEADLINE, -1, 0, on_end);
	return err;
}

void connection_await_room(struct connection *connection)
{
	event_del(connection->watches[WATCH_REQUESTS]);
	if (watch_start(connection, WATCH_ROOM, connection->socket, EV_WRITE, on_room))
		connection_drop(connection);
}

bool connection_dead(const struct connection *connection)
{
	struct pollfd signs[] = { { .fd = connection->socket, .events = POLLRDHUP },
				  { .fd = connection->process, .events = POLLIN } };

	return connection->socket < 0 || poll(signs, array_length(signs), 0) > 0;
}

static struct connection *connection_new(struct control *control, struct list *list,
					 const struct credentials *credentials)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->control = control;
	connection->credentials = *credentials;
	connection->socket = connection->wake = connection->process = -1;
	list_init(&connection->node);
	list_append(list, &connection->node);
	return connection;
}

void connection_free(struct connection *connection)
{
	watch_stop_all(connection);
	descriptor_close(connection->socket);
	descriptor_close(connection->wake);
	arena_fini(&connection->arena);
	list_remove(&connection->node);
	free(connection);
}

void connection_accept(struct control *control, int fd, const struct credentials *credentials)
{
	struct connection *connection = connection_new(control, &control->silent, credentials);

	if (!connection) {
		descriptor_close(fd);
		return;
	}
	connection->socket = fd;
	if (connection_watch(connection))
		connection_drop(connection);
}

void connection_pass_to_admin(struct connection *connection)
{
	const struct control_setup *setup = &connection->control->setup;

	watch_stop_all(connection);
	setup->adopt_admin(setup->context, connection->socket, &connection->credentials);
	connection->socket = -1;
	connection_free(connection);
}

static void limit_sending(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
}

/* Gives a new client its wake socket, and finds its process. */
static int connection_equip(struct connection *connection, int *app_wake)
{
	const struct quota *clients = &connection->client->tenant->quotas[RESOURCE_CLIENTS];
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair))
		return -errno;
	if (!descriptor_affordable(pair[1], clients->used * DESCRIPTORS_PER_CLIENT)) {
		close(pair[0]);
		close(pair[1]);
		return -EMFILE;
	}
	connection->wake = pair[0];
	*app_wake = pair[1];
	limit_sending(connection->socket);
	limit_sending(connection->wake);
	socket_refuse_descriptors(connection->wake);
	/* Otherwise urgent data, and descriptors with it, would slip past socket_peek(). */
	setsockopt(connection->wake, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));

	connection->process = socket_process(connection->socket);
	return connection->process == -ESRCH ? -ESRCH : connection_watch(connection);
}

static int greeting_failed(struct connection *connection, int err, struct cause *cause)
{
	if (err == -EMFILE)
		err = cause_set(
			cause, -EDQUOT,
			"the daemon has no descriptors left for another client; close some clients, or raise its limit on open files");
	else
		cause_set(cause, err, "the daemon cannot admit a client: %s; try again later",
			  strerror(-err));
	log_warning(connection->control->setup.host->log, "client-refused", "uid %u: %s",
		    connection->credentials.uid, cause->text);
	return err;
}

int connection_greet(struct connection *connection, bool fenced, int *app_wake, struct cause *cause)
{
	struct control *control = connection->control;
	int err = arena_create(&connection->arena);

	if (err)
		return greeting_failed(connection, err, cause);
	err = client_new(control->setup.core, &connection->credentials, connection->arena.control,
			 connection, &connection->client, cause);
	if (err)
		return err;
	connection->stage = STAGE_GREETED;
	list_append(&control->known, &connection->node);
	atomic_store(&connection->arena.control->fenced, fenced || control->setup.fenced);

	err = connection_equip(connection, app_wake);
	return err ? greeting_failed(connection, err, cause) : 0;
}

int connection_confirm(struct connection *connection, struct cause *cause)
{
	struct store *store = connection->control->setup.store;
	uint64_t id = connection->client->saved.id;
	int err;

	if (connection->stage == STAGE_CONFIRMED)
		return 0;
	err = store_add(store, STORED_ARENA, id, connection->arena.fd, cause);
	if (err)
		return err;
	connection->arena_stored = true;
	err = store_add(store, STORED_WAKE, id, connection->wake, cause);
	if (err)
		return err;
	err = store_add(store, STORED_SOCKET, id, connection->socket, cause);
	if (err) {
		store_remove(store, STORED_WAKE, id);
		return err;
	}
	connection->sockets_stored = true;

	client_confirm(connection->client);
	connection->stage = STAGE_CONFIRMED;
	watch_stop(connection, WATCH_DEADLINE);
	return 0;
}

void connection_hang_up(struct connection *connection)
{
	struct control *control = connection->control;

	if (connection->arena.control)
		atomic_store(&connection->arena.control->gone, 1);
	if (connection->socket < 0)
		return;
	watch_stop_all(connection);
	/* The store's copies would hide a close(). */
	shutdown(connection->socket, SHUT_RDWR);
	if (connection->wake >= 0)
		shutdown(connection->wake, SHUT_RDWR);
	if (connection->sockets_stored) {
		store_remove(control->setup.store, STORED_SOCKET, connection->client->saved.id);
		store_remove(control->setup.store, STORED_WAKE, connection->client->saved.id);
	}
	remnants_add(&control->remnants, connection->credentials.uid, connection->socket,
		     connection->wake);
	connection->socket = connection->wake = -1;
}

void connection_drop(struct connection *connection)
{
	if (connection->client)
		client_gone(connection->client);
	connection_hang_up(connection);
	if (!connection->client)
		connection_free(connection);
}

void connection_wake(struct connection *connection)
{
	/* If the socket is full, the app has been woken already. */
	if (connection->wake >= 0)
		send(connection->wake, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void disposal_run(struct job *job)
{
	arena_fini(&container_of(job, struct connection, disposal)->arena);
}

static void disposal_done(struct job *job)
{
	connection_free(container_of(job, struct connection, disposal));
}

void connection_release(struct connection *connection)
{
	const struct control_setup *setup = &connection->control->setup;

	connection_hang_up(connection);
	if (connection->arena_stored)
		store_remove(setup->store, STORED_ARENA, connection->client->saved.id);
	connection->client = NULL;
	list_remove(&connection->node);
	connection->disposal = (struct job){ .run = disposal_run, .done = disposal_done };
	setup->host->submit(setup->host, JOB_MEMORY, &connection->disposal);
}

/* Sockets that are left unclaimed are hung up on later, with the other orphans. */
static void connection_claim_sockets(struct connection *connection)
{
	struct store *store = connection->control->setup.store;
	const struct saved_client *saved = &connection->client->saved;

	if (saved->gone || !store_offers(store, STORED_SOCKET, saved->id) ||
	    !store_offers(store, STORED_WAKE, saved->id))
		return;
	connection->socket = store_claim(store, STORED_SOCKET, saved->id);
	connection->wake = store_claim(store, STORED_WAKE, saved->id);
	connection->sockets_stored = true;
	connection->process = socket_process(connection->socket);
	if (connection->process == -ESRCH)
		connection_hang_up(connection);
}

int connection_restore(struct control *control, struct client *client)
{
	struct connection *connection =
		connection_new(control, &control->known, &client->saved.credentials);
	int fd, err;

	if (!connection)
		return -ENOMEM;
	fd = store_claim(control->setup.store, STORED_ARENA, client->saved.id);
	err = fd < 0 ? fd : arena_open(&connection->arena, fd);
	if (err) {
		if (fd >= 0)
			store_remove(control->setup.store, STORED_ARENA, client->saved.id);
		connection_free(connection);
		return err;
	}
	connection->arena_stored = true;
	connection->stage = STAGE_CONFIRMED;
	connection->client = client;
	client->control = connection->arena.control;
	client->host = connection;
	if (control->setup.fenced)
		atomic_store(&client->control->fenced, 1);
	connection_claim_sockets(connection);
	return 0;
}
