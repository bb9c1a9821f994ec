/* A round trip to each peer, a few at a time and within one deadline. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/util.h"
#include "ctl/doctor/checks.h"

/* Half of what the daemon lets one user ask at once. */
#define PINGERS 8
/* Time to give up on RDMA, and to fall back to TCP. */
#define PING_TIMEOUT_MS 12000

struct round {
	struct query *pings;
	size_t count;
	_Atomic size_t taken;
	int64_t deadline_ms;
};

/* Leaves timeout_ms at 0 in those for which no time was left. */
static void *ping_some(void *context)
{
	struct round *round = context;
	size_t index;

	while ((index = atomic_fetch_add(&round->taken, 1)) < round->count) {
		struct query *ping = &round->pings[index];
		int64_t left_ms = round->deadline_ms - now_ms();

		if (left_ms <= 0)
			break;
		ping->timeout_ms = left_ms < PING_TIMEOUT_MS ? (int)left_ms : PING_TIMEOUT_MS;
		if (query_try(ping) == -ETIMEDOUT)
			snprintf(ping->cause, sizeof(ping->cause), "no reply from %s within %.1f s",
				 ping->node, ping->timeout_ms / 1000.0);
	}
	return NULL;
}

static void ping_all(struct round *round)
{
	pthread_t threads[PINGERS - 1];
	size_t started = 0;

	while (started < array_length(threads) && started + 1 < round->count &&
	       pthread_create(&threads[started], NULL, ping_some, round) == 0)
		started++;
	ping_some(round);
	while (started)
		pthread_join(threads[--started], NULL);
}

static void report_reply(struct doctor *doctor, const struct query *ping)
{
	const char *transport = doctor_text(ping->answer, "transport");
	double time_ms = (double)doctor_number(ping->answer, "round_trip_ns") / 1e6;
	struct query link = { .socket = doctor->socket,
			      .command = RP_ADMIN_PEERS,
			      .node = ping->node,
			      .timeout_ms = doctor->wait_ms };

	if (strcmp(transport, "tcp") != 0 || !doctor->rdma_usable || query_try(&link)) {
		doctor_find(doctor, LEVEL_OK, "peer", NULL, "%s answers over %s in %.3f ms",
			    ping->node, transport, time_ms);
		return;
	}
	doctor_find(
		doctor, LEVEL_WARNING, "peer",
		"run the doctor there too, and check that the two RDMA addresses reach each other, with the same MTU",
		"%s answers in %.3f ms, but not over RDMA: %s", ping->node, time_ms,
		doctor_text(json_array_get(json_object_get(link.answer, "items"), 0), "reason"));
	json_decref(link.answer);
}

/* One absent peer must not take every other node out of service. */
static void report_round(struct doctor *doctor, const struct round *round)
{
	size_t tried = 0, answered = 0;

	for (const struct query *ping = round->pings; ping < round->pings + round->count; ping++) {
		tried += ping->timeout_ms != 0;
		answered += ping->answer != NULL;
		if (ping->answer)
			report_reply(doctor, ping);
		else if (ping->timeout_ms)
			doctor_find(
				doctor, LEVEL_WARNING, "peer",
				"run the doctor there; check its address under peers, the key, and any firewall between",
				"%s", ping->cause);
		json_decref(ping->answer);
	}
	if (tried < round->count)
		doctor_find(doctor, LEVEL_WARNING, "peer",
			    "raise --wait, or try fewer with --peers",
			    "no time was left for %zu of %zu peers", round->count - tried,
			    round->count);
	if (tried && !answered)
		doctor_find(doctor, LEVEL_FAILURE, "peer",
			    "unless they are all down, check this node's network, key and firewall",
			    "no peer answers, of %zu tried", tried);
}

/* The last takes its place, so that no others move. */
static void drop_peer(json_t *peers, size_t index)
{
	size_t last = json_array_size(peers) - 1;

	json_array_set(peers, index, json_array_get(peers, last));
	json_array_remove(peers, last);
}

/* Leaves @most of them, chosen at random, so that the nodes do not all dial the same few. */
static void keep_random_sample(json_t *peers, uint64_t most)
{
	/* One that dialled in unlisted cannot be dialled. */
	for (size_t i = json_array_size(peers); i-- > 0;)
		if (!*doctor_text(json_array_get(peers, i), "address"))
			drop_peer(peers, i);
	while (json_array_size(peers) > most) {
		size_t random_number = 0;

		if (getrandom(&random_number, sizeof(random_number), GRND_NONBLOCK) < 0)
			random_number = (size_t)now_ms();
		drop_peer(peers, random_number % json_array_size(peers));
	}
}

void check_peers(struct doctor *doctor)
{
	const struct invocation asking = { .socket = doctor->socket };
	struct round round = { .deadline_ms = now_ms() + doctor->wait_ms };
	json_t *peers;

	if (!doctor->peers_max || !*doctor_text(doctor->status, "listen"))
		return;
	peers = query_list(&asking, RP_ADMIN_PEERS, NULL);
	keep_random_sample(peers, doctor->peers_max);
	round.count = json_array_size(peers);
	round.pings = calloc(round.count + 1, sizeof(*round.pings));
	if (!peers || !round.pings) {
		doctor_find(doctor, LEVEL_FAILURE, "peer", "read the daemon's log",
			    "cannot list the peers");
	} else if (!round.count) {
		doctor_find(doctor, LEVEL_NOTE, "peer", "list the other nodes under peers",
			    "there is no peer to dial");
	} else {
		for (size_t i = 0; i < round.count; i++)
			round.pings[i] = (struct query){
				.socket = doctor->socket,
				.command = RP_ADMIN_PING,
				.node = doctor_text(json_array_get(peers, i), "node"),
			};
		ping_all(&round);
		report_round(doctor, &round);
	}
	free(round.pings);
	json_decref(peers);
}
