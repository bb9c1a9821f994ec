#include "core/services/topics/audience.h"

#include "core/channel/handle.h"
#include "core/memory/budget.h"

/* How many users one search for a payer looks at. The next goes on from there. */
#define CANDIDATES_MAX 16

static uint64_t seat_key(struct audience_name name, uint32_t uid)
{
	return (uint64_t)name.place << 32 | uid;
}

void seat_take(struct seat *seat, struct audience_name name, struct handle *handle)
{
	seat->handle = handle;
	tree_insert(&handle->core->topics->seats, &seat->entry, name.input_id,
		    seat_key(name, handle->charge.tenant->uid));
}

void seat_leave(struct seat *seat)
{
	if (seat->handle)
		tree_remove(&seat->handle->core->topics->seats, &seat->entry);
	seat->handle = NULL;
}

void audience_change(struct audience *audience)
{
	audience->changed = true;
	handle_wake(audience->handle);
}

/* The handle in a seat of the first user from @uid on, or NULL. */
static struct handle *seek(const struct audience *audience, uint32_t uid)
{
	struct tree_entry *entry =
		tree_seek_within(&audience->handle->core->topics->seats, audience->name.input_id,
				 seat_key(audience->name, uid));

	if (!entry || entry->minor >> 32 != audience->name.place)
		return NULL;
	return container_of(entry, struct seat, entry)->handle;
}

struct handle *audience_find(const struct audience *audience, uint32_t uid)
{
	struct handle *found = seek(audience, uid);

	return found && found->charge.tenant->uid == uid ? found : NULL;
}

bool audience_has_several_users(const struct audience *audience)
{
	const struct handle *first = seek(audience, 0);

	return first && first->charge.tenant->uid != UINT32_MAX &&
	       seek(audience, first->charge.tenant->uid + 1);
}

/* How much more @tenant's own quota lets its rings grow. */
static uint64_t room_of(const struct tenant *tenant)
{
	uint64_t most = budget_elastic_part(tenant->limits.most[RESOURCE_MEMORY]);

	return most - min_u64(most, tenant->quotas[RESOURCE_MEMORY].used);
}

static bool has_spare_channel(const struct tenant *tenant)
{
	return tenant->quotas[RESOURCE_CHANNELS].used < tenant->limits.most[RESOURCE_CHANNELS];
}

static uint64_t cost_of(const struct audience *audience)
{
	return window_held_bytes(&audience->stream->window);
}

bool audience_can_afford(const struct audience *audience, const struct tenant *tenant)
{
	return has_spare_channel(tenant) && room_of(tenant) >= cost_of(audience);
}

/* An old ring lives on beside the next, so growth may take twice the largest. */
static bool payer_is_short(const struct audience *audience)
{
	const struct core *core = audience->handle->core;

	return room_of(audience->handle->charge.tenant) < 2 * core->settings.max_window_bytes ||
	       core->now_ns < audience->stream->usage.cap_ns;
}

bool audience_needs_review(const struct audience *audience)
{
	return audience->changed || payer_is_short(audience);
}

/* Larger is better. A ring that cannot grow harms others, and one channel too many does not. */
static uint64_t rank_of(const struct tenant *tenant)
{
	return min_u64(room_of(tenant), UINT64_MAX / 2) * 2 + has_spare_channel(tenant);
}

static struct handle *best_of_next_few(struct audience *audience)
{
	const struct tenant *first = NULL;
	struct handle *best = NULL;

	for (unsigned int i = 0; i < CANDIDATES_MAX; i++) {
		struct handle *next = seek(audience, audience->next_uid);

		if (!next)
			next = seek(audience, 0);
		if (!next || next->charge.tenant == first)
			break;
		core_spend(next->core, COST_STEP);
		first = first ? first : next->charge.tenant;
		audience->next_uid = next->charge.tenant->uid + 1;
		if (!best || rank_of(next->charge.tenant) > rank_of(best->charge.tenant))
			best = next;
	}
	return best;
}

struct handle *audience_choose(struct audience *audience)
{
	const struct tenant *payer = audience->handle->charge.tenant;
	struct handle *present = audience_find(audience, payer->uid), *best;

	if (present && !payer_is_short(audience))
		return present;
	best = best_of_next_few(audience);
	/* Only one that has more room even after paying, so that the cost does not go to and fro.
	 */
	if (present && room_of(best->charge.tenant) <= room_of(payer) + cost_of(audience))
		return present;
	return best;
}

/*
 * The first release let a feed's chunks share slabs with the publisher's own. The publisher goes on
 * paying for those.
 */
static bool moves_with(const struct slab *slab, const struct handle *handle)
{
	return slab->saved.group == handle->saved.id || slab->charge.tenant != slab->pool->tenant ||
	       __builtin_popcountll(slab->taken) == 1;
}

static void charge_rings(const struct audience *audience, struct tenant *payer)
{
	struct stream *stream = audience->stream;
	uint64_t chunk_ids[WINDOW_CHUNKS_MAX];

	stream_set_payer(stream, payer);
	for (size_t i = window_chunks(&stream->window, chunk_ids); i-- > 0;) {
		struct slab *slab = pool_slab_of(stream->pool, chunk_ids[i]);

		if (moves_with(slab, audience->handle))
			pool_set_payer(slab, payer);
	}
}

bool audience_settle(struct audience *audience, struct tenant *payer)
{
	struct handle *handle = audience->handle;
	struct stream *stream = audience->stream;
	bool moves = handle->charge.tenant != payer;

	/* Also for the same payer: a predecessor may have died half way through this. */
	if (moves || audience->changed)
		charge_rings(audience, payer);
	audience->changed = false;
	/* One that has been left with more than it can afford gives that back as the data moves. */
	if (!quota_room(payer, RESOURCE_MEMORY) && window_is_elastic(&stream->window))
		budget_press(payer, stream->path, cost_of(audience), PRESSURE_STARVED);
	if (!moves)
		return false;
	core_spend(handle->core, COST_CHANGE);
	handle_charge(handle, payer);
	handle_save(handle);
	/* What the last payer was refused says nothing about this one. */
	stream->usage.retry_ns = stream->usage.denied_ns = stream->usage.cap_ns = 0;
	return true;
}
