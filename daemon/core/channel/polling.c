#include "core/channel/polling.h"

#include "core/channel/departure.h"
#include "core/channel/port.h"
#include "core/channel/queues.h"
#include "core/channel/slot.h"
#include "core/link/link.h"
#include "core/link/turns.h"

/* A cycle answers this many doorbells more than the client has handles. */
#define SPARE_DOORBELLS 256
#define SUBMISSIONS_PER_CYCLE 32
/* What has been quiet for this long is armed, and polled no more. */
#define QUIET_NS NS_PER_MS
/* Arming costs a system call, so a daemon with a core of its own waits this much longer. */
#define BUSY_POLL_GRACE_NS (50 * NS_PER_MS)

static struct handle *take_first(struct list *handles)
{
	struct handle *handle = list_first(handles, struct handle, turn_node);

	list_remove(&handle->turn_node);
	return handle;
}

/* Returns whether anything had changed. May free @handle, and no other. */
static inline bool serve_handle(struct handle *handle)
{
	const struct handle_ops *ops = handle->type->ops;
	bool from_app = slot_sample(handle), own = ops->serve && ops->serve(handle);
	struct core *core = handle->core;

	core_spend(core, COST_LOOK);
	if (from_app)
		client_poll_soon(handle->client);
	if (!handle->slot && ops->is_unused(handle))
		handle_free(handle);
	else if (own || (from_app && handle->type->polled))
		handle_wake(handle);
	else if (!from_app)
		return false;
	core_spend(core, COST_STEP);
	core->work.moved = true;
	return true;
}

/*
 * For a handle that has just left its list. It may have got its slot while it waited there, and
 * then it must be polled until its bells are set.
 */
static bool serve_unlisted(struct handle *handle)
{
	bool needs_polling = slot_is_unwatched(handle);

	if (needs_polling)
		handle_wake(handle);
	return serve_handle(handle) || needs_polling;
}

static void serve_due(struct handle *handle)
{
	core_spend(handle->core, COST_STEP);
	handle->core->work.moved = true;
	serve_unlisted(handle);
}

/*
 * Within the node, what a step has said takes effect before the next: what an app has closed is
 * gone before its next request runs, and its own turn pays for that.
 */
OUT_OF_LINE static void settle(struct core *core)
{
	struct list woken;

	list_init(&woken);
	core->settled_handles = &woken;
	links_settle_self(core);
	core->settled_handles = NULL;
	while (!list_empty(&woken))
		serve_due(take_first(&woken));
}

static void note_quiet(struct handle *handle)
{
	if (handle->type->ops->went_quiet)
		handle->type->ops->went_quiet(handle);
}

/* Each of the steps below does one thing of its stage, or returns false if that is complete. */

/* One barrier serves all the handles that have been armed in a round. */
static bool look_once_more(struct client *client)
{
	struct core *core = client->core;
	struct handle *handle;

	if (list_empty(&client->cycle.arming))
		return false;
	if (core->barrier_owed) {
		core->barrier_owed = false;
		core_spend(core, COST_SYSTEM_CALL);
		core->ops->barrier(core->context);
	}
	handle = take_first(&client->cycle.arming);
	if (!serve_unlisted(handle))
		note_quiet(handle);
	return true;
}

static void note_activity(struct client *client)
{
	client->active_ns = client->core->now_ns;
	client->core->work.moved = true;
}

static bool answer_doorbell(struct client *client)
{
	struct client_cycle *cycle = &client->cycle;
	struct handle *handle;
	uint32_t slot;

	if (!cycle->left || !rp_bitmap_take(&client->control->doorbells, &client->doorbells, &slot))
		return false;
	cycle->left--;
	note_activity(client);
	core_spend(client->core, COST_STEP);
	handle = handle_in_slot(client, slot);
	if (!handle)
		return true;
	handle_wake(handle);
	if (handle->type->ops->doorbell)
		handle->type->ops->doorbell(handle);
	/* If the app has asked for something since, this cannot wait for the handle's turn. */
	if (cycle->head != client->submissions.offset)
		slot_sample(handle);
	return true;
}

static bool serve_next_due(struct client *client)
{
	if (list_empty(&client->cycle.rest))
		return false;
	serve_due(take_first(&client->cycle.rest));
	return true;
}

static bool run_submission(struct client *client)
{
	struct client_cycle *cycle = &client->cycle;
	uint32_t slabs = client->pool.slab_count;

	if (!cycle->left || client->submissions.offset == cycle->head || !queues_have_work(client))
		return false;
	note_activity(client);
	/* After something as slow as making a slab, the client's channels come first. */
	if (queues_serve_next(client) && client->pool.slab_count <= slabs)
		cycle->left--;
	else
		cycle->left = 0;
	return true;
}

static bool serve_or_vacate(struct client *client)
{
	return client->saved.gone ? client_vacate_next(client) : run_submission(client);
}

/* Returns whether it is polled no more. */
static bool arm_if_quiet(struct handle *handle, struct client_cycle *cycle)
{
	struct core *core = handle->core;

	if (handle->active_ns > cycle->quiet_ns)
		return false;
	if (core->settings.busy_poll && cycle->quiet_ns - handle->active_ns < BUSY_POLL_GRACE_NS) {
		note_quiet(handle);
		return false;
	}
	core_spend(core, COST_STEP);
	core->barrier_owed |= slot_arm(handle);
	list_append(&cycle->arming, &handle->turn_node);
	return true;
}

static inline bool poll_next(struct client *client)
{
	struct client_cycle *cycle = &client->cycle;
	struct handle *handle;

	if (list_empty(&cycle->rest))
		return false;
	handle = list_first(&cycle->rest, struct handle, turn_node);
	list_append(&cycle->polled, &handle->turn_node);
	if (!cycle->arms || !arm_if_quiet(handle, cycle))
		serve_handle(handle);
	return true;
}

static void arm_client(struct client *client)
{
	uint64_t quiet_ns = client->cycle.quiet_ns;

	if (client->active_ns > quiet_ns ||
	    (client->core->settings.busy_poll && quiet_ns != UINT64_MAX) ||
	    !rp_bitmap_sleep(&client->control->doorbells, &client->doorbells))
		return;
	if (queues_have_work(client))
		atomic_store(&client->control->doorbells.asleep, 0);
	else
		client->polled = false;
}

/* Repeats @step to the end of the stage. Returns false if the turn is over before that. */
static inline bool run_stage(struct client *client, bool (*step)(struct client *client))
{
	struct core *core = client->core;

	while (step(client)) {
		if (!list_empty(&core->self->pending_channels))
			settle(core);
		if (core_turn_is_over(core))
			return false;
	}
	client->cycle.stage++;
	return true;
}

/*
 * Goes on from where the last turn stopped, and returns whether it has got to CYCLE_POLLING. The
 * queue's head is read first, so whatever led the app to a request takes effect before that runs:
 * what the app itself has closed, and what peers have said.
 */
OUT_OF_LINE static bool serve_news(struct client *client)
{
	struct client_cycle *cycle = &client->cycle;

	switch (cycle->stage) {
	case CYCLE_ARMED:
		if (!run_stage(client, look_once_more))
			return false;
		cycle->head = client->polled ? queues_head(client) : client->submissions.offset;
		cycle->left = client->polled ? client->handle_count + SPARE_DOORBELLS : 0;
		/* fall through */
	case CYCLE_DOORBELLS:
		if (!run_stage(client, answer_doorbell))
			return false;
		list_append_all(&cycle->rest, &cycle->due);
		/* fall through */
	case CYCLE_EARLIER_NEWS:
		if (!run_stage(client, serve_next_due))
			return false;
		cycle->left = SUBMISSIONS_PER_CYCLE;
		/* fall through */
	case CYCLE_REQUESTS:
		if (!run_stage(client, serve_or_vacate))
			return false;
		list_append_all(&cycle->rest, &cycle->due);
		/* fall through */
	default:
		return run_stage(client, serve_next_due);
	}
}

/* Whether serve_news() may have anything to do. In most cycles it has not. */
static bool has_news(struct client *client)
{
	const struct client_cycle *cycle = &client->cycle;

	if (cycle->stage != CYCLE_ARMED || !list_empty(&cycle->arming) || !list_empty(&cycle->due))
		return true;
	return client->saved.gone ||
	       (client->polled &&
		(queues_head(client) != client->submissions.offset ||
		 rp_bitmap_has_marks(&client->control->doorbells, &client->doorbells)));
}

/* Returns whether the cycle is complete. */
static bool continue_cycle(struct client *client)
{
	struct client_cycle *cycle = &client->cycle;
	struct core *core = client->core;

	if (cycle->stage != CYCLE_POLLING) {
		if (has_news(client) && !serve_news(client))
			return false;
		cycle->stage = CYCLE_POLLING;
		list_append_all(&cycle->rest, &cycle->polled);
		cycle->arms = cycle->quiet_ns != core->quiet_ns || core->quiet_ns == UINT64_MAX;
		cycle->quiet_ns = core->quiet_ns;
	}
	if (!run_stage(client, poll_next))
		return false;
	if (cycle->arms && client->polled)
		arm_client(client);
	cycle->stage = CYCLE_ARMED;
	return true;
}

/* What others have left on the link to this node is not for this client to settle. */
static bool continue_cycle_first(struct client *client)
{
	struct link *self = client->core->self;
	bool set_aside = !list_empty(&self->pending_channels), complete;
	struct list earlier;

	if (set_aside)
		list_take_all(&self->pending_channels, &earlier);
	complete = continue_cycle(client);
	if (set_aside) {
		list_prepend_all(&self->pending_channels, &earlier);
		link_kick(self);
	}
	return complete;
}

static void serve_client(struct work *work)
{
	struct client *client = container_of(work, struct client, cycle.work);
	const struct client_cycle *cycle = &client->cycle;

	if (!continue_cycle_first(client) || client->polled || !list_empty(&cycle->polled) ||
	    !list_empty(&cycle->due) || !list_empty(&cycle->arming) || client_is_vacating(client)) {
		work_queue_poll(client_work_queue(client), work);
		return;
	}
	work_cancel(work);
	if (client->saved.gone)
		client_reap(client);
}

/* Opens that wait for a listener, or have been refused, need only be freed. */
static void serve_clientless(struct work *work)
{
	struct core *core = container_of(work, struct core, clientless_work);

	if (list_empty(&core->clientless_handles))
		return;
	serve_due(take_first(&core->clientless_handles));
	work_queue_add(&core->work.unowned, work);
}

void polling_init(struct core *core)
{
	core->serve_client = serve_client;
	work_init(&core->clientless_work, serve_clientless);
}

bool polling_turn(struct core *core)
{
	if (core->now_ns >= core->arm_ns) {
		core->arm_ns = core->now_ns + QUIET_NS;
		core->quiet_ns = core->now_ns - min_u64(core->now_ns, QUIET_NS);
	}
	return work_run_round(&core->work);
}

/* One round sets the bells, and the next looks once more. */
bool polling_arm(struct core *core)
{
	uint64_t quiet_ns = core->quiet_ns;
	bool moved;

	core->quiet_ns = UINT64_MAX;
	moved = work_run_round(&core->work);
	core->quiet_ns = quiet_ns;
	return !moved && !work_run_round(&core->work) && !work_is_waiting(&core->work);
}

/*
 * A predecessor may have died between emptying a bell and acting on it. A futex sleeper looks again
 * by itself before long, and waking every bell would cost two system calls for each idle channel.
 */
void client_rouse(struct client *client)
{
	struct rp_bitmap *events = &client->control->events;

	list_for_each(node, &client->ports)
		rp_bitmap_mark(events, container_of(node, struct port, node)->saved.slot);
	list_for_each(node, &client->handles) {
		const struct handle *handle = container_of(node, struct handle, client_node);

		if (handle->slot)
			rp_bitmap_mark(events, handle->saved.slot);
	}
	queues_rouse(client);
	client->core->ops->client_wake(client->core->context, client);
	client_poll_soon(client);
}
