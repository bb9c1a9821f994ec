#include "core/channel/departure.h"

#include "core/channel/admission.h"

void client_vacate(struct client *client)
{
	/* An app that is being dropped may still be there to hear of it. */
	atomic_store(&client->control->gone, 1);
	client->polled = false;
	refund_wait_cancel(&client->refund_wait);
	pool_abandon_row(&client->pool);
	charge_expect_refund(&client->charge);
	client->next_orphan = client->handles.next;
	client_lightened(client);
}

bool client_vacate_next(struct client *client)
{
	struct list *node = client->next_orphan;

	if (!client_is_vacating(client))
		return false;
	client->core->work.moved = true;
	if (!list_empty(&client->ports)) {
		port_close_some(list_first(&client->ports, struct port, node));
	} else {
		core_spend(client->core, COST_CHANGE);
		client->next_orphan = node->next;
		slot_orphan(container_of(node, struct handle, client_node));
	}
	return true;
}

void client_gone(struct client *client)
{
	if (client->saved.gone)
		return;
	client->saved.gone = 1;
	if (client->handle_count || client->port_count)
		client_confirm(client);
	client_vacate(client);
}

void client_drop(struct client *client)
{
	client_gone(client);
	client->core->ops->client_hang_up(client->core->context, client);
}
