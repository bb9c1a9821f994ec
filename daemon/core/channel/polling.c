#include "core/channel/polling.h"

#include "core/channel/port.h"
#include "core/channel/queues.h"
#include "core/channel/slot.h"
#include "core/link/turns.h"

#define DOORBELLS_PER_TURN 256
/* What has been quiet for this long is armed, and polled no more. */
#define QUIET_NS NS_PER_MS
/* Arming costs a system call, so a daemon with a core of its own waits this much longer. */
#define BUSY_POLL_GRACE_NS (50 * NS_PER_MS)

static struct handle *handle_at(struct list *node)
{
	return container_of(node, struct handle, turn_node);
}

/* Returns whether anything had changed. May free @handle, and no other. */
static bool serve_handle(struct handle *handle)
{
	const struct handle_ops *ops = handle->type->ops;
	bool from_app = slot_sample(handle), own = ops->serve && ops->serve(handle);

	if (from_app)
		client_poll_soon(handle->client);
	if (!handle->slot && ops->is_unused(handle)) {
		handle_free(handle);
		return true;
	}
	if (own || (from_app && handle->type->polled))
		handle_wake(handle);
	return from_app || own;
}

static bool serve_due_handles(struct core *core)
{
	struct list turn;

	if (list_empty(&core->due_handles))
		return false;
	list_take_all(&core->due_handles, &turn);
	while (!list_empty(&turn)) {
		struct handle *handle = handle_at(turn.next);

		list_remove(&handle->turn_node);
		serve_handle(handle);
	}
	return true;
}

/* If the app has @asked for something since, this cannot wait for each handle's turn. */
static bool answer_doorbells(struct client *client, bool asked)
{
	unsigned int rung = 0;
	uint32_t slot;

	while (rung < DOORBELLS_PER_TURN &&
	       rp_bitmap_take(&client->control->doorbells, &client->doorbells, &slot)) {
		struct handle *handle = handle_in_slot(client, slot);

		rung++;
		if (!handle)
			continue;
		handle_wake(handle);
		if (handle->type->ops->doorbell)
			handle->type->ops->doorbell(handle);
		if (asked)
			slot_sample(handle);
	}
	return rung;
}

static bool serve_clients(struct core *core)
{
	bool moved = false;
	struct list turn;

	list_take_all(&core->polled_clients, &turn);
	while (!list_empty(&turn)) {
		struct client *client = list_first(&turn, struct client, polled_node);
		uint64_t head = queues_head(client);
		bool asked = head != client->submissions.offset;
		bool rung = answer_doorbells(client, asked);

		list_append(&core->polled_clients, &client->polled_node);
		/* Within the node, what an app has closed is gone before its next request runs. */
		if (rung && asked) {
			links_take_self_turn(core);
			serve_due_handles(core);
		}
		if (queues_serve(client, head) || rung) {
			client->active_ns = core->now_ns;
			moved = true;
		}
	}
	return moved;
}

static void note_quiet(struct handle *handle)
{
	if (handle->type->ops->went_quiet)
		handle->type->ops->went_quiet(handle);
}

/* One barrier serves all the handles that have been quiet since @before_ns. */
static void arm_handles(struct core *core, uint64_t before_ns)
{
	struct list quiet;
	bool armed = false;

	list_init(&quiet);
	list_for_each(node, &core->polled_handles) {
		struct handle *handle = handle_at(node);

		if (handle->active_ns > before_ns)
			continue;
		if (core->settings.busy_poll &&
		    before_ns - handle->active_ns < BUSY_POLL_GRACE_NS) {
			note_quiet(handle);
			continue;
		}
		armed |= slot_arm(handle);
		list_append(&quiet, node);
	}
	if (armed)
		core->ops->barrier(core->context);
	while (!list_empty(&quiet)) {
		struct handle *handle = handle_at(quiet.next);

		list_remove(&handle->turn_node);
		if (!serve_handle(handle))
			note_quiet(handle);
	}
}

static void arm_clients(struct core *core, uint64_t before_ns)
{
	list_for_each(node, &core->polled_clients) {
		struct client *client = container_of(node, struct client, polled_node);

		if (client->active_ns > before_ns ||
		    !rp_bitmap_sleep(&client->control->doorbells, &client->doorbells))
			continue;
		if (queues_have_work(client))
			atomic_store(&client->control->doorbells.asleep, 0);
		else
			list_remove(node);
	}
}

bool polling_turn(struct core *core)
{
	/* What peers have said takes effect before the requests that it may have led to. */
	bool moved = serve_due_handles(core);

	moved |= serve_clients(core);
	moved |= serve_due_handles(core);
	list_for_each(node, &core->polled_handles)
		moved |= serve_handle(handle_at(node));
	if (core->now_ns >= core->arm_ns) {
		uint64_t before_ns = core->now_ns - min_u64(core->now_ns, QUIET_NS);

		core->arm_ns = core->now_ns + QUIET_NS;
		arm_handles(core, before_ns);
		if (!core->settings.busy_poll)
			arm_clients(core, before_ns);
	}
	return moved;
}

bool polling_arm(struct core *core)
{
	arm_handles(core, UINT64_MAX);
	arm_clients(core, UINT64_MAX);
	return list_empty(&core->polled_handles) && list_empty(&core->due_handles) &&
	       list_empty(&core->polled_clients);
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
