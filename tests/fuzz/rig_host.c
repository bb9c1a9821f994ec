/* The rig's host and path. Each region is an allocation of its own, so that ASan sees its bounds.
 */
#include <errno.h>
#include <stdlib.h>

#include "fuzz/rig.h"

#define REGION_MOST_BYTES (4 * MIB)

struct mapped {
	struct list node;
	struct region *region;
	void *memory;
	bool keeps;
};

void rig_step(void *context)
{
	struct rig *rig = context;

	if (rig->at_step)
		rig->at_step(rig);
}

static void limits_for(void *context, const struct credentials *credentials,
		       struct tenant_limits *limits)
{
	expect(credentials->group_count <= GROUPS_MAX);
	*limits = ((struct rig *)context)->limits;
}

static const char *resolve(void *context, const char *name, struct cause *cause)
{
	(void)context;
	if (name[0] == '.' || name[0] == 'b')
		return name[0] == '.' ? "a" : "b";
	cause_set(cause, -ENXIO, "there is no such node");
	return NULL;
}

static int provide(void *context, struct client *client)
{
	client->control = ((struct rig *)context)->controls[RIG_CLIENTS];
	return 0;
}

static int restore(void *context, struct client *client)
{
	struct rig *rig = context;
	uint32_t index = client->saved.credentials.pid;

	/* The apps come first, so any later client is one that the daemon has made for itself. */
	if (client->saved.id > RIG_CLIENTS && client->saved.gone)
		return provide(context, client);
	if (index >= RIG_CLIENTS || rig->clients[index])
		return -ENOENT;
	client->control = rig->controls[index];
	rig->clients[index] = client;
	return 0;
}

static void wake(void *context, struct client *client)
{
	(void)context;
	expect(client->control);
}

static bool send_file(void *context, struct client *client, uint32_t number, void *file)
{
	struct rig *rig = context;

	expect(file == context && !client->saved.gone);
	if (rig->socket_is_full)
		return false;
	rig->files_sent++;
	rig->file_number = number;
	rig_step(rig);
	return true;
}

static bool has_died(void *context, struct client *client)
{
	(void)context;
	(void)client;
	return false;
}

static void hang_up(void *context, struct client *client)
{
	expect(client->saved.gone && client->saved.credentials.pid < RIG_CLIENTS);
	((struct rig *)context)->hang_ups[client->saved.credentials.pid]++;
}

static void forget(void *context, struct client *client)
{
	struct rig *rig = context;

	for (int i = 0; i < RIG_CLIENTS; i++)
		if (rig->clients[i] == client)
			rig->clients[i] = NULL;
}

static void wake_futex(void *context, _Atomic uint32_t *bell)
{
	expect(bell);
	((struct rig *)context)->futex_wakes++;
	rig_step(context);
}

static void fence(void *context)
{
	(void)context;
}

static int map(void *context, struct pool *pool, struct region *region, uint64_t file_offset,
	       bool fresh)
{
	struct rig *rig = context;
	struct mapped *mapped;

	(void)pool;
	(void)fresh;
	expect(file_offset >= RP_SOURCE_AREA && file_offset < RP_ARENA_BYTES && region->length);
	expect(region->length <= RP_CHUNK_MAX_BYTES - file_offset % RP_CHUNK_MAX_BYTES);
	if (region->length > REGION_MOST_BYTES && !rig->fakes_large_regions)
		return -ENOMEM;
	mapped = calloc(1, sizeof(*mapped));
	if (!mapped)
		return -ENOMEM;
	mapped->region = region;
	mapped->memory = region->base = calloc(1, min_u64(region->length, REGION_MOST_BYTES));
	if (!mapped->memory) {
		free(mapped);
		return -ENOMEM;
	}
	list_init(&mapped->node);
	list_append(&rig->regions, &mapped->node);
	return 0;
}

static void release(void *context, struct pool *pool, struct region *region, uint64_t file_offset,
		    uint64_t kept_offset, uint64_t kept_bytes)
{
	struct rig *rig = context;

	(void)pool;
	(void)file_offset;
	expect(kept_offset <= region->length && kept_bytes <= region->length - kept_offset);
	list_for_each(node, &rig->regions) {
		struct mapped *mapped = container_of(node, struct mapped, node);

		if (mapped->region == region) {
			mapped->keeps = kept_bytes;
			list_append(&rig->releases, node);
			return;
		}
	}
	expect(!"a region that is mapped, and not being released");
}

static void unmap(struct mapped *mapped)
{
	list_remove(&mapped->node);
	free(mapped->memory);
	free(mapped);
}

void rig_finish_releases(struct rig *rig)
{
	while (!list_empty(&rig->releases)) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): unmap() takes it off the list
		struct mapped mapped = *list_first(&rig->releases, struct mapped, node);

		if (mapped.keeps)
			list_append(&rig->regions, rig->releases.next);
		else
			unmap(list_first(&rig->releases, struct mapped, node));
		pool_region_released(mapped.region);
	}
}

void rig_unmap_all(struct rig *rig)
{
	list_for_each(node, &rig->regions)
		unmap(container_of(node, struct mapped, node));
}

static int find_file(void *context, uint64_t id, const struct tenant *payer, void **file)
{
	(void)payer;
	(void)id;
	*file = context;
	return 0;
}

static int make_file(void *context, uint64_t id, uint64_t window_bytes, const struct tenant *payer,
		     void **file, struct cause *cause)
{
	(void)cause;
	expect(window_bytes <= RP_CHUNK_MAX_BYTES);
	return find_file(context, id, payer, file);
}

static void use_file(void *context, void *file)
{
	expect(file == context);
}

static void drop_file(void *context, uint64_t id, void *file)
{
	(void)id;
	use_file(context, file);
}

static void inspect_file(void *context, void *file, struct local_offsets *offsets)
{
	use_file(context, file);
	*offsets = (struct local_offsets){ .head = { RP_STREAM_ORIGIN, RP_STREAM_ORIGIN },
					   .tail = { RP_STREAM_ORIGIN, RP_STREAM_ORIGIN } };
}

static bool reclaim_file(void *context, void *file)
{
	use_file(context, file);
	return true;
}

static void ignore_dial(void *context, struct link *link)
{
	(void)context;
	expect(strnlen(link->saved.node, RP_NODE_NAME_BYTES) < RP_NODE_NAME_BYTES);
}

const struct core_ops rig_core_ops = {
	.tenant_limits = limits_for,
	.resolve_node = resolve,
	.client_restore = restore,
	.client_provide = provide,
	.client_wake = wake,
	.client_send_file = send_file,
	.client_has_died = has_died,
	.client_hang_up = hang_up,
	.client_release = forget,
	.futex_wake = wake_futex,
	.barrier = fence,
	.region_map = map,
	.region_release = release,
	.local_create = make_file,
	.local_restore = find_file,
	.local_release = drop_file,
	.local_wake = use_file,
	.local_inspect = inspect_file,
	.local_reclaim = reclaim_file,
	.dial = ignore_dial,
};

static int room(struct path *path)
{
	(void)path;
	return 4;
}

static void check_write(struct path *path, const struct path_write *write)
{
	expect(write->length && write->length <= path->write_max_bytes);
	expect(write->source_offset + write->length <= write->source->length);
}

/* Whatever it has been fed, the core must talk sense. */
static void check_frame(struct path *path, const void *frame, size_t length)
{
	struct rig *rig = container_of(path, struct rig, path);
	struct wire_header header;
	struct wire_reader reader;
	struct wire_entry entry;

	expect(length <= path->frame_bytes && wire_open(&reader, frame, length, &header) == 0);
	while (reader.next < reader.end) {
		bool optional = reader.next[0] & WIRE_OPTIONAL;

		expect(!optional || rig->features & WIRE_FEATURE_OPTIONAL_ENTRIES);
		expect(wire_next(&reader, &entry) == 1);
		rig->optional_entries_sent += optional;
		entry.tail = NULL;
		rig->sent[entry.type] = entry;
		if (entry.type == WIRE_OPEN && !rig->opened_name)
			rig->opened_name = wire_other_name(entry.channel);
	}
}

static void flush(struct path *path)
{
	expect(container_of(path, struct rig, path)->attached);
}

static int pin(struct path *path, struct region *region, struct region_key *key)
{
	(void)path;
	expect(region->base);
	*key = (struct region_key){ .key = 1 };
	return 0;
}

static void pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	(void)path;
	*used_bytes = 0;
	*limit_bytes = UINT64_MAX;
}

static void detach(struct path *path)
{
	container_of(path, struct rig, path)->attached = false;
}

const struct path_ops rig_path_ops = {
	room, check_write, check_frame, flush, pin, pin_budget, detach,
};
