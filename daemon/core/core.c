#include "core/core.h"

#include <errno.h>
#include <stdlib.h>

#include "core/elastic.h"
#include "core/inflow.h"
#include "core/layers/deadline.h"
#include "core/layers/tee.h"
#include "core/outflow.h"
#include "core/port.h"
#include "core/slot.h"

#define TICK_NS (500 * NS_PER_MS)
/* What has been quiet for this long is armed, and polled no more. */
#define COOL_NS NS_PER_MS
/* Arming costs a system call, so a daemon with a core of its own waits this much longer. */
#define BUSY_POLL_GRACE_NS (50 * NS_PER_MS)

int core_new(const struct core_settings *settings, const struct core_ops *ops, void *context,
	     struct state *state, struct log *log, uint64_t now_ns, struct core **core)
{
	struct core *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->settings = *settings;
	fresh->ops = ops;
	fresh->context = context;
	fresh->state = state;
	fresh->log = log;
	fresh->now_ns = now_ns;
	fresh->tick_ns = fresh->unpark_ns = fresh->redial_ns = fresh->relieve_ns = UINT64_MAX;
	list_init(&fresh->tenants);
	list_init(&fresh->clients);
	list_init(&fresh->links);
	list_init(&fresh->channels);
	list_init(&fresh->hot_clients);
	list_init(&fresh->hot_channels);
	list_init(&fresh->busy_links);
	list_init(&fresh->elastic_channels);
	list_init(&fresh->parked_channels);
	list_init(&fresh->timed_channels);
	fresh->expire_ns = UINT64_MAX;
	list_init(&fresh->spent_clients);
	list_init(&fresh->new_verdicts);
	/* Clients and peers choose the keys of these. */
	fresh->slots.seed = fresh->port_slots.seed = fresh->ports_by_name.seed =
		settings->hash_seed;
	fresh->named.seed = fresh->knocks.seed = fresh->wire_names.seed = settings->hash_seed;

	if (link_new_self(fresh)) {
		free(fresh);
		return -ENOMEM;
	}
	*core = fresh;
	return 0;
}

void core_free(struct core *core)
{
	if (!core)
		return;
	list_for_each(node, &core->links) {
		struct path *path = container_of(node, struct link, node)->path;

		if (path)
			path->ops->close(path);
	}
	list_for_each(node, &core->channels)
		channel_destroy(container_of(node, struct channel, node));
	list_for_each(node, &core->clients) {
		struct client *client = container_of(node, struct client, node);

		list_for_each(port, &client->ports)
			port_destroy(container_of(port, struct port, node));
		client_destroy(client);
	}
	list_for_each(node, &core->links)
		link_destroy(container_of(node, struct link, node));
	link_destroy(core->self);
	free(core);
}

void core_for_each_region(struct core *core, void (*visit)(void *context, struct region *region),
			  void *context)
{
	list_for_each(node, &core->clients) {
		struct pool *pool = &container_of(node, struct client, node)->pool;

		for (size_t use = 0; use < array_length(pool->slabs); use++)
			list_for_each(slab, &pool->slabs[use])
				visit(context, &container_of(slab, struct slab, node)->region);
	}
}

int core_out_of_memory(struct cause *cause)
{
	return cause_set(cause, -ENOMEM, "the daemon is out of memory; free some on its node");
}

void core_need_tick(struct core *core)
{
	core->tick_ns = min_u64(core->tick_ns, core->now_ns + TICK_NS);
}

static void tick(struct core *core)
{
	uint64_t late_ns = core->now_ns - core->tick_ns;
	bool again;

	core->tick_ns = UINT64_MAX;
	again = elastic_tick(core);
	list_for_each(node, &core->links)
		again |= link_tick(container_of(node, struct link, node),
				   late_ns > TICK_NS ? late_ns : 0);
	if (again)
		core_need_tick(core);
}

static void redial(struct core *core)
{
	core->redial_ns = UINT64_MAX;
	list_for_each(node, &core->links) {
		struct link *link = container_of(node, struct link, node);

		if (link->redial_ns <= core->now_ns)
			link_redial(link);
		core->redial_ns = min_u64(core->redial_ns, link->redial_ns);
	}
}

static void unpark(struct core *core)
{
	core->unpark_ns = UINT64_MAX;
	list_for_each(node, &core->parked_channels) {
		list_remove(node);
		channel_warm(container_of(node, struct channel, parked_node));
	}
}

static uint64_t next_timer_ns(const struct core *core)
{
	return min_u64(min_u64(core->tick_ns, core->unpark_ns),
		       min_u64(min_u64(core->redial_ns, core->relieve_ns), core->expire_ns));
}

static void run_timers(struct core *core)
{
	if (core->now_ns >= core->tick_ns)
		tick(core);
	if (core->now_ns >= core->redial_ns)
		redial(core);
	if (core->now_ns >= core->unpark_ns)
		unpark(core);
	if (core->now_ns >= core->expire_ns)
		deadline_expire(core);
	if (core->now_ns >= core->relieve_ns)
		elastic_relieve(core);
}

/* Returns whether its app had done anything. May free @channel, and no other. */
static bool serve(struct channel *channel)
{
	bool news = slot_sample(channel);

	if (channel_reap(channel))
		return true;
	if (news) {
		channel_warm(channel);
		client_warm(channel->client);
	}
	if (channel->role->serve && channel->client && channel->role->serve(channel)) {
		channel_warm(channel);
		news = true;
	}
	if (channel_has_source(channel))
		outflow_review(channel);
	if (channel_has_sink(channel))
		inflow_review(channel);
	return news;
}

/* Moves all of @from to @to, which is made anew, so that a pass meets each node once. */
static void take_all(struct list *from, struct list *to)
{
	list_init(to);
	list_append(from, to);
	list_remove(from);
}

static bool turn_links(struct core *core)
{
	bool moved = false;
	struct list turn;

	take_all(&core->busy_links, &turn);
	while (!list_empty(&turn))
		moved |= link_turn(list_first(&turn, struct link, busy_node));
	return moved;
}

/* Arms what has been quiet since @before_ns. One barrier serves them all. */
static void cool(struct core *core, uint64_t before_ns)
{
	struct list cooling;
	bool armed = false;

	list_init(&cooling);
	list_for_each(node, &core->hot_channels) {
		struct channel *channel = container_of(node, struct channel, hot_node);

		if (channel->active_ns > before_ns)
			continue;
		if (core->settings.busy_poll &&
		    before_ns - channel->active_ns < BUSY_POLL_GRACE_NS) {
			inflow_grant_rest(channel);
			continue;
		}
		armed |= slot_arm(channel);
		list_append(&cooling, node);
	}
	if (armed)
		core->ops->barrier(core->context);
	while (!list_empty(&cooling)) {
		struct channel *channel = list_first(&cooling, struct channel, hot_node);

		list_remove(&channel->hot_node);
		if (!serve(channel))
			inflow_grant_rest(channel);
	}
	list_for_each(node, &core->hot_clients) {
		struct client *client = container_of(node, struct client, hot_node);

		if (client->active_ns <= before_ns &&
		    (!core->settings.busy_poll || before_ns == UINT64_MAX))
			client_arm(client);
	}
}

bool core_poll(struct core *core)
{
	bool moved = false;
	struct list turn;

	if (core->now_ns >= next_timer_ns(core))
		run_timers(core);
	take_all(&core->hot_clients, &turn);
	while (!list_empty(&turn)) {
		struct client *client = list_first(&turn, struct client, hot_node);

		list_append(&core->hot_clients, &client->hot_node);
		moved |= client_poll(client);
	}
	list_for_each(node, &core->hot_channels)
		moved |= serve(container_of(node, struct channel, hot_node));
	if (core->now_ns >= core->cool_ns) {
		core->cool_ns = core->now_ns + COOL_NS;
		cool(core, core->now_ns - min_u64(core->now_ns, COOL_NS));
	}
	if (!list_empty(&core->busy_links))
		moved |= turn_links(core);
	list_for_each(node, &core->spent_clients)
		client_reap(container_of(node, struct client, spent_node));
	return moved;
}

bool core_arm(struct core *core)
{
	cool(core, UINT64_MAX);
	return list_empty(&core->hot_channels) && list_empty(&core->hot_clients) &&
	       list_empty(&core->busy_links) && list_empty(&core->spent_clients);
}

uint64_t core_deadline_ns(const struct core *core)
{
	return next_timer_ns(core);
}

static bool channel_drained(struct channel *channel)
{
	struct outflow *out = &channel->out;

	if (slot_sample(channel))
		channel_warm(channel);
	if (channel->tell || channel_is(channel, CHANNEL_FINISHED))
		return false;
	if (channel->saved.layer.role == ROLE_FEED && channel->parent.to &&
	    tee_output_lags(channel))
		return false;
	if (!channel_flowing(channel) || !channel_has_source(channel) ||
	    channel->saved.peer_end.write_error || channel->saved.acked == out->head)
		return true;
	if (out->want_delivered < out->head) {
		out->want_delivered = out->head;
		channel_warm(channel);
	}
	return false;
}

bool core_drained(struct core *core)
{
	bool drained = true;

	list_for_each(node, &core->links) {
		struct link *link = container_of(node, struct link, node);

		if (link_state(link) != LINK_UP)
			continue;
		drained &= link_ready(link) || !link->channel_count;
		list_for_each(end, &link->channels)
			drained &= channel_drained(container_of(end, struct channel, link_node));
	}
	return drained;
}

void core_stop(struct core *core)
{
	core->stopping = true;
	list_for_each(node, &core->clients)
		atomic_store(&container_of(node, struct client, node)->control->gone, 1);
	list_for_each(node, &core->channels)
		channel_finish(container_of(node, struct channel, node), ENOTCONN);
	list_for_each(node, &core->clients) {
		struct client *client = container_of(node, struct client, node);

		list_for_each(port, &client->ports)
			port_publish(container_of(port, struct port, node));
		if (!client->saved.gone)
			client_rouse(client);
	}
}

void core_reload_limits(struct core *core)
{
	list_for_each(node, &core->clients) {
		struct client *client = container_of(node, struct client, node);

		core->ops->tenant_limits(core->context, &client->saved.credentials,
					 &client->tenant->limits);
	}
}
