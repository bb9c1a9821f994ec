#include "rdma/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define MAPPED_OFFSET 12

bool address_from_socket(struct address *address, const void *socket_address)
{
	const struct sockaddr *any = socket_address;
	const struct sockaddr_in6 *six = socket_address;
	const struct sockaddr_in *four = socket_address;

	if (any && any->sa_family == AF_INET6) {
		*address = (struct address){ .host = six->sin6_addr, .port = six->sin6_port };
		return true;
	}
	if (!any || any->sa_family != AF_INET)
		return false;
	*address = (struct address){ .port = four->sin_port };
	memset(&address->host.s6_addr[MAPPED_OFFSET - 2], 0xff, 2);
	memcpy(&address->host.s6_addr[MAPPED_OFFSET], &four->sin_addr, sizeof(four->sin_addr));
	return true;
}

void address_to_socket(const struct address *address, struct sockaddr_storage *socket_address)
{
	struct sockaddr_in6 six = { .sin6_family = AF_INET6, .sin6_port = address->port };
	struct sockaddr_in four = { .sin_family = AF_INET, .sin_port = address->port };

	memset(socket_address, 0, sizeof(*socket_address));
	if (IN6_IS_ADDR_V4MAPPED(&address->host)) {
		memcpy(&four.sin_addr, &address->host.s6_addr[MAPPED_OFFSET],
		       sizeof(four.sin_addr));
		memcpy(socket_address, &four, sizeof(four));
	} else {
		six.sin6_addr = address->host;
		memcpy(socket_address, &six, sizeof(six));
	}
}

bool address_same_host(const struct address *a, const struct address *b)
{
	return IN6_ARE_ADDR_EQUAL(&a->host, &b->host);
}

bool address_is_loopback(const struct address *address)
{
	if (IN6_IS_ADDR_V4MAPPED(&address->host))
		return address->host.s6_addr[MAPPED_OFFSET] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->host);
}

struct address_text address_format(const struct address *address)
{
	bool four = IN6_IS_ADDR_V4MAPPED(&address->host);
	char host[INET6_ADDRSTRLEN] = "";
	struct address_text result;

	inet_ntop(four ? AF_INET : AF_INET6, &address->host.s6_addr[four ? MAPPED_OFFSET : 0], host,
		  sizeof(host));
	snprintf(result.text, sizeof(result.text), four ? "%s:%hu" : "[%s]:%hu", host,
		 ntohs(address->port));
	return result;
}
