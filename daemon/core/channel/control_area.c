#include "core/channel/control_area.h"

#include "internal/submission.h"

#define FREE_BYTES (128 * KIB)
/* Its own, a note's, and one that the daemon has yet to free. */
#define SLOTS_PER_HANDLE 3

/* How many more slots cost it nothing. */
static uint64_t spare_slots(const struct client *client)
{
	const struct tenant *tenant = client->tenant;
	uint64_t held = (uint64_t)client->handle_count + client->port_count;
	uint64_t limit = min_u64(tenant->limits.most[RESOURCE_CHANNELS], UINT32_MAX) +
			 min_u64(tenant->limits.most[RESOURCE_PORTS], UINT32_MAX);
	uint64_t users = SLOTS_PER_HANDLE * limit, own = SLOTS_PER_HANDLE * held;

	users -= min_u64(users, tenant->uncharged_slots);
	own -= min_u64(own, client->reach.uncharged_slots);
	return client->reach.inherited ? users : min_u64(users, own);
}

static struct control_reach reach_to_slot(const struct client *client, uint32_t index)
{
	struct control_reach reach = client->reach;

	reach.uncharged_slots += (uint32_t)min_u64(index + 1 - reach.slots, spare_slots(client));
	reach.slots = index + 1;
	return reach;
}

/* What it would pay on top for @reach. The queue has two banks, which are used alike. */
static uint64_t further_cost(const struct client *client, const struct control_reach *reach)
{
	uint64_t table_bytes = (reach->slots - reach->uncharged_slots) * sizeof(struct rp_slot);
	uint64_t bytes = align_up(table_bytes, POOL_PAGE_BYTES) +
			 2 * align_up(reach->bank_bytes, POOL_PAGE_BYTES);

	return bytes - min_u64(bytes, FREE_BYTES) - client->control_charge.amount;
}

static void pay(struct client *client, const struct control_reach *reach)
{
	uint64_t bytes = further_cost(client, reach);

	if (bytes)
		charge_set(&client->control_charge, client->tenant, RESOURCE_MEMORY,
			   client->control_charge.amount + bytes);
	client->tenant->uncharged_slots += reach->uncharged_slots - client->reach.uncharged_slots;
	client->reach = *reach;
}

static bool pay_if_it_fits(struct client *client, struct control_reach reach)
{
	if (further_cost(client, &reach) > quota_room(client->tenant, RESOURCE_MEMORY))
		return false;
	pay(client, &reach);
	return true;
}

/* @bytes is a page at most. */
static bool exists(struct client *client, const void *start, uint64_t bytes)
{
	struct core *core = client->core;

	core_spend(core, 2 * COST_SYSTEM_CALL);
	return !core->ops->client_has_page ||
	       (core->ops->client_has_page(core->context, start) &&
		core->ops->client_has_page(core->context, (const char *)start + bytes - 1));
}

struct rp_slot *control_area_slot(struct client *client, uint32_t index)
{
	struct rp_slot *slot;

	if (index >= RP_SLOT_COUNT)
		return NULL;
	slot = &client->control->slots[index];
	if (index < client->reach.slots || pay_if_it_fits(client, reach_to_slot(client, index)))
		return slot;
	return exists(client, slot, sizeof(*slot)) ? slot : NULL;
}

int control_area_pay_for_slot(struct client *client, uint32_t index, struct cause *cause)
{
	struct control_reach reach;
	uint64_t bytes;
	int err;

	if (index < client->reach.slots || index >= RP_SLOT_COUNT)
		return 0;
	reach = reach_to_slot(client, index);
	bytes = further_cost(client, &reach);
	err = bytes ? quota_check(client->tenant, RESOURCE_MEMORY, bytes, cause) : 0;
	if (!err)
		pay(client, &reach);
	return err;
}

bool control_area_may_read_submission(struct client *client)
{
	const struct rp_queue_end *queue = &client->submissions;
	uint64_t within = queue->offset & (queue->bank_bytes - 1);
	uint64_t end = min_u64(within + RP_ENTRY_MAX_BYTES, queue->bank_bytes);
	const unsigned char *entry = rp_queue_at(queue, queue->offset);
	struct control_reach reach = client->reach;
	uint32_t size;

	reach.bank_bytes = end;
	if (end <= client->reach.bank_bytes || pay_if_it_fits(client, reach))
		return true;
	if (!exists(client, entry, sizeof(size)))
		return false;
	/* Any other size is a jump to the start of a bank, or is refused unread. */
	size = rp_queue_size_at(queue, queue->offset);
	return !size || size > end - within || exists(client, entry, size);
}
