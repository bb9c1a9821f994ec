#include "core/channel/departure.h"

#include "core/channel/admission.h"

void client_vacate(struct client *client)
{
	/* An app that is being dropped may still be there to hear of it. */
	atomic_store(&client->control->gone, 1);
	list_for_each(node, &client->ports)
		port_close(container_of(node, struct port, node));
	list_for_each(node, &client->handles)
		slot_orphan(container_of(node, struct handle, client_node));
	list_remove(&client->polled_node);
	client_lightened(client);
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
