/* Shows the daemon's JSON to people, as tables and as labelled lines. */
#ifndef CTL_VIEW_H
#define CTL_VIEW_H

#include <jansson.h>

#include "ctl/command.h"

#define VIEW_CELL_BYTES 512

/* The view of one field. Lists of them end with a NULL title. */
struct column {
	const char *title;
	const char *field; /* "name" or "object.name"; NULL gives @format the whole row */
	/* Fills VIEW_CELL_BYTES at most. It is not called for null, which is shown as "-". */
	void (*format)(const json_t *value, char *cell);
};

void view_text(const json_t *value, char *cell); /* also numbers, truth values and lists */
void view_bytes(const json_t *value, char *cell);
void view_user(const json_t *value, char *cell);
void view_nanoseconds(const json_t *value, char *cell);
void view_reader(const json_t *reader, char *cell); /* a channel's "slow_reader" */

void format_bytes(double bytes, char *text, size_t size);

void view_table(const struct column *columns, const json_t *rows);
/* One line for each column, but for those that are null. */
void view_details(const struct column *columns, const json_t *row);

/*
 * Prints @answer, as JSON if that was asked for and otherwise through @view, and frees it.
 * Returns the exit status, which is a failure for NULL.
 */
int view_answer(const struct invocation *invocation, json_t *answer,
		void (*view)(const struct column *columns, const json_t *answer),
		const struct column *columns);

#endif
