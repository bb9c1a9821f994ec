/* IPv4 and IPv6 endpoints in one comparable form. */
#ifndef RDMA_ADDRESS_H
#define RDMA_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

struct address {
	struct in6_addr host; /* IPv4 is mapped */
	in_port_t port;	      /* in network order */
};

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* Returns false for NULL, and for another family. */
bool address_from_socket(struct address *address, const void *socket_address);
void address_to_socket(const struct address *address, struct sockaddr_storage *socket_address);
bool address_same_host(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);
struct address_text address_format(const struct address *address);

#endif
