/* An app's life: it connects, listens, accepts, and exits, or turns hostile. */
#include <errno.h>
#include <stdio.h>

#include "sim/world.h"

#define for_each_party(party, world)                                                               \
	for (uint32_t at = 0;                                                                      \
	     at < 2 * (world)->plan.conversation_count && ((party) = party_at(world, at)); at++)

/* Whoever still waits for this listener may give up, as it would on a time-out. */
static void close_port(struct app *app)
{
	struct party *party;

	app->port_closed = true;
	for_each_party(party, app->world) if (party->other->app == app &&
					      !party->conversation->opened) party_rouse(party);
}

static void ask_to_listen(struct app *app)
{
	struct rp_request request = { .window_bytes = app->window_bytes };

	snprintf(request.port, sizeof(request.port), "%s", app->name);
	request.allow.everyone = app->admits == ADMITS_ALL;
	request.allow.user_count = app->admits == ADMITS_USER;
	request.allow.group_count = app->admits == ADMITS_GROUP;
	request.allow.ids[0] =
		app->admits == ADMITS_USER ? app->guest_uid : app->guest_uid * 1000 + 1;
	task_request(&app->main, RP_REQUEST_LISTEN, &request);
}

static void connected(struct app *app)
{
	struct party *party;

	app->state = APP_RUNNING;
	actor_wake(app->polls ? &app->poller.actor : &app->collector.actor);
	for_each_party(party, app->world) if (party->app == app) party_rouse(party);
	jobs_rouse(app);
}

/* A link to a peer of the first release passes on less than both libraries offer. */
static void check_formats(const struct party *party, uint32_t agreed)
{
	uint32_t offered = app_formats(party->app) & app_formats(party->other->app);

	require(party->app->world,
		agreed == offered || (agreed == RP_FORMATS_FIRST_RELEASE &&
				      !conversation_is_local(party->conversation)),
		"%s is told that its ends agree on the formats %#x", party->name, agreed);
	if (agreed != RP_FORMATS_FIRST_RELEASE)
		count(party->app->world, EVENT_FORMATS);
}

/* An opener gives its conversation's number in the last digits of its limit on messages. */
static void accepted(struct app *app, const struct call *call)
{
	struct world *world = app->world;
	uint64_t index = app->control->slots[call->slot].peer_max_message - MESSAGE_MAX_BYTES;
	struct party *party;

	require(world, index < world->plan.conversation_count, "%s accepts a stranger", app->name);
	party = &world->conversations[index].parties[ACCEPTOR];
	require(world, party->app == app, "%s accepts a channel for another port", app->name);
	if (party->held) {
		judge_repeated_open(party);
		app->control->slots[call->slot].app_flags = RP_APP_ABORTED | RP_APP_CLOSED;
		app_ring(app, call->slot);
		app_put_slot(app, call->slot);
		return;
	}
	require(world, call->peer_uid == party->other->app->credentials.uid,
		"%s is told the wrong uid", party->name);
	check_formats(party, app->control->slots[call->slot].formats);
	app->accepts_most--;
	judge_open(party);
	party_hold(party, call);
}

static void take_reply(struct app *app, const struct call *call)
{
	struct node *node = app->node;

	if (call->result == -ESTALE || call->withdrawn ||
	    (call->result == -EAGAIN && call->type == RP_REQUEST_ACCEPT))
		return;
	require(app->world,
		!call->result || ((call->result == -EDQUOT || call->result == -ENOMEM) &&
				  (node->was_short || node->heap.failures)),
		"%s: request %d gives \"%s\"", app->name, call->type, strerror(-call->result));
	if (call->type == RP_REQUEST_CONFIRM && call->result) {
		app_exit(app);
	} else if (call->type == RP_REQUEST_CONFIRM) {
		connected(app);
	} else if (call->result) {
		app->accepts_most = 0;
	} else if (call->type == RP_REQUEST_LISTEN) {
		app->port_slot = call->slot;
	} else if (call->type == RP_REQUEST_ACCEPT) {
		accepted(app, call);
	} else {
		app_put_slot(app, app->port_slot);
		app->port_slot = NO_SLOT;
	}
}

static void serve_port(struct app *app)
{
	struct rp_request request = { .slot = app->port_slot, .port_slot = app->port_slot };

	if (!app->accepts_most) {
		close_port(app);
		if (app->port_slot != NO_SLOT)
			task_request(&app->main, RP_REQUEST_UNLISTEN, &request);
	} else if (app->port_slot == NO_SLOT) {
		ask_to_listen(app);
	} else if (app->control->slots[app->port_slot].backlog) {
		task_request(&app->main, RP_REQUEST_ACCEPT, &request);
	} else {
		task_wait(&app->main, app->port_slot,
			  &app->control->slots[app->port_slot].in.head_bell);
	}
}

static void main_run(struct actor *actor)
{
	struct app *app = container_of(actor, struct app, main.actor);
	struct rp_request request = { 0 };
	struct call call;

	if (app->retiring)
		app->accepts_most = 0;
	if (task_take_reply(&app->main, &call)) {
		actor_wake_in(actor,
			      one_in(app->world, 4) ? random_scale(app->world, 50 * NS_PER_MS) : 0);
		take_reply(app, &call);
	} else if (app->main.call.type) {
		/* As after a time-out. */
		if (!app->released && (app->main.call.type == RP_REQUEST_LISTEN ||
				       app->main.call.type == RP_REQUEST_ACCEPT))
			queues_withdraw(&app->main);
	} else if (app->state == APP_RUNNING) {
		serve_port(app);
		if (app->main.call.type && one_in(app->world, 6))
			actor_wake_in(actor, random_scale(app->world, NS_PER_MS));
	} else {
		app->state = APP_CONNECTING;
		task_request(&app->main, RP_REQUEST_CONFIRM, &request);
	}
}

void app_init(struct app *app, struct node *node, uint32_t index)
{
	app->world = node->world;
	app->node = node;
	app->index = index;
	snprintf(app->name, sizeof(app->name), "%c%c", node->name[0], '0' + (char)index);
	app->arena = &app->world->stage->arenas[index];
	arena_wipe(app->arena);
	app->control = (struct rp_control_area *)(void *)app->arena->areas[0];
	app->port_slot = NO_SLOT;
	list_init(&app->tasks);
	list_init(&app->socket);
	task_init(&app->main, app, main_run);
	task_init(&app->poller, app, tasks_poll);
	task_init(&app->collector, app, queues_run_collector);
	queues_init(app);
}

static void stop_tasks(struct app *app)
{
	struct party *party;

	list_for_each(node, &app->tasks)
		actor_stop(&container_of(node, struct task, node)->actor);
	for_each_party(party, app->world) if (party->app == app) party_die(party);
	jobs_die(app);
	close_port(app);
}

void app_exit(struct app *app)
{
	if (app->state == APP_DEAD)
		return;
	trace(app->world, "%s: exits", app->name);
	app->state = APP_DEAD;
	stop_tasks(app);
	app->hung_up = true;
	app_wake_daemon(app);
}

void app_retire(struct app *app)
{
	if (app->state == APP_UNBORN)
		app_exit(app);
	app->retiring = true;
	actor_wake(&app->main.actor);
}

bool apps_idle(struct world *world)
{
	struct party *party;

	for (uint32_t i = 0; i < world->plan.app_count; i++) {
		struct app *app = &world->apps[i];

		if (app->hung_up && !app->node->powered_off)
			return false;
		if (app->state != APP_DEAD &&
		    (app->hostile || app->main.call.type || !queues_are_empty(app) ||
		     app->port_slot != NO_SLOT || !app->port_closed))
			return false;
	}
	for_each_party(party, world) if (party->state == PARTY_HOLDING) return false;
	return true;
}

void apps_lose_daemon(struct node *node)
{
	struct world *world = node->world;
	struct party *party;

	for_each_party(party,
		       world) if (party->app->node == node &&
				  party->conversation->parties[OPENER].state != PARTY_WAITING)
		party->conversation->disrupted = true;
	jobs_lose_daemon(node);
	for (uint32_t i = 0; i < world->plan.app_count; i++) {
		struct app *app = &world->apps[i];

		if (app->node == node && (app->state != APP_UNBORN || node->powered_off))
			app_exit(app);
	}
}

/* Values close to the true ones get past more checks than noise does. */
static void scribble_word(struct world *world, unsigned char *memory, uint64_t length)
{
	unsigned char *at = memory + 8 * random_below(world, length / 8);
	uint64_t word;

	if (!length)
		return;
	memcpy(&word, at, sizeof(word));
	if (one_in(world, 3))
		word = random_scale(world, UINT64_MAX - 1);
	else
		word += (random_scale(world, 64 * KIB) << 3 * random_below(world, 2)) *
			(one_in(world, 2) ? 1 : UINT64_MAX);
	memcpy(at, &word, sizeof(word));
}

static void scribble_run(struct actor *actor)
{
	struct app *app = container_of(actor, struct app, main.actor);
	struct world *world = app->world;
	uint32_t index = (uint32_t)random_below(world, list_empty(&world->jobs) ? 4 : 8);
	struct rp_slot *slot = &app->control->slots[index];
	int area = 1 + one_in(world, 2);

	if (one_in(world, 30)) {
		app_exit(app);
		return;
	}
	count(world, EVENT_SCRIBBLE);
	scribble_word(world, (unsigned char *)slot, sizeof(*slot));
	scribble_word(world, (unsigned char *)&slot->state, 40);
	if (one_in(world, 3))
		scribble_word(
			world,
			(unsigned char *)(one_in(world, 2) ? &slot->out.head : &slot->in.tail), 8);
	scribble_word(world, (unsigned char *)&slot[APP_SLOTS], 16);
	scribble_word(world, app->arena->areas[0], offsetof(struct rp_control_area, slots));
	scribble_word(world, app->arena->areas[area],
		      min_u64(app->arena->used_bytes[area], 8 * KIB));
	scribble_word(world, app->control->submission_banks, app->arena->submission_bytes);
	if (one_in(world, 16))
		scribble_word(world, (unsigned char *)&app->control->submissions.head, 8);
	app_ring(app, index);
	actor_wake_in(actor, random_scale(world, 100 * NS_PER_MS));
}

void app_scribble(struct app *app)
{
	if (app->hostile)
		return;
	trace(app->world, "%s: turns hostile", app->name);
	app->hostile = true;
	app->world->scribbled = true;
	stop_tasks(app);
	jobs_prompt(app->world);
	app->main.actor.run = scribble_run;
	list_append(&app->world->actors, &app->main.actor.node);
	actor_wake(&app->main.actor);
}
