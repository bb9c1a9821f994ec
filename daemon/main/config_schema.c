#include "main/config_schema.h"

#include <ctype.h>

#include "base/util.h"

#define KEYS_MAX 20
#define KEY_COMPARED_BYTES 40

static const struct {
	const char *place, *example;
	const char *keys[KEYS_MAX];
} sections[] = {
	[SECTION_TOP] = { "at the top level, not indented",
			  "node: a",
			  { "node", "socket", "listen", "transport", "key_file",
			    "previous_key_file", "peer_timeout_s", "peers", "log_level",
			    "admin_group", "drain_timeout_s", "busy_poll", "cpu", "link_inflight",
			    "rdma", "memory", "metrics", "limits" } },
	[SECTION_RDMA] = { "indented under \"rdma:\"", "device: mlx5_0", { "device", "tos" } },
	[SECTION_MEMORY] = { "indented under \"memory:\"",
			     "budget: 4G",
			     { "budget", "max_window", "protection_domain", "regions",
			       "huge_pages" } },
	[SECTION_METRICS] = { "indented under \"metrics:\"",
			      "listen: 127.0.0.1:9471",
			      { "listen", "per_user" } },
	[SECTION_LIMITS] = { "indented under \"limits:\"",
			     "default: {memory: 1G}",
			     { "default", "users", "groups" } },
	[SECTION_TENANT] = { "under \"default:\", a user or a group in \"limits:\"",
			     "memory: 1G",
			     { "memory", "channels", "ports", "clients", "weight", "rate" } },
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

static void refuse_key(struct config_reader *reader, const struct config_node *node, size_t section)
{
	const char *const *keys = sections[section].keys;
	const char *nearest = keys[0];

	for (size_t other = 0; other < array_length(sections); other++)
		if (key_index(other, node->key) >= 0)
			config_fail(reader, node->line, "the key \"%s\" belongs %s", node->key,
				    sections[other].place);
	for (size_t i = 1; keys[i]; i++)
		if (edit_distance(node->key, keys[i]) < edit_distance(node->key, nearest))
			nearest = keys[i];
	config_fail(reader, node->line, "unknown key \"%.60s\"; the nearest valid key is \"%s\"",
		    node->key, nearest);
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
