#include "core/channel/client.h"

#include <errno.h>
#include <stdlib.h>

static void on_pool_emptied(struct pool *pool)
{
	client_lightened(client_of_pool(pool));
}

static void on_refund(struct work *retry)
{
	client_ring(container_of(retry, struct client, refund_wait.retry));
}

static struct client *client_allocate(struct core *core, uint32_t cell,
				      const struct saved_client *saved, struct tenant *tenant)
{
	struct client *client = calloc(1, sizeof(*client));

	if (!client)
		return NULL;
	client->core = core;
	client->saved = *saved;
	client->cell = cell;
	client->tenant = tenant;
	charge_set(&client->charge, tenant, RESOURCE_CLIENTS, 1);
	refund_wait_init(&client->refund_wait, on_refund);
	list_init(&client->node);
	work_init(&client->cycle.work, core->serve_client);
	list_init(&client->cycle.due);
	list_init(&client->cycle.polled);
	list_init(&client->cycle.arming);
	list_init(&client->cycle.rest);
	list_init(&client->handles);
	client->next_orphan = &client->handles;
	list_init(&client->ports);
	pool_init(&client->pool, saved->id, tenant, on_pool_emptied);
	list_append(&core->clients, &client->node);
	tree_insert(&core->clients_by_id, &client->by_id, saved->id, 0);
	tree_insert(&core->clients_by_user, &client->by_user, saved->credentials.uid, saved->id);
	return client;
}

int client_admit(struct tenant *tenant, const struct credentials *credentials,
		 struct client **client, struct cause *cause)
{
	struct core *core = tenant->core;
	struct saved_client saved = { .credentials = *credentials };
	uint32_t cell;

	if (state_allocate(core->state, STATE_CLIENT, &cell))
		return core_refuse(core, tenant->uid,
				   state_limit_reached(core->state, STATE_CLIENT), cause);
	saved.id = state_next_id(core->state);
	*client = client_allocate(core, cell, &saved, tenant);
	if (*client)
		return 0;
	state_erase(core->state, STATE_CLIENT, cell);
	return core_out_of_memory(cause);
}

/* The offsets may be anything that an app has left there, which harms that app alone. */
static void open_queues(struct client *client, uint64_t submission_tail, uint64_t completion_head)
{
	client->submissions = rp_submissions_end(client->control, submission_tail);
	client->completions = rp_completions_end(client->control, completion_head);
	atomic_store(&client->control->features, RP_FEATURE_QUEUES);
}

static int greet(struct core *core, const struct credentials *credentials, bool is_daemon,
		 struct rp_control_area *control, void *host, struct client **client,
		 struct cause *cause)
{
	struct tenant *tenant = tenant_get(core, credentials);
	struct client *fresh = NULL;
	int err;

	if (!tenant)
		return core_out_of_memory(cause);
	err = is_daemon ? 0 : quota_check(tenant, RESOURCE_CLIENTS, 1, cause);
	if (!err)
		err = client_admit(tenant, credentials, &fresh, cause);
	tenant_put(tenant);
	if (!fresh)
		return err;
	if (is_daemon)
		client_hide(fresh);
	fresh->control = control;
	fresh->host = host;
	open_queues(fresh, 0, 0);
	atomic_store(&control->version, RP_LAYOUT_VERSION);
	client_poll_soon(fresh);
	*client = fresh;
	return 0;
}

int client_new(struct core *core, const struct credentials *credentials,
	       struct rp_control_area *control, void *host, struct client **client,
	       struct cause *cause)
{
	return greet(core, credentials, false, control, host, client, cause);
}

int client_new_for_daemon(struct core *core, const struct credentials *credentials,
			  struct rp_control_area *control, void *host, struct client **client,
			  struct cause *cause)
{
	return greet(core, credentials, true, control, host, client, cause);
}

void client_hide(struct client *client)
{
	charge_set(&client->charge, client->tenant, RESOURCE_CLIENTS, 0);
	pool_hide(&client->pool);
}

int client_restore(struct core *core, uint32_t cell, const struct saved_client *saved)
{
	struct tenant *tenant;
	struct client *client;

	if (saved->credentials.group_count > GROUPS_MAX || client_find(core, saved->id))
		return -EBADMSG;
	tenant = tenant_get(core, &saved->credentials);
	if (!tenant)
		return -ENOMEM;
	client = client_allocate(core, cell, saved, tenant);
	tenant_put(tenant);
	if (!client)
		return -ENOMEM;
	if (core->ops->client_restore(core->context, client)) {
		client_destroy(client);
		return -ENOENT;
	}
	client->confirmed = client->reach.inherited = true;
	if (!saved->gone)
		open_queues(client, atomic_load(&client->control->submissions.tail),
			    atomic_load(&client->control->completions.head));
	return 0;
}

void client_confirm(struct client *client)
{
	state_save(client->core->state, STATE_CLIENT, client->cell, &client->saved,
		   sizeof(client->saved));
	client->confirmed = true;
	client_poll_soon(client);
}

struct client *client_find(struct core *core, uint64_t id)
{
	struct tree_entry *entry = tree_find(&core->clients_by_id, id, 0);

	return entry ? container_of(entry, struct client, by_id) : NULL;
}

void client_ring(struct client *client)
{
	client->stalled = false;
	client_poll_soon(client);
}

void client_poll_soon(struct client *client)
{
	client->active_ns = client->core->now_ns;
	if (client->polled || client->saved.gone)
		return;
	atomic_store_explicit(&client->control->doorbells.asleep, 0, memory_order_relaxed);
	client->polled = true;
	client_ask_for_turn(client);
}

void client_mark(struct client *client, uint32_t slot)
{
	if (!rp_bitmap_mark(&client->control->events, slot) || client->saved.gone)
		return;
	core_spend(client->core, COST_SYSTEM_CALL);
	client->core->ops->client_wake(client->core->context, client);
}

void client_notify(struct client *client, uint32_t slot, _Atomic uint32_t *bell)
{
	uint32_t waiters;

	/* Orders the news before the look at the bell; the waiter does the reverse. */
	full_fence();
	if (!atomic_load_explicit(bell, memory_order_relaxed))
		return;
	waiters = atomic_exchange(bell, 0);
	if (waiters & RP_BELL_FUTEX) {
		core_spend(client->core, COST_SYSTEM_CALL);
		client->core->ops->futex_wake(client->core->context, bell);
	}
	if (waiters & RP_BELL_MARK)
		client_mark(client, slot);
}

void client_lightened(struct client *client)
{
	if (client->saved.gone)
		client_ask_for_turn(client);
}

void client_reap(struct client *client)
{
	struct core *core = client->core;

	if (client->handle_count || client->pool.slab_count)
		return;
	state_erase(core->state, STATE_CLIENT, client->cell);
	core->ops->client_release(core->context, client);
	client_destroy(client);
}

void client_destroy(struct client *client)
{
	pool_destroy(&client->pool);
	traffic_end(client->core, &client->traffic);
	tree_remove(&client->core->clients_by_id, &client->by_id);
	tree_remove(&client->core->clients_by_user, &client->by_user);
	list_remove(&client->node);
	work_cancel(&client->cycle.work);
	refund_wait_cancel(&client->refund_wait);
	client->tenant->uncharged_slots -= client->reach.uncharged_slots;
	charge_release(&client->control_charge);
	charge_release(&client->charge);
	free(client);
}
