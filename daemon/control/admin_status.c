#include "control/admin_status.h"

#include <unistd.h>

#include "control/admin_host.h"
#include "control/admin_json.h"
#include "core/channel/traffic.h"
#include "core/link/link.h"

static struct rdma_report report_rdma(const struct admin_setup *setup)
{
	struct rdma_report report = { .pin_limit_bytes = UINT64_MAX };

	if (setup->rdma)
		rdma_report(setup->rdma, &report);
	return report;
}

static json_t *describe_counters(const struct core_counters *counters)
{
	struct admin_field fields[] = {
		{ "channels_opened", admin_number(counters->channels_opened) },
		{ "quota_refusals", admin_number(counters->quota_refusals) },
		{ "memlock_refusals", admin_number(counters->memlock_refusals) },
		{ "violations", admin_number(counters->violations) },
		{ "rings_grown", admin_number(counters->rings_grown) },
		{ "rings_shrunk", admin_number(counters->rings_shrunk) },
	};

	return admin_object(fields, array_length(fields));
}

static const char *describe_membarrier(const struct admin_setup *setup)
{
	if (setup->uses_membarrier)
		return "on";
	return setup->settings->membarrier ? "unavailable" : "off";
}

int admin_status(struct admin_call *call)
{
	const struct admin_setup *setup = call->setup;
	const struct settings *settings = setup->settings;
	const struct core *core = setup->core;
	struct rdma_report rdma = report_rdma(setup);
	struct admin_field fields[] = {
		{ "node", admin_text(core->settings.node) },
		{ "version", admin_text(PACKAGE_VERSION) },
		{ "pid", admin_number((uint64_t)getpid()) },
		{ "uid", admin_number(geteuid()) },
		{ "incarnation", admin_incarnation(state_incarnation(core->state)) },
		{ "started_ns", admin_number(call->started_ns) },
		{ "uptime_s",
		  admin_number((admin_clock_ns(CLOCK_MONOTONIC) - call->started_ns) / NS_PER_S) },
		{ "supervisor", admin_text(setup->supervisor) },
		{ "membarrier", admin_text(describe_membarrier(setup)) },
		{ "config", admin_path(settings->file) },
		{ "socket", admin_text(settings->socket) },
		{ "listen", admin_endpoint(settings->key_count ? &settings->listen : NULL) },
		{ "transport", admin_text(settings_transport_name(settings)) },
		{ "rdma_devices", admin_text(rdma.devices) },
		{ "rdma_error", admin_text(setup->rdma ? NULL : setup->no_rdma) },
		{ "metrics",
		  admin_endpoint(settings->metrics_listen.port ? &settings->metrics_listen
							       : NULL) },
		{ "metrics_error", admin_text(setup->metrics_error) },
		{ "admin", json_boolean(call->privileged) },
		{ "peers", admin_number(settings_count_other_nodes(settings)) },
		{ "links", admin_number(core->links_by_id.count - 1 /* to itself */) },
		{ "links_up", admin_number(core->links_up) },
		{ "clients", admin_number(core->clients_by_id.count) },
		{ "ports", admin_number(core->ports_by_name.count) },
		{ "channels", admin_number(core->handles_by_id.count) },
		{ "tenants", admin_number(core->tenants_by_uid.count) },
		{ "memory_used_bytes", admin_number(core->memory_used_bytes) },
		{ "memory_budget_bytes", admin_number(core->settings.memory_bytes) },
		{ "counters", describe_counters(&core->counters) },
	};

	call->answer = admin_add_host(admin_object(fields, array_length(fields)), settings);
	return 0;
}

int admin_memory(struct admin_call *call)
{
	const struct core *core = call->setup->core;
	struct rdma_report rdma = report_rdma(call->setup);
	struct admin_field fields[] = {
		{ "budget_bytes", admin_number(core->settings.memory_bytes) },
		{ "used_bytes", admin_number(core->memory_used_bytes) },
		{ "elastic_bytes", admin_number(core->slab_bytes[PURPOSE_RING]) },
		{ "slabs", admin_number(core->slab_count) },
		{ "pinned_bytes", admin_number(rdma.pinned_bytes) },
		{ "pin_limit_bytes",
		  admin_number_if(rdma.pin_limit_bytes != UINT64_MAX, rdma.pin_limit_bytes) },
		{ "link_bytes", admin_number(rdma.link_bytes) },
		{ "regions", admin_number(rdma.regions) },
		{ "domains", admin_number(rdma.domains) },
		{ "queue_pairs", admin_number(rdma.queue_pairs) },
	};

	call->answer = admin_object(fields, array_length(fields));
	return 0;
}

static json_t *describe_limits(const struct tenant_limits *limits)
{
	struct admin_field fields[] = {
		{ "memory_bytes", admin_number(limits->most[RESOURCE_MEMORY]) },
		{ "channels", admin_number(limits->most[RESOURCE_CHANNELS]) },
		{ "ports", admin_number(limits->most[RESOURCE_PORTS]) },
		{ "clients", admin_number(limits->most[RESOURCE_CLIENTS]) },
		{ "weight", admin_number(limits->weight) },
		{ "rate_bytes_per_s",
		  admin_number_if(limits->rate_bytes_per_s, limits->rate_bytes_per_s) },
	};

	return admin_object(fields, array_length(fields));
}

static json_t *describe_tenant(const struct admin_item *item)
{
	const struct tenant *tenant = item->object;
	const struct traffic *traffic = traffic_of_user(tenant->core, tenant->uid);
	struct admin_field fields[] = {
		{ "uid", admin_number(tenant->uid) },
		{ "memory_bytes", admin_number(tenant->quotas[RESOURCE_MEMORY].used) },
		{ "elastic_bytes", admin_number(tenant->slab_bytes[PURPOSE_RING]) },
		{ "scope_bytes", admin_number(tenant->scope_bytes) },
		{ "scope_ranges", admin_number(tenant->scope_ranges) },
		{ "channels", admin_number(tenant->quotas[RESOURCE_CHANNELS].used) },
		{ "ports", admin_number(tenant->quotas[RESOURCE_PORTS].used) },
		{ "clients", admin_number(tenant->quotas[RESOURCE_CLIENTS].used) },
		{ "sent_bytes", admin_number(traffic ? traffic->sent_bytes : 0) },
		{ "received_bytes", admin_number(traffic ? traffic->received_bytes : 0) },
		{ "loop_cost", admin_number(tenant->work.spent) },
		{ "limits", describe_limits(&tenant->limits) },
	};

	return admin_object(fields, array_length(fields));
}

/* A tenant's key is one more than its uid. */
static struct admin_item tenant_after(const struct admin_call *call, uint64_t key)
{
	uint64_t least = call->privileged ? key : max_u64(key, call->uid);
	struct tree_entry *entry = tree_seek(&call->setup->core->tenants_by_uid, least, 0);

	if (!entry || !admin_may_see(call, (uint32_t)entry->major))
		return (struct admin_item){ 0 };
	return (struct admin_item){ entry->major + 1, container_of(entry, struct tenant, by_uid) };
}

const struct admin_listing admin_tenant_listing = { tenant_after, describe_tenant };

int admin_tenants(struct admin_call *call)
{
	return admin_page_write(call, &admin_tenant_listing);
}
