#include "core/memory/quota.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static const struct {
	const char *unit, *key;
	enum rp_limit limit;
} resources[RESOURCES] = {
	[RESOURCE_MEMORY] = { "bytes of memory", "memory", RP_LIMIT_USER_MEMORY },
	[RESOURCE_CHANNELS] = { "channels", "channels", RP_LIMIT_USER_CHANNELS },
	[RESOURCE_PORTS] = { "ports", "ports", RP_LIMIT_USER_PORTS },
	[RESOURCE_CLIENTS] = { "clients", "clients", RP_LIMIT_USER_CLIENTS },
};

struct tenant *tenant_get(struct core *core, const struct credentials *credentials)
{
	struct tree_entry *entry = tree_find(&core->tenants_by_uid, credentials->uid, 0);
	struct tenant *tenant;

	if (entry) {
		tenant = container_of(entry, struct tenant, by_uid);
	} else {
		tenant = calloc(1, sizeof(*tenant));
		if (!tenant)
			return NULL;
		tenant->core = core;
		tenant->uid = credentials->uid;
		work_queue_init(&tenant->work, &core->work);
		timer_set_init(&tenant->timers, core, &tenant->work);
		refunds_init(&tenant->refunds, core, &tenant->work);
		list_init(&tenant->elastic_streams);
		list_init(&tenant->elastic_node);
		work_init(&tenant->sweep, NULL);
		list_init(&tenant->node);
		list_append(&core->tenants, &tenant->node);
		tree_insert(&core->tenants_by_uid, &tenant->by_uid, tenant->uid, 0);
	}
	/* A bare uid says less than was known: an override may hang on a group. */
	if (!entry || credentials->group_count)
		core->ops->tenant_limits(core->context, credentials, &tenant->limits);
	return tenant_ref(tenant);
}

struct tenant *tenant_ref(struct tenant *tenant)
{
	tenant->references++;
	return tenant;
}

void tenant_put(struct tenant *tenant)
{
	if (--tenant->references)
		return;
	tree_remove(&tenant->core->tenants_by_uid, &tenant->by_uid);
	refunds_fini(&tenant->refunds);
	timer_set_fini(&tenant->timers);
	work_queue_fini(&tenant->work);
	list_remove(&tenant->node);
	free(tenant);
}

int quota_refuse(struct tenant *tenant, enum resource resource, uint64_t amount,
		 struct cause *cause)
{
	uint64_t used = tenant->quotas[resource].used, most = tenant->limits.most[resource];
	struct cause why;

	cause_set(&why, 0,
		  "uid %u holds %" PRIu64 " of its %" PRIu64
		  " %s on node %s and cannot have %" PRIu64
		  " more; close some, or raise its \"%s\" under \"limits\" in the configuration",
		  tenant->uid, used, most, resources[resource].unit, tenant->core->settings.node,
		  amount, resources[resource].key);
	tenant->core->counters.quota_refusals++;
	log_warning(tenant->core->log, "quota-exceeded", "%s", why.text);
	return cause_blame(cause, resources[resource].limit,
			   cause_set(cause, -EDQUOT, "%s", why.text));
}

int quota_check(struct tenant *tenant, enum resource resource, uint64_t amount, struct cause *cause)
{
	uint64_t used = tenant->quotas[resource].used, most = tenant->limits.most[resource];
	uint64_t releasing = resource == RESOURCE_MEMORY ? tenant->refunds.releasing_bytes : 0;

	if (amount > most)
		return quota_refuse(tenant, resource, amount, cause);
	if (used <= most - amount)
		return 0;
	if (refunds_await(&tenant->refunds,
			  used - releasing <= most - amount ? PROSPECT_OWN_RELEASE : PROSPECT_NONE))
		return -EDQUOT;
	return quota_refuse(tenant, resource, amount, cause);
}

void charge_set(struct charge *charge, struct tenant *tenant, enum resource resource,
		uint64_t amount)
{
	struct charge fresh = { .tenant = tenant_ref(tenant),
				.resource = resource,
				.amount = amount };

	tenant->quotas[resource].used += amount;
	charge_release(charge);
	*charge = fresh;
}

void charge_expect_refund(struct charge *charge)
{
	if (charge->tenant)
		closing_begin(&charge->closing, &charge->tenant->refunds);
}

void charge_release(struct charge *charge)
{
	if (!charge->tenant)
		return;
	charge->tenant->quotas[charge->resource].used -= charge->amount;
	closing_end(&charge->closing, &charge->tenant->refunds);
	refunds_announce(&charge->tenant->refunds);
	tenant_put(charge->tenant);
	*charge = (struct charge){ 0 };
}
