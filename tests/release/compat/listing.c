#include "release/compat/listing.h"

static json_t *set_new(struct rig *rig)
{
	json_t *set = json_object();

	EXPECT_OK(json_array_append_new(rig->reports, set));
	return set;
}

static json_int_t count_of(json_t *set, const char *key)
{
	return json_integer_value(json_object_get(set, key));
}

static void count(json_t *set, const char *key)
{
	EXPECT_OK(json_object_set_new(set, key, json_integer(count_of(set, key) + 1)));
}

/* @names has spaces between. */
static const char *describe(struct rig *rig, json_t *row, const char *names)
{
	char *rest = text(rig, "%s", names), *name;
	const char *line = "";

	while ((name = strsep(&rest, " ")))
		line = text(rig, "%s %s=%s", line, name,
			    (char *)rig_keep(rig, json_dumps(field(row, name), JSON_ENCODE_ANY)));
	return line + 1;
}

/* A buffer and an offer have no other end, so the fields about that mean nothing for them. */
static const char *lasting_fields(json_t *row)
{
	const char *kind = text_field(row, "kind");

	if (!strcmp(kind, "buffer") || !strcmp(kind, "offer"))
		return "kind client uid pid";
	/* An open that waits for a listener is not saved. Its opener repeats it. */
	if (json_is_null(field(row, "client")))
		return "kind port node role local state";
	if (!strcmp(kind, "channel") || !strcmp(kind, "calls"))
		return "kind id client uid pid port node role local state committed_bytes";
	return "kind uid pid port node role local";
}

static json_t *census_now(const struct daemon *daemon)
{
	struct rig *rig = daemon->rig;
	json_t *channels = ctl_json(daemon, NULL, "channels");
	json_t *clients = ctl_json(daemon, NULL, "clients");
	json_t *census = set_new(rig), *row;
	size_t i;

	json_array_foreach(channels, i, row) {
		if (strstr("opening queued open", text_field(row, "state")))
			count(census, describe(rig, row, lasting_fields(row)));
	}
	json_array_foreach(clients, i, row) {
		if (!strcmp(text_field(row, "state"), "connected"))
			count(census, describe(rig, row, "id uid pid ports"));
	}
	return census;
}

static bool has_settled(const struct daemon *daemon, json_t **census)
{
	json_t *before = *census;

	ctl(daemon->rig->a, "ping -c 1 b");
	ctl(daemon->rig->b, "ping -c 1 a");
	*census = census_now(daemon);
	return json_equal(before, *census);
}

json_t *census_take(const struct daemon *daemon)
{
	json_t *census = NULL;

	WAIT_UNTIL(has_settled(daemon, &census));
	EXPECT(json_object_size(census));
	return census;
}

/* Returns NULL if there is none. */
static const char *find_difference(const struct daemon *daemon, json_t *wanted)
{
	json_t *found = census_now(daemon), *sets[] = { wanted, found }, *value;
	const char *key;

	for (size_t i = 0; i < array_length(sets); i++) {
		json_object_foreach(sets[i], key, value) {
			if (count_of(wanted, key) != count_of(found, key))
				return text(daemon->rig, "node %s to list %lld, not %lld, with %s",
					    daemon->name, count_of(wanted, key),
					    count_of(found, key), key);
		}
	}
	return NULL;
}

void census_expect(const struct daemon *daemon, json_t *census)
{
	uint64_t since_ms = now_ms();
	const char *difference;

	while ((difference = find_difference(daemon, census)))
		test_wait(__FILE__, __LINE__, difference, since_ms);
}

static const char *type_of(const json_t *value)
{
	if (json_is_number(value))
		return "number";
	if (json_is_boolean(value))
		return "boolean";
	return json_is_string(value) ? "text" : json_is_array(value) ? "array" : "object";
}

/* NOLINTNEXTLINE(misc-no-recursion): a report is at most four levels deep */
static void add_fields(struct rig *rig, json_t *fields, const char *path, json_t *value)
{
	const char *key;
	json_t *inner;
	size_t i;

	count(fields, path);
	if (!json_is_null(value))
		count(fields, text(rig, "%s as %s", path, type_of(value)));
	json_object_foreach(value, key, inner)
		add_fields(rig, fields, text(rig, "%s.%s", path, key), inner);
	json_array_foreach(value, i, inner)
		add_fields(rig, fields, text(rig, "%s[]", path), inner);
}

/* Keeps the TYPE lines whole, and of a sample its name and those of its labels. */
static void add_metric(struct rig *rig, json_t *fields, char *line)
{
	const char *name = text(rig, "%.*s", (int)strcspn(line, "{ "), line);

	if (!strncmp(line, "# TYPE ", 7))
		count(fields, line);
	if (*line == '#' || !*line)
		return;
	count(fields, name);
	for (char *at = line + strlen(name), *end; (end = strstr(at, "=\""));
	     at = strchrnul(end + 2, '"') + 1)
		count(fields, text(rig, "%s{%.*s}", name, (int)(end - at - 1), at + 1));
}

json_t *fields_take(const struct daemon *daemon)
{
	static const char *const reports[] = { "status", "peers",    "clients",
					       "memory", "channels", "top -n 1 -i 0.1" };
	struct rig *rig = daemon->rig;
	char *metrics, *line;
	json_t *fields = set_new(rig);

	ctl(daemon, text(rig, "ping -c 1 %s", (daemon == rig->a ? rig->b : rig->a)->name));
	for (size_t i = 0; i < array_length(reports); i++)
		add_fields(rig, fields, reports[i], ctl_json(daemon, NULL, reports[i]));
	metrics = text(rig, "%s", ctl(daemon, "metrics"));
	while ((line = strsep(&metrics, "\n")))
		add_metric(rig, fields, line);
	return fields;
}

void fields_expect(const struct daemon *daemon, json_t *fields)
{
	json_t *found = fields_take(daemon), *value;
	const char *key;

	json_object_foreach(fields, key, value)
		EXPECT_THAT(count_of(found, key), "node %s no longer has: %s", daemon->name, key);
}
