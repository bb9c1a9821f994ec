#include "core/core.h"

#include <errno.h>
#include <stdlib.h>

#include "core/channel/channel.h"
#include "core/channel/entries.h"
#include "core/channel/polling.h"
#include "core/link/dial.h"
#include "core/link/heartbeat.h"
#include "core/link/turns.h"
#include "core/services/services.h"
#include "core/stream/reclaim.h"

int core_new(const struct core_settings *settings, const struct core_ops *ops, void *context,
	     struct state *state, struct log *log, uint64_t now_ns, struct core **core)
{
	struct core *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	context_init(fresh, settings, ops, context, state, log, now_ns);
	fresh->link_events = &channel_link_events;
	polling_init(fresh);
	heartbeat_init(fresh);
	fresh->traffic = traffic_records_new();
	fresh->unowned_timers = malloc(sizeof(*fresh->unowned_timers));
	if (fresh->unowned_timers)
		timer_set_init(fresh->unowned_timers, fresh, &fresh->work.unowned);
	if (!fresh->traffic || !fresh->unowned_timers || services_init(fresh) ||
	    links_init(fresh)) {
		services_fini(fresh);
		traffic_records_free(fresh->traffic);
		free(fresh->unowned_timers);
		free(fresh);
		return -ENOMEM;
	}
	*core = fresh;
	return 0;
}

static void close_path(struct link *link)
{
	if (link->path)
		link->path->ops->close(link->path);
	link->path = NULL;
}

/* Handles are on each other's lists, so none is freed until all have left those. */
static void free_handles(struct core *core)
{
	struct list finished;

	list_init(&finished);
	list_for_each(node, &core->handles) {
		handle_fini(container_of(node, struct handle, node));
		list_append(&finished, node);
	}
	list_for_each(node, &finished)
		free(container_of(node, struct handle, node));
}

void core_free(struct core *core)
{
	if (!core)
		return;
	list_for_each(node, &core->links)
		close_path(container_of(node, struct link, node));
	close_path(core->self);
	free_handles(core);
	list_for_each(node, &core->clients) {
		struct client *client = container_of(node, struct client, node);

		list_for_each(port, &client->ports)
			port_destroy(container_of(port, struct port, node));
		client_destroy(client);
	}
	list_for_each(node, &core->links)
		link_destroy(container_of(node, struct link, node));
	link_destroy(core->self);
	services_fini(core);
	traffic_records_free(core->traffic);
	timer_set_fini(core->unowned_timers);
	free(core->unowned_timers);
	work_rounds_fini(&core->work);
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

static void tick(struct core *core)
{
	uint64_t late_ns = core->now_ns - core->tick_ns;
	bool again;

	core->tick_ns = UINT64_MAX;
	again = reclaim_tick(core);
	again |= links_tick(core, late_ns > CORE_TICK_NS ? late_ns : 0);
	again |= links_expire(core);
	if (again)
		core_need_tick(core);
}

uint64_t core_deadline_ns(const struct core *core)
{
	return min_u64(min_u64(min_u64(core->tick_ns, core->refund_ns), core->timer_ns),
		       min_u64(core->redial_ns, core->relieve_ns));
}

static void run_timers(struct core *core)
{
	if (core->now_ns >= core->tick_ns)
		tick(core);
	if (core->now_ns >= core->redial_ns)
		links_redial(core);
	timers_queue_due(core);
	if (core->now_ns >= core->refund_ns)
		refunds_tick(core);
	if (core->now_ns >= core->relieve_ns)
		reclaim_under_pressure(core);
}

bool core_poll(struct core *core)
{
	bool moved;

	if (core->now_ns >= core_deadline_ns(core))
		run_timers(core);
	moved = polling_turn(core);
	if (!list_empty(&core->busy_links))
		moved |= links_take_turns(core);
	if (core->state->needs_trim) {
		state_trim(core->state);
		moved = true;
	}
	/* For the frames that arrive before the next call. */
	work_begin_shared_turn(&core->work);
	return moved;
}

bool core_arm(struct core *core)
{
	bool armed = polling_arm(core) && list_empty(&core->busy_links) && !core->state->needs_trim;

	work_begin_shared_turn(&core->work);
	return armed;
}

/* Also asks for the acknowledgement that it lacks. */
static bool channel_is_drained(struct channel *channel)
{
	const struct channel_type *type = channel_type_of(channel);
	struct sender *sender = &channel->on_link.sender;
	struct stream *stream = &sender->stream;

	slot_refresh(&channel->handle);
	if (channel->on_link.pending_entries || channel_is_stopped(channel) ||
	    (type->has_more_to_send && type->has_more_to_send(channel)))
		return false;
	if (!stream->flowing || !stream_has_memory(stream) || stream->reader_gone ||
	    stream->tail == stream->head)
		return true;
	if (sender->want_delivered < stream->head) {
		sender->want_delivered = stream->head;
		handle_wake(&channel->handle);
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
		drained &= (link_is_ready(link) && !link->sweep) || !link->channel_count;
		list_for_each(end, &link->channels)
			drained &=
				channel_is_drained(container_of(end, struct channel, on_link.node));
	}
	return drained;
}

void core_stop(struct core *core)
{
	core->stopping = true;
	list_for_each(node, &core->clients)
		atomic_store(&container_of(node, struct client, node)->control->gone, 1);
	list_for_each(node, &core->handles)
		handle_stop(container_of(node, struct handle, node), ENOTCONN);
	list_for_each(node, &core->clients) {
		struct client *client = container_of(node, struct client, node);

		list_for_each(port, &client->ports)
			port_show(container_of(port, struct port, node));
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
