#include "main/ops.h"

#include "control/app.h"
#include "control/node_name.h"
#include "engine/bell.h"
#include "main/daemon.h"
#include "main/recovery.h"
#include "shm/local.h"
#include "shm/pages.h"

static struct daemon *daemon_of(void *context)
{
	return context;
}

static struct arena *arena_of(struct pool *pool)
{
	return &((struct app *)client_of_pool(pool)->host)->arena;
}

static int fd_of(void *file)
{
	return ((struct local *)file)->fd;
}

static void op_tenant_limits(void *context, const struct credentials *credentials,
			     struct tenant_limits *limits)
{
	settings_limits_for(&daemon_of(context)->settings, credentials, limits);
}

static const char *op_resolve_node(void *context, const char *name, struct cause *cause)
{
	struct daemon *daemon = context;

	return node_name_resolve(&daemon->settings, daemon->core, name, cause);
}

static int op_client_restore(void *context, struct client *client)
{
	return app_restore(daemon_of(context)->control, client);
}

static int op_client_provide(void *context, struct client *client)
{
	return app_provide(daemon_of(context)->control, client);
}

static bool op_client_send_file(void *context, struct client *client, uint32_t number, void *file)
{
	(void)context;
	core_spend(client->core, 2 * COST_SYSTEM_CALL);
	return app_send_file(client->host, number, fd_of(file));
}

static bool op_client_has_died(void *context, struct client *client)
{
	(void)context;
	return app_dead(client->host);
}

static bool op_client_has_page(void *context, const void *address)
{
	(void)context;
	return page_exists(address);
}

static void op_client_hang_up(void *context, struct client *client)
{
	(void)context;
	app_hang_up(client->host);
}

static void op_client_wake(void *context, struct client *client)
{
	(void)context;
	app_wake(client->host);
}

static void op_client_release(void *context, struct client *client)
{
	(void)context;
	app_release(client->host);
}

static void op_futex_wake(void *context, _Atomic uint32_t *bell)
{
	(void)context;
	bell_wake(bell);
}

static void op_barrier(void *context)
{
	bell_barrier(daemon_of(context)->barrier_reaches_apps);
}

static int op_region_map(void *context, struct pool *pool, struct region *region,
			 uint64_t file_offset, bool fresh)
{
	core_spend(pool->core,
		   5 * COST_SYSTEM_CALL + cost_of_bytes(min_u64(region->length, 128 * KIB)));
	return region_map(&daemon_of(context)->regions, arena_of(pool), region, file_offset, fresh);
}

static void op_region_release(void *context, struct pool *pool, struct region *region,
			      uint64_t file_offset, uint64_t kept_offset, uint64_t kept_bytes)
{
	core_spend(pool->core, 2 * COST_SYSTEM_CALL);
	region_release(&daemon_of(context)->regions, arena_of(pool), region, file_offset,
		       kept_offset, kept_bytes);
}

static int op_local_create(void *context, uint64_t id, uint64_t window_bytes,
			   const struct tenant *payer, void **file, struct cause *cause)
{
	/* Each local channel has two ends, and one descriptor. */
	uint64_t payer_fds = payer->quotas[RESOURCE_CLIENTS].used * DESCRIPTORS_PER_CLIENT +
			     payer->quotas[RESOURCE_CHANNELS].used / 2;

	core_spend(payer->core, 10 * COST_SYSTEM_CALL);
	return local_create(&daemon_of(context)->locals, id, window_bytes, payer->uid, payer_fds,
			    file, cause);
}

static int op_local_restore(void *context, uint64_t id, const struct tenant *payer, void **file)
{
	return local_restore(&daemon_of(context)->locals, id, payer->uid, file);
}

static void op_local_release(void *context, uint64_t id, void *file)
{
	core_spend(daemon_of(context)->core, 4 * COST_SYSTEM_CALL);
	local_release(&daemon_of(context)->locals, id, file);
}

static void op_local_wake(void *context, void *file)
{
	core_spend(daemon_of(context)->core, 6 * COST_SYSTEM_CALL);
	local_file_wake(fd_of(file));
}

static void op_local_inspect(void *context, void *file, struct local_offsets *offsets)
{
	(void)context;
	local_file_inspect(fd_of(file), offsets);
}

static bool op_local_reclaim(void *context, void *file)
{
	struct daemon *daemon = context;

	core_spend(daemon->core, 15 * COST_SYSTEM_CALL);
	return local_reclaim(&daemon->locals, file, daemon->barrier_reaches_apps);
}

static void op_dial(void *context, struct link *link)
{
	core_spend(link->core, 10 * COST_SYSTEM_CALL);
	dialler_dial(daemon_of(context)->dialler, link);
}

static bool op_link_is_configured(void *context, const struct link *link)
{
	const struct peer_setting *peer =
		settings_find_peer(&daemon_of(context)->settings, link->saved.node);

	return peer && strcmp(peer->node, link->saved.node) == 0;
}

static void op_link_forget(void *context, struct link *link)
{
	dialler_forget(daemon_of(context)->dialler, link);
}

static void op_take_fabric(void *context, struct link *link, const struct wire_entry *entry)
{
	fabric_take(daemon_of(context)->fabric, link, entry);
}

const struct core_ops daemon_core_ops = {
	.tenant_limits = op_tenant_limits,
	.resolve_node = op_resolve_node,
	.client_restore = op_client_restore,
	.client_provide = op_client_provide,
	.client_wake = op_client_wake,
	.client_send_file = op_client_send_file,
	.client_has_died = op_client_has_died,
	.client_has_page = op_client_has_page,
	.client_hang_up = op_client_hang_up,
	.client_release = op_client_release,
	.futex_wake = op_futex_wake,
	.barrier = op_barrier,
	.region_map = op_region_map,
	.region_release = op_region_release,
	.local_create = op_local_create,
	.local_restore = op_local_restore,
	.local_release = op_local_release,
	.local_wake = op_local_wake,
	.local_inspect = op_local_inspect,
	.local_reclaim = op_local_reclaim,
	.dial = op_dial,
	.link_is_configured = op_link_is_configured,
	.link_forget = op_link_forget,
	.take_fabric = op_take_fabric,
};

static void op_set_time(void *context, uint64_t now_ns)
{
	struct daemon *daemon = context;

	if (daemon->core)
		daemon->core->now_ns = now_ns;
}

static bool op_poll(void *context)
{
	struct daemon *daemon = context;
	bool worked = core_poll(daemon->core);

	admin_poll(daemon->admin);
	if (daemon->guard)
		recovery_end(daemon);
	return worked;
}

static bool op_arm(void *context)
{
	return core_arm(daemon_of(context)->core);
}

static uint64_t op_deadline_ns(void *context)
{
	return core_deadline_ns(daemon_of(context)->core);
}

static void op_worked(void *context, uint64_t took_ns)
{
	struct daemon *daemon = context;
	struct core *core = daemon->core;

	work_rounds_adapt(&core->work, took_ns);
	heap_note_objects(&daemon->heap, core->handles_by_id.count + core->ports_by_id.count +
						 core->clients_by_id.count + core->slab_count);
}

const struct loop_ops daemon_loop_ops = {
	.set_time = op_set_time,
	.poll = op_poll,
	.arm = op_arm,
	.deadline_ns = op_deadline_ns,
	.worked = op_worked,
};
