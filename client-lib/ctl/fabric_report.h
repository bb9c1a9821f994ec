/* Shows the results of "bench fabric". They come size by size, each with all its rows in order. */
#ifndef CTL_FABRIC_REPORT_H
#define CTL_FABRIC_REPORT_H

#include "ctl/view.h"
#include "internal/fabric.h"

/* The primitives, and then Ringpost itself. */
#define FABRIC_ROWS (RP_PRIMITIVES + 1U)

struct fabric_row {
	const char *name, *title; /* for programs, and for people */
};

extern const struct fabric_row fabric_rows[FABRIC_ROWS];

/* Views for view_answer(), which need no columns. */
void fabric_view_table(const struct column *columns, const json_t *report);
void fabric_view_csv(const struct column *columns, const json_t *report);

/* The sum of @field over the results of @row. */
long long fabric_total(const json_t *report, size_t row, const char *field);

#endif
