#include "core/context.h"

#include <errno.h>

void context_init(struct core *core, const struct core_settings *settings,
		  const struct core_ops *ops, void *context, struct state *state, struct log *log,
		  uint64_t now_ns)
{
	struct list *lists[] = {
		&core->tenants,	       &core->awaited_refunds,	  &core->elastic_tenants,
		&core->links,	       &core->busy_links,	  &core->clients,
		&core->handles,	       &core->clientless_handles, &core->watched_links,
		&core->unticked_links,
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
	core->refund_ns = UINT64_MAX;
	core->tick_ns = core->relieve_ns = core->timer_ns = UINT64_MAX;
	core->redial_ns = UINT64_MAX;
	for (size_t i = 0; i < array_length(lists); i++)
		list_init(lists[i]);
	for (size_t i = 0; i < array_length(seeded); i++)
		seeded[i]->seed = settings->hash_seed;
}

void core_need_tick(struct core *core)
{
	core->tick_ns = min_u64(core->tick_ns, core->now_ns + CORE_TICK_NS);
}

int core_out_of_memory(struct cause *cause)
{
	cause_set(cause, 0, "the daemon is out of memory; %s",
		  rp_limit_text(RP_LIMIT_SYSTEM_MEMORY)->remedy);
	return cause_blame(cause, RP_LIMIT_SYSTEM_MEMORY, -ENOMEM);
}

int core_refuse(struct core *core, uint32_t uid, enum rp_limit limit, struct cause *cause)
{
	const struct rp_limit_text *text = rp_limit_text(limit);
	struct cause why;

	cause_set(&why, 0, "%s is used up on node %.64s; %s", text->name, core->settings.node,
		  text->remedy);
	core->counters.quota_refusals++;
	log_warning(core->log, "limit-reached", "refused uid %u: %s", uid, why.text);
	return cause_blame(cause, limit, cause_set(cause, -EDQUOT, "%s", why.text));
}
