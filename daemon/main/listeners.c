#include "main/listeners.h"

#include <errno.h>
#include <sodium.h>
#include <unistd.h>

#include "control/socket.h"

/* A listener is stored under its address, so that a new address gets a new listener. */
static uint64_t address_id(const char *text, uint16_t port)
{
	const unsigned char key[crypto_shorthash_KEYBYTES] = { 0 };
	uint64_t id;

	crypto_shorthash((unsigned char *)&id, (const unsigned char *)text, strlen(text), key);
	return id ^ port;
}

static int listen_for_clients(const struct settings *settings, struct cause *cause)
{
	return socket_listen(settings->socket, cause);
}

static int listener_open(struct daemon *daemon, enum stored_kind kind, uint64_t id,
			 int (*make)(const struct settings *settings, struct cause *cause),
			 int *listener, struct cause *cause)
{
	*listener = store_claim(daemon->store, kind, id);
	if (*listener >= 0)
		return 0;
	/* An old one may hold the port. */
	store_drop_unclaimed(daemon->store, kind);
	*listener = make(&daemon->settings, cause);
	return *listener < 0 ? *listener : store_add(daemon->store, kind, id, *listener, cause);
}

int listeners_open(struct daemon *daemon, struct cause *cause)
{
	const struct settings *settings = &daemon->settings;
	int err = 0;

	if (settings->key_count)
		err = listener_open(daemon, STORED_PEER_LISTENER,
				    address_id(settings->listen.host, settings->listen.port),
				    dialler_listen, &daemon->peer_listener, cause);
	if (err)
		return err;

	daemon->client_listener = store_claim(daemon->store, STORED_ACTIVATED, 0);
	daemon->socket_activated = daemon->client_listener >= 0;
	if (daemon->socket_activated)
		return socket_adopt(daemon->client_listener, cause);

	/* Nobody can reach a stored socket whose name has been removed. */
	if (access(settings->socket, F_OK) && errno == ENOENT)
		store_drop_unclaimed(daemon->store, STORED_CLIENT_LISTENER);
	return listener_open(daemon, STORED_CLIENT_LISTENER, address_id(settings->socket, 0),
			     listen_for_clients, &daemon->client_listener, cause);
}
