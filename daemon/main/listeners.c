#include "main/listeners.h"

#include <errno.h>
#include <sodium.h>
#include <unistd.h>

#include "control/socket.h"
#include "engine/tcp_listener.h"
#include "main/host_check.h"
#include "store/descriptor.h"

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

/* Whether a stored listener is on loopback because of a name that now means a better address. */
static bool is_outdated(const struct settings *settings, int listener)
{
	const struct listening listening = listening_of(settings, listener);
	struct dial_addresses addresses;

	return dial_address_is_loopback(&listening.bound) &&
	       dial_address_names_a_host(&settings->listen) &&
	       !tcp_listener_resolve(&settings->listen, &addresses) &&
	       !dial_address_is_loopback(addresses.list);
}

static int listen_for_peers(struct daemon *daemon, struct cause *cause)
{
	const struct settings *settings = &daemon->settings;
	uint64_t id = address_id(settings->listen.host, settings->listen.port);
	bool stored = store_has_inherited(daemon->store, STORED_PEER_LISTENER, id);
	int err = listener_open(daemon, STORED_PEER_LISTENER, id, dialler_listen,
				&daemon->peer_listener, cause);

	if (err || !stored || !is_outdated(settings, daemon->peer_listener))
		return err;
	/* The manager's copy would hide a close(). */
	shutdown(daemon->peer_listener, SHUT_RDWR);
	store_remove(daemon->store, STORED_PEER_LISTENER, id);
	descriptor_close(daemon->peer_listener);
	return listener_open(daemon, STORED_PEER_LISTENER, id, dialler_listen,
			     &daemon->peer_listener, cause);
}

int listeners_open(struct daemon *daemon, struct cause *cause)
{
	const struct settings *settings = &daemon->settings;
	int err = settings->key_count ? listen_for_peers(daemon, cause) : 0;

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

/* A successor that finds none stored, or is given systemd's old one, makes its own. */
void listeners_store_again(struct daemon *daemon)
{
	uint64_t id = address_id(daemon->settings.socket, 0);
	struct cause cause;

	if (daemon->socket_activated)
		return;
	store_remove(daemon->store, STORED_CLIENT_LISTENER, id);
	if (store_add(daemon->store, STORED_CLIENT_LISTENER, id, daemon->client_listener, &cause))
		log_error(daemon->log, "store-failed", "%s", cause.text);
}
