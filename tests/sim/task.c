/* How an app's threads sleep and are woken, and how they reach their daemon. */
#include <stdlib.h>

#include "sim/world.h"

void task_init(struct task *task, struct app *app, void (*run)(struct actor *actor))
{
	task->app = app;
	task->slot = NO_SLOT;
	list_init(&task->node);
	list_append(&app->tasks, &task->node);
	actor_start(&task->actor, app->world, run, &app->stalled_until_ns);
	task->actor.app_node = app->node;
}

void task_wait(struct task *task, uint32_t slot, _Atomic uint32_t *bell)
{
	uint32_t bit = task->app->polls ? RP_BELL_MARK : RP_BELL_FUTEX;

	task->slot = slot;
	task->bell = bell;
	if (!(atomic_fetch_or(bell, bit) & bit))
		actor_wake(&task->actor);
}

void task_carry_on(struct task *task, const char *name, uint64_t pause_period, bool excused)
{
	struct world *world = task->app->world;
	uint64_t most_ns = one_in(world, 10) ? 8 * NS_PER_S : 5 * NS_PER_MS;

	/* A daemon's periodic look at things would otherwise hide a wake-up that was lost. */
	require(world, !world->on_timers || world->plan.faults || excused,
		"%s had to wait for a daemon's timer, though nothing was wrong", name);
	actor_wake_in(&task->actor, one_in(world, pause_period) ? random_scale(world, most_ns) : 0);
}

static void task_wake(struct task *task, enum event how)
{
	count(task->app->world, how);
	task->slot = NO_SLOT;
	task->bell = NULL;
	actor_wake(&task->actor);
}

void tasks_wake_futex(struct app *app, const _Atomic uint32_t *bell)
{
	list_for_each(node, &app->tasks) {
		struct task *task = container_of(node, struct task, node);

		if (task->bell == bell && !app->polls)
			task_wake(task, EVENT_FUTEX_WAKE);
	}
}

/* The library's sleeps are bounded. Only a daemon's death is allowed to make that matter. */
void tasks_time_out(struct app *app)
{
	list_for_each(node, &app->tasks) {
		struct task *task = container_of(node, struct task, node);

		if (task->bell && !app->polls && !(*task->bell & RP_BELL_FUTEX))
			actor_wake_in(&task->actor, NS_PER_S);
	}
}

/* Plays rp_poll(). */
void tasks_poll(struct actor *actor)
{
	struct app *app = container_of(actor, struct app, poller.actor);
	uint32_t slot;

	if (app->state != APP_RUNNING || !app->polls)
		return;
	if (queues_collect(app)) {
		actor_wake(actor);
		return;
	}
	if (!rp_bitmap_take(&app->control->events, &app->events, &slot)) {
		if (!rp_bitmap_sleep(&app->control->events, &app->events) ||
		    !rp_queue_is_empty(&app->completions))
			actor_wake(actor);
		return;
	}
	list_for_each(node, &app->tasks) {
		struct task *task = container_of(node, struct task, node);

		if (task->slot == slot)
			task_wake(task, EVENT_MARK_WAKE);
	}
	actor_wake(actor);
}

void app_wake_daemon(struct app *app)
{
	if (app->node->core)
		actor_wake(&app->node->loop);
}

void app_ring(struct app *app, uint32_t slot)
{
	if (!rp_bitmap_mark(&app->control->doorbells, slot))
		return;
	count(app->world, EVENT_DOORBELL_WAKE);
	app->wake_byte = true;
	app_wake_daemon(app);
}

static uint32_t claim_slot(struct app *app, uint32_t number)
{
	uint32_t index = 0;

	while (app->slots_in_use & (UINT64_C(1) << index) ||
	       app->control->slots[index].state != RP_SLOT_FREE)
		require(app->world, ++index < APP_SLOTS, "%s has no free slot", app->name);
	app->slots_in_use |= UINT64_C(1) << index;
	rp_slot_claim(&app->control->slots[index], number);
	return index;
}

void task_request(struct task *task, enum rp_request_type type, struct rp_request *request)
{
	struct app *app = task->app;
	struct packet *packet;

	request->header = (struct rp_control_header){ RP_CONTROL_VERSION, (uint16_t)type,
						      ++app->request_count };
	if (type != RP_REQUEST_UNLISTEN && type != RP_REQUEST_CONFIRM && type != RP_REQUEST_LAND)
		request->slot = claim_slot(app, request->header.number);
	request->note_slot = APP_SLOTS + request->slot;
	task->call = (struct call){ .type = type,
				    .number = request->header.number,
				    .slot = request->slot };
	if (!app->released && type != RP_REQUEST_CONFIRM) {
		queues_submit(app, request);
		return;
	}
	packet = heap_allocate(&app->world->heap, sizeof(*packet));
	packet->request = *request;
	packet->caller = task;
	list_init(&packet->node);
	list_append(&app->socket, &packet->node);
	app_wake_daemon(app);
}

bool task_take_reply(struct task *task, struct call *call)
{
	if (!task->call.answered)
		return false;
	*call = task->call;
	task->call = (struct call){ 0 };
	if (call->result && call->type != RP_REQUEST_CONFIRM)
		app_put_slot(task->app, call->slot);
	return true;
}

void app_put_slot(struct app *app, uint32_t slot)
{
	app->slots_in_use &= ~(UINT64_C(1) << slot);
}

unsigned char *app_ring_at(struct app *app, uint64_t chunk_id, bool writable)
{
	uint64_t area = writable ? 1 : 2, offset = rp_chunk_offset(chunk_id) - area * RP_AREA_BYTES;

	require(app->world,
		offset < RP_CHUNK_MAX_BYTES &&
			offset + rp_chunk_bytes(chunk_id) <= app->arena->used_bytes[area],
		"%s is given a ring outside every region", app->name);
	return app->arena->areas[area] + offset;
}
