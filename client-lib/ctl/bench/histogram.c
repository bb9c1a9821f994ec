#include "ctl/bench/histogram.h"

#define STEPS (1U << HISTOGRAM_BITS)
#define MILLION 1000000

static unsigned int bucket_of(int64_t value)
{
	unsigned int shift = 63 - HISTOGRAM_BITS - __builtin_clzll((uint64_t)value | STEPS);

	return shift * STEPS + (unsigned int)(value >> shift);
}

static int64_t bucket_top(unsigned int bucket)
{
	unsigned int shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

	return (int64_t)(((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1);
}

static void widen(struct histogram *histogram, int64_t least, int64_t most)
{
	if (!histogram->samples || least < histogram->least)
		histogram->least = least;
	if (most > histogram->most)
		histogram->most = most;
}

void histogram_add(struct histogram *histogram, int64_t value)
{
	widen(histogram, value, value);
	histogram->counts[bucket_of(value)]++;
	histogram->sum += (double)value;
	histogram->samples++;
}

int64_t histogram_quantile(const struct histogram *histogram, uint32_t per_million)
{
	uint64_t wanted = histogram->samples / MILLION * per_million +
			  (histogram->samples % MILLION * per_million + MILLION - 1) / MILLION;
	uint64_t seen = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS && bucket_top(i) < histogram->most; i++) {
		seen += histogram->counts[i];
		if (seen && seen >= wanted)
			return bucket_top(i);
	}
	return histogram->most;
}

json_t *histogram_buckets(const struct histogram *histogram)
{
	json_t *buckets = json_array();

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (histogram->counts[i] &&
		    json_array_append_new(buckets, json_pack("[II]", (json_int_t)bucket_top(i),
							     (json_int_t)histogram->counts[i]))) {
			json_decref(buckets);
			return NULL;
		}
	}
	return buckets;
}

json_t *histogram_pack(const struct histogram *histogram)
{
	return json_pack("{sIsIsfso}", "least", (json_int_t)histogram->least, "most",
			 (json_int_t)histogram->most, "sum", histogram->sum, "buckets",
			 histogram_buckets(histogram));
}

bool histogram_merge(struct histogram *histogram, json_t *packed)
{
	json_int_t least, most, top, count;
	json_t *buckets;
	double sum;

	if (json_unpack(packed, "{sIsIsFso}", "least", &least, "most", &most, "sum", &sum,
			"buckets", &buckets) ||
	    !json_is_array(buckets) || least < 0 || least > most)
		return false;
	for (size_t i = 0; i < json_array_size(buckets); i++) {
		if (json_unpack(json_array_get(buckets, i), "[II]", &top, &count) || top < 0 ||
		    count < 1)
			return false;
		widen(histogram, least, most);
		histogram->counts[bucket_of(top)] += (uint64_t)count;
		histogram->samples += (uint64_t)count;
	}
	histogram->sum += sum;
	return true;
}
