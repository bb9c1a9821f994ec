#include "core/client.h"

#include <errno.h>
#include <stdlib.h>

#include "core/port.h"
#include "core/slot.h"

#define DOORBELLS_PER_TURN 256
#define SUBMISSIONS_PER_TURN 32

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
	list_init(&client->node);
	list_init(&client->hot_node);
	list_init(&client->spent_node);
	list_init(&client->channels);
	list_init(&client->ports);
	pool_init(&client->pool);
	list_append(&core->clients, &client->node);
	table_insert(&core->clients_by_id, &client->by_id, saved->id, 0);
	return client;
}

static int client_admit(struct tenant *tenant, const struct credentials *credentials,
			struct client **client, struct cause *cause)
{
	struct core *core = tenant->core;
	struct saved_client saved = { .credentials = *credentials };
	int err = quota_check(tenant, RESOURCE_CLIENTS, 1, cause);
	uint32_t cell;

	if (err)
		return err;
	if (state_allocate(core->state, STATE_CLIENT, &cell))
		return cause_set(cause, -EDQUOT,
				 "the daemon has as many clients as it can hold; disconnect some");
	saved.id = state_next_id(core->state);
	*client = client_allocate(core, cell, &saved, tenant);
	if (*client)
		return 0;
	state_erase(core->state, STATE_CLIENT, cell);
	return core_out_of_memory(cause);
}

int client_new(struct core *core, const struct credentials *credentials,
	       struct rp_control_area *control, void *host, struct client **client,
	       struct cause *cause)
{
	struct tenant *tenant = tenant_get(core, credentials);
	struct client *fresh = NULL;
	int err;

	if (!tenant)
		return core_out_of_memory(cause);
	err = client_admit(tenant, credentials, &fresh, cause);
	tenant_put(tenant);
	if (!fresh)
		return err;
	fresh->control = control;
	fresh->host = host;
	atomic_store(&control->features, RP_FEATURE_QUEUES);
	atomic_store(&control->version, RP_LAYOUT_VERSION);
	client_warm(fresh);
	*client = fresh;
	return 0;
}

int client_new_hidden(struct client *payer, struct client **client)
{
	struct core *core = payer->core;
	struct client *fresh = NULL;
	int err = client_admit(payer->tenant, &payer->saved.credentials, &fresh, NULL);

	if (!fresh)
		return err;
	fresh->saved.gone = 1;
	fresh->saved.credentials.pid = 0;
	err = core->ops->client_provide(core->context, fresh);
	if (err) {
		state_erase(core->state, STATE_CLIENT, fresh->cell);
		client_destroy(fresh);
		return err;
	}
	client_confirm(fresh);
	client_lightened(fresh);
	*client = fresh;
	return 0;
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
		state_erase(core->state, STATE_CLIENT, cell);
	}
	return 0;
}

void client_confirm(struct client *client)
{
	state_save(client->core->state, STATE_CLIENT, client->cell, &client->saved);
}

void client_destroy(struct client *client)
{
	pool_destroy(&client->pool);
	table_remove(&client->core->clients_by_id, &client->by_id);
	list_remove(&client->node);
	list_remove(&client->hot_node);
	list_remove(&client->spent_node);
	charge_release(&client->charge);
	free(client);
}

struct client *client_find(struct core *core, uint64_t id)
{
	struct table_entry *entry = table_find(&core->clients_by_id, id, 0);

	return entry ? container_of(entry, struct client, by_id) : NULL;
}

void client_vacate(struct client *client)
{
	/* An app that is being dropped may still be there to hear of it. */
	atomic_store(&client->control->gone, 1);
	list_for_each(node, &client->ports)
		port_close(container_of(node, struct port, node));
	list_for_each(node, &client->channels)
		slot_orphan(container_of(node, struct channel, client_node));
	list_remove(&client->hot_node);
	client_lightened(client);
}

void client_gone(struct client *client)
{
	if (client->saved.gone)
		return;
	client->saved.gone = 1;
	if (client->channel_count || client->port_count)
		client_confirm(client);
	client_vacate(client);
}

void client_lightened(struct client *client)
{
	if (client->saved.gone)
		list_append(&client->core->spent_clients, &client->spent_node);
}

void client_reap(struct client *client)
{
	struct core *core = client->core;

	list_remove(&client->spent_node);
	if (client->channel_count || client->pool.slab_count)
		return;
	state_erase(core->state, STATE_CLIENT, client->cell);
	core->ops->client_release(core->context, client);
	client_destroy(client);
}

void client_warm(struct client *client)
{
	client->active_ns = client->core->now_ns;
	if (list_linked(&client->hot_node) || client->saved.gone)
		return;
	atomic_store_explicit(&client->control->doorbells.asleep, 0, memory_order_relaxed);
	list_append(&client->core->hot_clients, &client->hot_node);
}

void client_ring(struct client *client)
{
	client->stalled = false;
	client_warm(client);
}

static bool may_serve(struct client *client)
{
	struct rp_control_area *control = client->control;
	struct rp_queue_end out = rp_completions_end(control, control->completions.head);
	uint64_t start;

	return control->submissions.head != control->submissions.tail && !client->stalled &&
	       client->core->ops->client_submit &&
	       rp_queue_find_room(&out, sizeof(struct rp_completion), &start);
}

static void complete(struct client *client, const struct rp_completion *completion)
{
	struct rp_control_area *control = client->control;
	struct rp_queue_end out = rp_completions_end(control, control->completions.head);
	struct rp_entry entry;

	rp_completion_encode(completion, &entry);
	rp_queue_push(&out, entry.bytes, entry.size);
	if (control->completions.bell && atomic_exchange(&control->completions.bell, 0))
		client->core->ops->futex_wake(client->core->context, &control->completions.bell);
	if (control->events.asleep && atomic_exchange(&control->events.asleep, 0))
		client->core->ops->client_wake(client->core->context, client);
}

static void conclude(struct client *client, const struct rp_submission *submission, int result)
{
	struct rp_slot *slot = &client->control->slots[submission->slot % RP_SLOT_COUNT];
	bool refused = result && slot->state == RP_SLOT_TAKEN;

	if (slot->request != submission->number || (result && !refused))
		return;
	if (refused) {
		slot->send_error = slot->recv_error = (uint32_t)-result;
		slot->progress |= RP_PROGRESS_QUIET;
	}
	client_notify(client, submission->slot % RP_SLOT_COUNT, &slot->in.head_bell);
	client_notify(client, submission->slot % RP_SLOT_COUNT, &slot->out.tail_bell);
	if (refused)
		slot->state = RP_SLOT_FREE;
}

static bool serve_submission(struct client *client)
{
	struct rp_queue_end in =
		rp_submissions_end(client->control, client->control->submissions.tail);
	struct rp_completion completion = { 0 };
	struct rp_submission submission;
	struct rp_entry entry;
	uint64_t next = 0;
	int size = rp_queue_peek(&in, entry.bytes, sizeof(entry.bytes), &next);

	entry.size = (uint32_t)size;
	completion.result = size > 0 ? rp_submission_decode(&entry, &submission) : -EBADMSG;
	if (completion.result == -EBADMSG ||
	    (!completion.result && !client->core->ops->client_submit(client->core->context, client,
								     &submission, &completion))) {
		client->stalled = true;
		return false;
	}
	completion.number = submission.number;
	if (completion.result || completion.flags || !(submission.flags & RP_REQUEST_QUIET)) {
		complete(client, &completion);
		conclude(client, &submission, completion.result);
	}
	rp_queue_pop(&in, next);
	return true;
}

bool client_poll(struct client *client)
{
	unsigned int rung = 0;
	uint32_t slot;

	while (rung < DOORBELLS_PER_TURN &&
	       rp_bitmap_take(&client->control->doorbells, &client->doorbells, &slot)) {
		struct channel *channel = channel_in_slot(client, slot);

		if (channel)
			slot_doorbell(channel);
		rung++;
	}
	for (int i = 0; i < SUBMISSIONS_PER_TURN && may_serve(client) && serve_submission(client);
	     i++)
		rung++;
	if (rung)
		client->active_ns = client->core->now_ns;
	return rung;
}

bool client_arm(struct client *client)
{
	if (!rp_bitmap_sleep(&client->control->doorbells, &client->doorbells) || may_serve(client))
		return false;
	list_remove(&client->hot_node);
	return true;
}

void client_mark(struct client *client, uint32_t slot)
{
	if (rp_bitmap_mark(&client->control->events, slot) && !client->saved.gone)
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
	if (waiters & RP_BELL_FUTEX)
		client->core->ops->futex_wake(client->core->context, bell);
	if (waiters & RP_BELL_MARK)
		client_mark(client, slot);
}

/*
 * A predecessor may have died between emptying a bell and acting on it. A futex sleeper looks again
 * by itself before long, and waking every bell would cost two system calls for each idle channel.
 */
void client_rouse(struct client *client)
{
	list_for_each(node, &client->ports)
		rp_bitmap_mark(&client->control->events,
			       container_of(node, struct port, node)->saved.slot);
	list_for_each(node, &client->channels) {
		const struct channel *channel = container_of(node, struct channel, client_node);

		if (channel->slot)
			rp_bitmap_mark(&client->control->events, channel->saved.slot);
	}
	client->core->ops->client_wake(client->core->context, client);
	client_warm(client);
}
