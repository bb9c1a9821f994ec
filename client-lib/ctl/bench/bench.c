/* ringpostctl bench PATTERN NODES: directs the workers through a sweep, and reports. */
#include <stdlib.h>

#include "ctl/bench/director.h"
#include "ctl/bench/report.h"
#include "ctl/bench/summary.h"

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
	(void)number;
	interrupted = 1;
}

/* The first signal ends the run with the sizes that are done, and a second ends the process. */
static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static int summarize(const struct director *director, const struct round *round,
		     struct summary *summary, json_t *rows)
{
	const struct plan *plan = &director->options->plan;

	for (int i = 0; i < director->count; i++)
		if (!summary_add(summary, director->workers[i].info.node,
				 director->workers[i].answer))
			return fail("the results from node %s make no sense",
				    director->workers[i].info.node);
	if (summary->arrived != summary_expected(summary, plan))
		return fail("%" JSON_INTEGER_FORMAT " payloads were sent, but %" JSON_INTEGER_FORMAT
			    " arrived",
			    summary_expected(summary, plan), summary->arrived);
	if (json_array_append_new(rows, summary_row(summary, plan, round)))
		return fail("out of memory");
	return 0;
}

static int run_round(struct director *director, const struct round *round, int index,
		     const char *activity)
{
	const struct options *options = director->options;
	char size[24];

	format_size(round->size_bytes, size, sizeof(size));
	ticker_begin(director->ticker, round, plan_initiator_count(&options->plan),
		     "size %s (%d of %d), %s", size, index + 1, options->size_count, activity);
	return director_run_round(director, round);
}

static int measure(struct director *director, int index, json_t *rows)
{
	const struct options *options = director->options;
	struct round warmup = options_warmup(options, options->sizes[index]);
	struct round round = options_measurement(options, options->sizes[index]);
	struct summary summary = { 0 };
	int status;

	if ((warmup.duration_ns && run_round(director, &warmup, index, "warming up")) ||
	    run_round(director, &round, index, "measuring"))
		return EXIT_FAILURE;
	ticker_clear(director->ticker);
	status = summarize(director, &round, &summary, rows);
	summary_fini(&summary);
	return status;
}

static int measure_all_sizes(const struct options *options, json_t *rows)
{
	const struct round greeting = { .size_bytes = 1, .depth = 16, .greeting = true };
	struct ticker ticker;
	struct director director = { .options = options,
				     .ticker = &ticker,
				     .interrupted = &interrupted };
	int status;

	ticker_init(&ticker, options->progress);
	status = director_connect(&director);
	if (!status) {
		ticker_begin(&ticker, NULL, 0, "connecting the workers");
		status = director_run_round(&director, &greeting);
	}
	for (int i = 0; !status && i < options->size_count; i++)
		status = measure(&director, i, rows);
	director_fini(&director);
	return status;
}

static int run_bench(const struct invocation *invocation)
{
	struct options options;
	int status = options_parse(&options, invocation);
	json_t *rows = json_array();

	if (!status) {
		catch_signals();
		status = measure_all_sizes(&options, rows);
	}
	if (json_array_size(rows) && report_print(&options, rows))
		status = EXIT_FAILURE;
	json_decref(rows);
	options_fini(&options);
	return status;
}

const struct command command_bench = {
	.name = "bench",
	.operand = "PATTERN",
	.second_operand = "NODES",
	.summary = "Measure rates and latencies between nodes",
	.details =
		"NODES is a list like \"a,gpu[01-16]\". Each needs \"ringpostctl bench serve\", run by\n"
		"this user, but for \".\", which is this process. One node alone means \".,NODE\".\n"
		"\n"
		"Patterns:\n"
		"  pingpong  in pairs, the first sends and the second sends it back\n"
		"  stream    in pairs, from the first to the second\n"
		"  duplex    in pairs, both ways at once\n"
		"  incast    from all the others to the first\n"
		"  alltoall  from each to all the others, in turn\n"
		"  random    from each to any other, at random\n"
		"\n"
		"The count, the rate and the depth are for each worker that starts operations.",
	BENCH_OPTIONS,
	.subcommands = (const struct command *const[]){ &command_bench_serve, &command_bench_fabric,
							NULL },
	.run = run_bench,
};
