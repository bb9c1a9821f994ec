#include "main/config_nodes.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "internal/hostlist.h"
#include "main/config_schema.h"
#include "main/config_value.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "._-"
#define NAME_WANTED "a name of letters, digits, '.', '_' and '-'"
#define ADDRESS_WANTED "an address like 192.0.2.1, host:7471 or [2001:db8::1]:7471"

struct listed_peer {
	struct peer_setting setting;
	size_t line;
	bool has_host; /* its entry gives one, so that its name is not resolved */
};

struct peer_list {
	struct config_reader *reader;
	const struct config_node *entry; /* the one being read */
	struct listed_peer *peers;	 /* has room for CONFIG_MAX_PEERS */
	size_t count, addressed;
};

static bool consists_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool name_valid(const char *name)
{
	return consists_of(name, NAME_CHARACTERS) && strlen(name) < RP_NODE_NAME_BYTES &&
	       isalnum((unsigned char)*name);
}

static bool is_ipv6(const char *host)
{
	size_t length = strcspn(host, "%");
	char address[INET6_ADDRSTRLEN];
	struct in6_addr parsed;

	if (length >= sizeof(address) || (host[length] && !name_valid(host + length + 1)))
		return false;
	*(char *)mempcpy(address, host, length) = '\0';
	return inet_pton(AF_INET6, address, &parsed) == 1;
}

static bool is_ipv4(const char *host)
{
	struct in_addr parsed;

	return inet_pton(AF_INET, host, &parsed) == 1;
}

/* The resolver would read "10.1" or "010.0.0.1" as an address that nobody meant. */
static bool host_valid(const char *host)
{
	if (consists_of(host, DIGITS "."))
		return is_ipv4(host);
	return name_valid(host) || is_ipv6(host);
}

/* Leaves the host alone if @text is only a port, and the port if it has none. */
static bool endpoint_parse(const char *text, struct endpoint *endpoint)
{
	const char *host = text, *rest = strchrnul(text, ':');
	size_t length = (size_t)(rest - text);
	unsigned long port;

	if (*text == '[') {
		host++;
		length = strcspn(host, "]");
		if (!length || !host[length])
			return false;
		rest = host + length + 1;
	} else if (*rest && strchr(rest + 1, ':')) {
		length = strlen(text);
		rest = "";
	} else if (consists_of(text, DIGITS)) {
		length = 0;
	}
	if (length >= sizeof(endpoint->host) || (*rest && *rest != ':'))
		return false;
	if (length) {
		*(char *)mempcpy(endpoint->host, host, length) = '\0';
		if (!host_valid(endpoint->host))
			return false;
		if (!*rest)
			return true;
	}

	rest = *rest ? rest + 1 : text;
	port = strtoul(rest, NULL, 10);
	endpoint->port = (uint16_t)port;
	return consists_of(rest, DIGITS) && port >= 1 && port <= UINT16_MAX;
}

static int add_name(void *context, const char *name)
{
	struct peer_list *list = context;
	struct listed_peer *peer = &list->peers[list->count];

	if (list->count == CONFIG_MAX_PEERS)
		config_fail(list->reader, list->entry->line,
			    "this makes more than the limit of %d peers; narrow the range",
			    CONFIG_MAX_PEERS);
	else if (!name_valid(name))
		config_fail(list->reader, list->entry->line,
			    "a peer needs " NAME_WANTED
			    ", then \": \" and any address, not \"%.60s\"",
			    name);
	if (list->reader->err)
		return list->reader->err;

	snprintf(peer->setting.node, sizeof(peer->setting.node), "%s", name);
	snprintf(peer->setting.endpoint.host, sizeof(peer->setting.endpoint.host), "%s", name);
	peer->setting.endpoint.port = DEFAULT_PORT;
	peer->line = list->entry->line;
	list->count++;
	return 0;
}

static bool is_port(const char *text)
{
	return consists_of(text + (*text == ':'), DIGITS);
}

static int add_address(void *context, const char *address)
{
	struct peer_list *list = context;
	struct listed_peer *peer;

	if (list->addressed == list->count)
		return -ERANGE;
	peer = &list->peers[list->addressed++];
	peer->has_host = !is_port(address);
	return endpoint_parse(address, &peer->setting.endpoint) ? 0 : -EINVAL;
}

/* Gives each of the names from list->addressed on its address, or all of them one port. */
static void read_addresses(struct peer_list *list, const char *text)
{
	size_t names = list->count - list->addressed, length = strlen(text);
	char single[RP_NODE_NAME_BYTES + sizeof("[]:65535")] = "";
	int err = 0;

	if (length < sizeof(single))
		memcpy(single, text, length - (text[length - 1] == ','));
	if (is_port(single))
		while (!err && list->addressed < list->count)
			err = add_address(list, single);
	else if (*text == '[')
		err = add_address(list, single);
	else
		err = hostlist_expand_typed(text, add_address, list);

	if (err && err != -ERANGE)
		config_refuse(list->reader, list->entry, ADDRESS_WANTED);
	else if (err || list->addressed < list->count)
		config_fail(
			list->reader, list->entry->line,
			"\"%.60s\" needs one address for each of its %zu names; give a range of that length, or no address",
			list->entry->key, names);
}

/* @entry is "names: addresses", "names:", or names alone: in a list, or after "peers:". */
static void read_peer(struct peer_list *list, const struct config_node *entry)
{
	const char *names = entry->key ? entry->key : config_text(list->reader, entry, NAME_WANTED);
	const char *addresses;

	if (!names)
		return;
	list->entry = entry;
	list->addressed = list->count;
	if (hostlist_expand_typed(names, add_name, list) != 0)
		config_fail(
			list->reader, entry->line,
			"\"%.60s\" is neither a name of up to 255 characters nor a rising range like gpu[001-128,200]",
			names);
	if (!entry->key || entry->kind == CONFIG_EMPTY)
		return;
	addresses = config_text(list->reader, entry, ADDRESS_WANTED);
	if (addresses)
		read_addresses(list, addresses);
}

static int compare_peers(const void *left, const void *right)
{
	const struct listed_peer *a = left, *b = right;

	return strcasecmp(a->setting.node, b->setting.node);
}

static void refuse_duplicates(const struct peer_list *list, const struct settings *settings)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct listed_peer *peer = &list->peers[i], *duplicate = NULL;
		struct listed_peer short_named = *peer;

		short_named.setting.node[strcspn(short_named.setting.node, ".")] = '\0';
		if (i > 0 && compare_peers(peer, peer - 1) == 0)
			duplicate = peer - 1;
		else if (compare_peers(&short_named, peer) != 0)
			duplicate = bsearch(&short_named, list->peers, list->count,
					    sizeof(short_named), compare_peers);
		if (duplicate && settings_same_node(duplicate->setting.node, peer->setting.node))
			config_fail(
				list->reader, max_u64(peer->line, duplicate->line),
				"duplicate peer \"%.60s\", first listed on line %zu; keep one of them",
				peer->setting.node, (size_t)min_u64(peer->line, duplicate->line));
		settings->peers[i] = peer->setting;
	}
}

/*
 * A peer answers only to its own name, which is an address only where nodes are named so: as this
 * one is, or as the entry "192.0.2.2: 192.0.2.2" insists.
 */
static bool is_unnamed(const struct listed_peer *peer, const char *own_name)
{
	const char *name = peer->setting.node;

	if (!consists_of(name, DIGITS ".") || is_ipv4(own_name))
		return false;
	return !peer->has_host || (is_ipv4(name) && strcmp(name, peer->setting.endpoint.host) != 0);
}

/* Not a failure: the first release started with such a file, and its other peers work. */
static void warn_of_unnamed(const struct peer_list *list, struct settings *settings)
{
	struct config_reader warner = { .path = list->reader->path,
					.cause = &settings->warnings[WARNING_PEER_ADDRESS] };

	for (const struct listed_peer *peer = list->peers; peer < list->peers + list->count; peer++)
		if (is_unnamed(peer, settings->core.node))
			config_fail(
				&warner, peer->line,
				"the peer \"%.20s\" is an address or a number, but a node links only under its name; write \"NAME: %.20s\", with that node's name",
				peer->setting.node,
				is_ipv4(peer->setting.node) ? peer->setting.node : "ADDRESS");
}

static void read_peers(struct config_reader *reader, const struct config_node *peers,
		       struct settings *settings)
{
	struct peer_list list = { .reader = reader };

	if (reader->err || !peers || peers->kind == CONFIG_EMPTY)
		return;
	list.peers = config_allocate(reader, CONFIG_MAX_PEERS, sizeof(*list.peers));
	if (!list.peers)
		return;

	if (peers->kind == CONFIG_SCALAR)
		read_peer(&list, &(struct config_node){ .kind = CONFIG_SCALAR,
							.line = peers->line,
							.text = peers->text });
	for (const struct config_node *entry = peers->children; entry; entry = entry->next) {
		if (entry->key || entry->kind != CONFIG_MAPPING)
			read_peer(&list, entry);
		else if (entry->children && !entry->children->next)
			read_peer(&list, entry->children);
		else
			config_refuse(reader, entry, "one name, or \"name: address\"");
	}

	warn_of_unnamed(&list, settings);
	qsort(list.peers, list.count, sizeof(*list.peers), compare_peers);
	settings->peers = config_allocate(reader, list.count, sizeof(*settings->peers));
	if (settings->peers) {
		settings->peer_count = list.count;
		refuse_duplicates(&list, settings);
	}
	free(list.peers);
}

static void read_node(struct config_reader *reader, const struct config_node *node,
		      char name[RP_NODE_NAME_BYTES])
{
	const char *text = config_text(reader, node, NAME_WANTED);

	if (text) {
		if (!name_valid(text))
			config_refuse(reader, node, NAME_WANTED);
		snprintf(name, RP_NODE_NAME_BYTES, "%s", text);
		return;
	}
	if (gethostname(name, RP_NODE_NAME_BYTES - 1) == 0)
		name[strcspn(name, ".")] = '\0';
	if (!name_valid(name))
		config_fail(reader, 0,
			    "the host name cannot serve as this node's name; set \"node\"");
}

/* The loop opens this listener, also at a reload, and so cannot wait for a name to resolve. */
static void read_metrics(struct config_reader *reader, const struct config_node *node,
			 struct settings *settings)
{
	static const char wanted[] = "an IP address or a port, like 127.0.0.1:9471 or 9471";
	const struct config_node *metrics = config_section(reader, node, SECTION_METRICS);
	const struct config_node *listen = config_child(metrics, "listen");
	const char *address = config_text(reader, listen, wanted);
	struct endpoint *endpoint = &settings->metrics_listen;

	settings->metrics_per_user =
		config_boolean(reader, config_child(metrics, "per_user"), false);
	if (!address)
		return;
	endpoint->port = DEFAULT_METRICS_PORT;
	if (!endpoint_parse(address, endpoint))
		config_refuse(reader, listen, wanted);
	if (strcasecmp(endpoint->host, "localhost") == 0)
		snprintf(endpoint->host, sizeof(endpoint->host), "127.0.0.1");
	if (*endpoint->host && !consists_of(endpoint->host, DIGITS ".") && !is_ipv6(endpoint->host))
		config_refuse(reader, listen, wanted);
}

void config_read_nodes(struct config_reader *reader, const struct config_node *top,
		       struct settings *settings)
{
	const struct config_node *listen = config_child(top, "listen");
	const char *address = config_text(reader, listen, ADDRESS_WANTED);

	settings->listen.port = DEFAULT_PORT;
	if (address && !endpoint_parse(address, &settings->listen))
		config_refuse(reader, listen, ADDRESS_WANTED);
	read_node(reader, config_child(top, "node"), settings->core.node);
	read_peers(reader, config_child(top, "peers"), settings);
	read_metrics(reader, config_child(top, "metrics"), settings);
}
