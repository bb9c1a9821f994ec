/* The new ringpostctl on the released daemon, as between installing a package and upgrading. */
#include "release/compat/listing.h"
#include "system/harness/stream.h"

TEST(it_reports_what_the_released_one_does, ON_LINKS)
{
	static const char *const tables[] = { "status",	  "peers",  "peers b",	      "clients",
					      "channels", "memory", "top -n 1 -i 0.1" };
	struct command doctor = { 0 };
	json_t *fields, *census;
	struct pair pair;

	nodes_start(rig, RELEASED, RELEASED, "");
	pair = pair_open(rig);
	pair_exchange(&pair);
	fields = fields_take(rig->a);
	census = census_take(rig->a);

	tool_choose(rig, NEW);
	fields_expect(rig->a, fields);
	census_expect(rig->a, census);
	for (size_t i = 0; i < array_length(tables); i++)
		EXPECT(*ctl(rig->a, tables[i]));
	EXPECT_TEXT(ctl(rig->a, "ping -c 1 b"), text(rig, "over %s", rig->route->transport));
	/* Its exit status depends on the machine. */
	command_run(rig, &doctor, ctl_line(rig->a, "doctor --json"));
	EXPECT_TEXT(text_field(find_row(field(json_loads(doctor.output, 0, NULL), "findings"),
					"check", "peer"),
			       "level"),
		    "ok");
}

static long long first_id(const struct daemon *daemon, const char *report)
{
	return number_field(json_array_get(ctl_json(daemon, NULL, report), 0), "id");
}

TEST(it_closes_drops_and_reloads, ON_TCP)
{
	struct rp_channel *channel;
	struct pair pair;

	nodes_start(rig, RELEASED, RELEASED, "");
	tool_choose(rig, NEW);
	pair = pair_open(rig);
	ctl(rig->a, text(rig, "close %lld", first_id(rig->a, "channels")));
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ECONNRESET);

	pair = pair_another(&pair);
	rig->a->settings = "limits: {default: {channels: 1}}\n";
	daemon_configure(rig->a);
	ctl(rig->a, "reload");
	EXPECT_RESULT(rp_open(pair.near_client, pair.address, NULL, PATIENCE_MS, &channel),
		      -EDQUOT);

	WAIT_UNTIL(ctl_rows(rig->a, NULL, "clients") == 1);
	ctl(rig->a, text(rig, "drop %lld", first_id(rig->a, "clients")));
	EXPECT_RESULT(next_result(pair.far, PATIENCE_MS), -ECONNRESET);
}
