#include "ctl/rates.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/query.h"

#define KEY_BYTES 320

#define SENT "sent_bytes_per_s"
#define RECEIVED "received_bytes_per_s"

/* Two readings of one row. @then is NULL if the row is new, or its counters have started again. */
struct change {
	const json_t *then, *now;
	double seconds;
};

/* The tables of a report while it is being made: objects that hold their rows by key. */
struct tables {
	json_t *peers, *users, *processes, *channels;
	json_t *by_client; /* the rows of @processes again */
	/* Rows for what is no longer listed: by client, and by uid. */
	json_t *ended_channels, *unlisted_processes;
};

bool reading_take(struct reading *reading, const struct invocation *invocation)
{
	*reading = (struct reading){ .time_ms = now_ms() };
	if ((reading->status = query_object(invocation, RP_ADMIN_STATUS, 0)) &&
	    (reading->peers = query_list(invocation, RP_ADMIN_PEERS, NULL)) &&
	    (reading->traffic = query_list_if_known(invocation, RP_ADMIN_TRAFFIC)) &&
	    (reading->users = query_list(invocation, RP_ADMIN_TENANTS, NULL)) &&
	    (reading->channels = query_list(invocation, RP_ADMIN_CHANNELS, NULL)) &&
	    (reading->later_traffic = query_list_if_known(invocation, RP_ADMIN_TRAFFIC)))
		return true;
	reading_fini(reading);
	return false;
}

void reading_fini(struct reading *reading)
{
	json_decref(reading->status);
	json_decref(reading->peers);
	json_decref(reading->users);
	json_decref(reading->traffic);
	json_decref(reading->later_traffic);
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

static json_t *row_for(const json_t *table, const json_t *row, const char *name)
{
	char key[KEY_BYTES];

	return json_object_get(table, key_of(row, name, key));
}

static bool is_true(const json_t *row, const char *name)
{
	return json_is_true(json_object_get(row, name));
}

/* A counter that is new, or has gone back, has started from 0 since the earlier reading. */
static json_int_t growth(const struct change *change, const char *name)
{
	json_int_t then = number(change->then, name), now = number(change->now, name);

	return now >= then ? now - then : now;
}

static void set_rate(json_t *row, const char *name, json_int_t bytes, double seconds)
{
	json_object_set_new(row, name, json_integer((json_int_t)((double)bytes / seconds + 0.999)));
}

/* Makes a row with the @fields of @source, or null for those that it lacks, and no traffic. */
static json_t *row_new(const json_t *source, const char *const *fields)
{
	json_t *row = json_pack("{sisi}", SENT, 0, RECEIVED, 0);

	for (; *fields; fields++) {
		json_t *value = json_object_get(source, *fields);

		json_object_set(row, *fields, value ? value : json_null());
	}
	return row;
}

/* Puts @row into @table, which takes it, under the field @name of @source. */
static json_t *put(json_t *table, const json_t *source, const char *name, json_t *row)
{
	char key[KEY_BYTES];

	return json_object_set_new(table, key_of(source, name, key), row) ? NULL : row;
}

static void set_rates(json_t *row, const struct change *change)
{
	set_rate(row, SENT, growth(change, "sent_bytes"), change->seconds);
	set_rate(row, RECEIVED, growth(change, "received_bytes"), change->seconds);
}

static void add_rates(json_t *row, const json_t *part, int sign)
{
	add(row, SENT, sign * number(part, SENT));
	add(row, RECEIVED, sign * number(part, RECEIVED));
}

static bool has_traffic(const json_t *row)
{
	return number(row, SENT) > 0 || number(row, RECEIVED) > 0;
}

static json_t *with_stalls(json_t *row)
{
	json_object_set_new(row, "stalled_channels", json_integer(0));
	json_object_set_new(row, "stuck_channels", json_integer(0));
	return row;
}

static void take_peer(struct tables *tables, const struct change *change)
{
	static const char *const fields[] = { "node",	  "state",	  "transport",
					      "channels", "queued_bytes", NULL };

	set_rates(
		put(tables->peers, change->now, "node", with_stalls(row_new(change->now, fields))),
		change);
}

static json_t *user_new(struct tables *tables, const json_t *source)
{
	json_t *row = row_new(source, (const char *const[]){ "uid", NULL });

	json_object_set_new(row, "channels", json_integer(number(source, "channels")));
	json_object_set_new(row, "memory_bytes", json_integer(number(source, "memory_bytes")));
	return put(tables->users, source, "uid", with_stalls(row));
}

static void take_user(struct tables *tables, const struct change *change)
{
	set_rates(user_new(tables, change->now), change);
}

static json_t *process_new(const json_t *source, const char *state)
{
	json_t *row = row_new(source, (const char *const[]){ "client", "uid", "pid", NULL });

	json_object_set_new(row, "state", json_string(state));
	return with_stalls(row);
}

/*
 * A user who holds nothing any more is only in this listing. Those of its processes that the daemon
 * has forgotten share one row, from which each of the others takes its part.
 */
static void take_user_traffic(struct tables *tables, const struct change *change)
{
	json_t *user = row_for(tables->users, change->now, "uid");

	if (!user && (growth(change, "sent_bytes") || growth(change, "received_bytes")))
		user = user_new(tables, change->now);
	if (user)
		set_rates(user, change);
	if (growth(change, "ended"))
		set_rates(put(tables->unlisted_processes, change->now, "uid",
			      process_new(change->now, "left")),
			  change);
}

/* Stands for the channels of a process that have ended, once each of the others has its part. */
static json_t *ended_channels_new(const json_t *process)
{
	json_t *row = row_new(process, (const char *const[]){ "id", "uid", "pid", "node", "port",
							      "slow_reader", NULL });

	json_object_update_new(row, json_pack("{sssssbsbsbsb}", "kind", "ended", "state",
					      "finished", "local", false, "stalled", false,
					      "moving", true, "stuck", false));
	return row;
}

static void take_traffic(struct tables *tables, const struct change *change)
{
	bool left = is_true(change->now, "left");
	json_t *row;

	if (!number(change->now, "client")) {
		take_user_traffic(tables, change);
		return;
	}
	if (left && !growth(change, "sent_bytes") && !growth(change, "received_bytes"))
		return;
	row = put(tables->processes, change->now, "key",
		  process_new(change->now, left ? "left" : "present"));
	set_rates(row, change);
	add_rates(row_for(tables->unlisted_processes, row, "uid"), row, -1);
	put(tables->by_client, row, "client", json_incref(row));
}

/* @change ends after the channels were listed, so that each one is either listed or has ended. */
static void take_endings(struct tables *tables, const struct change *change)
{
	const json_t *process = row_for(tables->processes, change->now, "key");

	if (process && growth(change, "ended"))
		add_rates(
			put(tables->ended_channels, process, "client", ended_channels_new(process)),
			process, 1);
}

static bool is_of_kind(const json_t *channel, const char *kind)
{
	const char *own = json_string_value(json_object_get(channel, "kind"));

	return own && strcmp(own, kind) == 0;
}

/* The daemon is off the path of these within a node, so its counters leave them out. */
static bool bypasses_daemon(const json_t *channel)
{
	return is_true(channel, "local") && !is_of_kind(channel, "fetch") &&
	       !is_of_kind(channel, "supply");
}

static void add_stalls(json_t *total, const json_t *channel)
{
	add(total, "stalled_channels", is_true(channel, "stalled"));
	add(total, "stuck_channels", is_true(channel, "stuck"));
}

/* @source is the daemon's row of @channel. */
static void add_to_totals(struct tables *tables, const json_t *source, const json_t *channel)
{
	json_t *user = row_for(tables->users, channel, "uid");
	json_t *process = row_for(tables->by_client, source, "client");

	if (!process && number(source, "client") &&
	    (has_traffic(channel) || is_true(channel, "stalled"))) {
		char key[KEY_BYTES], name[KEY_BYTES + 8];

		process = put(tables->by_client, source, "client", process_new(source, "present"));
		snprintf(name, sizeof(name), "client %s", key_of(source, "client", key));
		json_object_set(tables->processes, name, process);
	}
	add_stalls(user, channel);
	add_stalls(process, channel);
	if (!is_true(channel, "local"))
		add_stalls(row_for(tables->peers, channel, "node"), channel);
	if (bypasses_daemon(channel)) {
		add_rates(user, channel, 1);
		/* The feeds of its topic have counted for its process already. */
		if (!is_of_kind(channel, "publisher"))
			add_rates(process, channel, 1);
	} else {
		add_rates(row_for(tables->ended_channels, source, "client"), channel, -1);
	}
}

/* Its counters are offsets, which go back only when a lost path has taken bytes with it. */
static json_int_t advance(const struct change *change, const char *name)
{
	json_int_t bytes = number(change->now, name) - number(change->then, name);

	return bytes > 0 ? bytes : 0;
}

static void take_channel(struct tables *tables, const struct change *change)
{
	static const char *const fields[] = { "id",	 "uid",		"pid",	 "kind",
					      "node",	 "port",	"local", "state",
					      "stalled", "slow_reader", NULL };
	json_t *row = put(tables->channels, change->now, "id", row_new(change->now, fields));
	/* An older daemon tells only what has been acknowledged. */
	bool tells_sent = json_object_get(change->now, "sent_bytes") &&
			  (!change->then || json_object_get(change->then, "sent_bytes"));
	bool moving = advance(change, "consumed_bytes") || advance(change, "released_bytes");

	set_rate(row, SENT, advance(change, tells_sent ? "sent_bytes" : "delivered_bytes"),
		 change->seconds);
	set_rate(row, RECEIVED, advance(change, "received_bytes"), change->seconds);
	json_object_set_new(row, "moving", json_boolean(moving));
	json_object_set_new(row, "stuck",
			    json_boolean(is_true(row, "stalled") && !moving && !has_traffic(row) &&
					 is_true(change->then, "stalled")));
	add_to_totals(tables, change->now, row);
}

/* Passes each row of the listing @after to @take, with its like in @before, by the field @name. */
static void compare(struct tables *tables, const json_t *before, const json_t *after,
		    const char *name, double seconds,
		    void (*take)(struct tables *tables, const struct change *change))
{
	json_t *earlier = json_object();

	for (size_t i = 0; i < json_array_size(before); i++)
		put(earlier, json_array_get(before, i), name,
		    json_incref(json_array_get(before, i)));
	for (size_t i = 0; i < json_array_size(after); i++) {
		const json_t *now = json_array_get(after, i);

		take(tables, &(struct change){ row_for(earlier, now, name), now, seconds });
	}
	json_decref(earlier);
}

/* Moves those of @rests into @table for which something is left. */
static void add_rests(json_t *table, json_t *rests)
{
	for (void *at = json_object_iter(rests); at; at = json_object_iter_next(rests, at)) {
		json_t *row = json_object_iter_value(at);
		char key[KEY_BYTES];

		if (!has_traffic(row))
			continue;
		/* The listings are read one after the other, so the parts can exceed the whole. */
		if (number(row, SENT) < 0)
			add(row, SENT, -number(row, SENT));
		if (number(row, RECEIVED) < 0)
			add(row, RECEIVED, -number(row, RECEIVED));
		snprintf(key, sizeof(key), "rest of %s", json_object_iter_key(at));
		json_object_set(table, key, row);
	}
	json_decref(rests);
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

/* Takes @table, and gives its rows as an array: the stalled first, and then the busiest. */
static json_t *table_finish(json_t *table)
{
	struct ranked *ranks = calloc(json_object_size(table) + 1, sizeof(*ranks));
	json_t *sorted = ranks && table ? json_array() : NULL;
	size_t count = 0;

	for (void *at = json_object_iter(table); at && sorted;
	     at = json_object_iter_next(table, at), count++) {
		json_t *row = json_object_iter_value(at);

		ranks[count] =
			(struct ranked){ row,
					 number(row, "stalled_channels") || is_true(row, "stalled"),
					 number(row, SENT) + number(row, RECEIVED), count };
	}
	if (count)
		qsort(ranks, count, sizeof(*ranks), compare_ranked);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, ranks[i].row);
	free(ranks);
	json_decref(table);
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
	struct tables tables = { json_object(), json_object(), json_object(), json_object(),
				 json_object(), json_object(), json_object() };
	int64_t interval_ms =
		after->time_ms > before->time_ms ? after->time_ms - before->time_ms : 1;
	/* A restart keeps the offsets of channels, and starts all other counters again. */
	const struct reading none = { 0 };
	const struct reading *counted = same_in_both(before, after, "started_ns") ? before : &none;
	const struct reading *saved = same_in_both(before, after, "incarnation") ? before : &none;
	double seconds = (double)interval_ms / 1000;

	compare(&tables, counted->peers, after->peers, "node", seconds, take_peer);
	compare(&tables, counted->users, after->users, "uid", seconds, take_user);
	compare(&tables, counted->traffic, after->traffic, "key", seconds, take_traffic);
	compare(&tables, counted->traffic, after->later_traffic, "key", seconds, take_endings);
	compare(&tables, saved->channels, after->channels, "id", seconds, take_channel);
	add_rests(tables.processes, tables.unlisted_processes);
	add_rests(tables.channels, tables.ended_channels);
	json_decref(tables.by_client);

	return json_pack("{sOsIsosososo}", "node", json_object_get(after->status, "node"),
			 "interval_ms", (json_int_t)interval_ms, "peers",
			 table_finish(tables.peers), "users", table_finish(tables.users),
			 "processes", table_finish(tables.processes), "channels",
			 table_finish(tables.channels));
}

void rates_set_ended_apart(json_t *rates)
{
	const json_t *rows = json_object_get(rates, "channels");
	json_t *listed = json_array(), *ended = json_array();

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);

		if (is_of_kind(row, "ended"))
			json_array_append_new(ended, json_pack("{sOsOsOsO}", "uid",
							       json_object_get(row, "uid"), "pid",
							       json_object_get(row, "pid"), SENT,
							       json_object_get(row, SENT), RECEIVED,
							       json_object_get(row, RECEIVED)));
		else
			json_array_append(listed, row);
	}
	json_object_set_new(rates, "channels", listed);
	json_object_set_new(rates, "ended_channels", ended);
}
