/* A way to move many separate pages from one process to another, for pages.c to time. */
#ifndef BENCH_PAGES_H
#define BENCH_PAGES_H

#include "bench/harness.h"

#define PAGE_COUNT 2000

/* Connects the two sides. Returns this side's pages, of job->message_bytes each, in a row. */
void *pages_open(const struct job *job);

/* Gives the pages as often as they are asked for, until the other side has finished. */
void pages_serve(const struct job *job);

/* Returns once every page has arrived. */
void pages_fetch(const struct job *job);

void pages_finish(const struct job *job);

#endif
