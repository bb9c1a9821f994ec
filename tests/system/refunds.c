/* What has been given back can be had again at once, and one user's garbage is its own affair. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "internal/layout.h"
#include "system/harness/broadcast.h"
#include "system/harness/holdings.h"
#include "system/harness/values.h"

/* What an idle daemon and a few clients have in memfds. */
#define SLACK_BYTES MIB

static size_t rounds(const struct rig *rig)
{
	return sized(rig, 30, 6);
}

static long long refusals(struct rig *rig)
{
	return number_field(field(ctl_json(rig->a, NULL, "status"), "counters"), "quota_refusals");
}

static void fill_and_free(struct rp_client *client, size_t bytes)
{
	rp_free(client, memset(must_alloc(client, bytes), 1, bytes));
}

TEST(freeing_and_then_allocating_succeeds_within_the_quota, ON_SHM)
{
	struct rp_client *clients[2];
	void *more;

	rig_start(rig, "limits: {default: {memory: 6M}}\n");
	for (size_t i = 0; i < array_length(clients); i++)
		clients[i] = rig_connect(rig->a);
	for (size_t i = 0; i < rounds(rig); i++) {
		fill_and_free(clients[i / 2 % 2], 4 * MIB);
		EXPECT_NUMBER(resident_bytes(rig->a), <=, 6 * MIB + SLACK_BYTES);
	}
	must_alloc(clients[0], 4 * MIB);
	EXPECT_NUMBER(refusals(rig), ==, 0);
	EXPECT_RESULT(rp_alloc(clients[1], 4 * MIB, &more), -EDQUOT);
	EXPECT_NUMBER(refusals(rig), ==, 1);
}

TEST(freeing_many_buffers_makes_room_for_a_large_one, ON_SHM)
{
	void *buffers[1000];
	struct rp_client *client;

	rig_start(rig, "limits: {default: {memory: 20M}}\n");
	client = rig_connect(rig->a);
	for (size_t i = 0; i < array_length(buffers); i++)
		buffers[i] = must_alloc(client, 16 * KIB);
	for (size_t i = 0; i < array_length(buffers); i++)
		rp_free(client, buffers[i]);
	must_alloc(client, 16 * MIB);
}

/* Each end is closed just before the next is asked for. Within a node, both are one user's. */
static void close_and_open(struct rig *rig, const struct user *opener, uint64_t window_bytes)
{
	struct rp_listener *listener =
		must_listen(rig_connect_as(rig->b, ALICE), "port",
			    LISTEN_OPTIONS(.allow = "*", .window_bytes = window_bytes));
	struct rp_client *client = rig_connect_as(rig->a, opener);
	const char *address = address_of(rig, ALICE, "port");

	for (size_t i = 0; i < rounds(rig); i++) {
		struct pair pair = { .near = must_open(
					     client, address,
					     CHANNEL_OPTIONS(.window_bytes = window_bytes)) };

		pair.far = must_accept(listener);
		pair_exchange(&pair);
		rp_close(i % 2 ? pair.near : pair.far);
		rp_close(i % 2 ? pair.far : pair.near);
	}
}

TEST(closing_and_then_opening_succeeds_at_the_limit_on_channels, ON_HOST | AS_ROOT)
{
	rig_start(rig, text(rig, "limits: {default: {channels: %d}}\n", rig->a == rig->b ? 2 : 1));
	close_and_open(rig, ALICE, 0);
}

TEST(closing_and_then_opening_and_accepting_succeed_at_the_limit_on_memory, ON_ALL | AS_ROOT)
{
	rig_start(rig, "limits: {default: {memory: 2560K}}\n");
	close_and_open(rig, BOB, MIB);
}

TEST(closing_and_then_opening_succeeds_in_a_full_budget, ON_TCP | AS_ROOT)
{
	rig_start(rig, "memory: {budget: 3M}\nlimits: {default: {memory: 1G}}\n");
	close_and_open(rig, BOB, MIB);
}

TEST(closing_and_then_opening_succeeds_at_the_memlock_limit, ON_RDMA | AS_ROOT)
{
	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = 4 * MIB;
	rig_start(rig, "");
	close_and_open(rig, BOB, MIB);
}

/* A subscription counts at both ends, and so does the channel that brings the topic to a node. */
TEST(leaving_and_then_subscribing_succeeds, ON_HOST | AS_ROOT)
{
	const char *address;
	struct rp_client *bob;

	rig_start(rig, text(rig, "limits: {users: {%u: {channels: 2}}}\n", BOB->uid));
	must_create(rig_connect_as(rig->b, ALICE), TOPIC_OPTIONS(.allow = "*"));
	address = address_of(rig, ALICE, "topic");
	bob = rig_connect_as(rig->a, BOB);
	for (size_t i = 0; i < rounds(rig); i++)
		rp_unsubscribe(must_subscribe(bob, address));
}

TEST(one_fetch_follows_another_at_the_limit_on_channels, ON_HOST | AS_ROOT)
{
	struct rp_producer *producer;
	struct rp_transfer *offer;
	struct rp_client *bob;
	const char *address;
	uint64_t value = 7, taken;

	rig_start(rig, text(rig, "limits: {users: {%u: {channels: %d}}}\n", BOB->uid,
			    rig->a == rig->b ? 3 : 2));
	EXPECT_OK(rp_producer_open(rig_connect_as(rig->b, ALICE), "values",
				   LISTEN_OPTIONS(.allow = "*"), &producer));
	EXPECT_OK(rp_offer(producer, 1, "key", VALUE(.data = &value, .length = sizeof(value)),
			   OFFER_OPTIONS(.fetches = rounds(rig)), &offer));
	address = address_of(rig, ALICE, "values");
	bob = rig_connect_as(rig->a, BOB);
	must_alloc(bob, 1);
	for (size_t i = 0; i < rounds(rig); i++)
		EXPECT_OK(rp_fetch(bob, address, 1, "key",
				   FETCH_OPTIONS(.data = &taken, .capacity = sizeof(taken)), NULL,
				   PATIENCE_MS));
	EXPECT_OK(outcome_of(offer));
}

TEST(a_process_finds_what_its_predecessor_held, ON_SHM | AS_ROOT)
{
	rig_start(rig, text(rig, "limits: {users: {%u: {clients: 1, ports: 1, memory: 6M}}}\n",
			    ALICE->uid));
	for (size_t i = 0; i < rounds(rig) / 2; i++) {
		struct app *app;

		IN_APP(app, rig, ALICE) {
			struct rp_client *client = rig_connect(rig->a);

			must_listen(client, "port", NULL);
			memset(must_alloc(client, 4 * MIB), 1, 4 * MIB);
		}
		app_join(app);
	}
}

TEST(a_neighbour_that_allocates_and_frees_has_nothing_refused_to_others, ON_TCP | AS_ROOT)
{
	struct app *neighbour;
	struct pair alice;

	rig_start(rig, "memory: {budget: 128M}\nlimits: {default: {memory: 2G}}\n");
	alice = pair_open_as(rig, ALICE);
	IN_APP(neighbour, rig, BOB) {
		struct rp_client *client = rig_connect(rig->a);

		for (; !neighbour->stop; neighbour->count++)
			rp_free(client, must_alloc(client, 64 * MIB));
	}
	for (size_t i = 0; i < rounds(rig) || neighbour->count < rounds(rig); i++) {
		struct pair more = pair_another(&alice);

		fill_and_free(alice.near_client, MIB);
		rp_close(more.near);
		rp_close(more.far);
		app_expect_alive(neighbour);
	}
	neighbour->stop = true;
	app_join(neighbour);
}

struct stuck_write {
	int arena;
	void *source;
};

static void *write_from_missing_page(void *context)
{
	const struct stuck_write *stuck = context;

	pwrite(stuck->arena, stuck->source, 1, RP_ARENA_BYTES - 1);
	return NULL;
}

static int own_arena(void)
{
	struct stat status;

	for (int fd = 3; fd < 256; fd++)
		if (!fstat(fd, &status) && (uint64_t)status.st_size == RP_ARENA_BYTES)
			return fd;
	FAIL("the library has no arena");
}

/* A write holds the file's lock while it waits for its source, until the result is closed. */
static int lock_own_arena(struct rig *rig)
{
	const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	struct stuck_write *stuck = rig_alloc(rig, sizeof(*stuck));
	struct pollfd faults = { .fd = (int)syscall(SYS_userfaultfd, O_NONBLOCK),
				 .events = POLLIN };
	struct uffdio_register range = { .mode = UFFDIO_REGISTER_MODE_MISSING };
	pthread_t writer;

	stuck->arena = own_arena();
	stuck->source = mmap(NULL, page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	range.range = (struct uffdio_range){ (uintptr_t)stuck->source, page_bytes };
	EXPECT_SYSCALL(ioctl(faults.fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	EXPECT_SYSCALL(ioctl(faults.fd, UFFDIO_REGISTER, &range));
	EXPECT_OK(-pthread_create(&writer, NULL, write_from_missing_page, stuck));
	pthread_detach(writer);
	EXPECT_NUMBER(poll(&faults, 1, PATIENCE_MS), ==, 1);
	return faults.fd;
}

TEST(a_locked_memfd_holds_up_its_own_user_alone, ON_ALL | AS_ROOT)
{
	int probe = (int)syscall(SYS_userfaultfd, 0);
	struct pair alice;
	struct app *bob;

	if (probe < 0)
		test_skip("this machine has no userfaultfd");
	close(probe);
	rig_start(rig, "limits: {default: {memory: 6M}}\n");
	IN_APP(bob, rig, NULL) {
		struct rp_client *client = rig_connect_as(rig->a, BOB);
		void *data = memset(must_alloc(client, 4 * MIB), 1, 4 * MIB);
		int lock = lock_own_arena(rig);
		struct rp_transfer *again;

		rp_free(client, data);
		EXPECT_OK(rp_alloc_start(client, 4 * MIB, &again));
		EXPECT_RESULT(rp_transfer_wait(again, NULL, MOMENT_MS), -ETIMEDOUT);
		app_announce(bob, 1);
		app_await(bob, 2);
		EXPECT_NUMBER(resident_bytes(rig->a), >=, 4 * MIB);
		close(lock);
		rp_transfer_close(again);
		WAIT_UNTIL(!rp_alloc(client, 4 * MIB, &data));
	}
	app_await(bob, 1);
	alice = pair_open_as(rig, ALICE);
	for (size_t i = 0; i < 4; i++)
		fill_and_free(alice.near_client, 4 * MIB);
	pair_pump(&alice, 4 * MIB);
	app_announce(bob, 2);
	app_join(bob);
}
