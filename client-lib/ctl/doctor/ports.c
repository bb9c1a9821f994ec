#include "ctl/doctor/ports.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/doctor/sysfs.h"

/* The most that IPv6, UDP and RoCE's own headers add to a packet's payload. */
#define ROCE_HEADER_BYTES 96
#define ROCE_MTU_MAX 4096
#define ROCE_MTU_USUAL 1024

struct port {
	struct doctor *doctor;
	const char *device, *number;
	char directory[2 * NAME_MAX + 64], title[128];
	struct sysfs_text interface;
	char address[INET6_ADDRSTRLEN];
};

static struct sysfs_text attribute(const struct port *port, const char *name)
{
	return sysfs_read(port->doctor->root, "%s/%s", port->directory, name);
}

/* States read like "4: ACTIVE". */
static const char *state_name(const struct sysfs_text *state)
{
	const char *space = strchr(state->text, ' ');

	return space ? space + 1 : "unknown";
}

static bool check_state(const struct port *port, bool infiniband)
{
	struct sysfs_text state = attribute(port, "state"), wire = attribute(port, "phys_state");
	const char *remedy =
		"check the cable and the switch, and that its interface is up (ip link)";

	if (strncmp(state_name(&state), "ACTIVE", 6) == 0) {
		doctor_find(port->doctor, LEVEL_OK, "port", NULL, "%s is active, at %s",
			    port->title, attribute(port, "rate").text);
		return true;
	}
	if (infiniband && strcmp(state_name(&wire), "LinkUp") == 0)
		remedy = "start a subnet manager, such as opensm, on the fabric";
	else if (infiniband && strcmp(state_name(&wire), "Disabled") == 0)
		remedy = "enable the port with ibportstate";
	else if (infiniband)
		remedy = "check the cable and the switch";
	doctor_find(port->doctor, LEVEL_FAILURE, "port", remedy, "%s is %s (physically %s)",
		    port->title, state_name(&state), state_name(&wire));
	return false;
}

/* Sets port->address to one that the daemon could listen on, if port->interface is up and has one.
 */
static bool find_address(struct port *port)
{
	size_t length = strlen(port->interface.text);
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return false;
	for (const struct ifaddrs *at = all; at && !*port->address; at = at->ifa_next) {
		const struct sockaddr_in6 *six = (const void *)at->ifa_addr;
		const struct sockaddr_in *four = (const void *)at->ifa_addr;

		/* A further IPv4 address may have a label like "ib0:1". */
		if (!at->ifa_addr || !(at->ifa_flags & IFF_UP) ||
		    strcspn(at->ifa_name, ":") != length ||
		    strncmp(at->ifa_name, port->interface.text, length) != 0)
			continue;
		if (four->sin_family == AF_INET)
			inet_ntop(AF_INET, &four->sin_addr, port->address, sizeof(port->address));
		else if (four->sin_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))
			inet_ntop(AF_INET6, &six->sin6_addr, port->address, sizeof(port->address));
	}
	freeifaddrs(all);
	return *port->address;
}

/* IPoIB interfaces, partitions included, hang under the adapter and count its ports from 0. */
static void find_ipoib(struct port *port)
{
	const char *root = port->doctor->root;
	json_t *names = sysfs_list(root, SYSFS_DEVICES "/%s/device/net", port->device);

	for (size_t i = 0; i < json_array_size(names) && !*port->address; i++) {
		const char *name = sysfs_name(names, i);
		long index =
			strtol(sysfs_read(root, "/sys/class/net/%s/dev_port", name).text, NULL, 0);

		if (index + 1 != strtol(port->number, NULL, 10))
			continue;
		snprintf(port->interface.text, sizeof(port->interface.text), "%s", name);
		find_address(port);
	}
	json_decref(names);
}

static void find_iwarp(struct port *port)
{
	port->interface = attribute(port, "gid_attrs/ndevs/0");
	if (*port->interface.text)
		find_address(port);
	else
		find_ipoib(port); /* older kernels name it only there, in the same way */
}

/* On RoCE each IP address of the interface, or of a VLAN or bond above it, makes GIDs. */
static bool find_gid(struct port *port)
{
	const char *root = port->doctor->root;
	json_t *indexes = sysfs_list(root, "%s/gids", port->directory);
	bool routable = false;

	port->interface = attribute(port, "gid_attrs/ndevs/0");
	for (size_t i = 0; i < json_array_size(indexes) && !routable; i++) {
		const char *index = sysfs_name(indexes, i);
		struct in6_addr gid;

		if (inet_pton(AF_INET6, sysfs_read(root, "%s/gids/%s", port->directory, index).text,
			      &gid) != 1 ||
		    IN6_IS_ADDR_UNSPECIFIED(&gid) || IN6_IS_ADDR_LINKLOCAL(&gid))
			continue;
		if (IN6_IS_ADDR_V4MAPPED(&gid))
			inet_ntop(AF_INET, &gid.s6_addr[12], port->address, sizeof(port->address));
		else
			inet_ntop(AF_INET6, &gid, port->address, sizeof(port->address));
		port->interface = sysfs_read(root, "%s/gid_attrs/ndevs/%s", port->directory, index);
		routable = strstr(
			sysfs_read(root, "%s/gid_attrs/types/%s", port->directory, index).text,
			"v2");
	}
	json_decref(indexes);
	return routable;
}

static bool report_address(const struct port *port, const char *kind, const char *remedy_without)
{
	char remedy[2 * sizeof(port->interface.text) + 128];
	const char *interface = port->interface.text;

	if (*port->address) {
		doctor_find(port->doctor, LEVEL_OK, "address", NULL, "%s has %s for %s, on %s",
			    port->title, kind, port->address, interface);
		return true;
	}
	snprintf(remedy, sizeof(remedy),
		 "bring %s up, and give it an address: ip address add ADDRESS/BITS dev %s",
		 interface, interface);
	if (*interface)
		doctor_find(port->doctor, LEVEL_FAILURE, "address", remedy,
			    "%s lacks %s for an IP address, on %s", port->title, kind, interface);
	else
		doctor_find(port->doctor, LEVEL_FAILURE, "address", remedy_without,
			    "%s has no network interface", port->title);
	return false;
}

static void check_roce_mtu(const struct port *port)
{
	const char *interface = port->interface.text;
	long mtu = strtol(sysfs_read(port->doctor->root, "/sys/class/net/%s/mtu", interface).text,
			  NULL, 10);
	long payload = ROCE_MTU_MAX;
	enum level level;

	if (!mtu)
		return;
	while (payload > 256 && payload + ROCE_HEADER_BYTES > mtu)
		payload /= 2;
	level = payload == ROCE_MTU_MAX	    ? LEVEL_OK
		: payload >= ROCE_MTU_USUAL ? LEVEL_NOTE
					    : LEVEL_WARNING;
	doctor_find(
		port->doctor, level, "mtu",
		level ? "for full speed, set an MTU of 4200 or more, the same on every node and switch"
		      : NULL,
		"%s has an MTU of %ld, so RoCE packets carry %ld bytes", interface, mtu, payload);
}

static bool check_roce(struct port *port)
{
	bool routable = find_gid(port);

	if (!report_address(
		    port, routable ? "a RoCE v2 GID" : "a GID",
		    "load its Ethernet driver, and run this in the interface's network namespace"))
		return false;
	if (!routable)
		doctor_find(port->doctor, LEVEL_NOTE, "address",
			    "keep all nodes in one subnet, or enable RoCE v2 on the adapter",
			    "%s has only RoCE v1 GIDs, which cannot cross a router", port->title);
	check_roce_mtu(port);
	return true;
}

bool check_port(struct doctor *doctor, const char *device, const char *number, bool iwarp)
{
	struct port port = { .doctor = doctor, .device = device, .number = number };
	bool infiniband;

	snprintf(port.directory, sizeof(port.directory), SYSFS_DEVICES "/%s/ports/%s", device,
		 number);
	snprintf(port.title, sizeof(port.title), "%s port %s", device, number);
	infiniband = strcmp(attribute(&port, "link_layer").text, "InfiniBand") == 0;
	if (!check_state(&port, infiniband))
		return false;
	if (infiniband) {
		find_ipoib(&port);
		return report_address(
			&port, "IPoIB",
			"load ib_ipoib with modprobe, and give the new interface an IP address");
	}
	if (!iwarp)
		return check_roce(&port);
	find_iwarp(&port);
	return report_address(
		&port, "an iWARP endpoint",
		"load its Ethernet driver, and run this in the interface's network namespace");
}
