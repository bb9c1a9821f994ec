#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/services/allocation.h"
#include "sim/world.h"

void arena_init(struct arena *arena)
{
	for (int i = 0; i < ARENA_AREAS; i++) {
		arena->areas[i] = mmap(
			NULL, i ? RP_CHUNK_MAX_BYTES : sizeof(struct rp_control_area),
			PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (arena->areas[i] == MAP_FAILED)
			abort();
	}
}

static void wipe_queues(struct arena *arena)
{
	struct rp_control_area *control = (struct rp_control_area *)(void *)arena->areas[0];

	if (!arena->submission_bytes)
		return;
	memset(control->submission_banks, 0, arena->submission_bytes);
	memset(control->submission_banks + RP_SUBMISSION_BANK_BYTES, 0, arena->submission_bytes);
	memset(control->completion_banks, 0, sizeof(control->completion_banks));
	arena->submission_bytes = 0;
}

void arena_wipe(struct arena *arena)
{
	wipe_queues(arena);
	for (int i = 0; i < ARENA_AREAS; i++) {
		memset(arena->areas[i], 0, arena->used_bytes[i]);
		arena->used_bytes[i] = 0;
	}
	arena->used_bytes[0] = offsetof(struct rp_control_area, slots[2 * APP_SLOTS]);
}

bool memory_is_zero(const unsigned char *bytes, uint64_t length)
{
	return !length || (!bytes[0] && memcmp(bytes, bytes + 1, length - 1) == 0);
}

int memory_region_map(void *context, struct pool *pool, struct region *region, uint64_t file_offset,
		      bool fresh)
{
	struct node *node = context;
	struct app *app = client_of_pool(pool)->host;
	uint64_t area = file_offset / RP_AREA_BYTES, start = file_offset % RP_AREA_BYTES;
	struct mapping *mapping;

	node_instant(node);
	require(node->world,
		area == (region->use == REGION_SOURCE ? 1U : 2U) &&
			start + region->length <= RP_CHUNK_MAX_BYTES,
		"a region at %#" PRIx64 " lies beyond the mapped start of its area", file_offset);
	if (fresh && fault_strikes(node->world, FAULT_ALLOCATION, 16)) {
		node->was_short = true;
		return -ENOMEM;
	}
	list_for_each(entry, &node->mappings) {
		mapping = container_of(entry, struct mapping, node);
		require(node->world,
			mapping->app != app ||
				file_offset + region->length <= mapping->file_offset ||
				mapping->file_offset + mapping->length <= file_offset,
			"two regions overlap at %#" PRIx64, file_offset);
	}
	trace(node->world, "%s: maps %#" PRIx64 " +%" PRIu64 " of %s", node->name, file_offset,
	      region->length, app->name);
	mapping = heap_allocate(&node->world->heap, sizeof(*mapping));
	*mapping = (struct mapping){
		.owner = node,
		.app = app,
		.region = region,
		.base = app->arena->areas[area] + start,
		.file_offset = file_offset,
		.length = region->length,
		.key = ++node->world->key_count,
	};
	list_init(&mapping->node);
	list_init(&mapping->release_node);
	list_append(&node->mappings, &mapping->node);
	app->arena->used_bytes[area] =
		max_u64(app->arena->used_bytes[area], start + region->length);
	require(node->world,
		!fresh || app->hostile || memory_is_zero(mapping->base, region->length),
		"a fresh region of %s at %#" PRIx64 " holds old bytes", app->name, file_offset);
	region->base = mapping->base;
	return 0;
}

static void punch(const struct mapping *mapping)
{
	uint64_t kept_end = mapping->kept_offset + mapping->kept_bytes;

	memset(mapping->base, 0, mapping->kept_offset);
	memset(mapping->base + kept_end, 0, mapping->length - kept_end);
}

void memory_region_release(void *context, struct pool *pool, struct region *region,
			   uint64_t file_offset, uint64_t kept_offset, uint64_t kept_bytes)
{
	struct node *node = context;
	struct world *world = node->world;
	struct mapping *mapping = mapping_of(node, region);

	trace(world, "%s: releases %#" PRIx64 " of %s, but for %" PRIu64 " +%" PRIu64, node->name,
	      file_offset, mapping->app->name, kept_offset, kept_bytes);
	require(world,
		mapping->app == client_of_pool(pool)->host && mapping->file_offset == file_offset &&
			kept_offset + kept_bytes <= mapping->length,
		"a release names the wrong range");
	require(world, !list_linked(&mapping->release_node), "a region is being released twice");
	network_check_unused(node, region);
	count(world, kept_bytes ? EVENT_TRIM : EVENT_SLAB_RELEASED);
	mapping->released = true;
	mapping->kept_offset = kept_offset;
	mapping->kept_bytes = kept_bytes;
	list_append(&node->releases, &mapping->release_node);
	if (one_in(world, 2))
		punch(mapping);
	actor_wake_in(&node->worker, random_scale(world, 5 * NS_PER_MS));
	node_instant(node);
}

static void mapping_free(struct mapping *mapping)
{
	list_remove(&mapping->node);
	list_remove(&mapping->release_node);
	free(mapping);
}

void memory_finish_release(struct node *node, void *unused)
{
	struct mapping *mapping = list_first(&node->releases, struct mapping, release_node);
	struct region *region = mapping->region;

	(void)unused;
	punch(mapping);
	node->pinned_bytes -= mapping->length * (uint64_t)__builtin_popcount(mapping->domains);
	mapping->domains = 0;
	region->pins = NULL;
	list_remove(&mapping->release_node);
	if (!mapping->kept_bytes)
		mapping_free(mapping);
	pool_region_released(region);
}

void memory_drop(struct node *node)
{
	list_for_each(entry, &node->mappings)
		mapping_free(container_of(entry, struct mapping, node));
	node->pinned_bytes = 0;
}

struct mapping *mapping_of(struct node *node, const struct region *region)
{
	list_for_each(entry, &node->mappings) {
		struct mapping *mapping = container_of(entry, struct mapping, node);

		if (mapping->region == region)
			return mapping;
	}
	fail(node->world, "%s uses a region that is not mapped", node->name);
}

struct mapping *mapping_at(struct node *node, const unsigned char *address)
{
	list_for_each(entry, &node->mappings) {
		struct mapping *mapping = container_of(entry, struct mapping, node);

		if ((uintptr_t)address - (uintptr_t)mapping->base < mapping->length)
			return mapping;
	}
	fail(node->world, "%s places a write outside every region", node->name);
}

struct mapping *mapping_by_key(struct node *node, uint32_t domain, uint32_t key)
{
	list_for_each(entry, &node->mappings) {
		struct mapping *mapping = container_of(entry, struct mapping, node);

		if (mapping->key == key && mapping_pinned(mapping, domain))
			return mapping;
	}
	fail(node->world, "a write comes to %s with key %u, which is not valid", node->name, key);
}

bool mapping_pinned(const struct mapping *mapping, uint32_t domain)
{
	return mapping->domains & (1U << domain) &&
	       mapping->pinned_ns <= mapping->owner->world->now_ns;
}

/* An app may lend one buffer to several nodes. */
static bool holds_buffer(const struct mapping *mapping)
{
	const struct slab *slab = container_of(mapping->region, struct slab, region);

	list_for_each(entry, &client_of_pool(slab->pool)->handles) {
		const struct handle *handle = container_of(entry, struct handle, client_node);

		if (handle->type == &allocation_type &&
		    allocation_of(handle)->buffer.file_offset - mapping->file_offset <
			    mapping->length)
			return true;
	}
	return false;
}

int mapping_pin(struct mapping *mapping, uint32_t domain, struct region_key *key)
{
	struct node *node = mapping->owner;
	struct world *world = node->world;
	uint64_t limit = mapping->region->optional ? pin_limit_for_optional(node->pin_limit_bytes)
						   : node->pin_limit_bytes;

	if (!(mapping->domains & (1U << domain))) {
		require(world, !mapping->domains || holds_buffer(mapping),
			"a slab serves two protection domains");
		if (node->pinned_bytes + mapping->length > limit ||
		    fault_strikes(world, FAULT_PIN, 3)) {
			count(world, EVENT_PIN_REFUSED);
			return -ENOMEM;
		}
		node->pinned_bytes += mapping->length;
		if (!mapping->domains && one_in(world, 2))
			mapping->pinned_ns = world->now_ns + random_scale(world, 2 * NS_PER_MS);
		mapping->domains |= 1U << domain;
		mapping->region->pins = mapping;
	}
	if (!mapping_pinned(mapping, domain)) {
		count(world, EVENT_PIN_LATE);
		return -EINPROGRESS;
	}
	*key = (struct region_key){ .address = mapping->file_offset, .key = mapping->key };
	return 0;
}

void mapping_check_access(const struct mapping *mapping, uint64_t offset, uint64_t length)
{
	struct world *world = mapping->owner->world;

	require(world, !mapping->released, "a write touches a region that was released");
	require(world, offset <= mapping->length && length <= mapping->length - offset,
		"a write runs beyond its region");
}
