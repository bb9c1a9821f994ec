#include "ctl/bench/director.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define EVENTS_MAX 64
#define RETRY_MS 50

__attribute__((format(printf, 2, 3))) static int director_fail(struct director *director,
							       const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	ticker_clear(director->ticker);
	return fail("%s", *director->interrupted ? "interrupted" : text);
}

static const char *node_of(const struct worker_handle *worker)
{
	return *worker->info.node ? worker->info.node : worker->given_node;
}

static int fail_lost_worker(struct director *director, const struct worker_handle *worker, int err)
{
	return director_fail(director, "lost the worker on node %s: %s", node_of(worker),
			     protocol_cause(err));
}

static int fail_with_worker_error(struct director *director, const struct worker_handle *worker,
				  json_t *body)
{
	const char *cause = json_string_value(json_object_get(body, "cause"));

	return director_fail(director, "on node %s: %s", node_of(worker),
			     cause ? cause : "it failed");
}

static int check_silence(struct director *director, const struct worker_handle *worker)
{
	if (!*director->interrupted && now_ms() - worker->heard_ms < SILENCE_TIMEOUT_MS)
		return 0;
	return director_fail(
		director,
		"the worker on node %s has been silent for %d s; check that it is not stopped, and see \"ringpostctl peers\"",
		node_of(worker), SILENCE_TIMEOUT_MS / 1000);
}

static int open_to(struct director *director, const struct worker_handle *worker, const char *port,
		   struct rp_channel **channel)
{
	const struct rp_channel_options options = { sizeof(options),
						    .flags = RP_OPEN_ASYNC | RP_OPEN_NOWAIT };
	char address[ADDRESS_BYTES];

	snprintf(address, sizeof(address), "%s/%s", worker->given_node, port);
	if (rp_open(director->client, address, &options, SILENCE_TIMEOUT_MS, channel))
		return director_fail(director, "%s", rp_last_error());
	return 0;
}

static int start_own_worker(struct director *director, struct worker_handle *worker)
{
	struct rp_listener *listener;
	struct rp_channel *hello_channel;
	char port[PORT_BYTES];
	int err, status;

	protocol_new_port(port);
	if (rp_listen(director->client, port, NULL, &listener))
		return director_fail(director, "%s", rp_last_error());
	status = open_to(director, worker, port, &worker->hello_channel);
	if (!status && rp_accept(listener, SILENCE_TIMEOUT_MS, &hello_channel))
		status = director_fail(director, "%s", rp_last_error());
	rp_unlisten(listener);
	if (status)
		return status;
	err = workers_add(&director->own_workers, director->options->socket, hello_channel);
	return err ? director_fail(director, "cannot start a worker: %s", strerror(-err)) : 0;
}

static int dial_worker(struct director *director, struct worker_handle *worker)
{
	rp_close(worker->hello_channel);
	worker->hello_channel = NULL;
	worker->heard_ms = now_ms();
	if (strcmp(worker->given_node, OWN_NODE) == 0)
		return start_own_worker(director, worker);
	return open_to(director, worker, director->options->port, &worker->hello_channel);
}

static int redial_worker(struct director *director, struct worker_handle *worker,
			 int64_t deadline_ms)
{
	const char *port = director->options->port;
	bool default_port = strcmp(port, WORKER_PORT) == 0;

	if (now_ms() >= deadline_ms)
		return director_fail(
			director,
			"node %s has no worker; run \"ringpostctl bench serve%s%s\" there, as this user",
			worker->given_node, default_port ? "" : " --port ",
			default_port ? "" : port);
	poll(NULL, 0, RETRY_MS);
	return dial_worker(director, worker);
}

static int take_hello(struct director *director, struct worker_handle *worker,
		      enum message_kind kind, json_t *body)
{
	const char *port;
	int version;

	worker->info.size = sizeof(worker->info);
	rp_channel_info(worker->hello_channel, &worker->info);
	if (kind == MESSAGE_ERROR)
		return fail_with_worker_error(director, worker, body);
	if (kind != MESSAGE_HELLO ||
	    json_unpack(body, "{siss}", "version", &version, "port", &port) ||
	    version != PROTOCOL_VERSION)
		return director_fail(
			director,
			"port \"%s\" on node %s is not a worker of this version; run this version's \"ringpostctl bench serve\" there",
			director->options->port, worker->given_node);
	snprintf(worker->port, sizeof(worker->port), "%s", port);
	if (open_to(director, worker, port, &worker->control))
		return EXIT_FAILURE;
	if (rp_watch(worker->control, RP_IN, worker))
		return director_fail(director, "%s", rp_last_error());
	return 0;
}

static int await_hello(struct director *director, struct worker_handle *worker, int64_t deadline_ms)
{
	int status = 0;

	ticker_begin(director->ticker, NULL, 0, "waiting for node %s", worker->given_node);
	worker->heard_ms = now_ms();
	while (!status && !worker->control) {
		enum message_kind kind = MESSAGE_HELLO;
		json_t *body = NULL;
		int err = protocol_recv(worker->hello_channel, &kind, &body, PROGRESS_INTERVAL_MS);

		if (!err || err == -EBADMSG)
			status = take_hello(director, worker, err ? MESSAGE_HELLO : kind, body);
		else if (err == -ECONNREFUSED && !*director->interrupted)
			status = redial_worker(director, worker, deadline_ms);
		else if (err == -ETIMEDOUT || err == -EINTR)
			status = check_silence(director, worker);
		else
			status = director_fail(director, "cannot reach a worker on node %s: %s",
					       worker->given_node, rp_last_error());
		json_decref(body);
		if (!status)
			ticker_show(director->ticker, 0);
	}
	return status;
}

/* Frees @body. */
static int send_request(struct director *director, struct worker_handle *worker,
			enum message_kind kind, json_t *body)
{
	int err = protocol_send(worker->control, kind, body);

	json_decref(worker->answer);
	worker->answer = NULL;
	worker->heard_ms = now_ms();
	return err ? fail_lost_worker(director, worker, err) : 0;
}

static int receive_from(struct director *director, struct worker_handle *worker,
			enum message_kind wanted)
{
	enum message_kind kind;
	json_t *body;
	int status = 0, err = protocol_recv(worker->control, &kind, &body, 0);

	if (err)
		return err == -EAGAIN ? 0 : fail_lost_worker(director, worker, err);
	worker->heard_ms = now_ms();
	worker->operations = json_integer_value(json_object_get(body, "operations"));
	if (kind == MESSAGE_ERROR)
		status = fail_with_worker_error(director, worker, body);
	else if (kind == wanted && !worker->answer)
		worker->answer = json_incref(body);
	else if (kind != MESSAGE_PROGRESS)
		status = fail_lost_worker(director, worker, -EBADMSG);
	json_decref(body);
	return status;
}

/* Counts those that have yet to answer. In a round, the others must keep talking too. */
static int count_missing(struct director *director, enum message_kind wanted, int *missing)
{
	uint64_t operations = 0;

	*missing = 0;
	for (int i = 0; i < director->count; i++) {
		const struct worker_handle *worker = &director->workers[i];

		if ((!worker->answer || wanted == MESSAGE_DONE) && check_silence(director, worker))
			return EXIT_FAILURE;
		*missing += !worker->answer;
		operations += worker->operations;
	}
	if (wanted == MESSAGE_DONE)
		ticker_show(director->ticker, operations);
	return 0;
}

static int await_all(struct director *director, enum message_kind wanted)
{
	struct rp_event events[EVENTS_MAX];
	int status = 0, missing = director->count;

	while (!status && missing) {
		int count = rp_poll(director->client, events, EVENTS_MAX, PROGRESS_INTERVAL_MS);

		if (count < 0 && count != -ETIMEDOUT && count != -EINTR)
			return director_fail(director, "%s", rp_last_error());
		for (int i = 0; !status && i < count; i++)
			status = receive_from(director, events[i].context, wanted);
		if (!status)
			status = count_missing(director, wanted, &missing);
	}
	return status;
}

/* Frees @body. */
static int request_of_all(struct director *director, enum message_kind kind, json_t *body,
			  enum message_kind wanted)
{
	int status = 0;

	for (int i = 0; !status && i < director->count; i++)
		status = send_request(director, &director->workers[i], kind, json_incref(body));
	json_decref(body);
	return status ? status : await_all(director, wanted);
}

static int send_plan(struct director *director)
{
	json_t *peers = json_array();
	int status = 0;

	for (int i = 0; i < director->count; i++)
		json_array_append_new(peers, json_pack("[ss]", node_of(&director->workers[i]),
						       director->workers[i].port));
	for (int i = 0; !status && i < director->count; i++)
		status = send_request(director, &director->workers[i], MESSAGE_PLAN,
				      json_pack("{sosisO}", "plan",
						plan_pack(&director->options->plan), "rank", i,
						"peers", peers));
	json_decref(peers);
	return status ? status : await_all(director, MESSAGE_READY);
}

int director_connect(struct director *director)
{
	const struct options *options = director->options;
	int64_t deadline_ms = now_ms() + options->wait_ms;
	int status = 0;

	if (rp_connect(options->socket, &director->client))
		return director_fail(director, "%s", rp_last_error());
	director->workers = calloc(options->plan.ranks, sizeof(*director->workers));
	if (!director->workers)
		return director_fail(director, "out of memory");
	director->count = options->plan.ranks;
	/* All at once, so that the links are dialled side by side. */
	for (int i = 0; !status && i < director->count; i++) {
		director->workers[i].given_node =
			json_string_value(json_array_get(options->nodes, i));
		status = dial_worker(director, &director->workers[i]);
	}
	for (int i = 0; !status && i < director->count; i++)
		status = await_hello(director, &director->workers[i], deadline_ms);
	return status ? status : send_plan(director);
}

int director_run_round(struct director *director, const struct round *round)
{
	if (request_of_all(director, MESSAGE_PREPARE, round_pack(round), MESSAGE_READY))
		return EXIT_FAILURE;
	ticker_restart(director->ticker);
	if (request_of_all(director, MESSAGE_START, json_object(), MESSAGE_DONE))
		return EXIT_FAILURE;
	return request_of_all(director, MESSAGE_STOP, json_object(), MESSAGE_RESULT);
}

void director_fini(struct director *director)
{
	for (int i = 0; i < director->count; i++) {
		rp_close(director->workers[i].control);
		rp_close(director->workers[i].hello_channel);
		json_decref(director->workers[i].answer);
	}
	workers_reap(&director->own_workers, true);
	rp_disconnect(director->client);
	free(director->workers);
}
