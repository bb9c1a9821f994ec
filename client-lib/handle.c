#include "handle.h"

#include "slots.h"

int rp_handle_init(struct rp_handle *handle, const struct rp_handle_ops *ops,
		   struct rp_client *client)
{
	uint32_t index = 0;
	int err = rp_slots_take(client, &index);

	if (!err)
		rp_handle_init_at(handle, ops, client, index);
	return err;
}

void rp_handle_init_at(struct rp_handle *handle, const struct rp_handle_ops *ops,
		       struct rp_client *client, uint32_t index)
{
	*handle = (struct rp_handle){
		.ops = ops, .client = client, .slot = rp_client_slot(client, index), .index = index
	};
	atomic_store(&client->slots->uses[index].handle, handle);
}

void rp_handle_announce(struct rp_handle *handle, uint32_t flags)
{
	atomic_fetch_or(&handle->slot->app_flags, flags);
	rp_client_doorbell(handle->client, handle->index);
}

void rp_handle_fini(struct rp_handle *handle)
{
	if (!rp_client_inherited(handle->client))
		rp_slots_release(handle->client, handle->index);
}
