#include "core/channel/traffic.h"

#include <stdlib.h>

static uint64_t user_key(uint32_t uid)
{
	return (uint64_t)uid + 1;
}

struct traffic_records *traffic_records_new(void)
{
	struct traffic_records *records = calloc(1, sizeof(*records));

	if (!records)
		return NULL;
	list_init(&records->departed);
	list_init(&records->departed_users);
	return records;
}

static void traffic_free(struct traffic_records *records, struct traffic *traffic)
{
	tree_remove(&records->by_key, &traffic->by_key);
	tree_remove(&records->by_user, &traffic->by_user);
	list_remove(&traffic->departed_node);
	free(traffic);
}

void traffic_records_free(struct traffic_records *records)
{
	while (records && records->by_key.root)
		traffic_free(records, container_of(records->by_key.root, struct traffic, by_key));
	free(records);
}

static struct traffic *traffic_new(struct traffic_records *records, uint32_t uid, uint64_t key)
{
	struct traffic *traffic = calloc(1, sizeof(*traffic));

	if (!traffic)
		return NULL;
	traffic->uid = uid;
	list_init(&traffic->departed_node);
	tree_insert(&records->by_key, &traffic->by_key, key, 0);
	tree_insert(&records->by_user, &traffic->by_user, uid, key);
	return traffic;
}

static struct traffic *find_user(const struct traffic_records *records, uint32_t uid)
{
	struct tree_entry *entry = tree_find(&records->by_key, user_key(uid), 0);

	return entry ? container_of(entry, struct traffic, by_key) : NULL;
}

const struct traffic *traffic_of_user(const struct core *core, uint32_t uid)
{
	return find_user(core->traffic, uid);
}

static void retire_if_alone(struct traffic_records *records, struct traffic *user)
{
	if (tree_seek_within(&records->by_user, user->uid, user_key(user->uid) + 1))
		return;
	list_append(&records->departed_users, &user->departed_node);
	if (++records->departed_user_count <= TRAFFIC_DEPARTED_MAX)
		return;
	traffic_free(records, list_first(&records->departed_users, struct traffic, departed_node));
	records->departed_user_count--;
}

void traffic_begin(struct core *core, const struct saved_client *client, struct traffic **traffic)
{
	struct traffic_records *records = core->traffic;
	uint32_t uid = client->credentials.uid;
	struct traffic *user = find_user(records, uid);

	if (!user)
		user = traffic_new(records, uid, user_key(uid));
	if (!user)
		return;
	records->departed_user_count -= list_linked(&user->departed_node);
	list_remove(&user->departed_node);
	/* A client that changes hands begins anew, so its id would not do as the key. */
	*traffic = traffic_new(records, uid, user_key(UINT32_MAX) + ++records->begun);
	if (!*traffic) {
		retire_if_alone(records, user);
		return;
	}
	(*traffic)->user = user;
	(*traffic)->pid = client->credentials.pid;
	(*traffic)->client_id = client->id;
}

void traffic_end(struct core *core, struct traffic **traffic)
{
	struct traffic_records *records = core->traffic;
	struct traffic *oldest, *user;

	if (!*traffic)
		return;
	list_append(&records->departed, &(*traffic)->departed_node);
	*traffic = NULL;
	if (++records->departed_count <= TRAFFIC_DEPARTED_MAX)
		return;
	oldest = list_first(&records->departed, struct traffic, departed_node);
	user = oldest->user;
	user->ended++;
	traffic_free(records, oldest);
	records->departed_count--;
	retire_if_alone(records, user);
}
