/* What threads may do at once. The file's name selects these for ThreadSanitizer. */
#include <poll.h>
#include <pthread.h>

#include "internal/syscalls.h"
#include "poll/poller.h"
#include "system/harness/stream.h"

struct worker {
	pthread_t thread;
	_Atomic pid_t id;
	_Atomic unsigned int step;
	void (*work)(struct worker *worker);
	const struct pair *pair;
	struct rp_channel *channel;
	uint32_t count;
};

static void *worker_main(void *context)
{
	struct worker *worker = context;

	worker->id = own_thread_id();
	worker->work(worker);
	return NULL;
}

static void workers_start(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		EXPECT_OK(pthread_create(&workers[i].thread, NULL, worker_main, &workers[i]));
}

static void workers_await_sleep(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		WAIT_UNTIL(workers[i].id && process_state(workers[i].id) == 'S');
}

static void workers_join(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		EXPECT_OK(pthread_join(workers[i].thread, NULL));
}

static void send_all(struct worker *worker)
{
	for (uint32_t i = 0; i < worker->count; i++)
		send_numbered(worker->channel, i, scramble(i) % 9000);
	EXPECT_OK(rp_shutdown(worker->channel));
	EXPECT_OK(rp_flush(worker->channel, RP_CONSUMED, PATIENCE_MS));
}

static void receive_all(struct worker *worker)
{
	for (uint32_t i = 0; i < worker->count; i++)
		expect_numbered(worker->channel, i, scramble(i) % 9000);
	EXPECT_RESULT(next_result(worker->channel, PATIENCE_MS), -ESHUTDOWN);
}

TEST(a_sender_and_a_receiver_share_each_end, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 10000, 500);
	struct pair pair = pair_start(rig);
	struct worker workers[] = {
		{ .work = send_all, .channel = pair.near, .count = count },
		{ .work = receive_all, .channel = pair.near, .count = count },
		{ .work = send_all, .channel = pair.far, .count = count },
		{ .work = receive_all, .channel = pair.far, .count = count },
	};

	workers_start(workers, array_length(workers));
	workers_join(workers, array_length(workers));
}

static void ask(struct worker *worker)
{
	for (uint32_t i = 0; i < worker->count; i++) {
		struct rp_channel *channel =
			must_open(worker->pair->near_client, worker->pair->address, NULL);
		uint32_t number = (uint32_t)worker->id * 1000 + i;

		send_numbered(channel, number, 300);
		expect_numbered(channel, number, 300);
		rp_close(channel);
	}
}

static void answer(struct worker *worker)
{
	for (uint32_t i = 0; i < worker->count; i++) {
		struct rp_channel *channel = must_accept(worker->pair->listener);
		struct rp_message message;

		EXPECT_OK(rp_recv(channel, &message, PATIENCE_MS));
		EXPECT_OK(rp_send(channel, message.tag, message.data, message.length, PATIENCE_MS));
		rp_close(channel);
	}
}

TEST(many_open_accept_and_close_through_one_client, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct worker workers[8];

	for (size_t i = 0; i < array_length(workers); i++)
		workers[i] = (struct worker){ .work = i % 2 ? ask : answer,
					      .pair = &pair,
					      .count = sized(rig, 150, 20) };
	workers_start(workers, array_length(workers));
	workers_join(workers, array_length(workers));
}

static void receive_until_cancelled(struct worker *worker)
{
	EXPECT_RESULT(next_result(worker->channel, -1), -ECANCELED);
}

static void send_until_cancelled(struct worker *worker)
{
	EXPECT_RESULT(send_until_error(worker->channel), -ECANCELED);
}

TEST(abort_wakes_the_sender_and_the_receiver, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct worker workers[] = {
		{ .work = receive_until_cancelled, .channel = pair.near },
		{ .work = send_until_cancelled, .channel = pair.near },
	};

	workers_start(workers, array_length(workers));
	workers_await_sleep(workers, array_length(workers));
	rp_abort(pair.near);
	workers_join(workers, array_length(workers));
	drain(pair.far, KIB, -ECONNRESET);
}

static void poll_for_input(struct worker *worker)
{
	struct rp_event event;

	EXPECT_RESULT(rp_poll(worker->pair->far_client, &event, 1, PATIENCE_MS), 1);
	EXPECT(event.context == worker->pair && event.events == RP_IN);
}

TEST(a_new_watch_wakes_every_sleeping_poll, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct worker workers[] = {
		{ .work = poll_for_input, .pair = &pair },
		{ .work = poll_for_input, .pair = &pair },
	};

	send_numbered(pair.near, 0, 10);
	EXPECT_OK(rp_flush(pair.near, RP_DELIVERED, PATIENCE_MS));
	workers_start(workers, array_length(workers));
	workers_await_sleep(workers, array_length(workers));
	EXPECT_OK(rp_watch(pair.far, RP_IN, &pair));
	workers_join(workers, array_length(workers));
}

static void poll_until_the_end(struct worker *worker)
{
	struct rp_event event;

	do
		EXPECT_RESULT(rp_poll(worker->pair->far_client, &event, 1, PATIENCE_MS), 1);
	while (!(event.events & RP_END));
}

TEST(one_polls_while_another_receives, ON_ALL)
{
	const uint32_t count = (uint32_t)sized(rig, 3000, 200);
	struct pair pair = pair_start(rig);
	struct worker workers[] = {
		{ .work = poll_until_the_end, .pair = &pair },
		{ .work = send_all, .channel = pair.near, .count = count },
		{ .work = receive_all, .channel = pair.far, .count = count },
	};

	EXPECT_OK(rp_watch(pair.far, RP_IN | RP_END, NULL));
	workers_start(workers, array_length(workers));
	workers_join(workers, array_length(workers));
}

static void allocate_and_free(struct worker *worker)
{
	void *data;

	EXPECT_OK(rp_alloc(worker->pair->far_client, 1, &data));
	worker->step = 1;
	WAIT_UNTIL(worker->step == 2);
	worker->step = 3;
	rp_free(worker->pair->far_client, data);
	worker->step = 4;
}

/* Under its lock, a poller reads the handle in any slot that is marked, as all are at a restart. */
TEST(a_buffer_is_not_freed_under_a_poller, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct worker worker = { .work = allocate_and_free, .pair = &pair };

	workers_start(&worker, 1);
	WAIT_UNTIL(worker.step == 1);
	EXPECT_OK(pthread_mutex_lock(&pair.far_client->poller->lock));
	worker.step = 2;
	WAIT_UNTIL(worker.step == 4 || (worker.step == 3 && process_state(worker.id) == 'S'));
	EXPECT_NUMBER(worker.step, ==, 3);
	EXPECT_OK(pthread_mutex_unlock(&pair.far_client->poller->lock));
	workers_join(&worker, 1);
}

/* Stands for a handle whose news comes just as the poller stops looking at it. */
static uint32_t ready_once_armed(struct rp_handle *handle, uint32_t events)
{
	return *(bool *)handle->context ? events : 0;
}

static bool arm_and_get_ready(struct rp_handle *handle, uint32_t events)
{
	(void)events;
	*(bool *)handle->context = true;
	return false;
}

/* Another thread may still be asleep on the descriptor, after an -EAGAIN of its own. */
TEST(a_poll_that_takes_the_descriptors_wake_up_gives_it_back, ON_SHM)
{
	const struct rp_handle_ops late = { .ready = ready_once_armed, .arm = arm_and_get_ready };
	struct pair pair = pair_start(rig);
	struct rp_handle *handle = (struct rp_handle *)pair.listener;
	const struct rp_handle_ops *own = handle->ops;
	struct pollfd news = { .fd = rp_fd(pair.far_client), .events = POLLIN };
	struct rp_event event;
	bool armed = false;

	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, 0), -EAGAIN);
	handle->ops = &late;
	EXPECT_OK(rp_listener_watch(pair.listener, RP_IN, &armed));
	EXPECT_RESULT(rp_poll(pair.far_client, &event, 1, 0), 1);
	handle->ops = own;
	EXPECT_RESULT(poll(&news, 1, 0), 1);
}

static void fail_to_open(struct worker *worker)
{
	struct rp_channel *channel;

	EXPECT_RESULT(
		rp_open(worker->pair->near_client, "second/port", NULL, PATIENCE_MS, &channel),
		-ENXIO);
	EXPECT_TEXT(rp_last_error(), "second");
}

TEST(each_has_its_own_last_error, ON_SHM)
{
	struct pair pair = pair_start(rig);
	struct worker worker = { .work = fail_to_open, .pair = &pair };
	struct rp_channel *channel;

	EXPECT_RESULT(rp_open(pair.near_client, "first/port", NULL, PATIENCE_MS, &channel), -ENXIO);
	workers_start(&worker, 1);
	workers_join(&worker, 1);
	EXPECT_TEXT(rp_last_error(), "first");
}

static void expect_cancellation(struct worker *worker)
{
	EXPECT_RESULT(next_result(worker->channel, PATIENCE_MS), -ECANCELED);
}

TEST(abort_ends_the_wait_for_the_daemons_answer, ON_HOST)
{
	struct pair pair = pair_start(rig);
	struct worker worker = { .work = expect_cancellation };

	freeze(rig->a->pid);
	worker.channel = must_open(pair.near_client, pair.address,
				   CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK));
	workers_start(&worker, 1);
	workers_await_sleep(&worker, 1);
	rp_abort(worker.channel);
	workers_join(&worker, 1);
	thaw(rig->a->pid);
}

static void collect_answers(struct worker *worker)
{
	struct rp_event event;

	while (!worker->step)
		rp_poll(worker->pair->near_client, &event, 1, 1);
}

/* Whichever thread polls sets the channel up, while its owner sends on it or ends it. */
TEST(another_thread_may_collect_the_answer_to_an_open, ON_ALL)
{
	const struct rp_channel_options *options = CHANNEL_OPTIONS(.flags = RP_OPEN_NONBLOCK);
	struct pair pair = pair_start(rig);
	struct worker poller = { .work = collect_answers, .pair = &pair };

	workers_start(&poller, 1);
	for (uint32_t i = 0; i < sized(rig, 300, 20); i++) {
		struct rp_channel *near = must_open(pair.near_client, pair.address, options), *far;
		struct rp_channel *doomed =
			must_open(pair.near_client, address_of(rig, NULL, "nobody"), options);

		EXPECT_OK(rp_watch(doomed, RP_IN | RP_OUT, NULL));
		sleep_us(scramble(i) % 100);
		if (i % 2)
			send_numbered(near, 0, 10);
		EXPECT_OK(rp_shutdown(near));
		rp_abort(doomed);
		EXPECT_RESULT(next_result(doomed, 0), -ECANCELED);
		rp_close(doomed);
		far = must_accept(pair.listener);
		EXPECT_NUMBER(drain(far, 10, -ESHUTDOWN), ==, i % 2);
		rp_close(far);
		rp_close(near);
	}
	poller.step = 1;
	workers_join(&poller, 1);
}
