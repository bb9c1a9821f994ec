/* close, drop, reload and upgrade: what only admins may do. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "ctl/query.h"

#define UPGRADE_TIMEOUT_MS 60000
#define UPGRADE_POLL_MS 20

static int end_object(const struct invocation *invocation, enum rp_admin_command command)
{
	uint64_t id = 0;
	int status =
		command_count(invocation, invocation->command->operand, invocation->operand, &id);
	json_t *answer;

	if (status)
		return status;
	answer = query_object(invocation, command, id);
	status = answer ? EXIT_SUCCESS : EXIT_FAILURE;
	json_decref(answer);
	return status;
}

static int run_close(const struct invocation *invocation)
{
	return end_object(invocation, RP_ADMIN_CLOSE);
}

const struct command command_close = {
	.name = "close",
	.operand = "CHANNEL-ID",
	.summary = "Fail a channel (admins only)",
	.details = "Both apps get ECONNRESET. \"ringpostctl channels\" gives the ids.",
	.run = run_close,
};

static int run_drop(const struct invocation *invocation)
{
	return end_object(invocation, RP_ADMIN_DROP);
}

const struct command command_drop = {
	.name = "drop",
	.operand = "CLIENT-ID",
	.summary = "Hang up on a client (admins only)",
	.details = "Its ports are freed and its channels fail, as if it had died.\n"
		   "\"ringpostctl clients\" gives the ids.",
	.run = run_drop,
};

static int run_reload(const struct invocation *invocation)
{
	json_t *answer = query_object(invocation, RP_ADMIN_RELOAD, 0);
	const char *note = json_string_value(json_object_get(answer, "note"));

	if (!answer)
		return EXIT_FAILURE;
	printf("reloaded%s%s\n", note ? "; " : "", note ? note : "");
	json_decref(answer);
	return EXIT_SUCCESS;
}

const struct command command_reload = {
	.name = "reload",
	.summary = "Have the daemon read its configuration again (admins only)",
	.details = "Channels are not touched. A bad file leaves the old settings in force.",
	.run = run_reload,
};

static bool same_field(const json_t *a, const json_t *b, const char *name)
{
	return json_equal(json_object_get(a, name), json_object_get(b, name));
}

static int report_successor(const json_t *before, const json_t *after)
{
	const char *version = json_string_value(json_object_get(after, "version"));

	if (!same_field(before, after, "incarnation"))
		return fail(
			"the new daemon answers, but could not take over the old one's channels; its log says why");
	printf("ringpostd %s has taken over, as process %lld\n", version ? version : "",
	       json_integer_value(json_object_get(after, "pid")));
	return EXIT_SUCCESS;
}

static int await_successor(const struct invocation *invocation, const json_t *before)
{
	struct query query = { .socket = invocation->socket, .command = RP_ADMIN_STATUS };
	int64_t deadline_ms = now_ms() + UPGRADE_TIMEOUT_MS;
	int status = -1;

	while (status < 0 && now_ms() < deadline_ms) {
		int err;

		poll(NULL, 0, UPGRADE_POLL_MS);
		err = query_try(&query);
		if (err == -EPROTONOSUPPORT) {
			printf("a ringpostd with another admin protocol has taken over\n");
			return EXIT_SUCCESS;
		}
		if (err)
			continue;
		/* The process id may stay the same. */
		if (!same_field(before, query.answer, "started_ns"))
			status = report_successor(before, query.answer);
		json_decref(query.answer);
	}
	if (status >= 0)
		return status;
	return fail("no new daemon answered within %d s; read the log of ringpostd",
		    UPGRADE_TIMEOUT_MS / 1000);
}

static int run_upgrade(const struct invocation *invocation)
{
	json_t *before = query_object(invocation, RP_ADMIN_UPGRADE, 0);
	int status = before ? await_successor(invocation, before) : EXIT_FAILURE;

	json_decref(before);
	return status;
}

const struct command command_upgrade = {
	.name = "upgrade",
	.summary = "Hand over to the installed ringpostd (admins only)",
	.details =
		"Clients, ports and channels carry on. The daemon must run under systemd or with\n"
		"--supervise. This command waits until the new daemon answers.",
	.run = run_upgrade,
};
