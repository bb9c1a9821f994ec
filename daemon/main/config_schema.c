#include "main/config_schema.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define KEYS_MAX 24
#define KEY_COMPARED_BYTES 40

static const struct {
	const char *name; /* its key at the top level */
	const char *place, *example;
	const char *keys[KEYS_MAX];
} sections[] = {
	[SECTION_TOP] = { NULL,
			  "at the top level, not indented",
			  "node: a",
			  { "node", "socket", "listen", "transport", "key_file",
			    "previous_key_file", "peer_timeout_s", "peers", "log_level",
			    "admin_group", "drain_timeout_s", "busy_poll", "membarrier", "cpu",
			    "link_inflight", "rdma", "memory", "metrics", "limits" } },
	[SECTION_RDMA] = { "rdma",
			   "indented under \"rdma:\"",
			   "device: mlx5_0",
			   { "device", "tos" } },
	[SECTION_MEMORY] = { "memory",
			     "indented under \"memory:\"",
			     "budget: 4G",
			     { "budget", "max_window", "protection_domain", "regions",
			       "huge_pages" } },
	[SECTION_METRICS] = { "metrics",
			      "indented under \"metrics:\"",
			      "listen: 127.0.0.1:9471",
			      { "listen", "per_user" } },
	[SECTION_LIMITS] = { "limits",
			     "indented under \"limits:\"",
			     "default: {memory: 1G}",
			     { "default", "users", "groups" } },
	[SECTION_TENANT] = { NULL,
			     "under \"default:\", a user or a group in \"limits:\"",
			     "memory: 1G",
			     { "memory", "channels", "ports", "clients", "weight", "rate" } },
};

/* What other software calls our settings. Spelling alone would suggest something else for these. */
static const struct {
	enum config_section section;
	const char *key, *others;
} synonyms[] = {
	{ SECTION_TOP, "node", "name hostname host node_name node_id id" },
	{ SECTION_TOP, "socket", "socket_path unix_socket socket_file path" },
	{ SECTION_TOP, "listen",
	  "port bind address addr ip listen_address listen_port bind_address" },
	{ SECTION_TOP, "transport", "protocol provider backend" },
	{ SECTION_TOP, "key_file",
	  "key secret secret_file psk cluster_key key_path token password" },
	{ SECTION_TOP, "previous_key_file", "old_key old_key_file previous_key" },
	{ SECTION_TOP, "peer_timeout_s", "timeout timeout_s timeout_ms peer_timeout_ms" },
	{ SECTION_TOP, "drain_timeout_s", "shutdown_timeout stop_timeout grace_period linger" },
	{ SECTION_TOP, "peers", "nodes hosts members cluster servers node_list host_list routes" },
	{ SECTION_TOP, "log_level", "log logging level verbose verbosity debug" },
	{ SECTION_TOP, "admin_group", "admin admins" },
	{ SECTION_TOP, "busy_poll", "poll polling spin busy_wait" },
	{ SECTION_TOP, "cpu", "core cores affinity cpu_affinity cpuset pin" },
	{ SECTION_TOP, "rdma", "infiniband ib roce verbs" },
	{ SECTION_TOP, "metrics", "prometheus monitoring stats telemetry" },
	{ SECTION_TOP, "limits", "quota quotas tenants" },
	{ SECTION_RDMA, "tos", "traffic_class tclass tc type_of_service dscp qos" },
	{ SECTION_RDMA, "device",
	  "hca nic dev ib_dev ib_device adapter device_name name interface" },
	{ SECTION_MEMORY, "budget", "limit max size total max_memory memory_limit memory_max" },
	{ SECTION_MEMORY, "max_window", "window window_size ring_size buffer_size" },
	{ SECTION_MEMORY, "huge_pages", "thp hugetlb large_pages transparent_huge_pages" },
	{ SECTION_MEMORY, "protection_domain", "pd" },
	{ SECTION_METRICS, "listen", "port bind address addr host endpoint" },
	{ SECTION_LIMITS, "users", "uids tenants" },
	{ SECTION_LIMITS, "groups", "gids" },
	{ SECTION_TENANT, "memory", "budget quota mem max_memory memory_limit" },
	{ SECTION_TENANT, "clients", "connections max_connections max_clients processes" },
	{ SECTION_TENANT, "ports", "listeners max_ports" },
	{ SECTION_TENANT, "weight", "priority share shares" },
	{ SECTION_TENANT, "rate", "bandwidth rate_limit max_rate throughput" },
};

static int key_index(size_t section, const char *key)
{
	for (int i = 0; sections[section].keys[i]; i++)
		if (strcmp(sections[section].keys[i], key) == 0)
			return i;
	return -1;
}

/* Edits that turn @typed into @key. Finishing a word is cheaper than changing one. */
static uint64_t edit_distance(const char *typed, const char *key)
{
	const uint64_t insertion = 1, other = 3;
	size_t length = strnlen(typed, KEY_COMPARED_BYTES);
	uint64_t row[KEY_COMPARED_BYTES + 1];

	for (size_t i = 0; i <= length; i++)
		row[i] = i * other;
	for (; *key; key++) {
		uint64_t diagonal = row[0];

		row[0] += insertion;
		for (size_t i = 1; i <= length; i++) {
			bool same = tolower((unsigned char)typed[i - 1]) == *key;
			uint64_t replaced = diagonal + (same ? 0 : other);

			diagonal = row[i];
			row[i] = min_u64(replaced, min_u64(row[i] + insertion, row[i - 1] + other));
		}
	}
	return row[length];
}

/* Whether @typed is one of @words, but for letter case and for what joins its parts. */
static bool is_among(const char *typed, const char *words)
{
	while (*words) {
		const char *c = typed;

		for (;; c++, words++) {
			c += strspn(c, "_-. ");
			words += *words == '_';
			if (!*c || tolower((unsigned char)*c) != *words)
				break;
		}
		if (!*c && (!*words || *words == ' '))
			return true;
		words += strcspn(words, " ");
		words += *words == ' ';
	}
	return false;
}

/* The key of @section that @typed is another spelling of, or another word for; or NULL. */
static const char *find_meant(size_t section, const char *typed)
{
	for (const char *const *key = sections[section].keys; *key; key++)
		if (is_among(typed, *key))
			return *key;
	for (size_t i = 0; i < array_length(synonyms); i++)
		if (synonyms[i].section == section && is_among(typed, synonyms[i].others))
			return synonyms[i].key;
	return NULL;
}

/* The same, also after the section's own name, as in "rdma.tos". */
static const char *find_meant_in_full(size_t section, const char *typed)
{
	const char *name = sections[section].name, *meant = find_meant(section, typed);

	if (meant || !name || strncasecmp(typed, name, strlen(name)) != 0)
		return meant;
	return find_meant(section, typed + strlen(name));
}

/* The key of @section that @typed may be a slip for, or NULL. */
static const char *find_near(size_t section, const char *typed)
{
	uint64_t least = strnlen(typed, KEY_COMPARED_BYTES) * 3 / 2 + 1;
	const char *nearest = NULL;

	for (const char *const *key = sections[section].keys; *key; key++) {
		uint64_t distance = edit_distance(typed, *key);

		if (distance < least) {
			least = distance;
			nearest = *key;
		}
	}
	return nearest;
}

/* Fails if @find has a key for @node: in its own @section, or else in another. */
static void suggest_key(struct config_reader *reader, const struct config_node *node,
			size_t section, const char *(*find)(size_t section, const char *typed))
{
	const char *key = find(section, node->key);

	if (key)
		config_fail(reader, node->line,
			    "unknown key \"%.60s\"; the nearest valid key is \"%s\"", node->key,
			    key);
	for (size_t other = 0; other < array_length(sections) && !reader->err; other++) {
		key = find(other, node->key);
		if (key && strcmp(key, node->key) == 0)
			config_fail(reader, node->line, "the key \"%s\" belongs %s", key,
				    sections[other].place);
		else if (key)
			config_fail(
				reader, node->line,
				"unknown key \"%.60s\"; the nearest valid key is \"%s\", which belongs %s",
				node->key, key, sections[other].place);
	}
}

static void refuse_key(struct config_reader *reader, const struct config_node *node, size_t section)
{
	char valid[RP_CAUSE_BYTES] = "";

	suggest_key(reader, node, section, find_meant_in_full);
	suggest_key(reader, node, section, find_near);
	for (const char *const *key = sections[section].keys; *key; key++)
		snprintf(valid + strlen(valid), sizeof(valid) - strlen(valid), "%s%s",
			 *valid ? ", " : "", *key);
	config_fail(reader, node->line, "unknown key \"%.60s\"; the valid keys here are %s",
		    node->key, valid);
}

bool config_mapping(struct config_reader *reader, const struct config_node *node,
		    const char *example)
{
	if (reader->err || !node || node->kind == CONFIG_EMPTY)
		return false;
	if (node->kind == CONFIG_MAPPING)
		return true;
	config_fail(
		reader, node->line,
		"%.60s needs keys with values, like \"%s\" with a space after the colon, not %s",
		node->key ? node->key : "the file", example,
		node->kind == CONFIG_LIST ? "a list" : "a single value");
	return false;
}

const struct config_node *config_section(struct config_reader *reader,
					 const struct config_node *node,
					 enum config_section section)
{
	size_t first_lines[KEYS_MAX] = { 0 };

	if (!config_mapping(reader, node, sections[section].example))
		return NULL;
	for (const struct config_node *child = node->children; child; child = child->next) {
		int index = key_index(section, child->key);

		if (index < 0)
			refuse_key(reader, child, section);
		else if (first_lines[index])
			config_fail(reader, child->line,
				    "duplicate key \"%s\", first set on line %zu; keep one of them",
				    child->key, first_lines[index]);
		else
			first_lines[index] = child->line;
		if (reader->err)
			return NULL;
	}
	return node;
}
