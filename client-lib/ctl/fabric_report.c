#include "ctl/fabric_report.h"

#include <string.h>

#include "base/util.h"

#define TITLE_WIDTH 21
#define CELL_WIDTH 7

const struct fabric_row fabric_rows[FABRIC_ROWS] = {
	[RP_SEND_RC] = { "send_rc", "SEND on RC" },
	[RP_SEND_UD] = { "send_ud", "SEND on UD" },
	[RP_WRITE_POLL] = { "write_poll", "WRITE, polled" },
	[RP_TWO_WRITES] = { "two_writes", "Two WRITEs, polled" },
	[RP_WRITE_IMMEDIATE] = { "write_immediate", "WRITE with immediate" },
	[RP_WRITE_SEND] = { "write_send", "WRITE + SEND" },
	[RP_READ_COMPLETION] = { "read_completion", "READ, completion" },
	[RP_READ_POLL] = { "read_poll", "READ, polled" },
	[RP_PRIMITIVES] = { "ringpost", "Ringpost, app to app" },
};

static size_t size_count(const json_t *report)
{
	return json_array_size(json_object_get(report, "results")) / FABRIC_ROWS;
}

static const json_t *result_at(const json_t *report, size_t row, size_t column)
{
	return json_array_get(json_object_get(report, "results"), column * FABRIC_ROWS + row);
}

static long long number(const json_t *object, const char *field)
{
	return json_integer_value(json_object_get(object, field));
}

static const char *text(const json_t *object, const char *field)
{
	const char *value = json_string_value(json_object_get(object, field));

	return value ? value : "";
}

long long fabric_total(const json_t *report, size_t row, const char *field)
{
	long long total = 0;

	for (size_t i = 0; i < size_count(report); i++)
		total += number(result_at(report, row, i), field);
	return total;
}

static void print_row(const json_t *report, size_t row)
{
	printf("%-*s", TITLE_WIDTH, fabric_rows[row].title);
	for (size_t i = 0; i < size_count(report); i++) {
		const json_t *result = result_at(report, row, i);
		double median_us = (double)number(result, "p50_ns") / NS_PER_US;

		if (*text(result, "lack"))
			printf(" %*s", CELL_WIDTH - 1, "-");
		else
			printf(" %*.*f", CELL_WIDTH - 1, (median_us < 10) + (median_us < 100),
			       median_us);
	}
	putchar('\n');
}

/* The first is preceded by an empty line. */
static void begin_note(size_t row, bool *any)
{
	printf("%s%s: ", *any ? "" : "\n", fabric_rows[row].title);
	*any = true;
}

static void print_notes(const json_t *report, size_t row, bool *any)
{
	const char *last_printed = "";

	for (size_t i = 0; i < size_count(report); i++) {
		const char *lack = text(result_at(report, row, i), "lack");

		if (*lack && strcmp(lack, last_printed) != 0) {
			begin_note(row, any);
			printf("%s.\n", lack);
			last_printed = lack;
		}
	}
	if (fabric_total(report, row, "late")) {
		begin_note(row, any);
		printf("%lld payloads were not yet whole when polling first saw them.\n",
		       fabric_total(report, row, "late"));
	}
}

void fabric_view_table(const struct column *columns, const json_t *report)
{
	bool any = false;

	(void)columns;
	printf("To %s through %s: %s, MTU %lld, %lld bytes inline\n", text(report, "node"),
	       text(report, "device"), text(report, "transport"), number(report, "mtu_bytes"),
	       number(report, "inline_bytes"));
	printf("Median round trips in microseconds\n\n%-*s", TITLE_WIDTH, "BYTES");
	for (size_t i = 0; i < size_count(report); i++)
		printf("%*lld", CELL_WIDTH, number(result_at(report, 0, i), "bytes"));
	putchar('\n');
	for (size_t row = 0; row < FABRIC_ROWS; row++)
		print_row(report, row);
	for (size_t row = 0; row < FABRIC_ROWS; row++)
		print_notes(report, row, &any);
}

void fabric_view_csv(const struct column *columns, const json_t *report)
{
	static const char *const figures[] = { "rounds",  "min_ns", "p50_ns", "p99_ns",
					       "mean_ns", "late",   "wrong" };
	const json_t *result;
	size_t index;

	(void)columns;
	printf("primitive,bytes,");
	for (size_t i = 0; i < array_length(figures); i++)
		printf("%s,", figures[i]);
	puts("lack");
	json_array_foreach(json_object_get(report, "results"), index, result) {
		const char *lack = text(result, "lack");

		printf("%s,%lld,", text(result, "primitive"), number(result, "bytes"));
		for (size_t i = 0; i < array_length(figures); i++) {
			if (!*lack)
				printf("%lld", number(result, figures[i]));
			putchar(',');
		}
		if (*lack)
			printf("\"%s\"", lack);
		putchar('\n');
	}
}
