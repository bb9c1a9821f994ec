/*
 * The app of tests/bench/growth, which takes the times.
 *
 *   bench-growth CROWD COUNT NEAR_SOCKET FAR_SOCKET FAR_NODE
 *
 * It prints the names of the operations, "|", and the optional steps that the crowd has. Then
 * it answers each command on its standard input with one number, and exits when that input ends.
 *
 *   make, visit, end         the crowd's steps
 *   run OPERATION COUNT      repeats it
 *   victims COUNT            connects clients, each with a waiting open to the port "victim"
 *   disconnect               ends the stage, and all that is on it
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/growing/stage.h"

#define COOLING_ROUNDS 100

static const struct subject *const subjects[] = { &channels_subject, &calls_subject,
						  &topics_subject, &values_subject, NULL };

int must(int result, const char *call)
{
	if (result < 0)
		die(call, rp_last_error());
	return result;
}

void must_give(int result, int wanted, const char *call)
{
	if (result != wanted)
		die(call, result < 0 ? rp_last_error() : "it has another result than it should");
}

struct text numbered(const char *prefix, uint64_t number)
{
	struct text text;

	snprintf(text.bytes, sizeof(text.bytes), "%s%" PRIu64, prefix, number);
	return text;
}

struct text far_address(const struct stage *stage, const char *port)
{
	struct text text;

	snprintf(text.bytes, sizeof(text.bytes), "%.20s/%.40s", stage->far_node, port);
	return text;
}

static const struct crowd *crowd_named(const char *name)
{
	for (const struct subject *const *subject = subjects; *subject; subject++)
		for (const struct crowd *crowd = (*subject)->crowds; crowd->name; crowd++)
			if (strcmp(crowd->name, name) == 0)
				return crowd;
	die(name, "there is no such crowd");
}

static const struct operation *operation_named(const char *name)
{
	for (const struct subject *const *subject = subjects; *subject; subject++)
		for (const struct operation *each = (*subject)->operations; each->name; each++)
			if (strcmp(each->name, name) == 0)
				return each;
	die(name, "there is no such operation");
}

static size_t repeat(struct stage *stage, const struct operation *operation, size_t count)
{
	for (size_t i = 0; i < count; i++)
		operation->run(stage);
	return count;
}

/* A set goes on looking at a member for some rounds after its last news. That belongs to the news.
 */
static void let_sets_cool(struct stage *stage)
{
	for (int i = 0; i < COOLING_ROUNDS; i++) {
		operation_named("idle-poll")->run(stage);
		rp_dispatch(stage->server, 0);
		rp_call_wait(stage->caller, RP_ANY_GROUP, 0);
	}
}

static void connect_victims(struct stage *stage, size_t count)
{
	struct rp_channel *channel;
	struct rp_client *client;

	for (size_t i = 0; i < count; i++) {
		MUST(rp_connect(stage->near_socket, &client));
		MUST(rp_open(client, far_address(stage, "victim").bytes,
			     OPTIONS(rp_channel_options, .flags = RP_OPEN_ASYNC), PATIENCE_MS,
			     &channel));
	}
}

static size_t obey(struct stage *stage, const struct crowd *crowd, const char *line)
{
	char command[TEXT_BYTES] = "", first[TEXT_BYTES] = "", second[TEXT_BYTES] = "";

	sscanf(line, "%63s %63s %63s", command, first, second);
	if (strcmp(command, "run") == 0)
		return repeat(stage, operation_named(first), strtoul(second, NULL, 10));
	if (strcmp(command, "make") == 0) {
		for (size_t i = 0; i < stage->count && crowd->make; i++)
			crowd->make(stage, i);
		if (crowd->make_all)
			crowd->make_all(stage);
		let_sets_cool(stage);
	} else if (strcmp(command, "visit") == 0 && crowd->visit) {
		crowd->visit(stage);
		let_sets_cool(stage);
	} else if (strcmp(command, "end") == 0 && crowd->end) {
		crowd->end(stage);
	} else if (strcmp(command, "victims") == 0) {
		connect_victims(stage, strtoul(first, NULL, 10));
	} else if (strcmp(command, "disconnect") == 0) {
		rp_disconnect(stage->near);
		rp_disconnect(stage->far);
	} else {
		die(command, "there is no such command");
	}
	return stage->count;
}

int main(int argc, char **argv)
{
	static struct stage stage = { .serial = UINT32_MAX };
	const struct crowd *crowd;
	char line[4 * TEXT_BYTES];

	if (argc != 6)
		die("usage", "bench-growth CROWD COUNT NEAR_SOCKET FAR_SOCKET FAR_NODE");
	crowd = crowd_named(argv[1]);
	stage.count = strtoul(argv[2], NULL, 10);
	stage.crowd = allocate((2 * stage.count + 1) * sizeof(void *));
	stage.near_socket = argv[3];
	stage.far_socket = argv[4];
	stage.far_node = argv[5];
	MUST(rp_connect(stage.near_socket, &stage.near));
	MUST(rp_connect(stage.far_socket, &stage.far));

	for (const struct subject *const *subject = subjects; *subject; subject++) {
		(*subject)->set_up(&stage);
		for (const struct operation *each = (*subject)->operations; each->name; each++)
			printf("%s ", each->name);
	}
	printf("| %s %s\n", crowd->visit ? "visit" : "", crowd->end ? "end" : "");
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		printf("%zu\n", obey(&stage, crowd, line));
		fflush(stdout);
	}
	return 0;
}
