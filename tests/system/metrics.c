/* Prometheus text, from ringpostctl and over HTTP. */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "system/harness/stream.h"

#define GET "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"
#define REPLY_MAX_BYTES (64 * KIB)
#define VISITORS_MAX 16

/* A port on loopback, kept from other programs. Only a listener keeps the daemon off it. */
struct place {
	struct sockaddr_in address;
	int holder;
};

static struct place place_new(void)
{
	struct place place = { { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } },
			       socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) };
	socklen_t length = sizeof(place.address);

	EXPECT_SYSCALL(
		setsockopt(place.holder, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	EXPECT_SYSCALL(bind(place.holder, (struct sockaddr *)&place.address, length));
	EXPECT_SYSCALL(getsockname(place.holder, (struct sockaddr *)&place.address, &length));
	return place;
}

static const char *serving_at(struct rig *rig, const struct place *place, const char *more)
{
	return text(rig, "metrics:\n  listen: 127.0.0.1:%u\n%s", ntohs(place->address.sin_port),
		    more);
}

/* Returns -1 if nobody listens. */
static int visit(const struct place *place)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	EXPECT_SYSCALL(fd);
	if (!connect(fd, (const struct sockaddr *)&place->address, sizeof(place->address)))
		return fd;
	close(fd);
	return -1;
}

/* All that comes before the daemon hangs up, which it must. */
static const char *read_to_end(struct rig *rig, int fd)
{
	char *reply = rig_alloc(rig, REPLY_MAX_BYTES);
	size_t length = 0;
	ssize_t more;

	do {
		EXPECT_NUMBER(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, PATIENCE_MS), ==, 1);
		more = read(fd, reply + length, REPLY_MAX_BYTES - length);
		length += more > 0 ? (size_t)more : 0;
	} while (more > 0);
	close(fd);
	return reply;
}

static const char *ask(struct rig *rig, const struct place *place, const char *request)
{
	int fd = visit(place);

	if (fd < 0)
		return "";
	send(fd, request, strlen(request), MSG_NOSIGNAL);
	return read_to_end(rig, fd);
}

static const char *scrape(struct rig *rig, const struct place *place)
{
	const char *reply = ask(rig, place, GET);

	EXPECT_TEXT(reply, "HTTP/1.1 200 OK\r\n");
	EXPECT_TEXT(reply, "Content-Type: text/plain; version=0.0.4");
	EXPECT_TEXT(reply, "\r\n\r\n# HELP");
	return strstr(reply, "# HELP");
}

static double sample(struct rig *rig, const char *metrics, const char *series)
{
	const char *start = text(rig, "\nringpost_%s ", series);

	EXPECT_TEXT(metrics, start);
	return strtod(strstr(metrics, start) + strlen(start), NULL);
}

/* The lines, without the values of the series. */
static const char *outline(struct rig *rig, const char *metrics)
{
	char *rest = text(rig, "%s", metrics), *line;
	const char *all = "";

	while ((line = strsep(&rest, "\n")))
		all = text(rig, "%s%.*s\n", all, (int)strcspn(line, *line == '#' ? "" : " "), line);
	return all;
}

static void reconfigure(struct daemon *daemon, const char *settings)
{
	daemon->settings = settings;
	daemon_configure(daemon);
}

TEST(the_figures_follow_the_traffic, ON_LINKS)
{
	struct pair pair = pair_start(rig);
	const char *metrics;

	pair_pump(&pair, MIB);
	ctl(rig->a, "ping -c 1 b");
	metrics = ctl(rig->a, "metrics");
	EXPECT_NUMBER(sample(rig, metrics, "node_info{node=\"a\"}"), ==, 1);
	EXPECT_NUMBER(sample(rig, metrics, "channels"), ==, 1);
	EXPECT_NUMBER(sample(rig, metrics, "peer_up{peer=\"b\"}"), ==, 1);
	EXPECT_NUMBER(sample(rig, metrics, "peer_down{peer=\"b\"}"), ==, 0);
	EXPECT_NUMBER(sample(rig, metrics, "peer_rdma{peer=\"b\"}"), ==,
		      rig->route->place == ON_RDMA);
	EXPECT_NUMBER(sample(rig, metrics, "memory_pinned_bytes") > 0, ==,
		      rig->route->place == ON_RDMA);
	EXPECT_NUMBER(sample(rig, metrics, "peer_queued_bytes{peer=\"b\"}"), ==, 0);
	EXPECT(sample(rig, metrics, "peer_round_trip_seconds{peer=\"b\"}") > 0);
	EXPECT_NUMBER(sample(rig, metrics, "peer_sent_bytes_total{peer=\"b\"}"), >, MIB / 2);
	EXPECT_NUMBER(sample(rig, metrics, "peer_sent_bytes_total{peer=\"b\"}"), ==,
		      number_field(ctl_peer(rig->a, rig->b), "counters.sent_bytes"));
	EXPECT_NUMBER(
		sample(rig, metrics, text(rig, "user_sent_bytes_total{uid=\"%u\"}", getuid())), >,
		MIB / 2);
}

static int promtool(struct rig *rig, const char *metrics)
{
	struct command check = { .input_file = "metrics" };

	file_write("metrics", metrics, strlen(metrics), 0644);
	return command_run(rig, &check, "promtool check metrics");
}

TEST(promtool_accepts_both, ON_TCP)
{
	struct place place = place_new();
	struct command find = { 0 };
	const char *printed;
	struct pair pair;

	if (command_run(rig, &find, "which promtool"))
		test_skip("needs promtool; \".ci/run metrics\" fetches it");
	rig->a->settings = serving_at(rig, &place, "  per_user: true\n");
	pair = pair_start(rig);
	pair_exchange(&pair);
	ctl(rig->a, "ping -c 1 b");
	printed = ctl(rig->a, "metrics");
	EXPECT_NUMBER(promtool(rig, printed), ==, 0);
	EXPECT_NUMBER(promtool(rig, scrape(rig, &place)), ==, 0);
	EXPECT_NUMBER(promtool(rig, text(rig, "%sbad{a=\"\"\"} 1\n", printed)), !=, 0);
}

TEST(users_show_only_to_themselves_and_admins_unless_configured, ON_SHM | AS_ROOT)
{
	struct place place = place_new();
	const char *own;

	rig_start(rig, serving_at(rig, &place, ""));
	rig_connect_as(rig->a, ALICE);
	rig_connect_as(rig->a, BOB);
	own = must_run(rig, ALICE, ctl_line(rig->a, "metrics"));
	EXPECT(strstr(own, "{uid=\"61001\"}") && !strstr(own, "{uid=\"61002\"}"));
	EXPECT(!strstr(scrape(rig, &place), "uid="));
	EXPECT(!strcmp(outline(rig, scrape(rig, &place)),
		       outline(rig, must_run(rig, CAROL, ctl_line(rig->a, "metrics")))));

	reconfigure(rig->a, serving_at(rig, &place, "  per_user: yes\n"));
	ctl(rig->a, "reload");
	EXPECT_NUMBER(sample(rig, scrape(rig, &place), "user_clients{uid=\"61002\"}"), ==, 1);
	EXPECT(!strcmp(outline(rig, scrape(rig, &place)), outline(rig, ctl(rig->a, "metrics"))));
}

TEST(the_endpoint_follows_reloads_and_restarts, ON_SHM)
{
	struct place first = place_new(), second = place_new();

	rig_start_supervised(rig, "");
	EXPECT(!*text_field(ctl_json(rig->a, NULL, "status"), "metrics"));
	reconfigure(rig->a, serving_at(rig, &first, ""));
	ctl(rig->a, "reload");
	scrape(rig, &first);

	reconfigure(rig->a, serving_at(rig, &second, ""));
	ctl(rig->a, "reload");
	scrape(rig, &second);
	EXPECT_NUMBER(visit(&first), ==, -1);

	daemon_kill(rig->a);
	daemon_await(rig->a);
	scrape(rig, &second);

	reconfigure(rig->a, "");
	ctl(rig->a, "reload");
	EXPECT_NUMBER(visit(&second), ==, -1);
}

TEST(a_taken_port_stops_nothing_and_is_tried_again, ON_SHM)
{
	struct place place = place_new();
	struct pair pair;

	EXPECT_SYSCALL(listen(place.holder, 1));
	rig_start(rig, serving_at(rig, &place, ""));
	pair = pair_open(rig);
	pair_exchange(&pair);
	daemon_await_log(rig->a, "set metrics.listen to another");
	EXPECT_TEXT(ctl(rig->a, "reload"), "in use");
	EXPECT_TEXT(ctl(rig->a, "status"), "in use");

	close(place.holder);
	WAIT_UNTIL(!*text_field(ctl_json(rig->a, NULL, "status"), "metrics_error"));
	scrape(rig, &place);
}

TEST(bad_requests_are_refused_and_silent_ones_make_room, ON_SHM)
{
	struct place place = place_new();
	int silent[3 * VISITORS_MAX];
	size_t sockets, bytes = 0;

	rig_start(rig, serving_at(rig, &place, ""));
	sockets = process_descriptors(rig->a->pid, "socket", &bytes);
	EXPECT_TEXT(ask(rig, &place, "GET /<b> HTTP/1.0\r\n\r\n"), " 40");
	EXPECT_TEXT(ask(rig, &place, "GET / HTTP/1.1\r\n\r\n"), "404 Not Found; see /metrics");
	EXPECT_TEXT(ask(rig, &place, "DELETE /metrics HTTP/1.1\r\n\r\n"), " 501 ");
	EXPECT_TEXT(ask(rig, &place, "rubbish\r\n\r\n"), " 400 ");
	EXPECT_TEXT(ask(rig, &place, "POST /metrics HTTP/1.1\r\nContent-Length: 99\r\n\r\n"),
		    " 413 ");
	EXPECT(!strstr(
		ask(rig, &place, text(rig, "GET /metrics HTTP/1.1\r\nA: %09000d\r\n\r\n", 0)),
		"# HELP"));
	EXPECT(!*ask(
		rig, &place,
		text(rig, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%050000d", 0)));
	EXPECT(!strstr(strstr(ask(rig, &place, GET GET), "# HELP"), "HTTP/1.1"));

	for (size_t i = 0; i < array_length(silent); i++)
		EXPECT_SYSCALL(silent[i] = visit(&place));
	scrape(rig, &place);
	EXPECT_NUMBER(process_descriptors(rig->a->pid, "socket", &bytes), <=,
		      sockets + VISITORS_MAX);
	EXPECT(!*read_to_end(rig, silent[0]));

	/* One that leaves before its answer. */
	EXPECT_SYSCALL(write(silent[array_length(silent) - 1], GET, strlen(GET)));
	close(silent[array_length(silent) - 1]);
	scrape(rig, &place);
}

TEST(a_request_that_never_ends_is_hung_up_on, ON_SHM)
{
	struct place place = place_new();
	int fd;

	rig_start(rig, serving_at(rig, &place, ""));
	fd = visit(&place);
	EXPECT_SYSCALL(write(fd, "GET /", 5));
	for (uint64_t since_ms = now_ms(); !poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 200);) {
		EXPECT_NUMBER(now_ms() - since_ms, <, PATIENCE_MS);
		send(fd, "m", 1, MSG_NOSIGNAL);
	}
	EXPECT(!*read_to_end(rig, fd));
}
