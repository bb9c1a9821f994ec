#include "control/admin_traffic.h"

#include "control/admin_json.h"
#include "control/admin_status.h"
#include "core/channel/traffic.h"

static json_t *describe_traffic(const struct admin_item *item)
{
	const struct traffic *traffic = item->object;
	struct admin_field fields[] = {
		{ "key", admin_number(item->key) },
		{ "client", admin_number_if(traffic->user, traffic->client_id) },
		{ "uid", admin_number(traffic->uid) },
		{ "pid", admin_number_if(traffic->pid, traffic->pid) },
		{ "left", json_boolean(list_linked(&traffic->departed_node)) },
		{ "ended", admin_number(traffic->ended) },
		{ "sent_bytes", admin_number(traffic->sent_bytes) },
		{ "received_bytes", admin_number(traffic->received_bytes) },
	};

	return admin_object(fields, array_length(fields));
}

static struct admin_item traffic_after(const struct admin_call *call, uint64_t key)
{
	const struct traffic_records *records = call->setup->core->traffic;
	struct tree_entry *entry = admin_seek(call, &records->by_key, &records->by_user, key);
	struct traffic *traffic;

	if (!entry)
		return (struct admin_item){ 0 };
	traffic = call->privileged ? container_of(entry, struct traffic, by_key)
				   : container_of(entry, struct traffic, by_user);
	return (struct admin_item){ traffic->by_key.major, traffic };
}

int admin_traffic(struct admin_call *call)
{
	static const struct admin_listing listing = { traffic_after, describe_traffic };

	return admin_page_write(call, &listing);
}

/* In both listings a user's key is one more than its uid. The object is the core. */
static struct admin_item user_after(const struct admin_call *call, uint64_t key)
{
	struct admin_item counted = traffic_after(call, key);
	uint64_t next = admin_tenant_listing.after(call, key).key;

	if (counted.key && !((const struct traffic *)counted.object)->user &&
	    (!next || counted.key < next))
		next = counted.key;
	return (struct admin_item){ next, call->setup->core };
}

static json_t *describe_user(const struct admin_item *item)
{
	uint32_t uid = (uint32_t)(item->key - 1);
	const struct traffic *traffic = traffic_of_user(item->object, uid);
	struct admin_field fields[] = {
		{ "uid", admin_number(uid) },
		{ "sent_bytes", admin_number(traffic ? traffic->sent_bytes : 0) },
		{ "received_bytes", admin_number(traffic ? traffic->received_bytes : 0) },
	};

	return admin_object(fields, array_length(fields));
}

const struct admin_listing admin_user_traffic_listing = { user_after, describe_user };
