/* Whatever one user holds, another can open a channel; and nobody holds what another pays for. */
#include <sys/socket.h>

#include "internal/control.h"
#include "internal/layout.h"
#include "system/harness/holdings.h"
#include "system/harness/values.h"

#define NOBODY_HAS_THIS_MANY 5000

static long long memory_of(struct rig *rig, struct daemon *daemon, const struct user *user)
{
	json_t *tenants = field(ctl_json(daemon, NULL, "memory"), "tenants");

	return number_field(find_row(tenants, "uid", text(rig, "%u", user->uid)), "memory_bytes");
}

static void expect_room_for_a_newcomer(struct rig *rig)
{
	struct pair first = pair_open_as(rig, CAROL);

	for (size_t i = 0; i < 4; i++) {
		struct pair pair = pair_another(&first);

		pair_exchange(&pair);
	}
}

static void start_with_a_small_budget(struct rig *rig)
{
	rig_start(rig, "memory: {budget: 8M}\nlimits: {default: {memory: 1G}}\n");
}

static void start_with_the_default_memlock_limit(struct rig *rig)
{
	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = 8 * MIB;
	rig_start(rig, "");
}

TEST(buffers_leave_some_of_the_budget_to_new_channels, ON_TCP | AS_ROOT)
{
	struct rp_client *bob;
	void *data;

	start_with_a_small_budget(rig);
	bob = rig_connect_as(rig->a, BOB);
	for (size_t bytes = 4 * MIB; bytes >= 4 * KIB; bytes /= 2)
		while (!rp_alloc(bob, bytes, &data))
			EXPECT_NUMBER(memory_of(rig, rig->a, BOB), <=, 8 * MIB);
	EXPECT_NUMBER(memory_of(rig, rig->a, BOB), >=, 6 * MIB);
	expect_room_for_a_newcomer(rig);
}

/* A buffer is pinned when a value first moves through it, and stays so. */
TEST(buffers_leave_some_of_the_memlock_limit_to_new_channels, ON_RDMA | AS_ROOT)
{
	struct market market;
	uint64_t scope = 0;

	start_with_the_default_memlock_limit(rig);
	market = market_open(rig, 4 * KIB);
	for (size_t bytes = 4 * MIB; bytes >= 4 * KIB; bytes /= 2) {
		for (size_t i = 0; i < (bytes > 256 * KIB ? 1 : 3); i++) {
			struct rp_transfer *offer;

			market.source = must_alloc(market.seller, market.capacity = bytes);
			market.sink = must_alloc(market.buyer, bytes);
			offer = market_offer(&market, ++scope, 4 * KIB, NULL);
			market_take(&market, scope, 4 * KIB);
			EXPECT_OK(outcome_of(offer));
		}
	}
	EXPECT_NUMBER(ctl_number(rig->a, "memory", "pinned_bytes"), >=, 4 * MIB);
	expect_room_for_a_newcomer(rig);
}

static void open_all_that_fits(struct rig *rig)
{
	struct pair bob = pair_open_as(rig, BOB);
	struct rp_channel *channel;
	size_t count = 0;

	for (uint64_t bytes = MIB; bytes >= 4 * KIB; bytes /= 2)
		while (!rp_open(bob.near_client, bob.address,
				CHANNEL_OPTIONS(.window_bytes = bytes), PATIENCE_MS, &channel))
			EXPECT_NUMBER(++count, <, NOBODY_HAS_THIS_MANY);
	EXPECT_NUMBER(memory_of(rig, rig->a, BOB), >=, 5 * MIB);
}

TEST(one_users_channels_leave_some_of_the_budget_to_others, ON_TCP | AS_ROOT)
{
	start_with_a_small_budget(rig);
	open_all_that_fits(rig);
	expect_room_for_a_newcomer(rig);
}

TEST(one_users_channels_leave_some_of_the_memlock_limit_to_others, ON_RDMA | AS_ROOT)
{
	start_with_the_default_memlock_limit(rig);
	open_all_that_fits(rig);
	expect_room_for_a_newcomer(rig);
}

TEST(unaccepted_channels_lie_in_no_memory_of_the_listener, ON_LINKS | AS_ROOT)
{
	/* The last slabs that these need have room for seven more. */
	struct pair own[9];
	struct rp_client *bob;

	rig_start(rig, "");
	own[0] = pair_open_as(rig, ALICE);
	for (size_t i = 1; i < array_length(own); i++)
		own[i] = pair_another(&own[0]);
	bob = rig_connect_as(rig->a, BOB);
	for (size_t i = 0; i < 5; i++)
		must_open(bob, own[0].address, NULL);
	EXPECT_NUMBER(memory_of(rig, rig->b, BOB), ==, 5 * 12 * KIB);

	/* To accept one takes over none of the others. */
	rp_close(must_accept(own[0].listener));
	EXPECT_NUMBER(memory_of(rig, rig->b, BOB), ==, 4 * 12 * KIB);
	for (size_t i = 0; i < array_length(own); i++) {
		rp_close(own[i].near);
		rp_close(own[i].far);
	}
	WAIT_UNTIL(memory_of(rig, rig->b, ALICE) == 0);
}

TEST(an_aborted_open_is_refunded_without_an_accept, ON_HOST | AS_ROOT)
{
	const char *address;
	struct rp_client *bob;

	rig_start(rig, text(rig, "limits: {users: {%u: {channels: 2}}}\n", BOB->uid));
	must_listen(rig_connect_as(rig->b, ALICE), "port", LISTEN_OPTIONS(.allow = "*"));
	address = address_of(rig, ALICE, "port");
	bob = rig_connect_as(rig->a, BOB);
	for (size_t i = 0; i < 20; i++) {
		struct rp_channel *channel = must_open(bob, address, NULL);

		rp_abort(channel);
		rp_close(channel);
	}
}

/* Keeps the descriptors that come with a reply, or the daemon would take this client for dead. */
static int ask(int socket, struct rp_request request)
{
	struct rp_reply reply;
	struct iovec part = { &reply, sizeof(reply) };
	_Alignas(struct cmsghdr) char descriptors[CMSG_SPACE(2 * sizeof(int))];
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = descriptors,
				  .msg_controllen = sizeof(descriptors) };

	request.header.version = RP_CONTROL_VERSION;
	EXPECT_SYSCALL(send(socket, &request, sizeof(request), MSG_NOSIGNAL));
	EXPECT_NUMBER(recvmsg(socket, &message, MSG_CMSG_CLOEXEC), ==, sizeof(reply));
	return reply.result;
}

TEST(requests_that_scatter_over_the_slot_table_stay_within_the_quota, ON_SHM)
{
	size_t before;
	int socket;

	rig_start(rig, "limits: {default: {memory: 1M}}\n");
	socket = daemon_connect_raw(rig->a);
	EXPECT_OK(ask(socket, (struct rp_request){ .header.type = RP_REQUEST_HELLO }));
	EXPECT_OK(ask(socket, (struct rp_request){ .header.type = RP_REQUEST_CONFIRM }));
	before = resident_bytes(rig->a);
	for (uint32_t slot = 0; slot < RP_SLOT_COUNT; slot += 64)
		ask(socket, (struct rp_request){ .header.type = slot % 128 ? RP_REQUEST_LISTEN
									   : RP_REQUEST_UNLISTEN,
						 .header.number = slot + 1,
						 .slot = slot,
						 .port = "port" });
	EXPECT_NUMBER(resident_bytes(rig->a) - before, <=, MIB);
	close(socket);
}

TEST(slots_in_use_cost_no_memory, ON_SHM | AS_ROOT)
{
	struct rp_producer *producer;
	struct rp_transfer *offer;

	rig_start(rig, "limits: {default: {memory: 64K}}\n");
	EXPECT_OK(rp_producer_open(rig_connect_as(rig->a, BOB), "values", NULL, &producer));
	for (uint64_t scope = 0; scope < 2000; scope++)
		EXPECT_OK(rp_offer(producer, scope, "key", VALUE(), NULL, &offer));
	EXPECT_NUMBER(memory_of(rig, rig->a, BOB), ==, 0);
}
