#include "ctl/bench/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "internal/hostlist.h"

#define NS_PER_MS 1000000LL
#define FLIGHT_DEFAULT_BYTES (8 << 20)
#define FLIGHT_MAX_BYTES (4LL << 30)

static int index_of(const char *name, const char *const *names, int count)
{
	while (count-- && strcmp(name, names[count]) != 0)
		;
	return count;
}

static int parse_names(struct options *options, const struct invocation *invocation)
{
	const char *pattern = invocation->operand, *over_name = command_option(invocation, "over");
	int traffic = index_of(pattern, traffic_names, TRAFFIC_COUNT);
	int over = over_name ? index_of(over_name, over_names, OVER_COUNT) : OVER_CHANNELS;

	if (traffic < 0)
		return fail_usage(
			invocation->command,
			"the pattern must be pingpong, stream, duplex, incast, alltoall or random, not \"%s\"",
			pattern);
	if (over < 0)
		return fail_usage(invocation->command,
				  "--over must be channels, calls or fetches, not \"%s\"",
				  over_name);
	options->plan.traffic = traffic;
	options->plan.over = over;
	return 0;
}

static int add_node(void *nodes, const char *name)
{
	if (json_array_size(nodes) == RANKS_MAX)
		return -E2BIG;
	return strpbrk(name, "@/") || json_array_append_new(nodes, json_string(name)) ? -EINVAL : 0;
}

static int parse_nodes(struct options *options, const struct invocation *invocation)
{
	int err;

	options->nodes = json_array();
	err = hostlist_expand(invocation->second_operand, add_node, options->nodes);
	if (err == -E2BIG)
		return fail_usage(invocation->command, "give at most %d nodes", RANKS_MAX);
	if (err)
		return fail_usage(invocation->command,
				  "the nodes must be a list like \"a,gpu[01-16,20]\", not \"%s\"",
				  invocation->second_operand);
	if (json_array_size(options->nodes) == 1)
		json_array_insert_new(options->nodes, 0, json_string(OWN_NODE));
	options->plan.ranks = (int)json_array_size(options->nodes);
	if (plan_is_paired(&options->plan) && options->plan.ranks % 2)
		return fail_usage(invocation->command, "%s takes nodes in pairs, and %d were given",
				  invocation->operand, options->plan.ranks);
	return 0;
}

/* Moves @text past a size like "4K". Returns -1 if there is none, or it is too large. */
static int64_t read_size(const char **text)
{
	static const char units[] = "KMG";
	const char *unit;
	long long value;
	int shift = 0;
	char *end;

	if (!isdigit((unsigned char)**text))
		return -1;
	value = strtoll(*text, &end, 10);
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit)
		shift = 10 * (int)(unit - units + 1);
	*text = unit ? end + 1 : end;
	return value <= SIZE_MAX_BYTES >> shift ? value << shift : -1;
}

/* Doubles from @size, and ends with @last itself. */
static bool add_sizes(struct options *options, int64_t size, int64_t last)
{
	for (; options->size_count < SIZES_MAX; size = size ? 2 * size : 1) {
		options->sizes[options->size_count++] = size < last ? size : last;
		if (size >= last)
			return true;
	}
	return false;
}

static int parse_sizes(struct options *options, const struct invocation *invocation)
{
	const char *list = command_option(invocation, "sizes");
	const char *text = list ? list : "64";

	do {
		int64_t first = read_size(&text), last = first;

		if (*text == '-') {
			text++;
			last = read_size(&text);
		}
		if (first < 0 || last < first || (*text && *text != ','))
			return fail_usage(
				invocation->command,
				"the sizes must be from 0 to 1G, in a list like \"64,1K-1M\", not \"%s\"",
				list);
		if (!add_sizes(options, first, last))
			return fail_usage(invocation->command, "give at most %d sizes", SIZES_MAX);
	} while (*text++);
	return 0;
}

static int parse_rate(struct options *options, const struct invocation *invocation)
{
	const char *text = command_option(invocation, "rate");
	double rate;
	char *end;

	if (!text)
		return 0;
	rate = strtod(text, &end);
	if (*end == 'k' || *end == 'K' || *end == 'M')
		rate *= *end++ == 'M' ? 1e6 : 1e3;
	if (*end || !(rate >= RATE_MIN_PER_S && rate <= RATE_MAX_PER_S))
		return fail_usage(
			invocation->command,
			"the rate must be from 0.01 to 1000M a second, like 500 or 20k, not \"%s\"",
			text);
	options->rate_per_s = rate;
	return 0;
}

static int parse_count(const struct invocation *invocation, const char *name, uint64_t most,
		       uint64_t *count)
{
	char what[32];

	snprintf(what, sizeof(what), "--%s", name);
	if (command_count(invocation, what, command_option(invocation, name), count))
		return EXIT_USAGE;
	if (*count > most)
		return fail_usage(invocation->command, "%s must be at most %llu", what,
				  (unsigned long long)most);
	return 0;
}

static int parse_numbers(struct options *options, const struct invocation *invocation)
{
	return parse_count(invocation, "depth", DEPTH_MAX, &options->depth) ||
	       parse_count(invocation, "count", INT64_MAX, &options->count) ||
	       parse_count(invocation, "corrupt", INT64_MAX, &options->corrupt) ||
	       parse_count(invocation, "seed", INT64_MAX, &options->plan.seed) ||
	       command_seconds(invocation, "--time", command_option(invocation, "time"),
			       DURATION_MAX_S, &options->time_ms) ||
	       command_seconds(invocation, "--warmup", command_option(invocation, "warmup"),
			       DURATION_MAX_S, &options->warmup_ms) ||
	       command_seconds(invocation, "--wait", command_option(invocation, "wait"),
			       DURATION_MAX_S, &options->wait_ms);
}

/* What is wrong with the options taken together, or NULL. */
static const char *find_conflict(const struct options *options, const struct invocation *invocation)
{
	if (!options->time_ms)
		return "--time must be at least 0.001 seconds";
	if (options->count && command_option(invocation, "time"))
		return "give --time or --count, not both";
	if (command_option(invocation, "csv") && command_option(invocation, "json"))
		return "give --csv or --json, not both";
	if (options->plan.poisson && options->rate_per_s == 0)
		return "--poisson needs --rate";
	if (options->corrupt && !options->plan.verify)
		return "--corrupt needs --verify";
	if (options->count && options->corrupt > options->count)
		return "--corrupt is beyond --count";
	for (int i = 0; i < options->size_count; i++)
		if ((int64_t)options->depth * options->sizes[i] > FLIGHT_MAX_BYTES)
			return "--depth times the size must be at most 4G";
	return NULL;
}

int options_parse(struct options *options, const struct invocation *invocation)
{
	const char *port = command_option(invocation, "port"), *conflict;

	*options = (struct options){
		.plan = { .verify = command_option(invocation, "verify"),
			  .poisson = command_option(invocation, "poisson"),
			  .seed = 1 },
		.time_ms = 2000,
		.warmup_ms = 500,
		.wait_ms = 3000,
		.socket = invocation->socket,
		.port = port ? port : WORKER_PORT,
		.progress = command_option(invocation, "progress"),
	};
	if (command_option(invocation, "csv"))
		options->format = FORMAT_CSV;
	if (command_option(invocation, "json"))
		options->format = FORMAT_JSON;
	if (parse_names(options, invocation) || parse_nodes(options, invocation) ||
	    parse_sizes(options, invocation) || parse_rate(options, invocation) ||
	    parse_numbers(options, invocation))
		return EXIT_USAGE;
	conflict = find_conflict(options, invocation);
	return conflict ? fail_usage(invocation->command, "%s", conflict) : 0;
}

void options_fini(struct options *options)
{
	json_decref(options->nodes);
}

static int default_depth(const struct options *options, int64_t size_bytes)
{
	static const int deepest[OVER_COUNT] = { 16384, 1024, 16 };
	int64_t depth = FLIGHT_DEFAULT_BYTES / (size_bytes ? size_bytes : 1);

	if (options->plan.traffic == TRAFFIC_PINGPONG && options->rate_per_s == 0)
		return 1;
	if (depth > deepest[options->plan.over])
		return deepest[options->plan.over];
	return depth < 2 ? 2 : (int)depth;
}

struct round options_measurement(const struct options *options, int64_t size_bytes)
{
	return (struct round){
		.size_bytes = size_bytes,
		.depth = options->depth ? (int)options->depth : default_depth(options, size_bytes),
		.duration_ns = options->count ? 0 : options->time_ms * NS_PER_MS,
		.count = (int64_t)options->count,
		.rate_per_s = options->rate_per_s,
		.corrupt = (int64_t)options->corrupt,
	};
}

struct round options_warmup(const struct options *options, int64_t size_bytes)
{
	struct round round = options_measurement(options, size_bytes);

	round.duration_ns = options->warmup_ms * NS_PER_MS;
	round.count = 0;
	round.corrupt = 0;
	return round;
}
