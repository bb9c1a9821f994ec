#include "core/elastic.h"

#include "core/holdings.h"
#include "core/inflow.h"
#include "core/outflow.h"
#include "core/slot.h"
#include "core/window.h"

#define RING_MIN_BYTES (64 * KIB)
/* A ring that has not gone round once in this time is too large. */
#define PERIOD_NS (3 * NS_PER_S)
/* Under pressure, a channel counts as idle after this. It also spaces the attempts to grow. */
#define RELIEF_NS (20 * NS_PER_MS)
#define DENIAL_NS (400 * NS_PER_MS)
#define FAIR_SHARE_NS (5 * NS_PER_S)

static bool is_source(const struct channel *channel, const struct saved_window *window)
{
	return window == &channel->saved.source;
}

static struct ring_usage *usage_of(struct channel *channel, const struct saved_window *window)
{
	return is_source(channel, window) ? &channel->out.usage : &channel->in.usage;
}

static uint64_t head_of(const struct channel *channel, const struct saved_window *window)
{
	return is_source(channel, window) ? channel->out.head : channel->saved.delivered;
}

static uint64_t tail_of(const struct channel *channel, const struct saved_window *window)
{
	return is_source(channel, window) ? channel->saved.acked : channel->saved.consumed;
}

void elastic_watch(struct channel *channel)
{
	if (list_linked(&channel->elastic_node))
		return;
	list_append(&channel->core->elastic_channels, &channel->elastic_node);
	core_need_tick(channel->core);
}

void elastic_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure)
{
	struct core *core = payer->core;
	/* What other tenants give up is no use to one that has reached its own limit. */
	enum pressure *on =
		pool_own_limit_binds(payer, path, bytes) ? &payer->pressure : &core->pressure;

	if (pressure > *on)
		*on = pressure;
	core->relieve_ns = min_u64(core->relieve_ns, core->relieved_ns + RELIEF_NS);
}

bool elastic_is_denied(const struct channel *channel, const struct ring_usage *usage)
{
	return usage->denied_ns && channel->core->now_ns - usage->denied_ns >= DENIAL_NS;
}

/* Takes the largest chunk that it can, from @wanted down to @least; 0 if there is none. */
static uint64_t take_largest(struct channel *channel, enum region_use use, uint64_t wanted,
			     uint64_t least)
{
	uint64_t place;

	for (uint64_t bytes = wanted; bytes >= least; bytes /= 2)
		if (holdings_take_chunk(channel, use, bytes, true, &place, NULL) == 0)
			return place;
	return 0;
}

bool elastic_grow(struct channel *channel, struct saved_window *window, uint64_t wanted,
		  uint64_t needed)
{
	struct ring_usage *usage = usage_of(channel, window);
	uint64_t size = window_size(window), place = 0;
	struct core *core = channel->core;
	struct saved_window fresh;

	wanted = min_u64(max_u64(wanted, RING_MIN_BYTES), core->settings.max_window_bytes);
	needed = needed > core->settings.max_window_bytes ? 0 : needed;
	if (core->now_ns < usage->cap_ns)
		wanted = min_u64(wanted, max_u64(usage->cap_bytes, round_up_pow2(needed)));
	if (needed <= size) {
		usage->denied_ns = 0;
	} else if (core->now_ns < usage->retry_ns && !usage->denied_ns) {
		/* Nothing else may happen on this channel, so a tick has to try again. */
		usage->denied_ns = core->now_ns;
		elastic_watch(channel);
	}
	if (wanted <= size || core->now_ns < usage->retry_ns ||
	    rp_window_count(&window->live) == RP_WINDOW_RINGS)
		return false;

	place = take_largest(channel, is_source(channel, window) ? REGION_SOURCE : REGION_RECEIVE,
			     wanted, max_u64(2 * size, RING_MIN_BYTES));
	size = place ? rp_place_size(place) : size;
	if (size < wanted) {
		usage->retry_ns = core->now_ns + RELIEF_NS;
		elastic_press(channel->charge.tenant, holdings_path(channel), wanted,
			      size < max_u64(needed, RING_MIN_BYTES) ? PRESSURE_STARVED
								     : PRESSURE_SHORT);
		elastic_watch(channel);
	}
	if (size >= needed)
		usage->denied_ns = 0;
	else if (!usage->denied_ns)
		usage->denied_ns = core->now_ns;
	if (!place)
		return false;

	fresh = *window;
	window_extend(&fresh, place, tail_of(channel, window));
	window_commit(channel, window, &fresh);
	usage->mark = head_of(channel, window);
	usage->mark_ns = core->now_ns;
	core->counters.rings_grown++;
	return true;
}

static void shrink(struct channel *channel, const struct saved_window *window)
{
	if (!window_is_elastic(window))
		return;
	/* A channel that is armed shows old offsets. This may also end the app's hold on it. */
	if (slot_sample(channel))
		channel_warm(channel);
	if (channel_has_sink(channel))
		inflow_review(channel);
	if (is_source(channel, window))
		outflow_shrink(channel);
	else
		inflow_shrink(channel);
}

static bool reclaim_local(struct channel *channel)
{
	struct core *core = channel->core;

	/* Cleared first, so that growth from now on is reported anew. */
	if (channel->slot)
		atomic_store(&channel->slot->grown, 0);
	if (!channel->local || core->ops->local_reclaim(core->context, channel->local->file))
		return true;
	if (channel->slot)
		atomic_store(&channel->slot->grown, 1);
	return false;
}

/* Returns whether the channel still needs watching. */
static bool tick_local(struct channel *channel)
{
	struct ring_usage *usage = &channel->out.usage;
	struct local_offsets offsets = { 0 };
	uint64_t progress, before = usage->mark;

	if (channel->core->now_ns - usage->mark_ns < PERIOD_NS)
		return true;
	holdings_inspect_local(channel, &offsets);
	progress = offsets.head[0] + offsets.head[1] + offsets.tail[0] + offsets.tail[1];
	usage->mark = progress;
	usage->mark_ns = channel->core->now_ns;
	return progress - before >= RING_MIN_BYTES || !reclaim_local(channel);
}

static void tick_stream(struct channel *channel, const struct saved_window *window)
{
	struct ring_usage *usage = usage_of(channel, window);
	uint64_t head = head_of(channel, window), moved = head - usage->mark;

	if (channel->core->now_ns - usage->mark_ns < PERIOD_NS)
		return;
	usage->mark = head;
	usage->mark_ns = channel->core->now_ns;
	if (moved < window_held_bytes(window) - rp_place_size(window->home))
		shrink(channel, window);
}

static bool tick_remote(struct channel *channel)
{
	struct outflow *out = &channel->out;

	tick_stream(channel, &channel->saved.source);
	tick_stream(channel, &channel->saved.receive);
	if (out->want_room && out->usage.denied_ns && !channel_is(channel, CHANNEL_FINISHED)) {
		outflow_review(channel);
		return true;
	}
	/* The next large message may find memory. */
	out->usage.denied_ns = 0;
	if (out->capped) {
		out->capped = false;
		slot_publish_sending(channel);
	}
	return window_is_elastic(&channel->saved.source) ||
	       window_is_elastic(&channel->saved.receive);
}

bool elastic_tick(struct core *core)
{
	list_for_each(node, &core->elastic_channels) {
		struct channel *channel = container_of(node, struct channel, elastic_node);

		if (!(channel_is_local(channel) ? tick_local(channel) : tick_remote(channel)))
			list_remove(node);
	}
	return !list_empty(&core->elastic_channels);
}

/* An equal part for each tenant that wants some, and an equal part of that for each of its rings.
 */
static uint64_t fair_share(const struct channel *channel, uint64_t tenant_count)
{
	const struct tenant *tenant = channel->charge.tenant;
	uint64_t budget = channel->core->settings.memory_bytes, pinned, pinnable = UINT64_MAX;
	struct path *path = holdings_path(channel);

	if (path)
		path->ops->pin_budget(path, &pinned, &pinnable);
	budget = min_u64(min_u64(budget, pinnable) / max_u64(tenant_count, 1),
			 tenant->limits.most[RESOURCE_MEMORY]);
	/* Half, because floors count too, and an old ring lives on beside the one that follows it.
	 */
	budget = pool_elastic_part(budget) / 2 / max_u64(tenant->elastic_rings, 1);
	return max_u64(round_down_pow2(budget), RING_MIN_BYTES);
}

/* The traffic itself empties the large ring, and grows another that is within the share. */
static void step_down(struct channel *channel, struct saved_window *window, uint64_t share)
{
	struct ring_usage *usage = usage_of(channel, window);
	struct saved_window fresh = *window;

	if (!window->home)
		return;
	usage->cap_bytes = share;
	usage->cap_ns = channel->core->now_ns + FAIR_SHARE_NS;
	if (window_size(window) <= share ||
	    !window_extend(&fresh, window->home, tail_of(channel, window)))
		return;
	channel->core->counters.rings_shrunk++;
	window_commit(channel, window, &fresh);
	slot_publish_sending(channel);
	channel_warm(channel);
}

static uint64_t count_claimants(struct core *core)
{
	uint64_t tenant_count = 0;

	list_for_each(node, &core->tenants)
		container_of(node, struct tenant, node)->elastic_rings = 0;
	list_for_each(node, &core->elastic_channels) {
		const struct channel *channel = container_of(node, struct channel, elastic_node);

		if (!channel_is_local(channel) && channel->charge.tenant->elastic_rings++ == 0)
			tenant_count++;
	}
	return tenant_count;
}

static void give_way(struct channel *channel, uint64_t tenant_count)
{
	struct saved_channel *saved = &channel->saved;
	uint64_t now_ns = channel->core->now_ns;

	if (now_ns - channel->moved_ns >= RELIEF_NS) {
		/* A ring that was grown for a refused send is about to be used. */
		if (!channel->out.want_room || now_ns - channel->out.usage.mark_ns >= DENIAL_NS)
			shrink(channel, &saved->source);
		shrink(channel, &saved->receive);
	} else if (channel->charge.tenant->relief == PRESSURE_STARVED) {
		uint64_t share = fair_share(channel, tenant_count);

		if (channel->out.want_room <= share)
			step_down(channel, &saved->source, share);
		step_down(channel, &saved->receive, share);
	}
}

void elastic_relieve(struct core *core)
{
	uint64_t tenant_count = count_claimants(core);

	core->relieve_ns = UINT64_MAX;
	core->relieved_ns = core->now_ns;
	list_for_each(node, &core->tenants) {
		struct tenant *tenant = container_of(node, struct tenant, node);

		tenant->relief =
			tenant->pressure > core->pressure ? tenant->pressure : core->pressure;
		tenant->pressure = PRESSURE_NONE;
	}
	core->pressure = PRESSURE_NONE;
	list_for_each(node, &core->elastic_channels) {
		struct channel *channel = container_of(node, struct channel, elastic_node);

		if (!channel_is_local(channel) && channel->charge.tenant->relief != PRESSURE_NONE)
			give_way(channel, tenant_count);
	}
}
