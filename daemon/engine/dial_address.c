#include "engine/dial_address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAPPED_PREFIX_BYTES 12

static const unsigned char mapped_prefix[MAPPED_PREFIX_BYTES] = { [10] = 0xff, [11] = 0xff };

static bool is_ipv4(const struct handshake_endpoint *endpoint)
{
	return memcmp(endpoint->address, mapped_prefix, MAPPED_PREFIX_BYTES) == 0;
}

int dial_address_resolve(const struct endpoint *endpoint, bool literal_only,
			 struct dial_addresses *addresses)
{
	const struct addrinfo hints = {
		.ai_socktype = SOCK_STREAM,
		.ai_flags = AI_NUMERICSERV | (literal_only ? AI_NUMERICHOST : 0),
	};
	struct addrinfo *found;
	char port[sizeof("65535")];
	int err;

	snprintf(port, sizeof(port), "%u", endpoint->port);
	err = getaddrinfo(endpoint->host, port, &hints, &found);
	if (err)
		return err;
	*addresses = (struct dial_addresses){ 0 };
	for (struct addrinfo *each = found; each && addresses->count < DIAL_ADDRESSES_MAX;
	     each = each->ai_next)
		memcpy(&addresses->list[addresses->count++], each->ai_addr, each->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

bool dial_address_names_a_host(const struct endpoint *endpoint)
{
	static const char *const loopback[] = { "localhost",	 "localhost.localdomain",
						"localhost4",	 "localhost6",
						"ip6-localhost", "ip6-loopback" };
	const char *host = endpoint->host, *domain = strrchr(host, '.');

	for (size_t i = 0; i < array_length(loopback); i++)
		if (strcasecmp(host, loopback[i]) == 0)
			return false;
	return host[strspn(host, "0123456789.")] && !strchr(host, ':') &&
	       !(domain && strcasecmp(domain, ".localhost") == 0);
}

bool dial_address_is_loopback(const struct sockaddr_storage *address)
{
	const struct handshake_endpoint endpoint = dial_address_pack(address);

	return is_ipv4(&endpoint)
		       ? endpoint.address[MAPPED_PREFIX_BYTES] == IN_LOOPBACKNET
		       : !memcmp(endpoint.address, &in6addr_loopback, sizeof(in6addr_loopback));
}

socklen_t dial_address_bytes(const struct sockaddr_storage *address)
{
	return address->ss_family == AF_INET ? sizeof(struct sockaddr_in)
					     : sizeof(struct sockaddr_in6);
}

struct handshake_endpoint dial_address_pack(const struct sockaddr_storage *address)
{
	struct handshake_endpoint endpoint = { 0 };

	if (address->ss_family == AF_INET) {
		struct sockaddr_in four;

		memcpy(&four, address, sizeof(four));
		memcpy(endpoint.address, mapped_prefix, MAPPED_PREFIX_BYTES);
		memcpy(endpoint.address + MAPPED_PREFIX_BYTES, &four.sin_addr,
		       sizeof(four.sin_addr));
		endpoint.port = ntohs(four.sin_port);
	} else {
		struct sockaddr_in6 six;

		memcpy(&six, address, sizeof(six));
		memcpy(endpoint.address, &six.sin6_addr, sizeof(six.sin6_addr));
		endpoint.port = ntohs(six.sin6_port);
	}
	return endpoint;
}

struct sockaddr_storage dial_address_unpack(const struct handshake_endpoint *endpoint,
					    const struct sockaddr_storage *near)
{
	struct sockaddr_storage address = { 0 };

	if (is_ipv4(endpoint)) {
		struct sockaddr_in four = { .sin_family = AF_INET,
					    .sin_port = htons(endpoint->port) };

		memcpy(&four.sin_addr, endpoint->address + MAPPED_PREFIX_BYTES,
		       sizeof(four.sin_addr));
		memcpy(&address, &four, sizeof(four));
	} else {
		struct sockaddr_in6 six = { .sin6_family = AF_INET6,
					    .sin6_port = htons(endpoint->port) };
		struct sockaddr_in6 neighbour;

		memcpy(&six.sin6_addr, endpoint->address, sizeof(six.sin6_addr));
		memcpy(&neighbour, near, sizeof(neighbour));
		if (IN6_IS_ADDR_LINKLOCAL(&six.sin6_addr) && near->ss_family == AF_INET6)
			six.sin6_scope_id = neighbour.sin6_scope_id;
		memcpy(&address, &six, sizeof(six));
	}
	return address;
}

struct dial_address_text dial_address_text(const struct handshake_endpoint *endpoint)
{
	struct dial_address_text result;
	char host[INET6_ADDRSTRLEN];

	if (is_ipv4(endpoint)) {
		inet_ntop(AF_INET, endpoint->address + MAPPED_PREFIX_BYTES, host, sizeof(host));
		snprintf(result.text, sizeof(result.text), "%s:%u", host, endpoint->port);
	} else {
		inet_ntop(AF_INET6, endpoint->address, host, sizeof(host));
		snprintf(result.text, sizeof(result.text), "[%s]:%u", host, endpoint->port);
	}
	return result;
}
