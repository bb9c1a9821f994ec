#include "core/memory/refund.h"

/*
 * The news of a close or of an exit comes by another way than the next request, and may be behind
 * it. So no request is refused before the owner has had this many ticks to bring the news in.
 */
#define GRACE_TICKS 3
/* While such news keeps coming, that goes on for up to this long. */
#define GRACE_MAX_NS (100 * NS_PER_MS)
/* Ticks are this fraction of the shortest wait apart. */
#define TICK_DIVISOR 8
#define GIVING_WAY_PATIENCE_NS (500 * NS_PER_MS)
#define OTHERS_RELEASE_PATIENCE_NS (5 * NS_PER_S)

void refunds_init(struct refunds *refunds, struct core *core, struct work_queue *work)
{
	*refunds = (struct refunds){ .core = core, .work = work };
	list_init(&refunds->node);
	list_init(&refunds->waits);
	list_init(&refunds->closings);
}

void refunds_fini(struct refunds *refunds)
{
	list_for_each(node, &refunds->waits) {
		struct refund_wait *wait = container_of(node, struct refund_wait, node);

		list_remove(node);
		wait->refunds = NULL;
		work_queue_add(refunds->work, &wait->retry);
	}
	list_remove(&refunds->node);
}

void closing_begin(struct closing *closing, struct refunds *refunds)
{
	if (closing->begun)
		return;
	closing->begun = true;
	closing->since_ns = refunds->core->closed_ns = refunds->core->now_ns;
	refunds->closed_tick = refunds->core->refund_ticks;
	refunds->core->closing_count++;
	list_init(&closing->node);
	list_append(&refunds->closings, &closing->node);
}

void closing_end(struct closing *closing, struct refunds *refunds)
{
	if (!closing->begun)
		return;
	closing->begun = false;
	refunds->core->closing_count--;
	list_remove(&closing->node);
}

void refunds_begin_release(struct refunds *refunds, uint64_t bytes)
{
	if (!refunds->releasing_bytes)
		refunds->released_ns = refunds->core->now_ns;
	refunds->releasing_bytes += bytes;
	refunds->core->releasing_bytes += bytes;
}

void refunds_end_release(struct refunds *refunds, uint64_t bytes)
{
	refunds->released_ns = refunds->core->now_ns;
	refunds->releasing_bytes -= bytes;
	refunds->core->releasing_bytes -= bytes;
}

void refunds_announce(struct refunds *refunds)
{
	if (!list_empty(&refunds->waits))
		work_queue_add(refunds->work,
			       &list_first(&refunds->waits, struct refund_wait, node)->retry);
}

static void start_aging(struct refund_wait *wait, const struct core *core)
{
	if (wait->aging)
		return;
	wait->aging = true;
	wait->since_ns = core->now_ns;
	wait->since_tick = core->refund_ticks;
	wait->horizon_ns = 0;
}

static void refund_wait_queue(struct refund_wait *wait, struct refunds *refunds)
{
	struct core *core = refunds->core;

	if (wait->refunds == refunds)
		return;
	refund_wait_cancel(wait);
	wait->refunds = refunds;
	refunds->queued_ns = core->now_ns;
	list_append(&refunds->waits, &wait->node);
	list_append(&core->awaited_refunds, &refunds->node);
	core->refund_ns = min_u64(core->refund_ns, core->now_ns + REFUND_TICK_NS);
}

/* Forgets the closings that have taken too long. */
static bool is_closing(struct refunds *refunds, uint64_t horizon_ns)
{
	list_for_each(node, &refunds->closings) {
		uint64_t since_ns = container_of(node, struct closing, node)->since_ns;

		if (refunds->core->now_ns - since_ns < CLOSING_PATIENCE_NS)
			return since_ns <= horizon_ns;
		list_remove(node);
	}
	return false;
}

static bool is_releasing(const struct refunds *refunds)
{
	return refunds->releasing_bytes &&
	       refunds->core->now_ns - refunds->released_ns < RELEASE_PATIENCE_NS;
}

static bool has_hope(struct refunds *refunds, struct refund_wait *wait, enum prospect prospect)
{
	const struct core *core = refunds->core;
	uint64_t age_ns = core->now_ns - wait->since_ns;
	uint64_t ticks = core->refund_ticks - wait->since_tick;

	if (prospect == PROSPECT_CERTAIN || ticks < GRACE_TICKS)
		return true;
	if (!wait->horizon_ns && age_ns < GRACE_MAX_NS &&
	    core->refund_ticks - refunds->closed_tick < GRACE_TICKS)
		return true;
	if (!wait->horizon_ns)
		wait->horizon_ns = core->now_ns;
	if (is_closing(refunds, wait->horizon_ns))
		return true;
	if (prospect == PROSPECT_OWN_RELEASE)
		return is_releasing(refunds);
	if (prospect == PROSPECT_RELEASE)
		return age_ns < OTHERS_RELEASE_PATIENCE_NS;
	return prospect == PROSPECT_GIVING_WAY && age_ns < GIVING_WAY_PATIENCE_NS;
}

bool refunds_await(struct refunds *refunds, enum prospect prospect)
{
	struct core *core = refunds->core;
	struct refund_wait *wait = core->refund_wait;

	if (!wait || core->stopping)
		return false;
	start_aging(wait, core);
	wait->put_off = has_hope(refunds, wait, prospect);
	if (wait->put_off)
		refund_wait_queue(wait, refunds);
	return wait->put_off;
}

bool refunds_await_release(struct refunds *refunds)
{
	return is_releasing(refunds) && refunds_await(refunds, PROSPECT_OWN_RELEASE);
}

void refunds_tick(struct core *core)
{
	core->refund_ticks++;
	core->refund_ns = UINT64_MAX;
	list_for_each(node, &core->awaited_refunds) {
		struct refunds *refunds = container_of(node, struct refunds, node);
		uint64_t gap_ns = (core->now_ns - refunds->queued_ns) / TICK_DIVISOR;

		gap_ns = min_u64(max_u64(gap_ns, REFUND_TICK_NS), REFUND_TICK_MAX_NS);
		core->refund_ns = min_u64(core->refund_ns, core->now_ns + gap_ns);
		refunds_announce(refunds);
	}
}

void refund_wait_init(struct refund_wait *wait, void (*retry)(struct work *retry))
{
	*wait = (struct refund_wait){ 0 };
	work_init(&wait->retry, retry);
	list_init(&wait->node);
}

void refund_wait_enter(struct refund_wait *wait, struct core *core)
{
	wait->put_off = false;
	wait->outer = core->refund_wait;
	core->refund_wait = wait;
}

bool refund_wait_leave(struct refund_wait *wait, struct core *core, bool failed)
{
	core->refund_wait = wait->outer;
	wait->put_off &= failed;
	/* The refunds of an attempt that has undone itself are no reason for another. */
	if (wait->put_off && wait->refunds)
		work_cancel(&wait->retry);
	else if (!wait->put_off)
		refund_wait_cancel(wait);
	return wait->put_off;
}

void refund_wait_cancel(struct refund_wait *wait)
{
	struct refunds *refunds = wait->refunds;

	work_cancel(&wait->retry);
	if (!refunds)
		return;
	wait->refunds = NULL;
	list_remove(&wait->node);
	if (list_empty(&refunds->waits))
		list_remove(&refunds->node);
	refunds_announce(refunds);
}
