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
/* Without a path, nobody knows what may be pinned. Only a user's first floors may use the reserve.
 */
#define UNCHECKED_FLOORS_MAX_BYTES (256 * KIB)
/* How many slabs that cannot be pinned a search passes over. */
#define PIN_ATTEMPTS 4
/* Mapping a slab, and filling it or having that done. */
#define COST_SLAB (8 * COST_SYSTEM_CALL)

/* The worker_uid of hidden pools. No user has it. */
#define POOL_OF_THE_DAEMON UINT32_MAX

/* A slab's kind is its chunks' size and these bits. */
enum {
	KIND_IS_FULL = 1,
	KIND_IS_ELASTIC = 2,
	KIND_RECEIVES = 4,
};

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

/* Adds @charge to the sums, or with a @sign of -1 takes it out. */
static void count_charge(const struct charge *charge, enum purpose purpose, uint64_t sign)
{
	uint64_t bytes = sign * charge->amount;
	struct core *core = charge->tenant->core;

	core->memory_used_bytes += bytes;
	core->slab_bytes[purpose] += bytes;
	charge->tenant->slab_bytes[purpose] += bytes;
}

static void slab_count(struct slab *slab, uint64_t sign)
{
	count_charge(&slab->charge, slab->purpose, sign);
}

static void slab_charge(struct slab *slab, struct tenant *payer, uint64_t bytes)
{
	if (slab->charge.tenant)
		slab_count(slab, -1);
	charge_set(&slab->charge, payer, RESOURCE_MEMORY, bytes);
	slab_count(slab, 1);
}

static void slab_expect_refund(struct slab *slab, uint64_t bytes)
{
	struct refunds *refunds = &slab->charge.tenant->refunds;

	if (slab->releasing_bytes)
		refunds_end_release(refunds, slab->releasing_bytes);
	slab->releasing_bytes = bytes;
	if (bytes)
		refunds_begin_release(refunds, bytes);
}

static uint64_t kind_of(enum region_use use, uint64_t chunk_bytes, bool elastic)
{
	return chunk_bytes | (use == REGION_RECEIVE ? KIND_RECEIVES : 0) |
	       (elastic ? KIND_IS_ELASTIC : 0);
}

static void slab_relist(struct slab *slab)
{
	uint64_t kind = kind_of(slab->region.use, slab->saved.chunk_bytes, slab->saved.elastic);
	struct pool *pool = slab->pool;

	if ((uint32_t)__builtin_popcountll(slab->taken) == slab->saved.chunk_count)
		kind |= KIND_IS_FULL;
	if (slab->releasing || slab->saved.kept_bytes || slab->charge.tenant != pool->tenant)
		kind = 0;
	if (kind == slab->by_kind.minor)
		return;
	tree_remove(&pool->shared_slabs, &slab->by_kind);
	slab->by_kind.minor = 0;
	if (kind)
		tree_insert(&pool->shared_slabs, &slab->by_kind, slab->saved.group, kind);
}

static struct slab *slab_new(struct pool *pool, uint32_t cell, const struct saved_slab *saved,
			     enum purpose purpose, struct tenant *payer)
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
	slab->region.uid = pool->worker_uid;
	slab->region.optional = purpose != PURPOSE_FLOOR;
	slab->purpose = purpose;
	work_init(&slab->giving, NULL);
	list_init(&slab->node);
	list_append(&pool->slabs[use], &slab->node);
	extents_add(&pool->areas[use], &slab->extent, saved->file_offset, slab->region.length);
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

	timer_stop(&slab->overdue);
	work_cancel(&slab->giving);
	slab_expect_refund(slab, 0);
	slab_count(slab, -1);
	charge_release(&slab->charge);
	pool->bytes[slab->region.use] -= slab->region.length;
	pool->slab_count--;
	pool->core->slab_count--;
	table_remove(&pool->core->slabs, &slab->by_offset);
	tree_remove(&pool->shared_slabs, &slab->by_kind);
	extents_remove(&pool->areas[slab->region.use], &slab->extent);
	list_remove(&slab->node);
	free(slab);
}

static void slab_discard(struct slab *slab)
{
	state_erase(slab->pool->core->state, STATE_SLAB, slab->cell);
	slab_destroy(slab);
}

static void on_overdue(struct timer *timer)
{
	pool_adopt(container_of(timer, struct slab, overdue));
}

/* The record stays until the pages are gone, so that a successor finishes the job. */
static void slab_release(struct slab *slab)
{
	struct pool *pool = slab->pool;
	struct core *core = pool->core;

	slab->releasing = true;
	slab->dying = !slab->taken;
	if (slab->dying && slab->charge.tenant != pool->tenant &&
	    pool->worker_uid != POOL_OF_THE_DAEMON)
		timer_start(&slab->overdue, &pool->tenant->timers, core->now_ns + POOL_OVERDUE_NS,
			    on_overdue);
	slab_expect_refund(slab, slab->charge.amount - (slab->dying ? 0 : slab->saved.kept_bytes));
	core_spend(core, COST_SYSTEM_CALL);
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
	slab_expect_refund(slab, 0);
	slab_charge(slab, slab->charge.tenant, slab->saved.kept_bytes);
	if (!slab->taken)
		slab_release(slab);
}

void pool_init(struct pool *pool, uint64_t id, struct tenant *tenant,
	       void (*emptied)(struct pool *pool))
{
	*pool = (struct pool){ .core = tenant->core,
			       .id = id,
			       .tenant = tenant,
			       .emptied = emptied,
			       .worker_uid = tenant->uid };
	for (enum region_use use = 0; use < array_length(pool->slabs); use++) {
		list_init(&pool->slabs[use]);
		extents_init(&pool->areas[use], area_of(use), area_of(use) + RP_AREA_BYTES,
			     RP_CHUNK_MAX_BYTES);
	}
}

void pool_hide(struct pool *pool)
{
	pool->worker_uid = POOL_OF_THE_DAEMON;
	for (size_t use = 0; use < array_length(pool->slabs); use++) {
		list_for_each(node, &pool->slabs[use]) {
			struct slab *slab = container_of(node, struct slab, node);

			timer_stop(&slab->overdue);
			slab->region.uid = pool->worker_uid;
		}
	}
}

static void row_hold_rest(struct pool *pool)
{
	struct chunk_row *row = &pool->row;
	uint64_t bytes = (row->count - row->taken) * RP_CHUNK_MAX_BYTES;

	extents_add(&pool->areas[REGION_RECEIVE], &row->extent,
		    row->first + row->taken * RP_CHUNK_MAX_BYTES, bytes);
	charge_set(&row->charge, pool->tenant, RESOURCE_MEMORY, bytes);
	count_charge(&row->charge, PURPOSE_BUFFER, 1);
}

static void row_let_go_of_rest(struct pool *pool)
{
	struct chunk_row *row = &pool->row;

	if (!row->charge.tenant)
		return;
	extents_remove(&pool->areas[REGION_RECEIVE], &row->extent);
	count_charge(&row->charge, PURPOSE_BUFFER, -1);
	charge_release(&row->charge);
}

void pool_destroy(struct pool *pool)
{
	row_let_go_of_rest(pool);
	for (size_t use = 0; use < array_length(pool->slabs); use++)
		list_for_each(node, &pool->slabs[use])
			slab_destroy(container_of(node, struct slab, node));
}

/* The first slab that @request may share if @slab is NULL, else the next; or NULL. */
static struct slab *next_match(struct pool *pool, const struct chunk_request *request,
			       const struct slab *slab)
{
	uint64_t kind = kind_of(request->use, request->bytes, request->purpose == PURPOSE_RING);
	struct tree_entry *entry = slab ? tree_next(&slab->by_kind)
					: tree_seek(&pool->shared_slabs, request->group, kind);

	if (request->payer != pool->tenant || !entry || entry->major != request->group ||
	    entry->minor > (kind | KIND_IS_FULL))
		return NULL;
	return container_of(entry, struct slab, by_kind);
}

static bool slab_pin(struct slab *slab, struct path *path)
{
	struct region_key key;
	int err = path ? path->ops->pin(path, &slab->region, &key) : 0;

	return !err || err == -EINPROGRESS;
}

static struct slab *find_open_slab(struct pool *pool, const struct chunk_request *request)
{
	struct slab *slab = NULL;

	for (int i = 0; i < PIN_ATTEMPTS; i++) {
		slab = next_match(pool, request, slab);
		if (!slab || slab->by_kind.minor & KIND_IS_FULL)
			break;
		if (slab_pin(slab, request->path))
			return slab;
	}
	return NULL;
}

bool pool_has_room(struct pool *pool, const struct chunk_request *request)
{
	return find_open_slab(pool, request);
}

/*
 * A new slab doubles what the client has of its kind, but leaves room for a channel's other floor.
 * One that follows a slab that has gone is as large as that needed to be. Otherwise a client whose
 * slabs happen to be full would make and punch a large one for each channel that comes and goes.
 */
static uint32_t plan_chunk_count(struct pool *pool, const struct chunk_request *request,
				 uint64_t room)
{
	uint64_t most =
		request->purpose == PURPOSE_RING ? ELASTIC_SLAB_MAX_BYTES : FLOOR_SLAB_MAX_BYTES;
	uint8_t *last_used = &pool->last_used[request->use][request->purpose];
	const struct slab *slab = NULL;
	uint64_t count = 0;

	if (pool->core->settings.region_per_channel)
		return 1;
	most = min_u64(min_u64(most, room / 2) / request->bytes, SLAB_CHUNKS_MAX);
	if (*last_used)
		most = min_u64(most, round_up_pow2(*last_used));
	*last_used = 0;
	while (count < most && (slab = next_match(pool, request, slab)))
		count += slab->saved.chunk_count;
	return (uint32_t)max_u64(round_down_pow2(min_u64(count, most)), 1);
}

/* The start of a free range that is aligned to its size, or to the largest chunk's; 0 if none. */
static uint64_t find_range(struct pool *pool, enum region_use use, uint64_t bytes)
{
	uint64_t start;

	return extents_find_room(&pool->areas[use], bytes, &start) ? start : 0;
}

static int add_slab(struct pool *pool, const struct chunk_request *request, uint32_t chunk_count,
		    uint64_t file_offset, uint32_t followers, struct slab **added)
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
		.elastic = request->purpose == PURPOSE_RING,
	};
	struct slab *slab;
	uint32_t cell;
	int err;

	err = saved.file_offset ? state_allocate(core->state, STATE_SLAB, &cell) : -ENOSPC;
	if (err)
		return err;
	slab = slab_new(pool, cell, &saved, request->purpose, request->payer);
	if (!slab) {
		state_erase(core->state, STATE_SLAB, cell);
		return -ENOMEM;
	}
	if (!request->path &&
	    request->payer->slab_bytes[PURPOSE_FLOOR] > UNCHECKED_FLOORS_MAX_BYTES)
		slab->region.optional = true;
	slab->region.followers = followers;
	slab->region.fill_is_awaited = request->purpose == PURPOSE_BUFFER;
	slab_save(slab);
	core_spend(core, COST_SLAB);
	err = core->ops->region_map(core->context, pool, &slab->region, saved.file_offset, true);
	if (err && slab->region.base)
		slab_release(slab);
	else if (err)
		slab_discard(slab);
	if (err)
		return err;
	/* This reserves its share of the limit. Should it fail, the bytes travel in frames. */
	slab_pin(slab, request->path);
	*added = slab;
	return 0;
}

int pool_refuse(const struct tenant *payer, int err, struct cause *cause)
{
	const struct state_table *records = &payer->core->state->tables[STATE_SLAB];
	enum rp_limit limit = RP_LIMIT_SYSTEM_MEMORY;

	if (err == -ENOSPC)
		limit = records->used == records->capacity ? RP_LIMIT_SLAB_TABLE : RP_LIMIT_ARENA;
	return core_refuse(payer->core, payer->uid, limit, cause);
}

static uint64_t take_chunk(struct slab *slab)
{
	uint64_t bytes = slab->saved.chunk_bytes;
	uint64_t file_offset = slab->saved.file_offset + bytes * __builtin_ctzll(~slab->taken);
	uint64_t chunk_id = rp_chunk_id(file_offset, bytes), bit = chunk_bit(slab, chunk_id);

	if (slab->dirty & bit) {
		memset(slab_address(slab, file_offset), 0, bytes);
		core_spend(slab->pool->core, cost_of_bytes(bytes));
	}
	slab->taken |= bit;
	slab->dirty |= bit;
	slab_relist(slab);
	return chunk_id;
}

/* Strangers must not add to the garbage that has put the arena's user over its quota. */
static bool is_clogged(const struct pool *pool)
{
	const struct tenant *owner = pool->tenant;
	uint64_t used = owner->quotas[RESOURCE_MEMORY].used;

	return used > owner->limits.most[RESOURCE_MEMORY] && owner->refunds.releasing_bytes &&
	       pool->worker_uid != POOL_OF_THE_DAEMON;
}

/* A new slab may go as far into the budgets as one for @reach. */
static int take(struct pool *pool, const struct chunk_request *request, enum purpose reach,
		uint64_t *chunk_id, struct cause *cause)
{
	struct slab *slab = find_open_slab(pool, request);

	if (request->payer != pool->tenant && is_clogged(pool))
		return reach == PURPOSE_RING
			       ? -EDQUOT
			       : quota_refuse(pool->tenant, RESOURCE_MEMORY, request->bytes, cause);
	if (!slab) {
		uint64_t room;
		uint32_t count;
		int err = budget_check(request->payer, request->path, request->bytes, reach, &room,
				       cause);

		if (err)
			return err;
		count = plan_chunk_count(pool, request, room);
		err = add_slab(pool, request, count,
			       find_range(pool, request->use, count * request->bytes), 0, &slab);
		if (err)
			return pool_refuse(request->payer, err, cause);
	}
	*chunk_id = take_chunk(slab);
	return 0;
}

int pool_take(struct pool *pool, const struct chunk_request *request, uint64_t *chunk_id,
	      struct cause *cause)
{
	return take(pool, request, request->purpose, chunk_id, cause);
}

bool pool_take_spare(struct pool *pool, const struct chunk_request *request, uint64_t *chunk_id)
{
	return take(pool, request, PURPOSE_RING, chunk_id, NULL) == 0;
}

int pool_take_row(struct pool *pool, const struct chunk_request *request, uint64_t count,
		  uint64_t *chunk_id, struct cause *cause)
{
	struct chunk_row *row = &pool->row;
	uint64_t bytes = count * RP_CHUNK_MAX_BYTES, room;
	int err;

	assert(request->use == REGION_RECEIVE && request->purpose == PURPOSE_BUFFER &&
	       request->payer == pool->tenant);
	if (row->count != count) {
		pool_abandon_row(pool);
		err = budget_check(request->payer, request->path, bytes, request->purpose, &room,
				   cause);
		if (err)
			return err;
		row->first = find_range(pool, request->use, bytes);
		if (!row->first)
			return pool_refuse(request->payer, -ENOSPC, cause);
		row->count = count;
	}
	row_let_go_of_rest(pool);
	do {
		struct slab *slab = NULL;

		err = add_slab(pool, request, 1, row->first + row->taken * RP_CHUNK_MAX_BYTES,
			       (uint32_t)(count - row->taken - 1), &slab);
		if (err) {
			pool_abandon_row(pool);
			return pool_refuse(request->payer, err, cause);
		}
		take_chunk(slab);
	} while (++row->taken < count && !core_turn_is_over(pool->core));
	if (row->taken < count) {
		row_hold_rest(pool);
		return cause_set(cause, -EINPROGRESS, "the buffer is still being made");
	}
	*chunk_id = rp_chunk_id(row->first, RP_CHUNK_MAX_BYTES);
	row->count = row->taken = 0;
	return 0;
}

void pool_abandon_row(struct pool *pool)
{
	struct chunk_row *row = &pool->row;

	row_let_go_of_rest(pool);
	if (row->taken)
		pool_give_row(pool, rp_chunk_id(row->first, RP_CHUNK_MAX_BYTES), row->taken);
	row->count = row->taken = 0;
}

/* A slab is aligned to its size, so few offsets can be its start. */
struct slab *pool_slab_of(struct pool *pool, uint64_t chunk_id)
{
	uint64_t file_offset = rp_chunk_offset(chunk_id);

	for (uint64_t bytes = rp_chunk_bytes(chunk_id); bytes <= RP_CHUNK_MAX_BYTES; bytes *= 2) {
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
	if (slab->taken || slab->releasing)
		return;
	pool->last_used[slab->region.use][slab->purpose] =
		(uint8_t)__builtin_popcountll(slab->dirty);
	slab_release(slab);
}

/* The slab has stood for the refund of all that is left of its row. */
static void give_next_of_row(struct work *work)
{
	struct slab *slab = container_of(work, struct slab, giving);

	pool_give_row(slab->pool, rp_chunk_id(slab->saved.file_offset, RP_CHUNK_MAX_BYTES),
		      slab->releasing_bytes / RP_CHUNK_MAX_BYTES);
}

void pool_give_row(struct pool *pool, uint64_t chunk_id, uint64_t count)
{
	if (count > 1) {
		struct slab *next = pool_slab_of(
			pool, rp_chunk_id(rp_chunk_offset(chunk_id) + RP_CHUNK_MAX_BYTES,
					  RP_CHUNK_MAX_BYTES));

		slab_expect_refund(next, (count - 1) * RP_CHUNK_MAX_BYTES);
		work_init(&next->giving, give_next_of_row);
		work_queue_add(&pool->tenant->work, &next->giving);
	}
	pool_give(pool, chunk_id);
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
	uint64_t releasing_bytes = slab->releasing_bytes;

	if (slab->charge.tenant == payer)
		return;
	slab->saved.payer_uid = payer->uid;
	slab_save(slab);
	slab_expect_refund(slab, 0);
	slab_charge(slab, payer, slab->charge.amount);
	slab_expect_refund(slab, releasing_bytes);
	slab_relist(slab);
}

void pool_set_purpose(struct slab *slab, enum purpose purpose)
{
	slab_count(slab, -1);
	slab->purpose = purpose;
	slab->region.optional = purpose != PURPOSE_FLOOR;
	slab_count(slab, 1);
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
	uint64_t bytes = slab_bytes(saved);

	return is_pow2_within(saved->chunk_bytes, POOL_PAGE_BYTES, RP_CHUNK_MAX_BYTES) &&
	       is_pow2_within(saved->chunk_count, 1, SLAB_CHUNKS_MAX) &&
	       bytes <= RP_CHUNK_MAX_BYTES && saved->file_offset >= RP_SOURCE_AREA &&
	       saved->file_offset < RP_ARENA_BYTES && saved->file_offset % bytes == 0 &&
	       saved->kept_bytes <= bytes && saved->kept_offset <= bytes - saved->kept_bytes &&
	       extents_is_free(&pool->areas[saved->file_offset >= RP_RECEIVE_AREA],
			       saved->file_offset, bytes);
}

int pool_restore_slab(struct pool *pool, uint32_t cell, const struct saved_slab *saved,
		      struct tenant *payer)
{
	struct core *core = pool->core;
	struct slab *slab;
	int err;

	if (!slab_is_sound(pool, saved))
		return -EBADMSG;
	slab = slab_new(pool, cell, saved, saved->elastic ? PURPOSE_RING : PURPOSE_FLOOR, payer);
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
