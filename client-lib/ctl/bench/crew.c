#include "ctl/bench/crew.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define EVENTS_MAX 64
#define RETRY_MS 50

__attribute__((format(printf, 2, 3))) static int give_up(struct crew *crew, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	ticker_clear(crew->ticker);
	return fail("%s", *crew->interrupted ? "interrupted" : text);
}

static const char *node_of(const struct member *member)
{
	return *member->info.node ? member->info.node : member->given;
}

static int lose(struct crew *crew, const struct member *member, int err)
{
	return give_up(crew, "lost the worker on node %s: %s", node_of(member), talk_cause(err));
}

static int relay_error(struct crew *crew, const struct member *member, json_t *body)
{
	const char *cause = json_string_value(json_object_get(body, "cause"));

	return give_up(crew, "on node %s: %s", node_of(member), cause ? cause : "it failed");
}

static int check_patience(struct crew *crew, const struct member *member)
{
	if (!*crew->interrupted && now_ms() - member->heard_ms < TALK_PATIENCE_MS)
		return 0;
	return give_up(
		crew,
		"the worker on node %s has been silent for %d s; check that it is not stopped, and see \"ringpostctl peers\"",
		node_of(member), TALK_PATIENCE_MS / 1000);
}

static int open_to(struct crew *crew, const struct member *member, const char *port,
		   struct rp_channel **channel)
{
	const struct rp_channel_options options = { sizeof(options),
						    .flags = RP_OPEN_ASYNC | RP_OPEN_NOWAIT };
	char address[ADDRESS_BYTES];

	snprintf(address, sizeof(address), "%s/%s", member->given, port);
	if (rp_open(crew->client, address, &options, TALK_PATIENCE_MS, channel))
		return give_up(crew, "%s", rp_last_error());
	return 0;
}

static int start_own_worker(struct crew *crew, struct member *member)
{
	struct rp_listener *listener;
	struct rp_channel *lobby;
	char port[PORT_BYTES];
	int err, status;

	talk_new_port(port);
	if (rp_listen(crew->client, port, NULL, &listener))
		return give_up(crew, "%s", rp_last_error());
	status = open_to(crew, member, port, &member->lobby);
	if (!status && rp_accept(listener, TALK_PATIENCE_MS, &lobby))
		status = give_up(crew, "%s", rp_last_error());
	rp_unlisten(listener);
	if (status)
		return status;
	err = workers_add(&crew->own_workers, crew->options->socket, lobby);
	return err ? give_up(crew, "cannot start a worker: %s", strerror(-err)) : 0;
}

static int knock(struct crew *crew, struct member *member)
{
	rp_close(member->lobby);
	member->lobby = NULL;
	member->heard_ms = now_ms();
	if (strcmp(member->given, OWN_NODE) == 0)
		return start_own_worker(crew, member);
	return open_to(crew, member, crew->options->port, &member->lobby);
}

static int knock_again(struct crew *crew, struct member *member, int64_t deadline_ms)
{
	const char *port = crew->options->port;
	bool usual = strcmp(port, WORKER_PORT) == 0;

	if (now_ms() >= deadline_ms)
		return give_up(
			crew,
			"node %s has no worker; run \"ringpostctl bench serve%s%s\" there, as this user",
			member->given, usual ? "" : " --port ", usual ? "" : port);
	poll(NULL, 0, RETRY_MS);
	return knock(crew, member);
}

static int take_hello(struct crew *crew, struct member *member, enum talk kind, json_t *body)
{
	const char *port;
	int version;

	member->info.size = sizeof(member->info);
	rp_channel_info(member->lobby, &member->info);
	if (kind == TALK_ERROR)
		return relay_error(crew, member, body);
	if (kind != TALK_HELLO || json_unpack(body, "{siss}", "version", &version, "port", &port) ||
	    version != TALK_VERSION)
		return give_up(
			crew,
			"port \"%s\" on node %s is not a worker of this version; run this version's \"ringpostctl bench serve\" there",
			crew->options->port, member->given);
	snprintf(member->port, sizeof(member->port), "%s", port);
	if (open_to(crew, member, port, &member->control))
		return EXIT_FAILURE;
	if (rp_watch(member->control, RP_IN, member))
		return give_up(crew, "%s", rp_last_error());
	return 0;
}

static int meet(struct crew *crew, struct member *member, int64_t deadline_ms)
{
	int status = 0;

	ticker_begin(crew->ticker, NULL, 0, "waiting for node %s", member->given);
	member->heard_ms = now_ms();
	while (!status && !member->control) {
		enum talk kind = TALK_HELLO;
		json_t *body = NULL;
		int err = talk_recv(member->lobby, &kind, &body, TALK_PROGRESS_MS);

		if (!err || err == -EBADMSG)
			status = take_hello(crew, member, err ? TALK_HELLO : kind, body);
		else if (err == -ECONNREFUSED && !*crew->interrupted)
			status = knock_again(crew, member, deadline_ms);
		else if (err == -ETIMEDOUT || err == -EINTR)
			status = check_patience(crew, member);
		else
			status = give_up(crew, "cannot reach a worker on node %s: %s",
					 member->given, rp_last_error());
		json_decref(body);
		if (!status)
			ticker_show(crew->ticker, 0);
	}
	return status;
}

/* Frees @body. */
static int order(struct crew *crew, struct member *member, enum talk kind, json_t *body)
{
	int err = talk_send(member->control, kind, body);

	json_decref(member->answer);
	member->answer = NULL;
	member->heard_ms = now_ms();
	return err ? lose(crew, member, err) : 0;
}

static int listen_to(struct crew *crew, struct member *member, enum talk wanted)
{
	enum talk kind;
	json_t *body;
	int status = 0, err = talk_recv(member->control, &kind, &body, 0);

	if (err)
		return err == -EAGAIN ? 0 : lose(crew, member, err);
	member->heard_ms = now_ms();
	member->operations = json_integer_value(json_object_get(body, "operations"));
	if (kind == TALK_ERROR)
		status = relay_error(crew, member, body);
	else if (kind == wanted && !member->answer)
		member->answer = json_incref(body);
	else if (kind != TALK_PROGRESS)
		status = lose(crew, member, -EBADMSG);
	json_decref(body);
	return status;
}

/* Counts those that have yet to answer. In a round, the others must keep talking too. */
static int take_stock(struct crew *crew, enum talk wanted, int *missing)
{
	uint64_t operations = 0;

	*missing = 0;
	for (int i = 0; i < crew->count; i++) {
		const struct member *member = &crew->members[i];

		if ((!member->answer || wanted == TALK_DONE) && check_patience(crew, member))
			return EXIT_FAILURE;
		*missing += !member->answer;
		operations += member->operations;
	}
	if (wanted == TALK_DONE)
		ticker_show(crew->ticker, operations);
	return 0;
}

static int await_all(struct crew *crew, enum talk wanted)
{
	struct rp_event events[EVENTS_MAX];
	int status = 0, missing = crew->count;

	while (!status && missing) {
		int count = rp_poll(crew->client, events, EVENTS_MAX, TALK_PROGRESS_MS);

		if (count < 0 && count != -ETIMEDOUT && count != -EINTR)
			return give_up(crew, "%s", rp_last_error());
		for (int i = 0; !status && i < count; i++)
			status = listen_to(crew, events[i].context, wanted);
		if (!status)
			status = take_stock(crew, wanted, &missing);
	}
	return status;
}

/* Frees @body. */
static int order_all(struct crew *crew, enum talk kind, json_t *body, enum talk wanted)
{
	int status = 0;

	for (int i = 0; !status && i < crew->count; i++)
		status = order(crew, &crew->members[i], kind, json_incref(body));
	json_decref(body);
	return status ? status : await_all(crew, wanted);
}

static int tell_plan(struct crew *crew)
{
	json_t *peers = json_array();
	int status = 0;

	for (int i = 0; i < crew->count; i++)
		json_array_append_new(peers, json_pack("[ss]", node_of(&crew->members[i]),
						       crew->members[i].port));
	for (int i = 0; !status && i < crew->count; i++)
		status = order(crew, &crew->members[i], TALK_PLAN,
			       json_pack("{sosisO}", "plan", plan_pack(&crew->options->plan),
					 "rank", i, "peers", peers));
	json_decref(peers);
	return status ? status : await_all(crew, TALK_READY);
}

int crew_gather(struct crew *crew)
{
	const struct options *options = crew->options;
	int64_t deadline_ms = now_ms() + options->wait_ms;
	int status = 0;

	if (rp_connect(options->socket, &crew->client))
		return give_up(crew, "%s", rp_last_error());
	crew->members = calloc(options->plan.ranks, sizeof(*crew->members));
	if (!crew->members)
		return give_up(crew, "out of memory");
	crew->count = options->plan.ranks;
	/* All at once, so that the links are dialled side by side. */
	for (int i = 0; !status && i < crew->count; i++) {
		crew->members[i].given = json_string_value(json_array_get(options->nodes, i));
		status = knock(crew, &crew->members[i]);
	}
	for (int i = 0; !status && i < crew->count; i++)
		status = meet(crew, &crew->members[i], deadline_ms);
	return status ? status : tell_plan(crew);
}

int crew_play(struct crew *crew, const struct round *round)
{
	if (order_all(crew, TALK_PREPARE, round_pack(round), TALK_READY))
		return EXIT_FAILURE;
	ticker_restart(crew->ticker);
	if (order_all(crew, TALK_START, json_object(), TALK_DONE))
		return EXIT_FAILURE;
	return order_all(crew, TALK_STOP, json_object(), TALK_RESULT);
}

void crew_dismiss(struct crew *crew)
{
	for (int i = 0; i < crew->count; i++) {
		rp_close(crew->members[i].control);
		rp_close(crew->members[i].lobby);
		json_decref(crew->members[i].answer);
	}
	workers_reap(&crew->own_workers, true);
	rp_disconnect(crew->client);
	free(crew->members);
}
