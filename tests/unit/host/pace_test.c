/* How often a busy-polling loop looks at its descriptors, on a clock that each turn steps. */
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "engine/loop.h"
#include "unit/unit.h"

#define TURN_NS NS_PER_US
#define RUN_NS (200 * NS_PER_MS)

/* A client that asks, waits for the answer, thinks, and asks again. */
struct client {
	uint64_t think_ns;
	unsigned int requests; /* still to make */
	uint64_t ask_ns;       /* when its next request is due, or when the waiting one was made */
	bool waiting;
	unsigned int answers;
	uint64_t first_wait_ns, longest_later_wait_ns;
};

struct rig {
	struct loop loop;
	struct log log;
	struct host_event readable;
	int fd;
	struct client client;
	bool streaming; /* every turn finds work */
	bool answered;	/* so the next turn finds work */
	uint64_t end_ns;
};

static uint64_t clock_ns = 1000 * NS_PER_S;
static unsigned int looks;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_event_base_loop(struct event_base *events, int flags);
int __wrap_event_base_loop(struct event_base *events, int flags);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_event_base_loop(struct event_base *events, int flags)
{
	looks++;
	return __real_event_base_loop(events, flags);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	(void)clock;
	*now = (struct timespec){ (time_t)(clock_ns / NS_PER_S), (long)(clock_ns % NS_PER_S) };
	return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void on_request(evutil_socket_t fd, short what, void *context)
{
	struct rig *rig = context;
	struct client *client = &rig->client;
	uint64_t wait_ns = clock_ns - client->ask_ns;
	eventfd_t count;

	(void)what;
	ck_assert_int_eq(eventfd_read(fd, &count), 0);
	if (client->answers++)
		client->longest_later_wait_ns = max_u64(client->longest_later_wait_ns, wait_ns);
	else
		client->first_wait_ns = wait_ns;
	client->waiting = false;
	client->ask_ns = clock_ns + client->think_ns;
	rig->answered = true;
}

static void rig_set_time(void *context, uint64_t now_ns)
{
	(void)context;
	(void)now_ns;
}

static bool rig_poll(void *context)
{
	struct rig *rig = context;
	struct client *client = &rig->client;
	bool worked = rig->streaming || rig->answered;

	rig->answered = false;
	clock_ns += TURN_NS;
	if (client->requests && !client->waiting && clock_ns >= client->ask_ns) {
		client->requests--;
		client->waiting = true;
		ck_assert_int_eq(eventfd_write(rig->fd, 1), 0);
	}
	if (clock_ns >= rig->end_ns)
		loop_leave(&rig->loop);
	return worked;
}

/* Runs the loop for RUN_NS, and returns what the client saw. */
static struct client run(bool streaming, unsigned int requests, uint64_t think_ns)
{
	static const struct loop_ops ops = { .set_time = rig_set_time, .poll = rig_poll };
	struct rig rig = {
		.fd = eventfd(0, EFD_NONBLOCK),
		.client = { .think_ns = think_ns, .requests = requests, .ask_ns = clock_ns + 1 },
		.streaming = streaming,
		.end_ns = clock_ns + RUN_NS,
	};

	ck_assert_int_eq(loop_init(&rig.loop, &rig.log, &ops, &rig, NULL), 0);
	rig.loop.busy_poll = true;
	host_event_init(&rig.readable, &rig.loop.host, rig.fd, EV_READ | EV_PERSIST, on_request,
			&rig);
	ck_assert_int_eq(event_add(&rig.readable.event, NULL), 0);
	looks = 0;
	loop_run(&rig.loop);

	event_del(&rig.readable.event);
	loop_fini(&rig.loop);
	close(rig.fd);
	ck_assert_uint_eq(rig.client.answers, requests);
	return rig.client;
}

START_TEST(a_stream_alone_costs_one_look_a_millisecond)
{
	run(true, 0, 0);
	ck_assert_uint_eq(looks, RUN_NS / NS_PER_MS);
}
END_TEST

static const uint64_t think_us[] = { 1, 10, 100, 900, 5000 };

START_TEST(a_request_waits_20_us_at_most_for_an_idle_loop)
{
	struct client client = run(false, 30, think_us[_i] * NS_PER_US);

	ck_assert_uint_le(client.first_wait_ns, 20 * NS_PER_US);
	ck_assert_uint_le(client.longest_later_wait_ns, 20 * NS_PER_US);
}
END_TEST

START_TEST(beside_a_stream_a_request_waits_a_fraction_of_the_pause_before_it)
{
	uint64_t think_ns = think_us[_i] * NS_PER_US;
	struct client client = run(true, 30, think_ns);

	ck_assert_uint_le(client.first_wait_ns, NS_PER_MS);
	ck_assert_uint_le(client.longest_later_wait_ns, think_ns / 7 + 4 * NS_PER_US);
}
END_TEST

START_TEST(the_looks_thin_out_again_after_a_request)
{
	run(true, 1, 0);
	ck_assert_uint_le(looks, RUN_NS / NS_PER_MS + 50);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_stream_alone_costs_one_look_a_millisecond);
	tcase_add_loop_test(tests, a_request_waits_20_us_at_most_for_an_idle_loop, 0,
			    array_length(think_us));
	tcase_add_loop_test(tests,
			    beside_a_stream_a_request_waits_a_fraction_of_the_pause_before_it, 0,
			    array_length(think_us));
	tcase_add_test(tests, the_looks_thin_out_again_after_a_request);
}
