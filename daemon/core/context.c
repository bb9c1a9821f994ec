#include "core/context.h"

#include <errno.h>

void context_init(struct core *core, const struct core_settings *settings,
		  const struct core_ops *ops, void *context, struct state *state, struct log *log,
		  uint64_t now_ns)
{
	struct list *lists[] = {
		&core->deferred,
		&core->tenants,
		&core->awaited_refunds,
		&core->elastic_tenants,
		&core->unparked_streams,
		&core->parked_streams,
		&core->links,
		&core->busy_links,
		&core->clients,
		&core->handles,
		&core->polled_clients,
		&core->polled_handles,
		&core->due_handles,
		&core->spent_clients,
		&core->grown_local_ends,
		&core->timed_operations,
	};
	/* Clients and peers choose the keys of these. */
	struct table *seeded[] = { &core->link_channels, &core->handles_by_slot,
				   &core->ports_by_slot, &core->ports_by_name };

	core->settings = *settings;
	core->ops = ops;
	core->context = context;
	core->state = state;
	core->log = log;
	core->now_ns = now_ns;
	work_rounds_init(&core->work);
	work_init(&core->unparking, NULL);
	core->refund_ns = UINT64_MAX;
	core->tick_ns = core->relieve_ns = core->unpark_ns = UINT64_MAX;
	core->redial_ns = core->expire_ns = UINT64_MAX;
	for (size_t i = 0; i < array_length(lists); i++)
		list_init(lists[i]);
	for (size_t i = 0; i < array_length(seeded); i++)
		seeded[i]->seed = settings->hash_seed;
}

void core_need_tick(struct core *core)
{
	core->tick_ns = min_u64(core->tick_ns, core->now_ns + CORE_TICK_NS);
}

void core_defer(struct core *core, struct deferred_work *work)
{
	list_append(&core->deferred, &work->node);
}

void core_run_deferred(struct core *core)
{
	while (!list_empty(&core->deferred)) {
		struct deferred_work *work =
			list_first(&core->deferred, struct deferred_work, node);

		list_remove(&work->node);
		work->run(work);
	}
}

int core_out_of_memory(struct cause *cause)
{
	return cause_set(cause, -ENOMEM, "the daemon is out of memory; free some on its node");
}
