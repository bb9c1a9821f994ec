/* The life of one end of a conversation. A local one carries no data: the daemon sees none. */
#include <errno.h>
#include <stdio.h>

#include "sim/world.h"

static int end_map(void *context, uint64_t chunk_id, bool writable, unsigned char **base)
{
	*base = app_ring_at(((struct party *)context)->app, chunk_id, writable);
	return 0;
}

static void end_wake(void *context, _Atomic uint32_t *bell)
{
	tasks_wake_futex(((struct party *)context)->app, bell);
}

static void end_doorbell(void *context)
{
	struct party *party = context;

	app_ring(party->app, party->slot);
}

static void check_source_is_blank(struct party *party)
{
	struct rp_window window;
	unsigned char *base;

	rp_window_read(&party->end.slot->out.window, &window);
	for (unsigned int i = 0; i < rp_window_count(&window); i++) {
		end_map(party, window.rings[i].chunk_id, true, &base);
		require(party->app->world,
			memory_is_zero(base, rp_chunk_bytes(window.rings[i].chunk_id)),
			"%s is given a chunk with another channel's bytes in it", party->name);
	}
}

void party_hold(struct party *party, const struct call *call)
{
	static const struct rp_end_ops ops = { .map = end_map,
					       .wake = end_wake,
					       .doorbell = end_doorbell };
	struct rp_control_area *control = party->app->control;

	trace(party->app->world, "%s: holds slot %u", party->name, call->slot);
	party->state = PARTY_HOLDING;
	party->held = party->sending = party->receiving = true;
	party->slot = call->slot;
	party->local_id = call->local_id;
	party->end = (struct rp_end){ .ops = &ops,
				      .context = party,
				      .slot = &control->slots[call->slot],
				      .fenced = &control->fenced,
				      .max_message_bytes = MESSAGE_MAX_BYTES };
	require(party->app->world, party->end.slot->state == RP_SLOT_BOUND,
		"%s is given a slot that is not bound", party->name);
	check_source_is_blank(party);
	rp_writer_init(&party->writer, &party->end);
	rp_reader_init(&party->reader, &party->end);
	party_rouse(party);
}

static void let_go(struct party *party)
{
	actor_stop(&party->sender.actor);
	actor_stop(&party->receiver.actor);
	if (party->state == PARTY_HOLDING) {
		rp_writer_fini(&party->writer);
		rp_reader_fini(&party->reader);
	}
	party->state = PARTY_GONE;
	party->conversation->rests = false;
	if (party->other->resting)
		party_rouse(party->other);
}

void party_leave(struct party *party)
{
	bool aborts = party->habit == HABIT_ABORT;

	trace(party->app->world, "%s: %s", party->name, aborts ? "aborts" : "closes");
	party_release(party);
	rp_writer_cancel(&party->writer);
	party->aborted = aborts;
	party->closed = !aborts;
	party->shut |= !aborts;
	rp_end_announce(&party->end, RP_APP_CLOSED | (aborts ? RP_APP_ABORTED : RP_APP_SHUTDOWN));
	app_put_slot(party->app, party->slot);
	let_go(party);
	if (party->habit == HABIT_CLOSE_AND_EXIT && one_in(party->app->world, 2))
		app_exit(party->app);
}

void party_die(struct party *party)
{
	if (party->state == PARTY_GONE)
		return;
	party->killed = true;
	let_go(party);
}

void party_rouse(struct party *party)
{
	actor_wake(&party->sender.actor);
	actor_wake(&party->receiver.actor);
}

static void ask_to_open(struct party *party)
{
	const struct conversation *conversation = party->conversation;
	const struct app *listener = party->other->app;
	struct rp_request request = {
		.flags = conversation->nowait ? RP_REQUEST_NOWAIT : 0,
		.owner_uid = listener->credentials.uid,
		.window_bytes = conversation->window_bytes,
		.max_message_bytes = MESSAGE_MAX_BYTES + conversation->index,
	};

	snprintf(request.port, sizeof(request.port), "%s", listener->name);
	snprintf(request.node, sizeof(request.node), "%s", listener->node->name);
	party->state = PARTY_ASKING;
	task_request(&party->sender, RP_REQUEST_OPEN, &request);
}

static void open_channel(struct party *party)
{
	struct call call;

	if (party->state == PARTY_WAITING) {
		if (party->app->world->now_ns < party->conversation->start_ns)
			party->sender.actor.due_ns = party->conversation->start_ns;
		else
			ask_to_open(party);
	} else if (!task_take_reply(&party->sender, &call)) {
		return;
	} else if (call.result == -ESTALE) {
		ask_to_open(party);
	} else if (call.result) {
		judge_error(party, -call.result, "open");
		let_go(party);
	} else {
		party_hold(party, &call);
	}
}

/* A party leaves when both threads have finished, or with bad manners when either has. */
static void finished(struct party *party)
{
	party->conversation->rests = false;
	if (party->habit != HABIT_POLITE || (!party->sending && !party->receiving))
		party_leave(party);
	else
		party_rouse(party);
}

static void sender_run(struct actor *actor)
{
	struct party *party = container_of(actor, struct party, sender.actor);

	if (party->state != PARTY_HOLDING) {
		if (party == &party->conversation->parties[OPENER] &&
		    party->app->state == APP_RUNNING)
			open_channel(party);
	} else if (party->sending && !party_send(party)) {
		party->sending = false;
		if (party->local_id && party->conversation->index % 2 == (party < party->other))
			party_leave(party);
		else
			finished(party);
	}
}

static void receiver_run(struct actor *actor)
{
	struct party *party = container_of(actor, struct party, receiver.actor);

	if (party->state != PARTY_HOLDING || !party->receiving)
		return;
	if (party->end.slot->open)
		judge_open(party);
	if (!party->end.slot->open && party->other->app->port_closed) {
		party_leave(party);
	} else if (!party_receive(party)) {
		party->receiving = false;
		finished(party);
	}
}

void party_init(struct party *party)
{
	task_init(&party->sender, party->app, sender_run);
	task_init(&party->receiver, party->app, receiver_run);
}
