/* Socket addresses: looking them up, printing them, and their form in the handshake. */
#ifndef ENGINE_DIAL_ADDRESS_H
#define ENGINE_DIAL_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>

#include "engine/settings.h"
#include "wire/handshake.h"

#define DIAL_ADDRESSES_MAX 8

struct dial_addresses {
	struct sockaddr_storage list[DIAL_ADDRESSES_MAX];
	size_t count;
};

struct dial_address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Returns 0 or an EAI_* code. It may block, unless @literal_only. */
int dial_address_resolve(const struct endpoint *endpoint, bool literal_only,
			 struct dial_addresses *addresses);

/* Whether the host is a name, other than one like "localhost" that is meant to be loopback. */
bool dial_address_names_a_host(const struct endpoint *endpoint);
bool dial_address_is_loopback(const struct sockaddr_storage *address);

socklen_t dial_address_bytes(const struct sockaddr_storage *address);
struct handshake_endpoint dial_address_pack(const struct sockaddr_storage *address);

/* A link-local result gets the interface of @near. */
struct sockaddr_storage dial_address_unpack(const struct handshake_endpoint *endpoint,
					    const struct sockaddr_storage *near);
struct dial_address_text dial_address_text(const struct handshake_endpoint *endpoint);

#endif
