#include "main/config_limits.h"

#include <unistd.h>

#include "main/cgroup.h"
#include "main/config_schema.h"
#include "main/config_value.h"

#define MEMORY_LEAST_BYTES (64 * KIB)
#define MEMORY_MOST_BYTES (GIB * 1024 * 1024)
#define COUNT_MOST 1000000000

static void read_budget(struct config_reader *reader, const struct config_node *node,
			struct settings *settings)
{
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	struct config_range budget = { MEMORY_LEAST_BYTES, MEMORY_MOST_BYTES, ram_bytes / 4 };
	struct cgroup_limit *limit = &settings->cgroup;

	if (!reader->offline)
		cgroup_find_limit("", limit);
	if (*limit->file && cgroup_budget_bytes(limit->bytes) < budget.fallback) {
		budget.fallback = cgroup_budget_bytes(limit->bytes);
		settings->budget_source = BUDGET_FROM_CGROUP;
	}
	if (node)
		settings->budget_source = BUDGET_CONFIGURED;
	settings->core.memory_bytes = config_bytes(reader, node, budget);
}

static void read_memory(struct config_reader *reader, const struct config_node *node,
			struct settings *settings)
{
	static const char *const domains[] = { "device", "peer", NULL };
	static const char *const regions[] = { "shared", "dedicated", NULL };
	const struct config_node *memory = config_section(reader, node, SECTION_MEMORY);
	struct config_range window = { 64 * KIB, 64 * MIB, 4 * MIB };
	struct core_settings *core = &settings->core;

	read_budget(reader, config_child(memory, "budget"), settings);
	core->max_window_bytes =
		round_down_pow2(config_bytes(reader, config_child(memory, "max_window"), window));
	core->domain_per_peer =
		config_choice(reader, config_child(memory, "protection_domain"), domains, 0);
	core->region_per_channel =
		config_choice(reader, config_child(memory, "regions"), regions, 0);
	settings->huge_pages = config_boolean(reader, config_child(memory, "huge_pages"), false);
}

/* Changes those of @limits that @node gives. */
static void read_tenant(struct config_reader *reader, const struct config_node *node,
			struct tenant_limits *limits)
{
	static const char *const counted[RESOURCES] = { [RESOURCE_CHANNELS] = "channels",
							[RESOURCE_PORTS] = "ports",
							[RESOURCE_CLIENTS] = "clients" };
	const struct config_node *tenant = config_section(reader, node, SECTION_TENANT);
	uint64_t *most = limits->most;

	most[RESOURCE_MEMORY] =
		config_bytes(reader, config_child(tenant, "memory"),
			     (struct config_range){ MEMORY_LEAST_BYTES, MEMORY_MOST_BYTES,
						    most[RESOURCE_MEMORY] });
	for (size_t i = 0; i < RESOURCES; i++)
		if (counted[i])
			most[i] = config_count(reader, config_child(tenant, counted[i]),
					       (struct config_range){ 0, COUNT_MOST, most[i] });
	limits->weight = (uint32_t)config_count(reader, config_child(tenant, "weight"),
						(struct config_range){ 1, 1000, limits->weight });
	limits->rate_bytes_per_s =
		config_bytes_per_s(reader, config_child(tenant, "rate"), limits->rate_bytes_per_s);
}

static void read_overrides(struct config_reader *reader, const struct config_node *node,
			   bool is_group, struct settings *settings)
{
	if (!config_mapping(reader, node, "name: {memory: 1G}"))
		return;
	for (const struct config_node *entry = node->children; entry && !reader->err;
	     entry = entry->next) {
		struct limit_override *added = &settings->overrides[settings->override_count];
		const struct limit_override *earlier;
		uint32_t id;

		if (settings->override_count == CONFIG_MAX_OVERRIDES) {
			config_fail(
				reader, entry->line,
				"this makes more than the limit of %d users and groups; put users in groups",
				CONFIG_MAX_OVERRIDES);
			return;
		}
		id = config_account(reader, entry->line, entry->key, is_group);
		earlier = settings_find_override(settings, is_group, id);
		if (earlier)
			config_fail(
				reader, entry->line,
				"duplicate entry for \"%.60s\", first set on line %zu; keep one of them",
				entry->key, earlier->line);
		settings->override_count++;
		added->line = entry->line;
		added->limits = settings->default_limits;
		tree_insert(&settings->overrides_by_id, &added->by_id, is_group, id);
		read_tenant(reader, entry, &added->limits);
	}
}

void config_read_limits(struct config_reader *reader, const struct config_node *top,
			struct settings *settings)
{
	const struct config_node *limits;

	read_memory(reader, config_child(top, "memory"), settings);
	settings->default_limits = (struct tenant_limits){
		.most = { [RESOURCE_MEMORY] = settings->core.memory_bytes / 2,
			  [RESOURCE_CHANNELS] = 100000,
			  [RESOURCE_PORTS] = 10000,
			  [RESOURCE_CLIENTS] = 2048 },
		.weight = 1,
	};
	if (*settings->cgroup.file)
		cgroup_fit_counts(settings->cgroup.bytes, &settings->default_limits);

	limits = config_section(reader, config_child(top, "limits"), SECTION_LIMITS);
	if (!limits)
		return;
	read_tenant(reader, config_child(limits, "default"), &settings->default_limits);
	settings->overrides =
		config_allocate(reader, CONFIG_MAX_OVERRIDES, sizeof(*settings->overrides));
	if (!settings->overrides)
		return;
	read_overrides(reader, config_child(limits, "users"), false, settings);
	read_overrides(reader, config_child(limits, "groups"), true, settings);
}
