#include "system/harness/fabric.h"

/* Returns NULL if the device must have it. */
static const char *expected_lack(json_t *report, const char *primitive, long long bytes)
{
	bool iwarp = strcmp(text_field(report, "transport"), "iWARP") == 0;

	if (strcmp(primitive, "write_immediate") == 0 && iwarp)
		return "no WRITE with immediate";
	if (strcmp(primitive, "send_ud") != 0)
		return NULL;
	if (iwarp)
		return "no UD";
	return bytes > number_field(report, "mtu_bytes") ? "MTU" : NULL;
}

static void expect_result(json_t *report, json_t *result, const char *primitive, long long bytes)
{
	const char *lack = expected_lack(report, primitive, bytes);

	EXPECT_TEXT(text_field(result, "primitive"), primitive);
	EXPECT_NUMBER(number_field(result, "bytes"), ==, bytes);
	if (lack) {
		EXPECT_TEXT(text_field(result, "lack"), lack);
		EXPECT(!json_object_get(result, "p50_ns"));
		return;
	}
	EXPECT_THAT(!json_object_get(result, "lack"), "%s: %s", primitive,
		    text_field(result, "lack"));
	EXPECT_NUMBER(number_field(result, "rounds"), >, 0);
	EXPECT_NUMBER(number_field(result, "min_ns"), >, 0);
	EXPECT_NUMBER(number_field(result, "p50_ns"), >=, number_field(result, "min_ns"));
	EXPECT_NUMBER(number_field(result, "p99_ns"), >=, number_field(result, "p50_ns"));
	EXPECT_NUMBER(number_field(result, "wrong"), ==, 0);
}

void fabric_expect_figures(struct daemon *from, const struct daemon *to, const struct user *user)
{
	static const char *const rows[] = { "send_rc",	       "send_ud",	  "write_poll",
					    "two_writes",      "write_immediate", "write_send",
					    "read_completion", "read_poll",	  "ringpost" };
	/* The second is as long as the messages that steer the run. */
	static const long long sizes[] = { 1, 56, 1024, 65536 };
	json_t *report = ctl_json(
		from, user,
		text(from->rig, "bench fabric --time 0.02 --sizes 1,56,1K,64K %s", to->name));
	json_t *results = field(report, "results"), *result;
	size_t i;

	EXPECT_NUMBER(json_array_size(results), ==, array_length(rows) * array_length(sizes));
	json_array_foreach(results, i, result)
		expect_result(report, result, rows[i % array_length(rows)],
			      sizes[i / array_length(rows)]);
}
