/* What top makes of two readings, in the cases that are hard to bring about in a daemon. */
#include <string.h>

#include "base/util.h"
#include "ctl/rates.h"
#include "unit/unit.h"

#define USER "{'key':1,'client':null,'uid':0,'pid':null,'left':false,"
#define PROCESS "{'key':9,'client':4,'uid':0,'pid':77,'left':false,"
#define CHANNEL "{'id':5,'client':4,'uid':0,'pid':77,'node':'b',"

/* With apostrophes in place of quotation marks. */
static json_t *parse(const char *text)
{
	char copy[1024];
	json_t *value;

	ck_assert_int_lt(snprintf(copy, sizeof(copy), "%s", text), sizeof(copy));
	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	value = json_loads(copy, 0, NULL);
	ck_assert_ptr_nonnull(value);
	return value;
}

static struct reading reading_at(int64_t time_ms, const char *traffic, const char *channels)
{
	return (struct reading){ .time_ms = time_ms,
				 .status = parse("{'node':'a','started_ns':1,'incarnation':'x'}"),
				 .peers = parse("[{'node':'b'}]"),
				 .users = parse("[{'uid':0}]"),
				 .traffic = parse(traffic),
				 .later_traffic = parse(traffic),
				 .channels = parse(channels) };
}

static json_t *rates;

/* The readings are a second apart. */
static void watch(const char *traffic_before, const char *channels_before,
		  const char *traffic_after, const char *channels_after)
{
	struct reading before = reading_at(0, traffic_before, channels_before);
	struct reading after = reading_at(1000, traffic_after, channels_after);

	json_decref(rates);
	rates = rates_between(&before, &after);
	reading_fini(&before);
	reading_fini(&after);
}

static void tear_down(void)
{
	json_decref(rates);
	rates = NULL;
}

static json_t *cell(const char *table, size_t row, const char *name)
{
	json_t *value = json_object_get(json_array_get(json_object_get(rates, table), row), name);

	ck_assert_msg(value, "row %zu of %s has no %s", row, table, name);
	return value;
}

static json_int_t sent(const char *table, size_t row)
{
	return json_integer_value(cell(table, row, "sent_bytes_per_s"));
}

START_TEST(processes_that_the_daemon_has_forgotten_share_a_row)
{
	watch("[" USER "'ended':3,'sent_bytes':1000}," PROCESS "'sent_bytes':10}]", "[]",
	      "[" USER "'ended':5,'sent_bytes':1900}," PROCESS "'sent_bytes':110}]", "[]");
	ck_assert_int_eq(sent("users", 0), 900);
	ck_assert_int_eq(sent("processes", 0), 800);
	ck_assert(json_is_null(cell("processes", 0, "pid")));
	ck_assert_int_eq(sent("processes", 1), 100);
}
END_TEST

START_TEST(what_a_channel_that_remains_has_sent_is_not_among_the_ended)
{
	watch("[" PROCESS "'sent_bytes':500}]", "[" CHANNEL "'sent_bytes':100}]",
	      "[" PROCESS "'ended':1,'sent_bytes':1500}]", "[" CHANNEL "'sent_bytes':400}]");
	ck_assert_str_eq(json_string_value(cell("channels", 0, "kind")), "ended");
	ck_assert_int_eq(json_integer_value(cell("channels", 0, "pid")), 77);
	ck_assert_int_eq(sent("channels", 0), 700);
	ck_assert_int_eq(sent("channels", 1), 300);
}
END_TEST

START_TEST(a_channel_that_ends_just_before_it_would_be_listed_is_among_the_ended)
{
	struct reading before = reading_at(0, "[" PROCESS "'sent_bytes':500}]", "[]");
	struct reading after = reading_at(1000, "[" PROCESS "'sent_bytes':600}]", "[]");

	json_object_set_new(json_array_get(after.later_traffic, 0), "ended", json_integer(1));
	rates = rates_between(&before, &after);
	ck_assert_int_eq(sent("channels", 0), 100);
	reading_fini(&before);
	reading_fini(&after);
}
END_TEST

START_TEST(a_value_within_the_node_counts_once)
{
	watch("[]", "[]", "[" USER "'sent_bytes':64}," PROCESS "'sent_bytes':64}]",
	      "[" CHANNEL "'kind':'supply','local':true,'sent_bytes':64}]");
	ck_assert_int_eq(sent("users", 0), 64);
	ck_assert_int_eq(sent("processes", 0), 64);
}
END_TEST

START_TEST(bytes_that_a_lost_path_sends_again_make_no_spike)
{
	watch("[]", "[" CHANNEL "'sent_bytes':9000}]", "[]", "[" CHANNEL "'sent_bytes':8000}]");
	ck_assert_int_eq(sent("channels", 0), 0);
}
END_TEST

START_TEST(a_daemon_of_the_first_release_still_gives_rates)
{
	watch("[]", "[" CHANNEL "'delivered_bytes':10}]", "[]",
	      "[" CHANNEL "'delivered_bytes':60}]");
	ck_assert_int_eq(sent("channels", 0), 50);
}
END_TEST

static const struct {
	const char *before, *after;
	bool stuck;
} stalls[] = {
	{ "[" CHANNEL "'stalled':true}]", "[" CHANNEL "'stalled':true}]", true },
	{ "[]", "[" CHANNEL "'stalled':true}]", false },
	{ "[" CHANNEL "'stalled':false}]", "[" CHANNEL "'stalled':true}]", false },
	{ "[" CHANNEL "'stalled':true}]", "[" CHANNEL "'stalled':true,'consumed_bytes':8}]",
	  false },
	{ "[" CHANNEL "'stalled':true}]", "[" CHANNEL "'stalled':true,'received_bytes':8}]",
	  false },
};

START_TEST(only_a_whole_interval_without_progress_is_marked)
{
	watch("[]", stalls[_i].before, "[]", stalls[_i].after);
	ck_assert_int_eq(json_is_true(cell("channels", 0, "stuck")), stalls[_i].stuck);
	ck_assert_int_eq(json_integer_value(cell("peers", 0, "stuck_channels")), stalls[_i].stuck);
	ck_assert_int_eq(json_integer_value(cell("peers", 0, "stalled_channels")), 1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, tear_down);
	tcase_add_test(tests, processes_that_the_daemon_has_forgotten_share_a_row);
	tcase_add_test(tests, what_a_channel_that_remains_has_sent_is_not_among_the_ended);
	tcase_add_test(tests,
		       a_channel_that_ends_just_before_it_would_be_listed_is_among_the_ended);
	tcase_add_test(tests, a_value_within_the_node_counts_once);
	tcase_add_test(tests, bytes_that_a_lost_path_sends_again_make_no_spike);
	tcase_add_test(tests, a_daemon_of_the_first_release_still_gives_rates);
	tcase_add_loop_test(tests, only_a_whole_interval_without_progress_is_marked, 0,
			    array_length(stalls));
}
