#include "ctl/bench/plan.h"

const char *const traffic_names[TRAFFIC_COUNT] = { "pingpong", "stream",   "duplex",
						   "incast",   "alltoall", "random" };
const char *const over_names[OVER_COUNT] = { "channels", "calls", "fetches" };

bool plan_is_paired(const struct plan *plan)
{
	return plan->traffic == TRAFFIC_PINGPONG || plan->traffic == TRAFFIC_STREAM ||
	       plan->traffic == TRAFFIC_DUPLEX;
}

bool plan_echoes(const struct plan *plan)
{
	return plan->traffic == TRAFFIC_PINGPONG && plan->over != OVER_FETCHES;
}

bool plan_has_target(const struct plan *plan, int rank, int target)
{
	bool pulls = plan->over == OVER_FETCHES;

	if (rank == target || (plan_is_paired(plan) && rank / 2 != target / 2))
		return false;
	switch (plan->traffic) {
	case TRAFFIC_PINGPONG:
		return rank < target;
	case TRAFFIC_STREAM:
		return pulls ? target < rank : rank < target;
	case TRAFFIC_INCAST:
		return (pulls ? rank : target) == 0;
	default:
		return true;
	}
}

int plan_target_count(const struct plan *plan, int rank)
{
	int count = 0;

	for (int target = 0; target < plan->ranks; target++)
		count += plan_has_target(plan, rank, target);
	return count;
}

int plan_initiator_count(const struct plan *plan)
{
	int count = 0;

	for (int rank = 0; rank < plan->ranks; rank++)
		count += plan_target_count(plan, rank) > 0;
	return count;
}

json_t *plan_pack(const struct plan *plan)
{
	return json_pack("{sisisisbsbsI}", "traffic", plan->traffic, "over", plan->over, "ranks",
			 plan->ranks, "verify", plan->verify, "poisson", plan->poisson, "seed",
			 (json_int_t)plan->seed);
}

bool plan_unpack(struct plan *plan, json_t *packed)
{
	int traffic, over, ranks, verify, poisson;
	json_int_t seed;

	if (json_unpack(packed, "{sisisisbsbsI}", "traffic", &traffic, "over", &over, "ranks",
			&ranks, "verify", &verify, "poisson", &poisson, "seed", &seed) ||
	    traffic < 0 || traffic >= TRAFFIC_COUNT || over < 0 || over >= OVER_COUNT ||
	    ranks < 2 || ranks > RANKS_MAX)
		return false;
	*plan = (struct plan){ traffic, over, ranks, verify, poisson, (uint64_t)seed };
	return true;
}

json_t *round_pack(const struct round *round)
{
	return json_pack("{sIsisIsIsfsIsb}", "size_bytes", (json_int_t)round->size_bytes, "depth",
			 round->depth, "duration_ns", (json_int_t)round->duration_ns, "count",
			 (json_int_t)round->count, "rate_per_s", round->rate_per_s, "corrupt",
			 (json_int_t)round->corrupt, "greeting", round->greeting);
}

bool round_unpack(struct round *round, json_t *packed)
{
	json_int_t size_bytes, duration_ns, count, corrupt;
	int depth, greeting;
	double rate;

	if (json_unpack(packed, "{sIsisIsIsFsIsb}", "size_bytes", &size_bytes, "depth", &depth,
			"duration_ns", &duration_ns, "count", &count, "rate_per_s", &rate,
			"corrupt", &corrupt, "greeting", &greeting) ||
	    size_bytes < 0 || size_bytes > SIZE_MAX_BYTES || depth < 1 || depth > DEPTH_MAX ||
	    duration_ns < 0 || duration_ns > DURATION_MAX_S * 1000000000LL || count < 0 ||
	    corrupt < 0 || (rate != 0 && (rate < RATE_MIN_PER_S || rate > RATE_MAX_PER_S)))
		return false;
	*round = (struct round){ size_bytes, depth, duration_ns, count, rate, corrupt, greeting };
	return true;
}
