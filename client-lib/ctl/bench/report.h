/* Prints the rows of a run (summary.h) as a table, as CSV or as JSON. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "ctl/bench/options.h"

/* @rows is not empty. Returns the exit status. */
int report_print(const struct options *options, json_t *rows);

/* Exactly, in the largest unit that divides it: "64", "4K", "1000". */
void format_size(int64_t bytes, char *text, size_t size);

#endif
