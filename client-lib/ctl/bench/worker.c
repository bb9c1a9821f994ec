#include "ctl/bench/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "ctl/bench/loop.h"
#include "ctl/command.h"

#define ACCEPT_POLL_MS 100

static const struct carrier *const carriers[OVER_COUNT] = { &carrier_channels, &carrier_calls,
							    &carrier_fetches };

struct worker {
	LIST_ENTRY(worker) node;
	pthread_t thread;
	const char *socket;
	struct rp_channel *hello_channel, *control;
	json_t *plan; /* as it came; the rank points into it */
	struct cpu_meter meter;
	struct rank rank;
};

static int send_message(struct worker *worker, enum message_kind kind, json_t *body)
{
	int err = protocol_send(worker->control ? worker->control : worker->hello_channel, kind,
				body);

	return err ? rank_fail(&worker->rank, "cannot answer: %s", protocol_cause(err)) : 0;
}

/* Returns the body, or NULL. */
static json_t *receive_message(struct worker *worker, enum message_kind wanted)
{
	json_t *body = NULL;
	enum message_kind kind;
	int err;

	do
		err = protocol_recv(worker->control, &kind, &body, -1);
	while (err == -EINTR);
	if (!err && kind == wanted)
		return body;
	json_decref(body);
	rank_fail(&worker->rank, "%s", protocol_cause(err ? err : -EBADMSG));
	return NULL;
}

static int await(struct worker *worker, enum message_kind wanted)
{
	json_t *body = receive_message(worker, wanted);
	int err = body ? 0 : -1;

	json_decref(body);
	return err;
}

static int accept_control(struct worker *worker, struct rp_listener *listener)
{
	struct rp_message message;
	int err;

	do
		err = rp_accept(listener, ACCEPT_POLL_MS, &worker->control);
	while ((err == -ETIMEDOUT || err == -EINTR) &&
	       rp_recv(worker->hello_channel, &message, 0) == -EAGAIN);
	return err ? rank_fail_to(&worker->rank, "accept the director's channel") : 0;
}

static int connect_to_director(struct worker *worker)
{
	struct rank *rank = &worker->rank;
	struct rp_listener *listener;
	char port[PORT_BYTES];
	int err;

	protocol_new_port(port);
	if (rp_connect(worker->socket, &rank->client))
		return rank_fail_to(rank, "connect");
	if (rp_listen(rank->client, port, NULL, &listener))
		return rank_fail_to(rank, "listen");
	err = send_message(worker, MESSAGE_HELLO,
			   json_pack("{siss}", "version", PROTOCOL_VERSION, "port", port));
	if (!err)
		err = accept_control(worker, listener);
	rp_unlisten(listener);
	return err;
}

static int take_plan(struct worker *worker)
{
	struct rank *rank = &worker->rank;
	json_t *plan, *peers;
	int number;

	worker->plan = receive_message(worker, MESSAGE_PLAN);
	if (!worker->plan)
		return -1;
	if (json_unpack(worker->plan, "{sosiso}", "plan", &plan, "rank", &number, "peers",
			&peers) ||
	    !plan_unpack(&rank->plan, plan) || number < 0 || number >= rank->plan.ranks)
		return rank_fail(rank, "%s", protocol_cause(-EBADMSG));
	if (rank_open(rank, number, peers, carriers[rank->plan.over]))
		return -1;
	return send_message(worker, MESSAGE_READY, json_object());
}

static int prepare_round(struct worker *worker)
{
	json_t *body = receive_message(worker, MESSAGE_PREPARE);
	bool valid = round_unpack(&worker->rank.round, body);

	json_decref(body);
	if (!valid)
		return rank_fail(&worker->rank, "%s", protocol_cause(-EBADMSG));
	/* For each round, since the daemon may have been restarted. */
	cpu_meter_init(&worker->meter, worker->socket);
	return rank_prepare(&worker->rank) ? -1
					   : send_message(worker, MESSAGE_READY, json_object());
}

static int run_round(struct worker *worker)
{
	json_t *result;

	if (prepare_round(worker) || await(worker, MESSAGE_START))
		return -1;
	result = loop_run(&worker->rank, worker->control, &worker->meter);
	if (!result || await(worker, MESSAGE_STOP)) {
		json_decref(result);
		return -1;
	}
	rank_end_round(&worker->rank);
	return send_message(worker, MESSAGE_RESULT, result);
}

/* Its peers would fail too if it left now, and the director might hear them first. */
static void explain_and_linger(struct worker *worker)
{
	struct rp_message message;

	make_plain(worker->rank.cause);
	if (send_message(worker, MESSAGE_ERROR, json_pack("{ss}", "cause", worker->rank.cause)))
		return;
	while (worker->control && !rp_recv(worker->control, &message, SILENCE_TIMEOUT_MS))
		;
}

static void *work(void *context)
{
	struct worker *worker = context;

	prctl(PR_SET_TIMERSLACK, 1UL);
	if (!connect_to_director(worker) && !take_plan(worker))
		while (!run_round(worker))
			;
	/* After a good run, the director has closed and hears nothing of this. */
	explain_and_linger(worker);
	rank_close(&worker->rank);
	rp_disconnect(worker->rank.client);
	rp_close(worker->hello_channel);
	json_decref(worker->plan);
	return NULL;
}

/* Signals are for the main thread. */
static int start_thread(struct worker *worker)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&worker->thread, NULL, work, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -err;
}

int workers_add(struct workers *workers, const char *socket, struct rp_channel *hello_channel)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	int err = -ENOMEM;

	if (worker) {
		worker->socket = socket;
		worker->hello_channel = hello_channel;
		err = start_thread(worker);
	}
	if (err) {
		rp_close(hello_channel);
		free(worker);
		return err;
	}
	LIST_INSERT_HEAD(workers, worker, node);
	return 0;
}

void workers_reap(struct workers *workers, bool wait)
{
	struct worker *worker = LIST_FIRST(workers), *next;

	LIST_INIT(workers);
	for (; worker; worker = next) {
		next = LIST_NEXT(worker, node);
		if ((wait ? pthread_join : pthread_tryjoin_np)(worker->thread, NULL))
			LIST_INSERT_HEAD(workers, worker, node);
		else
			free(worker);
	}
}
