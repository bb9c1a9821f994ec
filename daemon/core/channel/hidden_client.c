#include "core/channel/hidden_client.h"

#include <errno.h>

#include "core/channel/handle.h"

/* A user with no more channels than this has few hidden clients. */
#define FEW_CHANNELS 4096

/*
 * No quota counts them, so they leave the last of the node's records to apps, and the second half
 * to users that have few.
 */
static bool has_record_to_spare(const struct tenant *tenant)
{
	const struct core *core = tenant->core;
	uint64_t most = core->state->tables[STATE_CLIENT].capacity;

	most -= tenant->quotas[RESOURCE_CHANNELS].used > FEW_CHANNELS ? most / 2 : most / 16;
	return core->clients_by_id.count < most;
}

/* For an error of core_ops.client_provide(). */
static enum rp_limit limit_behind(int err)
{
	if (err == -EMFILE || err == -ENFILE)
		return RP_LIMIT_OPEN_FILES;
	return err == -EDQUOT ? RP_LIMIT_DESCRIPTOR_STORE : RP_LIMIT_SYSTEM_MEMORY;
}

int client_new_hidden(struct client *payer, struct client **client, struct cause *cause)
{
	struct core *core = payer->core;
	struct client *fresh = NULL;
	int err;

	if (!has_record_to_spare(payer->tenant))
		return core_refuse(core, payer->tenant->uid, RP_LIMIT_CLIENT_TABLE, cause);
	err = client_admit(payer->tenant, &payer->saved.credentials, &fresh, cause);
	if (!fresh)
		return err;
	client_hide(fresh);
	fresh->saved.gone = 1;
	fresh->saved.credentials.pid = 0;
	err = core->ops->client_provide(core->context, fresh);
	if (err) {
		state_erase(core->state, STATE_CLIENT, fresh->cell);
		client_destroy(fresh);
		return core_refuse(core, payer->tenant->uid, limit_behind(err), cause);
	}
	client_confirm(fresh);
	client_lightened(fresh);
	*client = fresh;
	return 0;
}

void client_hand_over(struct client *client, const struct client *heir)
{
	struct core *core = client->core;
	uint32_t uid = heir->tenant->uid;

	traffic_end(core, &client->traffic);
	client->tenant = client->pool.tenant = heir->tenant;
	client_hide(client);
	client->saved.credentials = heir->saved.credentials;
	client->saved.credentials.pid = 0;
	client_confirm(client);

	tree_remove(&core->clients_by_user, &client->by_user);
	tree_insert(&core->clients_by_user, &client->by_user, uid, client->saved.id);
	list_for_each(node, &client->handles) {
		struct handle *handle = container_of(node, struct handle, client_node);

		tree_remove(&core->handles_by_user, &handle->by_user);
		tree_insert(&core->handles_by_user, &handle->by_user, uid, handle->saved.id);
	}
}
