/*
 * Many channels or many clients in one process. It prints "ready", answers each command on its
 * standard input with one number, and exits when that input ends.
 *
 *   crowd UID serve PORT          accepts channels, reads everything, and echoes pings
 *       count                     the bytes read so far
 *   crowd UID open ADDRESS N      opens N channels, and pings each once
 *       round [PID]               kills PID, then pings each; the microseconds for all of it
 *       ping SECONDS              the 99th percentile of round trips, in microseconds
 *       flood                     keeps every channel full from now on
 *   crowd UID clients PORT N      connects N times, each listening on a port of its own
 *       listen SECONDS            the median microseconds of an rp_listen() or an rp_unlisten()
 *       connect SECONDS           the same of an rp_connect() with its rp_disconnect()
 */
#include <errno.h>
#include <pthread.h>
#include <ringpost.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/harness.h"
#include "bench/samples.h"

#define PATIENCE_MS 60000
#define PING_BYTES 64
#define BULK_BYTES 16384
#define EVENTS 64
/* So that one busy channel does not keep the others waiting. */
#define MESSAGES_PER_TURN 64
#define MAX_SAMPLES ((size_t)1 << 20)

enum {
	TAG_PING,
	TAG_BULK
};

struct crowd {
	struct rp_client *client;
	struct rp_listener *listener;
	struct rp_channel **channels;
	size_t count;
	uint64_t pings;
	_Atomic uint64_t bytes_read;
};

static int check(int result, const char *what)
{
	if (result < 0)
		die(what, rp_last_error());
	return result;
}

static void start_thread(void *(*run)(void *), struct crowd *crowd)
{
	pthread_t thread;
	int err = pthread_create(&thread, NULL, run, crowd);

	if (err)
		die("starting a thread", strerror(err));
}

static void accept_all(struct crowd *crowd)
{
	struct rp_channel *channel;
	int err;

	while ((err = rp_accept(crowd->listener, 0, &channel)) == 0)
		check(rp_watch(channel, RP_IN | RP_END, channel), "watching");
	if (err != -EAGAIN)
		check(err, "accepting");
}

static void read_some(struct crowd *crowd, struct rp_channel *channel)
{
	struct rp_message message;
	int err = 0;

	for (int i = 0; i < MESSAGES_PER_TURN && !(err = rp_recv(channel, &message, 0)); i++) {
		crowd->bytes_read += message.length;
		if (message.tag == TAG_PING)
			check(rp_send(channel, TAG_PING, message.data, message.length, PATIENCE_MS),
			      "echoing");
	}
	if (err && err != -EAGAIN)
		rp_close(channel);
	else
		rp_release(channel);
}

static void *serve(void *argument)
{
	struct crowd *crowd = argument;
	struct rp_event events[EVENTS];

	for (;;) {
		int count = check(rp_poll(crowd->client, events, EVENTS, -1), "polling");

		for (int i = 0; i < count; i++)
			if (events[i].context)
				read_some(crowd, events[i].context);
			else
				accept_all(crowd);
	}
	return NULL;
}

static void *flood(void *argument)
{
	static const char bulk[BULK_BYTES];
	struct crowd *crowd = argument;
	struct rp_event events[EVENTS];

	for (size_t i = 0; i < crowd->count; i++)
		check(rp_watch(crowd->channels[i], RP_OUT, crowd->channels[i]), "watching");
	for (;;) {
		int count = check(rp_poll(crowd->client, events, EVENTS, -1), "polling");

		for (int i = 0; i < count; i++) {
			int err = 0;

			for (int sent = 0; sent < MESSAGES_PER_TURN && !err; sent++)
				err = rp_send(events[i].context, TAG_BULK, bulk, sizeof(bulk), 0);
			if (err != -EAGAIN)
				check(err, "flooding");
		}
	}
	return NULL;
}

/* Returns the nanoseconds until every channel has answered. */
static uint64_t ping_all(struct crowd *crowd, pid_t victim)
{
	const uint64_t ping[PING_BYTES / sizeof(uint64_t)] = { ++crowd->pings };
	uint64_t start_ns = now_ns();
	struct rp_message echo;

	if (victim > 0 && kill(victim, SIGKILL) != 0)
		die("killing the daemon", strerror(errno));
	for (size_t i = 0; i < crowd->count; i++)
		check(rp_send(crowd->channels[i], TAG_PING, ping, sizeof(ping), PATIENCE_MS),
		      "pinging");
	for (size_t i = 0; i < crowd->count; i++) {
		check(rp_recv(crowd->channels[i], &echo, PATIENCE_MS), "awaiting an echo");
		if (echo.length != sizeof(ping) || memcmp(echo.data, ping, sizeof(ping)) != 0)
			die("awaiting an echo", "it is lost, repeated or damaged");
		rp_release(crowd->channels[i]);
	}
	return now_ns() - start_ns;
}

static uint64_t time_ping(struct crowd *crowd)
{
	return ping_all(crowd, 0);
}

/* Returns the mean of its two requests. */
static uint64_t time_listen(struct crowd *crowd)
{
	uint64_t start_ns = now_ns();
	struct rp_listener *listener;

	check(rp_listen(crowd->client, "timed", NULL, &listener), "listening");
	rp_unlisten(listener);
	return (now_ns() - start_ns) / 2;
}

static uint64_t time_connect(struct crowd *crowd)
{
	uint64_t start_ns = now_ns();
	struct rp_client *client;

	(void)crowd;
	check(rp_connect(NULL, &client), "connecting");
	rp_disconnect(client);
	return now_ns() - start_ns;
}

/* Repeats @time_one for @seconds, and returns a percentile of its times. */
static double repeat_us(struct crowd *crowd, uint64_t (*time_one)(struct crowd *), double seconds,
			unsigned int percent)
{
	uint64_t *samples = allocate(MAX_SAMPLES * sizeof(*samples));
	uint64_t end_ns = now_ns() + (uint64_t)(seconds * 1e9), result_ns;
	size_t count = 0;

	do
		samples[count++] = time_one(crowd);
	while (count < MAX_SAMPLES && now_ns() < end_ns);
	result_ns = percentile(samples, count, percent);
	free(samples);
	return (double)result_ns / 1e3;
}

static void open_channels(struct crowd *crowd, const char *address, size_t count)
{
	crowd->channels = allocate(count * sizeof(struct rp_channel *));
	for (; crowd->count < count; crowd->count++)
		check(rp_open(crowd->client, address, NULL, PATIENCE_MS,
			      &crowd->channels[crowd->count]),
		      "opening");
	ping_all(crowd, 0);
}

static void connect_clients(struct crowd *crowd, const char *prefix, size_t count)
{
	char port[64];

	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			check(rp_connect(NULL, &crowd->client), "connecting");
		snprintf(port, sizeof(port), "%s-%zu", prefix, i);
		check(rp_listen(crowd->client, port, NULL, &crowd->listener), "listening");
	}
}

static double obey(struct crowd *crowd, char *line)
{
	const char *command = strsep(&line, " \n");
	double argument = line ? strtod(line, NULL) : 0;

	if (strcmp(command, "count") == 0)
		return (double)crowd->bytes_read;
	if (strcmp(command, "round") == 0)
		return (double)ping_all(crowd, (pid_t)argument) / 1e3;
	if (strcmp(command, "ping") == 0)
		return repeat_us(crowd, time_ping, argument, 99);
	if (strcmp(command, "listen") == 0)
		return repeat_us(crowd, time_listen, argument, 50);
	if (strcmp(command, "connect") == 0)
		return repeat_us(crowd, time_connect, argument, 50);
	if (strcmp(command, "flood") != 0)
		die(command, "no such command");
	start_thread(flood, crowd);
	return 0;
}

int main(int argc, char **argv)
{
	struct crowd crowd = { 0 };
	char line[64];

	if (argc < 4)
		die("usage", "UID serve PORT | UID open ADDRESS N | UID clients PORT N");
	/* Only now, since another user may be unable to load the library from the build tree. */
	if (setuid((uid_t)strtoul(argv[1], NULL, 10)) != 0)
		die("changing user", strerror(errno));
	check(rp_connect(NULL, &crowd.client), "connecting");

	if (strcmp(argv[2], "serve") == 0) {
		check(rp_listen(crowd.client, argv[3], NULL, &crowd.listener), "listening");
		check(rp_listener_watch(crowd.listener, RP_IN, NULL), "watching");
		start_thread(serve, &crowd);
	} else if (argc == 5 && strcmp(argv[2], "open") == 0) {
		open_channels(&crowd, argv[3], strtoul(argv[4], NULL, 10));
	} else if (argc == 5 && strcmp(argv[2], "clients") == 0) {
		connect_clients(&crowd, argv[3], strtoul(argv[4], NULL, 10));
	} else {
		die(argv[2], "no such role, or its count is missing");
	}

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		printf("%.1f\n", obey(&crowd, line));
	_exit(0); /* its threads still use the handles */
}
