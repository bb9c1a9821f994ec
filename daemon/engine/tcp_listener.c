#include "engine/tcp_listener.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

static int listen_on(const struct sockaddr_storage *address)
{
	int fd = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int err;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    (address->ss_family != AF_INET6 ||
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) == 0) &&
	    bind(fd, (const struct sockaddr *)address, dial_address_bytes(address)) == 0 &&
	    listen(fd, SOMAXCONN) == 0)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

int tcp_listener_resolve(const struct endpoint *endpoint, struct dial_addresses *addresses)
{
	struct dial_addresses found;
	int result = dial_address_resolve(endpoint, false, &found);

	addresses->count = 0;
	for (int loopback = 0; !result && loopback <= 1; loopback++)
		for (size_t i = 0; i < found.count; i++)
			if (dial_address_is_loopback(&found.list[i]) == loopback)
				addresses->list[addresses->count++] = found.list[i];
	return result;
}

static int listen_at(const struct endpoint *endpoint, const char *key, struct cause *cause)
{
	struct dial_addresses addresses;
	struct handshake_endpoint tried = { 0 };
	int result = tcp_listener_resolve(endpoint, &addresses);

	if (result)
		return cause_set(cause, -EADDRNOTAVAIL,
				 "cannot resolve %s: %s; set %s to an address of this node",
				 endpoint->host, gai_strerror(result), key);
	for (size_t i = 0; i < addresses.count; i++) {
		tried = dial_address_pack(&addresses.list[i]);
		result = listen_on(&addresses.list[i]);
		if (result >= 0)
			return result;
		if (result == -EADDRINUSE)
			break;
	}
	return cause_set(cause, result, "cannot listen on %s: %s; %sset %s to %s",
			 dial_address_text(&tried).text, strerror(-result),
			 result == -EADDRINUSE ? "stop what uses that port, or " : "", key,
			 result == -EADDRINUSE ? "another"
					       : "an address of this node and a port above 1023");
}

int tcp_listener_open(const struct endpoint *endpoint, const char *key, struct cause *cause)
{
	const struct endpoint any_six = { "::", endpoint->port };
	const struct endpoint any_four = { "0.0.0.0", endpoint->port };
	int result;

	if (endpoint->host[0])
		return listen_at(endpoint, key, cause);
	result = listen_at(&any_six, key, cause);
	return result >= 0 || result == -EADDRINUSE ? result : listen_at(&any_four, key, cause);
}
