#include "core/holdings.h"

#include <errno.h>
#include <stdlib.h>

#include "core/share.h"
#include "core/window.h"

/* Each end's part of the pages that an idle local channel touches. */
#define LOCAL_FLOOR_BYTES (6 * KIB)

static struct local_file *local_find(struct core *core, uint64_t id)
{
	struct table_entry *entry = table_find(&core->local_files, id, 0);

	return entry ? container_of(entry, struct local_file, by_id) : NULL;
}

/* The first end to come makes the file, or finds it in the store. */
static int local_join(struct channel *channel, bool restoring, struct cause *cause)
{
	struct core *core = channel->core;
	uint64_t id = channel->saved.opener_id;
	struct local_file *local = local_find(core, id);

	if (!local) {
		int err;

		if (!restoring && !channel_is(channel, CHANNEL_OPENER))
			return -ENOENT;
		local = calloc(1, sizeof(*local));
		if (!local)
			return core_out_of_memory(cause);
		err = restoring ? core->ops->local_restore(core->context, id, &local->file)
				: core->ops->local_create(core->context, id,
							  channel->saved.window_bytes, &local->file,
							  cause);
		if (err) {
			free(local);
			return err;
		}
		table_insert(&core->local_files, &local->by_id, id, 0);
	}
	local->references++;
	channel->local = local;
	return 0;
}

static void local_leave(struct channel *channel, bool release)
{
	struct local_file *local = channel->local;
	struct core *core = channel->core;

	channel->local = NULL;
	if (!local || --local->references)
		return;
	if (release)
		core->ops->local_release(core->context, channel->saved.opener_id, local->file);
	table_remove(&core->local_files, &local->by_id);
	free(local);
}

bool holdings_inspect_local(struct channel *channel, struct local_offsets *offsets)
{
	struct core *core = channel->core;
	const struct local_file *local = local_find(core, channel->saved.opener_id);

	if (!local || !channel_is_local(channel))
		return false;
	core->ops->local_inspect(core->context, local->file, offsets);
	return true;
}

static uint64_t floor_bytes(const struct channel *channel, uint64_t least)
{
	uint64_t asked = channel->saved.window_bytes;

	return asked > least ? round_up_pow2(asked) : least;
}

static void charge_to(struct channel *channel, struct tenant *payer)
{
	charge_set(&channel->charge, payer, RESOURCE_CHANNELS, 1);
	if (channel_is_local(channel))
		charge_set(&channel->local_charge, payer, RESOURCE_MEMORY,
			   floor_bytes(channel, LOCAL_FLOOR_BYTES));
}

static void client_join(struct channel *channel, struct client *client)
{
	channel->client = client;
	channel->saved.client_id = client->saved.id;
	list_append(&client->channels, &channel->client_node);
	client->channel_count++;
}

struct path *holdings_path(const struct channel *channel)
{
	return channel->link->broken || channel->role->tapped ? NULL : channel->link->path;
}

int holdings_take_chunk(struct channel *channel, enum region_use use, uint64_t bytes, bool elastic,
			uint64_t *place, struct cause *cause)
{
	const struct core_settings *settings = &channel->core->settings;
	struct chunk_request request = {
		.use = use,
		.bytes = bytes,
		.elastic = elastic,
		.payer = channel->charge.tenant,
		.path = holdings_path(channel),
	};

	if (settings->region_per_channel)
		request.group = channel->saved.id;
	else if (settings->domain_per_peer)
		request.group = channel->saved.link_id;
	return pool_take(channel->client, &request, place, cause);
}

static int take_floor(struct channel *channel, struct saved_window *window, enum region_use use,
		      uint64_t least, struct cause *cause)
{
	int err;

	if (!least)
		return 0;
	err = holdings_take_chunk(channel, use, floor_bytes(channel, least), false, &window->home,
				  cause);

	if (!err)
		window->live.rings[0] = (struct rp_ring){ RP_STREAM_ORIGIN, window->home };
	return err;
}

static int acquire_local(struct channel *channel, struct tenant *payer, struct cause *cause)
{
	int err =
		quota_check(payer, RESOURCE_MEMORY, floor_bytes(channel, LOCAL_FLOOR_BYTES), cause);

	if (err)
		return err;
	charge_to(channel, payer);
	return local_join(channel, false, cause);
}

static int acquire_remote(struct channel *channel, struct tenant *payer, struct cause *cause)
{
	int err;

	charge_to(channel, payer);
	if (channel->role->sends && !share_join(channel))
		return core_out_of_memory(cause);
	err = take_floor(channel, &channel->saved.source, REGION_SOURCE,
			 channel->role->source_bytes, cause);
	if (err)
		return err;
	return take_floor(channel, &channel->saved.receive, REGION_RECEIVE,
			  channel->role->sink_bytes, cause);
}

int holdings_acquire(struct channel *channel, struct client *client, struct cause *cause)
{
	struct tenant *payer = channel->charge.tenant ? channel->charge.tenant : client->tenant;
	int err;

	if (state_allocate(channel->core->state, STATE_CHANNEL, &channel->cell))
		return cause_set(cause, -EDQUOT,
				 "the daemon has as many channels as it can hold; close some");
	client_join(channel, client);
	err = channel_is_local(channel) ? acquire_local(channel, payer, cause)
					: acquire_remote(channel, payer, cause);
	if (err) {
		holdings_release(channel);
		holdings_forget(channel);
		return err;
	}
	channel->core->counters.channels_opened++;
	return 0;
}

/* A window that was only lent is worked out afresh by its role. */
static bool restore_window(struct client *client, struct saved_window *window, enum region_use use,
			   bool owned)
{
	if (owned)
		return window_restore(client, window, use);
	*window = (struct saved_window){ 0 };
	return true;
}

int holdings_restore(struct channel *channel, struct client *client, uint32_t cell)
{
	struct saved_channel *saved = &channel->saved;
	bool opener_pays =
		channel->role->plain ? saved->port_id : !channel_is(channel, CHANNEL_OPENER);
	struct credentials owner = { .uid = opener_pays ? saved->peer_uid : client->tenant->uid };
	struct tenant *payer = tenant_get(channel->core, &owner);

	if (!payer)
		return -ENOMEM;
	channel->cell = cell;
	client_join(channel, client);
	charge_to(channel, payer);
	tenant_put(payer);

	/* A channel whose file is lost fails once the restore is complete. */
	if (channel_is_local(channel))
		return local_join(channel, true, NULL) == -ENOMEM ? -ENOMEM : 0;
	if (!restore_window(client, &saved->source, REGION_SOURCE, channel->role->source_bytes) ||
	    !restore_window(client, &saved->receive, REGION_RECEIVE, channel->role->sink_bytes) ||
	    (channel->role->restore && !channel->role->restore(channel)))
		return -EBADMSG;
	return !channel->role->sends || share_join(channel) ? 0 : -ENOMEM;
}

/* Lists the slabs under @channel that another tenant pays for, each once. */
static size_t foreign_slabs(struct channel *channel, struct slab *slabs[2 * WINDOW_CHUNKS_MAX])
{
	uint64_t places[2 * WINDOW_CHUNKS_MAX];
	size_t place_count = window_chunks(&channel->saved.source, places), count = 0;

	place_count += window_chunks(&channel->saved.receive, places + place_count);
	for (size_t i = 0; i < place_count; i++) {
		struct slab *slab = pool_slab_of(channel->client, places[i]);
		bool skip = slab->charge.tenant == channel->client->tenant;

		for (size_t j = 0; j < count; j++)
			skip |= slabs[j] == slab;
		if (!skip)
			slabs[count++] = slab;
	}
	return count;
}

int holdings_adopt(struct channel *channel, struct cause *cause)
{
	struct tenant *listener = channel->client->tenant;
	struct slab *slabs[2 * WINDOW_CHUNKS_MAX];
	uint64_t bytes = channel->local_charge.amount;
	size_t count = foreign_slabs(channel, slabs);
	int err;

	if (channel->charge.tenant == listener)
		return 0;
	for (size_t i = 0; i < count; i++)
		bytes += slabs[i]->charge.amount;
	err = quota_check(listener, RESOURCE_CHANNELS, 1, cause);
	if (!err && bytes)
		err = quota_check(listener, RESOURCE_MEMORY, bytes, cause);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		pool_adopt(slabs[i]);
	charge_to(channel, listener);
	return 0;
}

void holdings_release(struct channel *channel)
{
	if (!channel->client)
		return;
	state_erase(channel->core->state, STATE_CHANNEL, channel->cell);
	channel->cell = NO_CELL;
	if (channel_is_local(channel)) {
		local_leave(channel, true);
	} else {
		window_release(channel->client, &channel->saved.source);
		window_release(channel->client, &channel->saved.receive);
	}
	if (channel->role->release)
		channel->role->release(channel);
	client_lightened(channel->client);
}

void holdings_forget(struct channel *channel)
{
	local_leave(channel, false);
	share_leave(channel);
	charge_release(&channel->local_charge);
	charge_release(&channel->charge);
	if (channel->client) {
		list_remove(&channel->client_node);
		channel->client->channel_count--;
		channel->client = NULL;
	}
}
