#include "ctl/bench/summary.h"

#include <math.h>

static const struct {
	const char *name;
	uint32_t per_million;
} quantiles[] = { { "p50_ns", 500000 },
		  { "p90_ns", 900000 },
		  { "p99_ns", 990000 },
		  { "p99_9_ns", 999000 },
		  { "p99_99_ns", 999900 } };

bool summary_add(struct summary *summary, const char *node, json_t *result)
{
	json_int_t operations, unsent, arrived, verified, elapsed_ns;
	json_t *cpu, *latency, *worker;

	if (json_unpack(result, "{sIsIsIsIsIsoso}", "operations", &operations, "unsent", &unsent,
			"arrived", &arrived, "verified", &verified, "elapsed_ns", &elapsed_ns,
			"cpu", &cpu, "latency", &latency) ||
	    !histogram_merge(&summary->latency, latency))
		return false;
	summary->operations += operations;
	summary->unsent += unsent;
	summary->arrived += arrived;
	summary->verified += verified;
	if (elapsed_ns > summary->elapsed_ns)
		summary->elapsed_ns = elapsed_ns;

	if (!summary->workers)
		summary->workers = json_array();
	worker = json_pack("{sssIsI}", "node", node, "operations", operations, "arrived", arrived);
	return !json_array_append_new(summary->workers, worker) && !json_object_update(worker, cpu);
}

json_int_t summary_expected(const struct summary *summary, const struct plan *plan)
{
	return summary->operations * (plan_echoes(plan) ? 2 : 1);
}

/* The highest value of @name among the workers, or null if none has one. */
static json_t *busiest(const struct summary *summary, const char *name)
{
	json_t *most = json_null();

	for (size_t i = 0; i < json_array_size(summary->workers); i++) {
		json_t *value = json_object_get(json_array_get(summary->workers, i), name);

		if (json_is_number(value) && json_number_value(value) >= json_number_value(most))
			most = value;
	}
	return json_incref(most);
}

static int set_latency(json_t *row, const struct histogram *latency, const char *name,
		       int64_t value)
{
	return json_object_set_new(row, name, latency->samples ? json_integer(value) : json_null());
}

static int add_latencies(json_t *row, const struct histogram *latency)
{
	int err = json_object_set_new(row, "samples", json_integer((json_int_t)latency->samples));

	err |= set_latency(row, latency, "min_ns", latency->least);
	err |= set_latency(row, latency, "mean_ns",
			   llround(latency->sum / fmax((double)latency->samples, 1)));
	for (size_t i = 0; i < sizeof(quantiles) / sizeof(*quantiles); i++)
		err |= set_latency(row, latency, quantiles[i].name,
				   histogram_quantile(latency, quantiles[i].per_million));
	return err | set_latency(row, latency, "max_ns", latency->most);
}

json_t *summary_row(const struct summary *summary, const struct plan *plan,
		    const struct round *round)
{
	/* An open loop's last operation finishes before its time is up. */
	double seconds =
		fmax((double)summary->elapsed_ns, fmax((double)round->duration_ns, 1)) / 1e9;
	double offered_per_s = round->rate_per_s * plan_initiator_count(plan);
	json_t *row = json_pack("{sIsisosfsIsIsIsfsf}", "size_bytes", (json_int_t)round->size_bytes,
				"depth", round->depth, "offered_per_s",
				offered_per_s > 0 ? json_real(offered_per_s) : json_null(),
				"seconds", seconds, "operations", summary->operations, "unsent",
				summary->unsent, "verified", summary->verified, "operations_per_s",
				(double)summary->operations / seconds, "bytes_per_s",
				(double)summary->arrived * (double)round->size_bytes / seconds);

	if (add_latencies(row, &summary->latency) ||
	    json_object_set_new(row, "worker_cpu_percent",
				busiest(summary, "worker_cpu_percent")) ||
	    json_object_set_new(row, "daemon_cpu_percent",
				busiest(summary, "daemon_cpu_percent")) ||
	    json_object_set(row, "workers", summary->workers) ||
	    json_object_set_new(row, "histogram", histogram_buckets(&summary->latency))) {
		json_decref(row);
		return NULL;
	}
	return row;
}

void summary_fini(struct summary *summary)
{
	json_decref(summary->workers);
}
