/*
 * What the daemon holds for one client: two sockets, until the app goes, and the arena, until the
 * core releases the client. It is client->host.
 */
#ifndef CONTROL_CONNECTION_H
#define CONTROL_CONNECTION_H

#include "control/control.h"
#include "control/decode.h"
#include "shm/arena.h"

#define DESCRIPTORS_PER_CLIENT 4

enum watch {
	WATCH_REQUESTS,
	WATCH_ROOM, /* instead of requests, while a reply does not fit */
	WATCH_WAKE,
	WATCH_PROCESS,
	WATCH_DEADLINE, /* until it is confirmed */
	WATCHES
};

struct connection {
	struct control *control;
	struct list node;
	enum connection_stage stage;
	struct credentials credentials;
	struct client *client; /* NULL while it is silent */
	struct arena arena;
	int socket, wake, process; /* negative if it has none */
	bool sockets_stored, arena_stored;
	struct event *watches[WATCHES];
	struct job disposal;
};

/* Takes over @fd. */
void connection_accept(struct control *control, int fd, const struct credentials *credentials);

/* HELLO. Gives the app's end of the wake socket, which the caller closes. */
int connection_greet(struct connection *connection, bool fenced, int *app_wake,
		     struct cause *cause);
/* CONFIRM. Harmless if repeated. */
int connection_confirm(struct connection *connection, struct cause *cause);
/* ADMIN. Frees the connection. */
void connection_pass_to_admin(struct connection *connection);

/* Starts to watch whatever it has and does not watch yet. */
int connection_watch(struct connection *connection);
/* Serves no request until the socket has room. */
void connection_await_room(struct connection *connection);
/* Whether the app has gone, though the loop may not have seen it yet. */
bool connection_dead(const struct connection *connection);

/* Ends the sockets, and leaves the client's memory as it is. */
void connection_hang_up(struct connection *connection);
/* Hangs up and ends the client. That frees a silent connection; any other lasts until
 * connection_release(). */
void connection_drop(struct connection *connection);
/* Tells nobody and removes nothing from the store. */
void connection_free(struct connection *connection);

/* These three serve core_ops.client_restore, client_wake and client_release. */
int connection_restore(struct control *control, struct client *client);
void connection_wake(struct connection *connection);
void connection_release(struct connection *connection);

#endif
