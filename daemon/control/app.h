/*
 * What the daemon holds for one client: two sockets, until the app goes, and the arena, until the
 * core releases the client. It is client->host.
 */
#ifndef CONTROL_APP_H
#define CONTROL_APP_H

#include "control/context.h"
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

struct app {
	struct control *control;
	struct list node;
	enum connection_stage stage;
	struct credentials credentials;
	struct client *client; /* NULL while it is silent */
	struct arena arena;
	int socket, wake, process; /* negative if it has none */
	bool sockets_stored, arena_stored;
	bool unbacked; /* see unbacked.h */
	struct event *watches[WATCHES];
	struct grouped_watch grouped[WATCHES]; /* in place of some of those */
	bool fired[WATCHES];		       /* and waits for @work */
	struct work work;
	struct refund_wait refund_wait; /* of the request on its socket */
	struct job free_job;
};

/* Takes over @fd. */
void app_accept(struct control *control, int fd, const struct credentials *credentials);

/* HELLO. Gives the app's end of the wake socket, which the caller closes. */
int app_hello(struct app *app, bool fenced, int *app_wake_fd, struct cause *cause);
/* CONFIRM. Harmless if repeated. */
int app_confirm(struct app *app, struct cause *cause);
/* ADMIN. Frees the connection. */
void app_pass_to_admin(struct app *app);

/* Starts to watch whatever it has and does not watch yet. */
int app_watch(struct app *app);
/* Serves no request until the socket has room. */
void app_await_room(struct app *app);
/* Whether the app has gone, though the loop may not have seen it yet. */
bool app_dead(const struct app *app);

/* Ends the sockets, and leaves the client's memory as it is. */
void app_hang_up(struct app *app);
/*
 * Hangs up and ends the client. That frees a silent connection; any other lasts until
 * app_release().
 */
void app_drop(struct app *app);
void app_log_drop(const struct app *app, const char *why);
/* Tells nobody and removes nothing from the store. */
void app_free(struct app *app);

/* These serve the core_ops for clients. */
int app_provide(struct control *control, struct client *client);
int app_restore(struct control *control, struct client *client);
bool app_send_file(struct app *app, uint32_t number, int fd);
void app_wake(struct app *app);
void app_release(struct app *app);

#endif
