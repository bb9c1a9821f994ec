#include "core/memory/pool.h"

#include <errno.h>
#include <stdlib.h>

#include "core/memory/budget.h"

#define SLAB_CHUNKS_MAX 64
/*
 * One chunk in use keeps its whole slab, so slabs stop doubling early. Rings come and go more than
 * floors do, and a ring that has a slab to itself can be trimmed.
 */
#define FLOOR_SLAB_MAX_BYTES (512 * KIB)
#define ELASTIC_SLAB_MAX_BYTES (256 * KIB)

static uint64_t area_of(enum region_use use)
{
	return use == REGION_SOURCE ? RP_SOURCE_AREA : RP_RECEIVE_AREA;
}

static uint64_t slab_bytes(const struct saved_slab *saved)
{
	return saved->chunk_bytes * saved->chunk_count;
}

static uint64_t slab_end(const struct slab *slab)
{
	return slab->saved.file_offset + slab->region.length;
}

static uint64_t chunk_bit(const struct slab *slab, uint64_t chunk_id)
{
	return UINT64_C(1) << ((rp_chunk_offset(chunk_id) - slab->saved.file_offset) /
			       slab->saved.chunk_bytes);
}

static void slab_save(struct slab *slab)
{
	state_save(slab->pool->core->state, STATE_SLAB, slab->cell, &slab->saved,
		   sizeof(slab->saved));
}

static void slab_charge(struct slab *slab, struct tenant *payer, uint64_t bytes)
{
	slab->pool->core->memory_used_bytes += bytes - slab->charge.amount;
	charge_set(&slab->charge, payer, RESOURCE_MEMORY, bytes);
}

static void slab_relist(struct slab *slab)
{
	if (slab->releasing || slab->saved.kept_bytes ||
	    (uint32_t)__builtin_popcountll(slab->taken) == slab->saved.chunk_count)
		list_remove(&slab->open_node);
	else if (!list_linked(&slab->open_node))
		list_append(&slab->pool->open_slabs, &slab->open_node);
}

/* The list node of the last slab that starts below @file_offset, or the list itself. */
static struct list *slab_before(struct list *slabs, uint64_t file_offset)
{
	struct list *at = slabs->previous;

	while (at != slabs && container_of(at, struct slab, node)->saved.file_offset >= file_offset)
		at = at->previous;
	return at;
}

static struct slab *slab_new(struct pool *pool, uint32_t cell, const struct saved_slab *saved,
			     struct tenant *payer)
{
	enum region_use use = saved->file_offset < RP_RECEIVE_AREA ? REGION_SOURCE : REGION_RECEIVE;
	struct slab *slab = calloc(1, sizeof(*slab));

	if (!slab)
		return NULL;
	slab->saved = *saved;
	slab->cell = cell;
	slab->pool = pool;
	slab->region.length = slab_bytes(saved);
	slab->region.use = use;
	list_init(&slab->node);
	list_init(&slab->open_node);
	list_prepend(slab_before(&pool->slabs[use], saved->file_offset), &slab->node);
	table_insert(&pool->core->slabs, &slab->by_offset, pool->id, saved->file_offset);
	slab_charge(slab, payer, slab->region.length);
	pool->bytes[use] += slab->region.length;
	pool->slab_count++;
	pool->core->slab_count++;
	return slab;
}

static void slab_destroy(struct slab *slab)
{
	struct pool *pool = slab->pool;

	pool->core->memory_used_bytes -= slab->charge.amount;
	charge_release(&slab->charge);
	pool->bytes[slab->region.use] -= slab->region.length;
	pool->slab_count--;
	pool->core->slab_count--;
	table_remove(&pool->core->slabs, &slab->by_offset);
	list_remove(&slab->open_node);
	list_remove(&slab->node);
	free(slab);
}

static void slab_discard(struct slab *slab)
{
	state_erase(slab->pool->core->state, STATE_SLAB, slab->cell);
	slab_destroy(slab);
}

/* The record stays until the pages are gone, so that a successor finishes the job. */
static void slab_release(struct slab *slab)
{
	struct core *core = slab->pool->core;

	slab->releasing = true;
	slab->dying = !slab->taken;
	slab_relist(slab);
	core->ops->region_release(core->context, slab->pool, &slab->region, slab->saved.file_offset,
				  slab->dying ? 0 : slab->saved.kept_offset,
				  slab->dying ? 0 : slab->saved.kept_bytes);
}

void pool_region_released(struct region *region)
{
	struct slab *slab = container_of(region, struct slab, region);

	slab->releasing = false;
	if (slab->dying) {
		struct pool *pool = slab->pool;

		slab_discard(slab);
		if (!pool->slab_count)
			pool->emptied(pool);
		return;
	}
	slab_charge(slab, slab->charge.tenant, slab->saved.kept_bytes);
	if (!slab->taken)
		slab_release(slab);
}

void pool_init(struct pool *pool, uint64_t id, struct tenant *tenant,
	       void (*emptied)(struct pool *pool))
{
	*pool = (struct pool){
		.core = tenant->core, .id = id, .tenant = tenant, .emptied = emptied
	};
	list_init(&pool->slabs[REGION_SOURCE]);
	list_init(&pool->slabs[REGION_RECEIVE]);
	list_init(&pool->open_slabs);
}

void pool_destroy(struct pool *pool)
{
	for (size_t use = 0; use < array_length(pool->slabs); use++)
		list_for_each(node, &pool->slabs[use])
			slab_destroy(container_of(node, struct slab, node));
}

static bool slab_matches(const struct slab *slab, const struct chunk_request *request)
{
	return slab->region.use == request->use && slab->saved.chunk_bytes == request->bytes &&
	       slab->saved.group == request->group && !slab->saved.elastic == !request->elastic;
}

static bool slab_pin(struct slab *slab, struct path *path)
{
	struct region_key key;
	int err = path ? path->ops->pin(path, &slab->region, &key) : 0;

	return !err || err == -EINPROGRESS;
}

/* Anybody may fill what the client has paid for already, but nobody what a stranger has. */
static struct slab *find_open_slab(struct pool *pool, const struct chunk_request *request)
{
	list_for_each(node, &pool->open_slabs) {
		struct slab *slab = container_of(node, struct slab, open_node);
		const struct tenant *payer = slab->charge.tenant;

		if (slab_matches(slab, request) &&
		    (payer == pool->tenant || payer == request->payer) &&
		    slab_pin(slab, request->path))
			return slab;
	}
	return NULL;
}

/* A new slab doubles what the client has of its kind. */
static uint32_t plan_chunk_count(struct pool *pool, const struct chunk_request *request,
				 uint64_t room)
{
	uint64_t most = request->elastic ? ELASTIC_SLAB_MAX_BYTES : FLOOR_SLAB_MAX_BYTES;
	uint64_t count = 0;

	if (pool->core->settings.region_per_channel)
		return 1;
	most = min_u64(min_u64(most, room) / request->bytes, SLAB_CHUNKS_MAX);
	list_for_each(node, &pool->slabs[request->use]) {
		const struct slab *slab = container_of(node, struct slab, node);

		if (count >= most)
			break;
		if (slab_matches(slab, request) && !slab->dying)
			count += slab->saved.chunk_count;
	}
	return (uint32_t)max_u64(round_down_pow2(min_u64(count, most)), 1);
}

static uint64_t align_up(uint64_t offset, uint64_t pow2)
{
	return (offset + pow2 - 1) & ~(pow2 - 1);
}

/* The lowest free range that is aligned to its size, or to a pane at most; 0 if none. */
static uint64_t find_range(struct pool *pool, enum region_use use, uint64_t bytes)
{
	struct list *slabs = &pool->slabs[use];
	uint64_t at = area_of(use), alignment = min_u64(bytes, RP_PANE_BYTES);

	if (!list_empty(slabs) &&
	    slab_end(container_of(slabs->previous, struct slab, node)) == at + pool->bytes[use]) {
		at = align_up(at + pool->bytes[use], alignment); /* no gaps */
	} else {
		list_for_each(node, slabs) {
			const struct slab *slab = container_of(node, struct slab, node);

			if (at + bytes <= slab->saved.file_offset)
				break;
			at = max_u64(at, align_up(slab_end(slab), alignment));
		}
	}
	return at + bytes <= area_of(use) + RP_AREA_BYTES ? at : 0;
}

static int add_slab(struct pool *pool, const struct chunk_request *request, uint32_t chunk_count,
		    uint64_t file_offset, struct slab **added)
{
	struct core *core = pool->core;
	struct saved_slab saved = {
		.id = state_next_id(core->state),
		.client_id = pool->id,
		.group = request->group,
		.chunk_bytes = request->bytes,
		.file_offset = file_offset,
		.chunk_count = chunk_count,
		.payer_uid = request->payer->uid,
		.elastic = request->elastic,
	};
	struct slab *slab;
	uint32_t cell;
	int err;

	if (!saved.file_offset || state_allocate(core->state, STATE_SLAB, &cell))
		return -ENOSPC;
	slab = slab_new(pool, cell, &saved, request->payer);
	if (!slab) {
		state_erase(core->state, STATE_SLAB, cell);
		return -ENOMEM;
	}
	slab_save(slab);
	err = core->ops->region_map(core->context, pool, &slab->region, saved.file_offset, true);
	if (err) {
		slab_discard(slab);
		return err;
	}
	/* This reserves its share of the limit. Should it fail, the bytes travel in frames. */
	slab_pin(slab, request->path);
	*added = slab;
	return 0;
}

static int refuse_slab(struct core *core, int err, struct cause *cause)
{
	return cause_set(cause, -EDQUOT, "node %s has no memory to give (%s); close some channels",
			 core->settings.node, strerror(-err));
}

static uint64_t take_chunk(struct slab *slab)
{
	uint64_t bytes = slab->saved.chunk_bytes;
	uint64_t file_offset = slab->saved.file_offset + bytes * __builtin_ctzll(~slab->taken);
	uint64_t chunk_id = rp_chunk_id(file_offset, bytes), bit = chunk_bit(slab, chunk_id);

	if (slab->dirty & bit)
		memset(slab_address(slab, file_offset), 0, bytes);
	slab->taken |= bit;
	slab->dirty |= bit;
	slab_relist(slab);
	return chunk_id;
}

int pool_take(struct pool *pool, const struct chunk_request *request, uint64_t *chunk_id,
	      struct cause *cause)
{
	struct slab *slab = find_open_slab(pool, request);

	if (!slab) {
		uint64_t room;
		uint32_t count;
		int err = budget_check(request->payer, request->path, request->bytes,
				       request->elastic, &room, cause);

		if (err)
			return err;
		count = plan_chunk_count(pool, request, room);
		err = add_slab(pool, request, count,
			       find_range(pool, request->use, count * request->bytes), &slab);
		if (err)
			return refuse_slab(pool->core, err, cause);
	}
	*chunk_id = take_chunk(slab);
	return 0;
}

int pool_take_panes(struct pool *pool, const struct chunk_request *request, uint64_t count,
		    uint64_t *chunk_id, struct cause *cause)
{
	uint64_t bytes = count * RP_PANE_BYTES, room, first;
	int err =
		budget_check(request->payer, request->path, bytes, request->elastic, &room, cause);

	if (err)
		return err;
	first = find_range(pool, request->use, bytes);
	for (uint64_t i = 0; i < count; i++) {
		struct slab *slab = NULL;

		err = first ? add_slab(pool, request, 1, first + i * RP_PANE_BYTES, &slab)
			    : -ENOSPC;
		if (err) {
			while (i-- > 0)
				pool_give(pool,
					  rp_chunk_id(first + i * RP_PANE_BYTES, RP_PANE_BYTES));
			return refuse_slab(pool->core, err, cause);
		}
		take_chunk(slab);
	}
	*chunk_id = rp_chunk_id(first, RP_PANE_BYTES);
	return 0;
}

/* A slab is aligned to its size, so few offsets can be its start. */
struct slab *pool_slab_of(struct pool *pool, uint64_t chunk_id)
{
	uint64_t file_offset = rp_chunk_offset(chunk_id);

	for (uint64_t bytes = rp_chunk_bytes(chunk_id); bytes <= RP_PANE_BYTES; bytes *= 2) {
		struct table_entry *entry =
			table_find(&pool->core->slabs, pool->id, file_offset & ~(bytes - 1));

		if (entry) {
			struct slab *slab = container_of(entry, struct slab, by_offset);

			return file_offset < slab_end(slab) ? slab : NULL;
		}
	}
	return NULL;
}

void *slab_address(const struct slab *slab, uint64_t file_offset)
{
	return (char *)slab->region.base + (file_offset - slab->saved.file_offset);
}

void pool_give(struct pool *pool, uint64_t chunk_id)
{
	struct slab *slab = pool_slab_of(pool, chunk_id);

	slab->taken &= ~chunk_bit(slab, chunk_id);
	slab_relist(slab);
	if (!slab->taken && !slab->releasing)
		slab_release(slab);
}

void pool_trim(struct pool *pool, uint64_t chunk_id, uint64_t file_offset, uint64_t length)
{
	struct slab *slab = pool_slab_of(pool, chunk_id);
	uint64_t first = (file_offset - slab->saved.file_offset) & ~(POOL_PAGE_BYTES - 1);
	uint64_t end = align_up(file_offset + length - slab->saved.file_offset, POOL_PAGE_BYTES);

	if (slab->saved.chunk_count != 1 || slab->saved.kept_bytes ||
	    end - first > slab->region.length / 2)
		return;
	slab->saved.kept_offset = first;
	slab->saved.kept_bytes = end - first;
	slab_save(slab);
	slab_release(slab);
}

void pool_set_payer(struct slab *slab, struct tenant *payer)
{
	if (slab->charge.tenant == payer)
		return;
	slab->saved.payer_uid = payer->uid;
	slab_save(slab);
	slab_charge(slab, payer, slab->charge.amount);
}

void pool_adopt(struct slab *slab)
{
	pool_set_payer(slab, slab->pool->tenant);
}

static bool is_pow2_within(uint64_t value, uint64_t least, uint64_t most)
{
	return value >= least && value <= most && !(value & (value - 1));
}

static bool slab_is_sound(struct pool *pool, const struct saved_slab *saved)
{
	uint64_t bytes = slab_bytes(saved), end = saved->file_offset + bytes;
	struct list *slabs = &pool->slabs[saved->file_offset >= RP_RECEIVE_AREA];
	struct list *before = slab_before(slabs, end);

	return is_pow2_within(saved->chunk_bytes, POOL_PAGE_BYTES, RP_PANE_BYTES) &&
	       is_pow2_within(saved->chunk_count, 1, SLAB_CHUNKS_MAX) && bytes <= RP_PANE_BYTES &&
	       saved->file_offset >= RP_SOURCE_AREA && saved->file_offset < RP_ARENA_BYTES &&
	       saved->file_offset % bytes == 0 && saved->kept_bytes <= bytes &&
	       saved->kept_offset <= bytes - saved->kept_bytes &&
	       (before == slabs ||
		slab_end(container_of(before, struct slab, node)) <= saved->file_offset);
}

int pool_restore_slab(struct pool *pool, uint32_t cell, const struct saved_slab *saved,
		      struct tenant *payer)
{
	struct core *core = pool->core;
	struct slab *slab;
	int err;

	if (!slab_is_sound(pool, saved))
		return -EBADMSG;
	slab = slab_new(pool, cell, saved, payer);
	if (!slab)
		return -ENOMEM;
	slab->dirty = UINT64_MAX;
	err = core->ops->region_map(core->context, pool, &slab->region, saved->file_offset, false);
	if (err)
		slab_destroy(slab);
	return err;
}

bool pool_restore_chunk(struct pool *pool, uint64_t chunk_id)
{
	struct slab *slab = pool_slab_of(pool, chunk_id);

	if (!slab || slab->saved.chunk_bytes != rp_chunk_bytes(chunk_id) ||
	    rp_chunk_offset(chunk_id) % slab->saved.chunk_bytes ||
	    slab->taken & chunk_bit(slab, chunk_id))
		return false;
	slab->taken |= chunk_bit(slab, chunk_id);
	return true;
}

void pool_restore_end(struct pool *pool)
{
	for (size_t use = 0; use < array_length(pool->slabs); use++) {
		list_for_each(node, &pool->slabs[use]) {
			struct slab *slab = container_of(node, struct slab, node);

			if (!slab->taken || slab->saved.kept_bytes)
				slab_release(slab);
			else
				slab_relist(slab);
		}
	}
}
