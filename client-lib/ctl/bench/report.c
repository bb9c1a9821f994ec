#include "ctl/bench/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ctl/view.h"

#define DIGITS 9

void format_size(int64_t bytes, char *text, size_t size)
{
	static const char *const units[] = { "", "K", "M", "G" };
	int unit = 0;

	for (; unit < 3 && bytes && bytes % 1024 == 0; unit++)
		bytes /= 1024;
	snprintf(text, size, "%" PRId64 "%s", bytes, units[unit]);
}

static void view_size(const json_t *value, char *cell)
{
	format_size(json_integer_value(value), cell, VIEW_CELL_BYTES);
}

/* With three digits or more. */
static void format_figure(double figure, char *cell)
{
	snprintf(cell, VIEW_CELL_BYTES, "%.*f", (figure < 100) + (figure < 10), figure);
}

static void view_rate(const json_t *value, char *cell)
{
	format_figure(json_number_value(value), cell);
}

static void view_millions(const json_t *value, char *cell)
{
	format_figure(json_number_value(value) / 1e6, cell);
}

static void view_microseconds(const json_t *value, char *cell)
{
	format_figure(json_number_value(value) / 1e3, cell);
}

static void view_percent(const json_t *value, char *cell)
{
	snprintf(cell, VIEW_CELL_BYTES, "%.0f%%", json_number_value(value));
}

static const struct column columns[] = {
	{ "SIZE", "size_bytes", view_size },
	{ "DEPTH", "depth", view_text },
	{ "OPS/S", "operations_per_s", view_rate },
	{ "MB/S", "bytes_per_s", view_millions },
	{ "P50", "p50_ns", view_microseconds },
	{ "P90", "p90_ns", view_microseconds },
	{ "P99", "p99_ns", view_microseconds },
	{ "P99.9", "p99_9_ns", view_microseconds },
	{ "P99.99", "p99_99_ns", view_microseconds },
	{ "MAX", "max_ns", view_microseconds },
	{ "SAMPLES", "samples", view_text },
	{ "WORKER", "worker_cpu_percent", view_percent },
	{ "DAEMON", "daemon_cpu_percent", view_percent },
	{ 0 },
};

static json_int_t total(json_t *rows, const char *name)
{
	json_int_t sum = 0;

	for (size_t i = 0; i < json_array_size(rows); i++)
		sum += json_integer_value(json_object_get(json_array_get(rows, i), name));
	return sum;
}

static void print_table(const struct options *options, json_t *rows)
{
	const struct plan *plan = &options->plan;

	printf("%s over %s, %d workers, ", traffic_names[plan->traffic], over_names[plan->over],
	       plan->ranks);
	if (options->rate_per_s > 0)
		printf("open loop at %.10g a second in all",
		       options->rate_per_s * plan_initiator_count(plan));
	else
		printf("closed loop");
	printf("; round trips in microseconds\n");
	view_table(columns, rows);
	if (plan->verify)
		printf("%" JSON_INTEGER_FORMAT " payloads were verified.\n",
		       total(rows, "verified"));
	if (total(rows, "unsent"))
		printf("The rate was too high: %" JSON_INTEGER_FORMAT
		       " operations were due but never started.\n",
		       total(rows, "unsent"));
}

/* The fields of @row that are not lists: their names, or their values. */
static void print_csv_fields(json_t *row, bool names)
{
	const char *name;
	json_t *value;

	json_object_foreach(row, name, value) {
		if (json_is_array(value))
			continue;
		printf(",%s", names ? name : "");
		if (!names && !json_is_null(value))
			json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(DIGITS));
	}
	putchar('\n');
}

static void print_csv(const struct plan *plan, json_t *rows)
{
	printf("pattern,over,worker_count");
	print_csv_fields(json_array_get(rows, 0), true);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		printf("%s,%s,%d", traffic_names[plan->traffic], over_names[plan->over],
		       plan->ranks);
		print_csv_fields(json_array_get(rows, i), false);
	}
}

static int print_json(const struct options *options, json_t *rows)
{
	const struct plan *plan = &options->plan;
	json_t *report =
		json_pack("{sssssisssbsbsIsO}", "pattern", traffic_names[plan->traffic], "over",
			  over_names[plan->over], "worker_count", plan->ranks, "loop",
			  options->rate_per_s > 0 ? "open" : "closed", "poisson", plan->poisson,
			  "verify", plan->verify, "seed", (json_int_t)plan->seed, "results", rows);

	if (!report)
		return fail("out of memory");
	json_dumpf(report, stdout,
		   JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(DIGITS));
	putchar('\n');
	json_decref(report);
	return EXIT_SUCCESS;
}

int report_print(const struct options *options, json_t *rows)
{
	if (options->format == FORMAT_JSON)
		return print_json(options, rows);
	if (options->format == FORMAT_CSV)
		print_csv(&options->plan, rows);
	else
		print_table(options, rows);
	return EXIT_SUCCESS;
}
