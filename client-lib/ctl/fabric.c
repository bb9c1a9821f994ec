/* "ringpostctl bench fabric": has the daemons time each primitive, and times Ringpost beside them.
 */
#include <ctype.h>
#include <unistd.h>

#include "base/util.h"
#include "ctl/fabric_report.h"
#include "ctl/fabric_trips.h"
#include "ctl/query.h"

#define SIZES_MAX 24U
#define DEFAULT_SIZES "1,8,64,128,256,512,4K,64K"
#define DEFAULT_TIME_MS 200
/* The daemon gives up sooner, and knows why. */
#define QUERY_TIMEOUT_MS 110000

_Static_assert(SIZES_MAX *FABRIC_ROWS *(RP_FABRIC_STEP_MAX_MS +
					RP_FABRIC_STEP_MAX_MS / RP_FABRIC_WARM_UP_DIVISOR) <
		       RP_FABRIC_RUN_MAX_S * 1000,
	       "the longest plan fits a run");

struct plan {
	uint32_t sizes[SIZES_MAX];
	size_t size_count;
	int time_ms;
};

static int parse_sizes(const struct invocation *invocation, const char *list, struct plan *plan)
{
	for (const char *next = list;;) {
		char *end;
		uint64_t bytes = min_u64(strtoull(next, &end, 10), UINT32_MAX);

		if (*end == 'K' || *end == 'k') {
			bytes *= KIB;
			end++;
		}
		if (!isdigit((unsigned char)*next) || (*end && *end != ',') || !bytes ||
		    bytes > RP_FABRIC_SIZE_MAX || plan->size_count == SIZES_MAX)
			return fail_usage(invocation->command,
					  "give up to %u sizes from 1 to 64K, with commas between, "
					  "not \"%s\"",
					  SIZES_MAX, list);
		plan->sizes[plan->size_count++] = (uint32_t)bytes;
		if (!*end)
			return 0;
		next = end + 1;
	}
}

static int parse_plan(const struct invocation *invocation, struct plan *plan)
{
	const char *sizes = command_option(invocation, "sizes");

	*plan = (struct plan){ .time_ms = DEFAULT_TIME_MS };
	if (parse_sizes(invocation, sizes ? sizes : DEFAULT_SIZES, plan) ||
	    command_seconds(invocation, "the time", command_option(invocation, "time"),
			    RP_FABRIC_STEP_MAX_MS / 1000, &plan->time_ms))
		return EXIT_USAGE;
	if (plan->time_ms == 0)
		return fail_usage(invocation->command, "the time must be at least 0.001 seconds");
	if (command_option(invocation, "json") && command_option(invocation, "csv"))
		return fail_usage(invocation->command, "give --json or --csv, not both");
	return 0;
}

static void clear_progress(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

/* It leaves the cursor at the start, so that it is also in the way of no error. */
static void show_progress(size_t done, size_t total)
{
	if (isatty(STDERR_FILENO))
		fprintf(stderr, "%zu of %zu\r", done, total);
}

static json_t *ask(struct query *query, enum rp_admin_command command, uint64_t id)
{
	query->command = command;
	query->id = id;
	if (query_try(query) == 0)
		return query->answer;
	fail("%s", query->cause);
	return NULL;
}

static struct trips *open_echo(const char *socket, json_t *report)
{
	char address[RP_NODE_NAME_BYTES + 2 * RP_PORT_NAME_BYTES];
	const char *node = "", *port = "";
	json_int_t uid = 0;

	json_unpack(report, "{ss sI ss}", "node", &node, "echo_uid", &uid, "echo_port", &port);
	snprintf(address, sizeof(address), "%" JSON_INTEGER_FORMAT "@%s/%s", uid, node, port);
	json_object_del(report, "echo_uid");
	json_object_del(report, "echo_port");
	return trips_open(socket, address);
}

/* Size by size, so that the figures that are compared were taken close together. */
static json_t *measure(struct query *query, struct trips *trips, const struct plan *plan)
{
	size_t total = plan->size_count * FABRIC_ROWS;
	json_t *results = json_array();

	for (size_t i = 0; i < total; i++) {
		struct rp_fabric_step step = { .primitive = (uint16_t)(i % FABRIC_ROWS),
					       .time_ms = (uint16_t)plan->time_ms,
					       .bytes = plan->sizes[i / FABRIC_ROWS] };
		json_t *figures, *result;

		show_progress(i, total);
		figures = step.primitive < RP_PRIMITIVES
				  ? ask(query, RP_ADMIN_FABRIC_STEP, rp_fabric_step_pack(step))
				  : trips_measure(trips, step);
		if (!figures) {
			json_decref(results);
			return NULL;
		}
		result = json_pack("{ss si}", "primitive", fabric_rows[step.primitive].name,
				   "bytes", (int)step.bytes);
		json_object_update(result, figures);
		json_decref(figures);
		json_array_append_new(results, result);
	}
	clear_progress();
	return results;
}

static json_t *benchmark(const struct invocation *invocation, const struct plan *plan)
{
	int fd = -1;
	struct query query = { .socket = invocation->socket,
			       .node = invocation->operand,
			       .timeout_ms = QUERY_TIMEOUT_MS,
			       .kept_fd = &fd };
	json_t *report = ask(&query, RP_ADMIN_FABRIC, 0);
	struct trips *trips = report ? open_echo(invocation->socket, report) : NULL;
	json_t *results = trips ? measure(&query, trips, plan) : NULL;

	trips_close(trips);
	if (fd >= 0)
		close(fd);
	if (results && json_object_set_new(report, "results", results) == 0)
		return report;
	json_decref(report);
	return NULL;
}

static int run_fabric(const struct invocation *invocation)
{
	struct plan plan;
	int status = parse_plan(invocation, &plan);
	json_t *report;

	if (status)
		return status;
	report = benchmark(invocation, &plan);
	status = view_answer(
		invocation, json_incref(report),
		command_option(invocation, "csv") ? fabric_view_csv : fabric_view_table, NULL);
	for (size_t row = 0; row < FABRIC_ROWS; row++)
		if (fabric_total(report, row, "wrong"))
			status = fail(
				"%s: %lld payloads arrived changed; check the devices and their "
				"firmware",
				fabric_rows[row].title, fabric_total(report, row, "wrong"));
	json_decref(report);
	return status;
}

const struct command command_bench_fabric = {
	.name = "bench fabric",
	.operand = "NODE",
	.summary =
		"Time the RDMA primitives between this node and another, and Ringpost beside them",
	.details =
		"For admins. Each figure is a round trip, and every payload is checked. The last\n"
		"row is a message from this process to a client on NODE and back, through both\n"
		"daemons. It keeps a core busy on each node.",
	.options = { { "sizes", 'b', "LIST", "payload sizes, up to 64K (" DEFAULT_SIZES ")" },
		     { "time", 't', "SECONDS", "how long to measure each figure, up to 2 (0.2)" },
		     { "csv", 0, NULL, "print CSV" },
		     OPTION_JSON },
	.run = run_fabric,
};
