#include "rdma/listener.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "rdma/attempt.h"
#include "rdma/device.h"

#define BACKLOG 1024
#define REFUSAL_LASTS_NS (10 * NS_PER_S)

/* Without an id, it records that the address was refused. */
struct listener {
	struct list node;
	struct cm_handler handler;
	struct rdma *rdma;
	struct address address;
	struct rdma_cm_id *id;
	struct device *device;
	uint64_t retry_ns;
};

struct search {
	struct rdma *rdma;
	struct address preferred;
	struct sockaddr_storage *endpoints;
	size_t count;
	const struct device *down; /* one whose port is not active */
};

static void listener_free(struct listener *listener)
{
	list_remove(&listener->node);
	if (listener->id)
		rdma_destroy_id(listener->id);
	free(listener);
}

static void handle_event(struct cm_handler *handler, const struct cm_event *event)
{
	struct listener *listener = container_of(handler, struct listener, handler);

	if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST)
		attempts_admit(listener->rdma, &listener->address, event);
	else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		 event->type == RDMA_CM_EVENT_ADDR_CHANGE)
		listener_free(listener);
}

static bool start_listening(struct listener *listener, struct rdma_cm_id *id)
{
	struct rdma *rdma = listener->rdma;
	struct sockaddr_storage local;

	address_to_socket(&listener->address, &local);
	rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &rdma->tos, sizeof(rdma->tos));
	if (rdma_bind_addr(id, (struct sockaddr *)&local))
		return false;
	listener->device = device_of_id(rdma, id, NULL);
	if (!listener->device)
		return false;
	if (rdma_listen(id, BACKLOG)) {
		/* On iWARP the port may be taken in TCP; the next try gets another. */
		listener->retry_ns = 0;
		log_warning(rdma->host->log, "rdma-listen", "cannot listen on %s of %s: %s",
			    address_format(&listener->address).text, listener->device->name,
			    strerror(errno));
		return false;
	}
	listener->address.port = rdma_get_src_port(id);
	return true;
}

static void try_address(struct listener *listener)
{
	struct rdma *rdma = listener->rdma;
	struct rdma_cm_id *id;

	if (rdma_create_id(rdma->channel, &id, &listener->handler, RDMA_PS_TCP))
		return;
	listener->retry_ns = rdma->host->now_ns + REFUSAL_LASTS_NS;
	if (start_listening(listener, id))
		listener->id = id;
	else
		rdma_destroy_id(id);
}

static struct listener *listener_for(struct rdma *rdma, const struct address *address)
{
	struct listener *listener;

	list_for_each(node, &rdma->listeners) {
		listener = container_of(node, struct listener, node);
		if (address_same_host(&listener->address, address))
			return listener;
	}
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return NULL;
	listener->handler.handle = handle_event;
	listener->rdma = rdma;
	listener->address.host = address->host;
	list_init(&listener->node);
	list_append(&rdma->listeners, &listener->node);
	return listener;
}

static void add_endpoint_for(struct search *search, const struct address *address)
{
	struct listener *listener = listener_for(search->rdma, address);
	struct ibv_port_attr port;

	if (listener && !listener->id && search->rdma->host->now_ns >= listener->retry_ns)
		try_address(listener);
	if (!listener || !listener->id)
		return;
	if (ibv_query_port(listener->device->context, listener->id->port_num, &port) ||
	    port.state != IBV_PORT_ACTIVE)
		search->down = listener->device;
	else
		address_to_socket(&listener->address, &search->endpoints[search->count++]);
}

/* A link-local address means nothing to a peer without a scope of its own. */
static bool usable_address(const struct ifaddrs *interface, struct address *address)
{
	return (interface->ifa_flags & IFF_UP) &&
	       address_from_socket(address, interface->ifa_addr) &&
	       !IN6_IS_ADDR_LINKLOCAL(&address->host);
}

static bool is_local(const struct ifaddrs *interfaces, const struct address *wanted)
{
	struct address address;

	for (; interfaces; interfaces = interfaces->ifa_next)
		if (usable_address(interfaces, &address) && address_same_host(&address, wanted))
			return true;
	return false;
}

static void search_interfaces(struct search *search, const struct ifaddrs *interfaces)
{
	struct address address;

	list_for_each(node, &search->rdma->listeners) {
		struct listener *listener = container_of(node, struct listener, node);

		if (!is_local(interfaces, &listener->address))
			listener_free(listener);
	}
	if (is_local(interfaces, &search->preferred))
		add_endpoint_for(search, &search->preferred);
	for (; interfaces && search->count < RDMA_ENDPOINTS_MAX; interfaces = interfaces->ifa_next)
		if (usable_address(interfaces, &address) &&
		    !address_same_host(&address, &search->preferred) &&
		    (!address_is_loopback(&address) || address_is_loopback(&search->preferred)))
			add_endpoint_for(search, &address);
}

size_t rdma_endpoints(struct rdma *rdma, const struct sockaddr_storage *preferred,
		      struct sockaddr_storage endpoints[RDMA_ENDPOINTS_MAX], struct cause *cause)
{
	struct search search = { .rdma = rdma, .endpoints = endpoints };
	struct ifaddrs *interfaces;
	int opened;

	listeners_reap(rdma);
	opened = devices_scan(rdma, cause);
	if (opened < 0)
		return 0;
	if (opened)
		listeners_forget_refusals(rdma);
	if (getifaddrs(&interfaces)) {
		cause_set(cause, 0, "cannot list this node's addresses (%s); allow it AF_NETLINK",
			  strerror(errno));
		return 0;
	}
	address_from_socket(&search.preferred, preferred);
	search_interfaces(&search, interfaces);
	freeifaddrs(interfaces);

	if (!search.count && search.down)
		cause_set(cause, 0,
			  "the port of RDMA device %s is down; check the cable and, on InfiniBand, "
			  "the subnet manager",
			  search.down->name);
	else if (!search.count)
		cause_set(cause, 0,
			  "no RDMA device has an IP address; give one to its network interface");
	return search.count;
}

void listeners_forget_refusals(struct rdma *rdma)
{
	list_for_each(node, &rdma->listeners)
		container_of(node, struct listener, node)->retry_ns = 0;
}

void listeners_reap(struct rdma *rdma)
{
	list_for_each(node, &rdma->listeners) {
		struct listener *listener = container_of(node, struct listener, node);

		if (listener->id && listener->device->lost)
			listener_free(listener);
	}
}

void listeners_destroy(struct rdma *rdma)
{
	list_for_each(node, &rdma->listeners)
		listener_free(container_of(node, struct listener, node));
}
