/* The parts of ringpostctl bench that need no daemon. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "ctl/bench/options.h"
#include "ctl/bench/payload.h"
#include "ctl/bench/random.h"
#include "ctl/bench/schedule.h"
#include "ctl/bench/summary.h"
#include "unit/unit.h"

#define SECOND_NS 1000000000LL

static struct histogram *new_histogram(void)
{
	struct histogram *histogram = calloc(1, sizeof(*histogram));

	ck_assert_ptr_nonnull(histogram);
	return histogram;
}

START_TEST(a_quantile_is_never_low_and_at_most_a_bucket_high)
{
	struct histogram *histogram = new_histogram();
	uint64_t random = 1;

	for (int i = 0; i < 630; i++) {
		int64_t value = (int64_t)(random_next(&random) >> (1 + i % 63)), found;

		memset(histogram, 0, sizeof(*histogram));
		histogram_add(histogram, value);
		histogram_add(histogram, INT64_MAX);
		found = histogram_quantile(histogram, 500000);
		ck_assert_int_ge(found, value);
		ck_assert_int_le(found - value, value / 128);
		ck_assert_int_eq(histogram_quantile(histogram, 500001), INT64_MAX);
	}
	free(histogram);
}
END_TEST

START_TEST(the_tail_is_found_by_rank)
{
	struct histogram *histogram = new_histogram();

	for (int i = 0; i < 9999; i++)
		histogram_add(histogram, i < 9990 ? 10 : 20);
	histogram_add(histogram, 1000003);
	ck_assert_int_eq(histogram_quantile(histogram, 999000), 10);
	ck_assert_int_eq(histogram_quantile(histogram, 999900), 20);
	histogram_add(histogram, 1000003);
	ck_assert_int_eq(histogram_quantile(histogram, 999900), 1000003);
	free(histogram);
}
END_TEST

START_TEST(merged_histograms_equal_one_of_all_the_samples)
{
	struct histogram *whole = new_histogram(), *merged = new_histogram();
	uint64_t random = 2;

	for (int i = 0; i < 4; i++) {
		struct histogram *part = new_histogram();
		json_t *packed;

		/* The third is empty, which must not pull the least down to 0. */
		for (int j = 0; j < 100 && i != 2; j++) {
			int64_t value = 5 + (int64_t)(random_next(&random) >> (30 + 8 * i));

			histogram_add(part, value);
			histogram_add(whole, value);
		}
		packed = histogram_pack(part);
		ck_assert(histogram_merge(merged, packed));
		json_decref(packed);
		free(part);
	}
	ck_assert_mem_eq(merged, whole, sizeof(*whole));
	free(merged);
	free(whole);
}
END_TEST

static const char *const bad_buckets[] = { "7", "[7]", "[[-1,1]]", "[[1,0]]", "[[1,1.5]]" };

START_TEST(a_malformed_histogram_is_refused)
{
	struct histogram *histogram = new_histogram();
	json_t *packed = json_pack("{sisisiso}", "least", 1, "most", 1, "sum", 1, "buckets",
				   json_loads(bad_buckets[_i], JSON_DECODE_ANY, NULL));

	ck_assert_ptr_nonnull(packed);
	ck_assert(!histogram_merge(histogram, packed));
	json_decref(packed);
	free(histogram);
}
END_TEST

START_TEST(an_even_schedule_does_not_drift)
{
	struct schedule schedule;

	schedule_init(&schedule, 3e6, false, 1);
	ck_assert_int_eq(schedule.due_ns, 0);
	ck_assert_uint_eq(schedule_left(&schedule, SECOND_NS), 3000000);
	for (int i = 0; i < 2999999; i++)
		schedule_advance(&schedule);
	ck_assert_uint_eq(schedule_left(&schedule, SECOND_NS), 1);
	schedule_advance(&schedule);
	ck_assert_int_eq(schedule.due_ns, SECOND_NS);
	ck_assert_uint_eq(schedule_left(&schedule, SECOND_NS), 0);
}
END_TEST

START_TEST(poisson_gaps_are_exponential)
{
	struct schedule schedule;
	int long_gaps = 0;

	schedule_init(&schedule, 1000, true, 1);
	for (int i = 0; i < 100000; i++) {
		int64_t before_ns = schedule.due_ns;

		schedule_advance(&schedule);
		long_gaps += schedule.due_ns - before_ns > 2000000;
	}
	ck_assert_double_eq_tol((double)schedule.due_ns / 1e9, 100, 1.5);
	ck_assert_double_eq_tol(long_gaps / 1e5, exp(-2), 0.005);
}
END_TEST

START_TEST(any_wrong_byte_is_found)
{
	unsigned char data[28] = { [27] = 0xee };

	payload_fill(data, 27, 42);
	ck_assert_uint_eq(data[27], 0xee);
	ck_assert_uint_eq(payload_check(data, 27, 42), 27);
	ck_assert_uint_eq(payload_check(data, 27, 43), 0);
	ck_assert_uint_eq(payload_check(data + 8, 8, 42), 0);
	for (size_t i = 0; i < 27; i++) {
		data[i] ^= 0x10;
		ck_assert_uint_eq(payload_check(data, 27, 42), i);
		data[i] ^= 0x10;
	}
}
END_TEST

static void add_result(struct summary *summary, int operations, int64_t elapsed_ns,
		       int64_t latency_ns, double cpu_percent)
{
	struct histogram *latency = new_histogram();
	json_t *result;

	for (int i = 0; i < operations; i++)
		histogram_add(latency, latency_ns);
	result = json_pack("{sisisisisIs{sfsn}so}", "operations", operations, "unsent", 1,
			   "arrived", operations, "verified", 0, "elapsed_ns",
			   (json_int_t)elapsed_ns, "cpu", "worker_cpu_percent", cpu_percent,
			   "daemon_cpu_percent", "latency", histogram_pack(latency));
	ck_assert(summary_add(summary, "node", result));
	json_decref(result);
	free(latency);
}

static double figure(const json_t *row, const char *name)
{
	return json_number_value(json_object_get(row, name));
}

START_TEST(a_row_merges_samples_and_takes_the_slowest_workers_time)
{
	const struct plan plan = { .traffic = TRAFFIC_DUPLEX, .ranks = 2 };
	const struct round round = { .size_bytes = 8, .rate_per_s = 30 };
	struct summary summary = { 0 };
	json_t *row;

	add_result(&summary, 95, 2 * SECOND_NS, 10, 75);
	add_result(&summary, 5, SECOND_NS, 110, 25);
	row = summary_row(&summary, &plan, &round);
	ck_assert_double_eq(figure(row, "operations_per_s"), 50);
	ck_assert_double_eq(figure(row, "bytes_per_s"), 400);
	ck_assert_double_eq(figure(row, "offered_per_s"), 60);
	ck_assert_double_eq(figure(row, "unsent"), 2);
	ck_assert_double_eq(figure(row, "mean_ns"), 15);
	ck_assert_double_eq(figure(row, "p90_ns"), 10);
	ck_assert_double_eq(figure(row, "p99_ns"), 110);
	ck_assert_double_eq(figure(row, "worker_cpu_percent"), 75);
	ck_assert(json_is_null(json_object_get(row, "daemon_cpu_percent")));
	json_decref(row);
	summary_fini(&summary);
}
END_TEST

/* Parses @line, and keeps what is printed about it in @complaint. */
static int parse(struct options *options, const char *line, char complaint[512])
{
	static const struct command command = {
		.name = "bench", .operand = "PATTERN", .second_operand = "NODES", BENCH_OPTIONS
	};
	static char words[256];
	struct invocation invocation = { .command = &command };
	char *argv[32], *rest = words;
	FILE *saved = stderr;
	int argc = 0, status;

	snprintf(words, sizeof(words), "bench %s", line);
	while (rest)
		argv[argc++] = strsep(&rest, " ");
	ck_assert_int_eq(command_parse(&invocation, argc, argv), 0);
	stderr = fmemopen(complaint, 512, "w");
	status = options_parse(options, &invocation);
	fclose(stderr);
	stderr = saved;
	return status;
}

START_TEST(options_make_a_sweep)
{
	static const int64_t sizes[] = { 0, 1, 2, 3, 1000, 1024, 2048, 4096, 1 << 30 };
	struct options options;
	char complaint[512];
	struct round round;

	ck_assert_int_eq(parse(&options,
			       "incast a,n[09-10] -o calls -b 0-3,1000,1k-4K,1G -r 2.5k -c 7",
			       complaint),
			 0);
	ck_assert_int_eq(options.plan.traffic, TRAFFIC_INCAST);
	ck_assert_int_eq(options.plan.over, OVER_CALLS);
	ck_assert_int_eq(options.plan.ranks, 3);
	ck_assert_str_eq(json_string_value(json_array_get(options.nodes, 1)), "n09");
	ck_assert_int_eq(options.size_count, array_length(sizes));
	ck_assert_mem_eq(options.sizes, sizes, sizeof(sizes));
	round = options_measurement(&options, 1 << 20);
	ck_assert(round.rate_per_s == 2500 && round.count == 7 && !round.duration_ns);
	ck_assert_int_eq(round.depth, 8);
	round = options_warmup(&options, 1 << 20);
	ck_assert(!round.count && round.duration_ns == SECOND_NS / 2);
	options_fini(&options);
}
END_TEST

START_TEST(one_node_is_paired_with_this_one)
{
	struct options options;
	char complaint[512];

	ck_assert_int_eq(parse(&options, "pingpong b", complaint), 0);
	ck_assert_str_eq(json_string_value(json_array_get(options.nodes, 0)), ".");
	ck_assert_str_eq(json_string_value(json_array_get(options.nodes, 1)), "b");
	ck_assert_int_eq(options_measurement(&options, 64).depth, 1);
	options_fini(&options);
}
END_TEST

static const char *const mistakes[][2] = {
	{ "pong a", "the pattern must be" },
	{ "stream a -o pigeons", "--over must be" },
	{ "stream a,b,c", "in pairs, and 3" },
	{ "incast a[3-1]", "a list like" },
	{ "incast a/port", "a list like" },
	{ "incast a[1-999999999]", "at most 1024 nodes" },
	{ "stream a -b 64,", "the sizes must be" },
	{ "stream a -b 8-4", "the sizes must be" },
	{ "stream a -b 1025M", "the sizes must be" },
	{ "stream a -b 99999999999999999999G", "the sizes must be" },
	{ "stream a -b 4KB", "the sizes must be" },
	{ "stream a -b 0-1G,0-1G,1", "at most 64 sizes" },
	{ "stream a -r 0", "the rate must be" },
	{ "stream a -r nan", "the rate must be" },
	{ "stream a -r 5x", "the rate must be" },
	{ "stream a -d 65537", "--depth must be at most 65536" },
	{ "stream a -d 5 -b 1G", "at most 4G" },
	{ "stream a -t 0", "at least 0.001" },
	{ "stream a -t 1 -c 1", "--time or --count" },
	{ "stream a --csv --json", "--csv or --json" },
	{ "stream a --poisson", "needs --rate" },
	{ "stream a --corrupt 1", "needs --verify" },
	{ "stream a --verify --corrupt 2 -c 1", "--corrupt is beyond" },
};

START_TEST(a_mistake_is_explained)
{
	struct options options;
	char complaint[512] = "";

	ck_assert_int_eq(parse(&options, mistakes[_i][0], complaint), EXIT_USAGE);
	ck_assert_msg(strstr(complaint, mistakes[_i][1]), "%s: %s", mistakes[_i][0], complaint);
	options_fini(&options);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_quantile_is_never_low_and_at_most_a_bucket_high);
	tcase_add_test(tests, the_tail_is_found_by_rank);
	tcase_add_test(tests, merged_histograms_equal_one_of_all_the_samples);
	tcase_add_loop_test(tests, a_malformed_histogram_is_refused, 0, array_length(bad_buckets));
	tcase_add_test(tests, an_even_schedule_does_not_drift);
	tcase_add_test(tests, poisson_gaps_are_exponential);
	tcase_add_test(tests, any_wrong_byte_is_found);
	tcase_add_test(tests, a_row_merges_samples_and_takes_the_slowest_workers_time);
	tcase_add_test(tests, options_make_a_sweep);
	tcase_add_test(tests, one_node_is_paired_with_this_one);
	tcase_add_loop_test(tests, a_mistake_is_explained, 0, array_length(mistakes));
}
