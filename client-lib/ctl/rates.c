#include "ctl/rates.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/query.h"

#define KEY_BYTES 320

/* One of the three tables, while it is being made. */
struct table {
	const char *key, *sent, *received; /* fields of the listing */
	const char *const *copied_fields;  /* those that its rows repeat */
	bool of_channels;
	json_t *rows; /* by key */
};

bool reading_take(struct reading *reading, const struct invocation *invocation)
{
	*reading = (struct reading){ .time_ms = now_ms() };
	if ((reading->status = query_object(invocation, RP_ADMIN_STATUS, 0)) &&
	    (reading->peers = query_list(invocation, RP_ADMIN_PEERS, NULL)) &&
	    (reading->users = query_list(invocation, RP_ADMIN_TENANTS, NULL)) &&
	    (reading->channels = query_list(invocation, RP_ADMIN_CHANNELS, NULL)))
		return true;
	reading_fini(reading);
	return false;
}

void reading_fini(struct reading *reading)
{
	json_decref(reading->status);
	json_decref(reading->peers);
	json_decref(reading->users);
	json_decref(reading->channels);
	*reading = (struct reading){ 0 };
}

static json_int_t number(const json_t *row, const char *name)
{
	const json_t *counters = json_object_get(row, "counters");
	const json_t *value = json_object_get(row, name);

	return json_integer_value(value ? value : json_object_get(counters, name));
}

static void add(json_t *row, const char *name, json_int_t amount)
{
	json_integer_set(json_object_get(row, name), number(row, name) + amount);
}

/* "" for null. */
static const char *key_of(const json_t *row, const char *name, char key[KEY_BYTES])
{
	const json_t *value = json_object_get(row, name);

	if (json_is_integer(value))
		snprintf(key, KEY_BYTES, "%lld", json_integer_value(value));
	else
		snprintf(key, KEY_BYTES, "%s",
			 json_is_string(value) ? json_string_value(value) : "");
	return key;
}

/* A counter that is new, or has gone back, has started from 0 since the earlier reading. */
static json_int_t rate(const json_t *before, const json_t *after, const char *name, double seconds)
{
	json_int_t then = number(before, name), now = number(after, name);

	return (json_int_t)((double)(now >= then ? now - then : now) / seconds + 0.999);
}

static void table_fill(struct table *table, const json_t *before, const json_t *after,
		       double seconds)
{
	json_t *earlier = json_object();
	char key[KEY_BYTES];

	table->rows = json_object();
	for (size_t i = 0; i < json_array_size(before); i++)
		json_object_set(earlier, key_of(json_array_get(before, i), table->key, key),
				json_array_get(before, i));
	for (size_t i = 0; i < json_array_size(after); i++) {
		const json_t *now = json_array_get(after, i);
		const json_t *then = json_object_get(earlier, key_of(now, table->key, key));
		json_t *row = json_object();

		for (const char *const *name = table->copied_fields; *name; name++)
			json_object_set(row, *name, json_object_get(now, *name));
		json_object_set_new(row, "sent_bytes_per_s",
				    json_integer(rate(then, now, table->sent, seconds)));
		json_object_set_new(row, "received_bytes_per_s",
				    json_integer(rate(then, now, table->received, seconds)));
		if (table->of_channels)
			json_object_set_new(row, "moving",
					    json_boolean(number(now, "consumed_bytes") !=
								 number(then, "consumed_bytes") ||
							 number(now, "released_bytes") !=
								 number(then, "released_bytes")));
		else
			json_object_set_new(row, "stalled_channels", json_integer(0));
		json_object_set_new(table->rows, key, row);
	}
	json_decref(earlier);
}

/* The daemon is off the path of a local channel, so its user's counters leave it out. */
static void add_channel_to_totals(json_t *channel, json_t *peers, json_t *users)
{
	char key[KEY_BYTES];
	json_t *user = json_object_get(users, key_of(channel, "uid", key));
	bool stalled = json_is_true(json_object_get(channel, "stalled"));

	add(user, "stalled_channels", stalled);
	if (!json_is_true(json_object_get(channel, "local"))) {
		add(json_object_get(peers, key_of(channel, "node", key)), "stalled_channels",
		    stalled);
		return;
	}
	add(user, "sent_bytes_per_s", number(channel, "sent_bytes_per_s"));
	add(user, "received_bytes_per_s", number(channel, "received_bytes_per_s"));
}

struct ranked {
	json_t *row;
	bool stalled;
	json_int_t bytes_per_s;
	size_t index;
};

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->stalled != b->stalled)
		return a->stalled ? -1 : 1;
	if (a->bytes_per_s != b->bytes_per_s)
		return a->bytes_per_s > b->bytes_per_s ? -1 : 1;
	return a->index < b->index ? -1 : 1;
}

/* Takes the rows, and gives them as an array: the stalled first, and then the busiest. */
static json_t *table_finish(struct table *table)
{
	struct ranked *ranks = calloc(json_object_size(table->rows) + 1, sizeof(*ranks));
	json_t *sorted = ranks && table->rows ? json_array() : NULL;
	size_t count = 0;

	for (void *at = json_object_iter(table->rows); at && sorted;
	     at = json_object_iter_next(table->rows, at), count++) {
		json_t *row = json_object_iter_value(at);

		ranks[count] = (struct ranked){
			row,
			number(row, "stalled_channels") ||
				json_is_true(json_object_get(row, "stalled")),
			number(row, "sent_bytes_per_s") + number(row, "received_bytes_per_s"), count
		};
	}
	if (count)
		qsort(ranks, count, sizeof(*ranks), compare_ranked);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, ranks[i].row);
	free(ranks);
	json_decref(table->rows);
	return sorted;
}

static bool same_in_both(const struct reading *before, const struct reading *after,
			 const char *name)
{
	return json_equal(json_object_get(before->status, name),
			  json_object_get(after->status, name));
}

json_t *rates_between(const struct reading *before, const struct reading *after)
{
	static const char *const of_peers[] = { "node",	    "state",	    "transport",
						"channels", "queued_bytes", NULL };
	static const char *const of_users[] = { "uid", "channels", "memory_bytes", NULL };
	static const char *const of_channels[] = { "id",      "uid",	     "pid",   "kind",
						   "node",    "port",	     "local", "state",
						   "stalled", "slow_reader", NULL };
	struct table peers = { "node", "sent_bytes", "received_bytes", of_peers, false, NULL };
	struct table users = { "uid", "sent_bytes", "received_bytes", of_users, false, NULL };
	struct table channels = {
		"id", "delivered_bytes", "received_bytes", of_channels, true, NULL
	};
	int64_t interval_ms =
		after->time_ms > before->time_ms ? after->time_ms - before->time_ms : 1;
	bool same_process = same_in_both(before, after, "started_ns");
	double seconds = (double)interval_ms / 1000;

	table_fill(&peers, same_process ? before->peers : NULL, after->peers, seconds);
	table_fill(&users, same_process ? before->users : NULL, after->users, seconds);
	table_fill(&channels, same_in_both(before, after, "incarnation") ? before->channels : NULL,
		   after->channels, seconds);
	for (void *at = json_object_iter(channels.rows); at;
	     at = json_object_iter_next(channels.rows, at))
		add_channel_to_totals(json_object_iter_value(at), peers.rows, users.rows);

	return json_pack("{sOsIsososo}", "node", json_object_get(after->status, "node"),
			 "interval_ms", (json_int_t)interval_ms, "peers", table_finish(&peers),
			 "users", table_finish(&users), "channels", table_finish(&channels));
}
