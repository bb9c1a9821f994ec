/* Counts values in buckets whose width grows with the value, so that histograms merge exactly. */
#ifndef BENCH_HISTOGRAM_H
#define BENCH_HISTOGRAM_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* 128 buckets for each doubling: none is wider than 0.8% of its values. */
#define HISTOGRAM_BITS 7
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_BITS) << HISTOGRAM_BITS)

/* All zeros is an empty one. */
struct histogram {
	uint64_t samples;
	int64_t least, most;
	double sum;
	uint64_t counts[HISTOGRAM_BUCKETS];
};

/* @value is not negative. */
void histogram_add(struct histogram *histogram, int64_t value);

/* The value that @per_million of the samples do not exceed, rounded up within its bucket. */
int64_t histogram_quantile(const struct histogram *histogram, uint32_t per_million);

/* The buckets in use, in order, each as [its highest value, its count]. */
json_t *histogram_buckets(const struct histogram *histogram);

json_t *histogram_pack(const struct histogram *histogram);
/* Adds what histogram_pack() made. Returns false for anything else, part of which may be added. */
bool histogram_merge(struct histogram *histogram, json_t *packed);

#endif
