/* ringpostctl bench. Runs end by count, so that nothing here depends on speed. */
#include <signal.h>

#include "system/harness/rig.h"

static const char *const carriers[] = { "channels", "calls", "fetches" };

static long long ports_of(const struct daemon *daemon)
{
	return ctl_number(daemon, "status", "ports");
}

static void start_server(struct rig *rig, struct command *server, const char *options)
{
	command_start(rig, server, ctl_line(rig->b, text(rig, "bench serve%s", options)));
}

/* Starts the nodes, and a server on b. */
static void start(struct rig *rig, struct command *server)
{
	rig_start(rig, "");
	start_server(rig, server, "");
}

static void stop(struct command *server)
{
	EXPECT_SYSCALL(kill(server->pid, SIGTERM));
	EXPECT_NUMBER(command_wait(server), ==, 128 + SIGTERM);
	EXPECT_THAT(!*server->errors, "the server said: %s", server->errors);
}

/* In @arguments, each 'B' stands for node b. */
static const char *bench(struct rig *rig, const char *arguments)
{
	const char *line = "bench -W 60 -w 0 ";

	for (; *arguments; arguments++)
		line = *arguments == 'B' ? text(rig, "%s%s", line, rig->b->name)
					 : text(rig, "%s%c", line, *arguments);
	return line;
}

static json_t *results_of(struct rig *rig, const char *arguments)
{
	return field(ctl_json(rig->a, NULL, bench(rig, arguments)), "results");
}

static json_t *worker_of(json_t *row, size_t rank)
{
	return json_array_get(field(row, "workers"), rank);
}

/* @name of each worker, with spaces between. */
static const char *by_worker(struct rig *rig, json_t *row, const char *name)
{
	const char *list = "";

	for (size_t rank = 0; worker_of(row, rank); rank++)
		list = text(rig, "%s%s%lld", list, rank ? " " : "",
			    number_field(worker_of(row, rank), name));
	return list;
}

static void expect_latencies(json_t *row)
{
	static const char *const rising[] = { "min_ns",	  "p50_ns",    "p90_ns", "p99_ns",
					      "p99_9_ns", "p99_99_ns", "max_ns" };
	json_t *buckets = field(row, "histogram");
	long long samples = 0;

	EXPECT_NUMBER(number_field(row, "min_ns"), >, 0);
	for (size_t i = 1; i < array_length(rising); i++)
		EXPECT_NUMBER(number_field(row, rising[i - 1]), <=, number_field(row, rising[i]));
	EXPECT_NUMBER(number_field(row, "max_ns"), <=,
		      json_number_value(field(row, "seconds")) * 1.001e9);
	for (size_t i = 0; i < json_array_size(buckets); i++)
		samples += json_integer_value(json_array_get(json_array_get(buckets, i), 1));
	EXPECT_NUMBER(samples, ==, number_field(row, "samples"));
}

TEST(each_pattern_moves_payloads_where_it_says, ON_HOST)
{
	static const struct {
		const char *arguments, *arrived, *fetched;
	} patterns[] = {
		{ "pingpong B", "30 30", "30 0" },
		{ "stream .,B,B,.", "0 30 0 30", "0 30 0 30" },
		{ "duplex .,B", "30 30", "30 30" },
		{ "incast B,.,.,B", "90 0 0 0", "30 0 0 0" },
		{ "alltoall .,B,.,B", "30 30 30 30", "30 30 30 30" },
	};
	struct command server = { 0 };

	start(rig, &server);
	for (size_t i = 0; i < array_length(patterns) * array_length(carriers); i++) {
		size_t over = i % array_length(carriers), pattern = i / array_length(carriers);
		const char *arguments = text(rig, "%s -o %s -c 30 -b 1001 --verify",
					     patterns[pattern].arguments, carriers[over]);
		json_t *row = json_array_get(results_of(rig, arguments), 0);
		const char *arrived = by_worker(rig, row, "arrived");

		EXPECT_THAT(!strcmp(arrived, over == 2 ? patterns[pattern].fetched
						       : patterns[pattern].arrived),
			    "%s: %s", arguments, arrived);
		expect_latencies(row);
	}
	stop(&server);
}

TEST(random_traffic_is_spread_by_its_seed, ON_HOST)
{
	struct command server = { 0 };
	const char *spreads[3];

	start(rig, &server);
	for (int i = 0; i < 3; i++) {
		const char *arguments =
			text(rig, "random .,B,B -c 3000 --verify --seed %d", 7 + i / 2);
		json_t *row = json_array_get(results_of(rig, arguments), 0);

		EXPECT_NUMBER(number_field(row, "verified"), ==, 9000);
		for (size_t rank = 0; rank < 3; rank++)
			EXPECT_NUMBER(llabs(number_field(worker_of(row, rank), "arrived") - 3000),
				      <, 300);
		spreads[i] = by_worker(rig, row, "arrived");
	}
	for (size_t over = 1; over < array_length(carriers); over++) {
		json_t *rows = results_of(
			rig, text(rig, "random .,B,B -c 40 --verify -o %s", carriers[over]));

		EXPECT_NUMBER(number_field(json_array_get(rows, 0), "verified"), ==, 120);
	}
	EXPECT(strcmp(spreads[0], spreads[1]) == 0);
	EXPECT(strcmp(spreads[0], spreads[2]) != 0);
	stop(&server);
}

TEST(every_carrier_is_verified_and_can_fail, ON_ALL)
{
	const long long sizes[] = { 0, 513, (long long)sized(rig, 9 * MIB, 100 * KIB) + 1 };
	struct command server = { 0 }, run = { 0 };

	start(rig, &server);
	for (size_t over = 0; over < array_length(carriers); over++) {
		json_t *rows =
			results_of(rig, text(rig, "duplex B -o %s -c 3 -d 2 -b 0,513,%lld --verify",
					     carriers[over], sizes[2]));
		const char *spoilt = text(rig, "stream B -o %s -c 9 -b 1001 --verify --corrupt 7",
					  carriers[over]);

		for (size_t i = 0; i < array_length(sizes); i++) {
			json_t *row = json_array_get(rows, i);

			EXPECT_NUMBER(number_field(row, "size_bytes"), ==, sizes[i]);
			EXPECT_NUMBER(number_field(row, "verified"), ==, 6);
			expect_latencies(row);
		}
		command_expect_refusal(
			rig, &run, ctl_line(rig->a, bench(rig, spoilt)),
			text(rig,
			     "on node %s: verification failed: payload 7 from node %s is wrong at offset 1000",
			     rig->b->name, rig->a->name));
		EXPECT(!*run.output);
	}
	stop(&server);
}

TEST(echoes_may_be_larger_than_any_window, ON_HOST)
{
	rig_start(rig, "memory: {max_window: 256K}\n");
	for (size_t over = 0; over < 2; over++) {
		json_t *rows =
			results_of(rig, text(rig, "pingpong . -o %s -b 1M -c 6 -d 3 --verify",
					     carriers[over]));

		EXPECT_NUMBER(number_field(json_array_get(rows, 0), "verified"), ==, 12);
	}
}

/* All are due at once, and go one by one. Timed from their own starts, they would fit in the run.
 */
TEST(an_open_loop_counts_from_the_scheduled_time, ON_HOST)
{
	struct command server = { 0 };
	json_t *row;

	start(rig, &server);
	row = json_array_get(results_of(rig, "pingpong B -c 200 -d 1 -r 1000M"), 0);
	EXPECT_NUMBER(number_field(row, "samples"), ==, 200);
	EXPECT_NUMBER(number_field(row, "mean_ns") * 200, >,
		      1e9 * json_number_value(field(row, "seconds")));
	stop(&server);
}

TEST(an_open_loop_keeps_to_its_rate, ON_HOST)
{
	struct command server = { 0 };
	json_t *row;

	start(rig, &server);
	row = json_array_get(results_of(rig, "duplex B -t 0.05 -r 1k -w 0.01"), 0);
	EXPECT_NUMBER(number_field(row, "operations") + number_field(row, "unsent"), ==, 100);
	EXPECT(json_number_value(field(row, "offered_per_s")) == 2000);
	EXPECT(json_number_value(field(row, "worker_cpu_percent")) > 0);
	EXPECT(json_is_number(field(row, "daemon_cpu_percent")));
	row = json_array_get(results_of(rig, "stream B -c 51 -r 1k"), 0);
	EXPECT(json_number_value(field(row, "seconds")) >= 0.05);
	stop(&server);
}

TEST(a_sweep_prints_progress_and_a_table_or_csv, ON_SHM)
{
	struct command run = { 0 };
	const char *csv;

	rig_start(rig, "");
	EXPECT_NUMBER(
		command_run(rig, &run,
			    ctl_line(rig->a, "bench stream . -b 1K-2K -t 0.01 -w 0.01 --progress")),
		==, 0);
	EXPECT_TEXT(run.errors, "size 1K (1 of 2), warming up: ");
	EXPECT_TEXT(run.errors, "size 2K (2 of 2), measuring: ");
	EXPECT_TEXT(run.output, "stream over channels, 2 workers, closed loop");
	EXPECT_TEXT(run.output, " P99.99 ");
	EXPECT_TEXT(run.output, "\n2K ");
	csv = ctl(rig->a, bench(rig, "duplex . -o calls -b 5,6 -c 10 -d 4 --csv"));
	EXPECT_TEXT(csv, "pattern,over,worker_count,size_bytes,depth,offered_per_s,seconds,");
	EXPECT_TEXT(csv, "\nduplex,calls,2,6,4,,");
}

TEST(any_user_runs_it_with_workers_of_their_own, ON_HOST | AS_ROOT)
{
	struct command server = { .user = ALICE }, stranger = { .user = BOB };
	json_t *report;

	rig_start(rig, "");
	start_server(rig, &server, " --once --port mine");
	WAIT_UNTIL(ports_of(rig->b) == 1);
	command_expect_refusal(
		rig, &stranger, ctl_line(rig->a, bench(rig, "stream B --port mine -W 0")),
		text(rig,
		     "node %s has no worker; run \"ringpostctl bench serve --port mine\" there",
		     rig->b->name));
	report = ctl_json(rig->a, ALICE, bench(rig, "stream B,B --port mine -c 5"));
	EXPECT_NUMBER(number_field(json_array_get(field(report, "results"), 0), "operations"), ==,
		      5);
	EXPECT_NUMBER(command_wait(&server), ==, 0);
}

TEST(a_missing_worker_or_node_is_named, ON_HOST)
{
	struct command run = { 0 };

	rig_start(rig, "");
	command_expect_refusal(
		rig, &run, ctl_line(rig->a, bench(rig, "pingpong B -W 0")),
		text(rig,
		     "node %s has no worker; run \"ringpostctl bench serve\" there, as this user",
		     rig->b->name));
	command_expect_refusal(rig, &run, ctl_line(rig->a, bench(rig, "incast gone[08-10]")),
			       "gone08");
}

static void start_long_run(struct rig *rig, struct command *run, const char *arguments,
			   const char *sign)
{
	char *errors = NULL;

	command_start(rig, run, ctl_line(rig->a, bench(rig, arguments)));
	WAIT_UNTIL((free(errors), errors = file_read(run->errors_file, NULL)) &&
		   strstr(errors, sign));
	free(errors);
}

TEST(either_side_may_go_in_the_middle, ON_HOST)
{
	const char *endless = "duplex B -o fetches -t 600 -r 100 --progress";
	struct command server = { 0 }, run = { 0 };

	start(rig, &server);
	start_long_run(rig, &run, endless, "measuring");
	EXPECT_SYSCALL(kill(run.pid, SIGKILL));
	command_wait(&run);
	WAIT_UNTIL(ports_of(rig->b) == 1);

	start_long_run(rig, &run, endless, "measuring");
	stop(&server);
	EXPECT_NUMBER(command_wait(&run), ==, 1);
	EXPECT_TEXT(run.errors, text(rig, "node %s", rig->b->name));
}

TEST(an_interrupted_sweep_prints_what_is_done, ON_SHM)
{
	struct command run = { 0 };

	rig_start(rig, "");
	start_long_run(rig, &run, "stream . -b 0-1M,0-1M -t 0.2 -r 100 --progress --csv",
		       "(2 of 44)");
	EXPECT_SYSCALL(kill(run.pid, SIGINT));
	EXPECT_NUMBER(command_wait(&run), ==, 1);
	EXPECT_TEXT(run.errors, "ringpostctl: interrupted\n");
	EXPECT_TEXT(run.output, "\nstream,channels,2,0,");
}
