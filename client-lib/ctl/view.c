#include "ctl/view.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#define COLUMNS_MAX 24

static void append(char *cell, const json_t *value)
{
	size_t used = strlen(cell);
	const char *joint = used ? "," : "";

	if (json_is_string(value))
		snprintf(cell + used, VIEW_CELL_BYTES - used, "%s%s", joint,
			 json_string_value(value));
	else if (json_is_boolean(value))
		snprintf(cell + used, VIEW_CELL_BYTES - used, "%s%s", joint,
			 json_is_true(value) ? "yes" : "no");
	else
		snprintf(cell + used, VIEW_CELL_BYTES - used, "%s%" JSON_INTEGER_FORMAT, joint,
			 json_integer_value(value));
}

void view_text(const json_t *value, char *cell)
{
	*cell = '\0';
	if (!json_is_array(value))
		append(cell, value);
	for (size_t i = 0; i < json_array_size(value); i++)
		append(cell, json_array_get(value, i));
}

void format_bytes(double bytes, char *text, size_t size)
{
	const char *unit = "BKMGTPE";

	for (; bytes >= 1024 && unit[1]; unit++)
		bytes /= 1024;
	snprintf(text, size, "%.*f%c", *unit != 'B' && bytes < 100, bytes, *unit);
}

void view_bytes(const json_t *value, char *cell)
{
	format_bytes(json_number_value(value), cell, VIEW_CELL_BYTES);
}

/* A look-up may read the whole user database, or ask a server, so each is made once. */
void view_user(const json_t *value, char *cell)
{
	static json_t *names;
	const struct passwd *user;
	const char *known;
	char uid[VIEW_CELL_BYTES];

	view_text(value, uid);
	if (!names)
		names = json_object();
	known = json_string_value(json_object_get(names, uid));
	if (known) {
		snprintf(cell, VIEW_CELL_BYTES, "%s", known);
		return;
	}
	user = getpwuid((uid_t)json_integer_value(value));
	snprintf(cell, VIEW_CELL_BYTES, "%s", user ? user->pw_name : uid);
	json_object_set_new(names, uid, json_string_nocheck(cell));
}

void view_nanoseconds(const json_t *value, char *cell)
{
	snprintf(cell, VIEW_CELL_BYTES, "%.3f ms", json_number_value(value) / 1e6);
}

void view_reader(const json_t *reader, char *cell)
{
	const json_t *pid = json_object_get(reader, "pid");
	char user[VIEW_CELL_BYTES], node[VIEW_CELL_BYTES], process[32] = "";

	view_user(json_object_get(reader, "uid"), user);
	view_text(json_object_get(reader, "node"), node);
	if (json_is_integer(pid))
		snprintf(process, sizeof(process), " pid %lld", json_integer_value(pid));
	snprintf(cell, VIEW_CELL_BYTES, "%.128s@%.255s%s", user, node, process);
}

static const json_t *field_of(const json_t *row, const char *field)
{
	const char *dot = field ? strchr(field, '.') : NULL;
	char outer[64];

	if (!dot)
		return field ? json_object_get(row, field) : row;
	snprintf(outer, sizeof(outer), "%.*s", (int)(dot - field), field);
	return json_object_get(json_object_get(row, outer), dot + 1);
}

/* The title for a NULL @row. Returns false if the cell is blank. */
static bool fill_cell(const struct column *column, const json_t *row, char *cell)
{
	const json_t *value = row ? field_of(row, column->field) : NULL;

	snprintf(cell, VIEW_CELL_BYTES, "%s", row ? "" : column->title);
	if (value && !json_is_null(value))
		column->format(value, cell);
	make_plain(cell);
	return *cell;
}

/* Widens @widths to fit the row, or prints it in them. */
static void measure_or_print_row(const struct column *columns, const json_t *row, int *widths,
				 bool print)
{
	char cell[VIEW_CELL_BYTES];

	for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
		const char *text = fill_cell(&columns[i], row, cell) ? cell : "-";

		if ((int)strlen(text) > widths[i])
			widths[i] = (int)strlen(text);
		if (print && columns[i + 1].title)
			printf("%-*s  ", widths[i], text);
		else if (print)
			puts(text);
	}
}

void view_table(const struct column *columns, const json_t *rows)
{
	int widths[COLUMNS_MAX] = { 0 };

	for (int print = 0; print <= 1; print++) {
		measure_or_print_row(columns, NULL, widths, print);
		for (size_t i = 0; i < json_array_size(rows); i++)
			measure_or_print_row(columns, json_array_get(rows, i), widths, print);
	}
}

void view_details(const struct column *columns, const json_t *row)
{
	char cell[VIEW_CELL_BYTES];
	int width = 0;

	for (const struct column *column = columns; column->title; column++)
		if ((int)strlen(column->title) > width)
			width = (int)strlen(column->title);
	for (const struct column *column = columns; column->title; column++)
		if (fill_cell(column, row, cell))
			printf("%-*s  %s\n", width, column->title, cell);
}

int view_answer(const struct invocation *invocation, json_t *answer,
		void (*view)(const struct column *columns, const json_t *answer),
		const struct column *columns)
{
	if (!answer)
		return EXIT_FAILURE;
	if (command_option(invocation, "json")) {
		json_dumpf(answer, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
		putchar('\n');
	} else {
		view(columns, answer);
	}
	json_decref(answer);
	return EXIT_SUCCESS;
}
