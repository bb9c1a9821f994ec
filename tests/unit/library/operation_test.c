/* The library's side of the queues. The test plays the daemon, well and badly. */
#include "base/util.h"
#include "unit/unit.h"
#include "wait.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static struct rp_client *client;
static struct {
	struct rp_queue_end submissions, completions;
	int control_fd, wake_fd;
} peer;

static void connect_pair(int type, int *near, int *far)
{
	int fds[2];

	ck_assert_int_eq(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, fds), 0);
	*near = fds[0];
	*far = fds[1];
}

static void set_up(void)
{
	client = aligned_alloc(_Alignof(struct rp_client), sizeof(*client));
	memset(client, 0, sizeof(*client));
	client->arena_fd = memfd_create("arena", MFD_CLOEXEC);
	ck_assert_int_eq(ftruncate(client->arena_fd, sizeof(*client->control)), 0);
	client->control = mmap(NULL, sizeof(*client->control), PROT_READ | PROT_WRITE, MAP_SHARED,
			       client->arena_fd, 0);
	ck_assert_ptr_ne(client->control, MAP_FAILED);
	client->operations = rp_operations_new();
	client->slot_blocks[0] = client->control->slots;
	ck_assert_int_eq(rp_operations_start(client), 0);
	connect_pair(SOCK_SEQPACKET, &client->control_fd, &peer.control_fd);
	connect_pair(SOCK_STREAM, &client->wake_fd, &peer.wake_fd);
	peer.submissions = rp_submissions_end(client->control, 0);
	peer.completions = rp_completions_end(client->control, 0);
}

static void tear_down(void)
{
	int fds[] = { client->arena_fd, client->control_fd, client->wake_fd, peer.control_fd,
		      peer.wake_fd };

	for (size_t i = 0; i < array_length(fds); i++)
		close(fds[i]);
	munmap(client->control, sizeof(*client->control));
	rp_operations_stop(client);
	rp_operations_free(client->operations);
	free(client);
}

static int try_submit(struct rp_operation *operation, uint16_t type, uint32_t flags)
{
	struct rp_submission submission = {
		.type = type, .flags = flags, .slot = 3, .port = "port"
	};

	return rp_operation_submit(client, operation, &submission);
}

static void submit(struct rp_operation *operation, uint32_t flags)
{
	ck_assert_int_eq(try_submit(operation, RP_REQUEST_OPEN, flags), 0);
}

static struct rp_submission take(void)
{
	struct rp_submission submission;
	struct rp_entry entry;
	uint64_t next = 0;
	int size = rp_queue_peek(&peer.submissions, entry.bytes, sizeof(entry.bytes), &next);

	ck_assert_int_gt(size, 0);
	entry.size = (uint32_t)size;
	ck_assert_int_eq(rp_submission_decode(&entry, &submission), 0);
	rp_queue_pop(&peer.submissions, next);
	return submission;
}

static void push(const struct rp_entry *entry)
{
	ck_assert(rp_queue_push(&peer.completions, entry->bytes, entry->size));
}

#define ANSWER(...) answer(&(struct rp_completion){ __VA_ARGS__ })

static void answer(const struct rp_completion *completion)
{
	struct rp_entry entry;

	rp_completion_encode(completion, &entry);
	push(&entry);
}

static void send_file(uint32_t number, uint64_t bytes)
{
	struct rp_control_header header = { .number = number };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &header, sizeof(header) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int fd = memfd_create("file", 0);

	ck_assert_int_eq(ftruncate(fd, (off_t)bytes), 0);
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	ck_assert_int_gt(sendmsg(peer.control_fd, &message, 0), 0);
	close(fd);
}

static ssize_t wake_ups(void)
{
	char bytes[16];
	ssize_t count = recv(peer.wake_fd, bytes, sizeof(bytes), 0);

	return count < 0 ? 0 : count;
}

START_TEST(an_open_claims_its_slot_and_offers_formats)
{
	struct rp_slot *slot = &client->control->slots[3];
	struct rp_operation operation = { 0 };
	struct rp_submission submission;

	submit(&operation, 0);
	submission = take();
	ck_assert_str_eq(submission.port, "port");
	ck_assert_uint_eq(submission.formats & RP_FORMATS_FIRST_RELEASE, RP_FORMATS_FIRST_RELEASE);
	ck_assert(slot->state == RP_SLOT_CLAIMED && slot->request == submission.number);
	ck_assert_int_eq(rp_operation_await(client, &operation, RP_NO_WAIT), -EAGAIN);

	ANSWER(.number = submission.number, .uid = 7, .node = "b");
	ck_assert_int_eq(rp_operation_result(client, &operation), 0);
	ck_assert_str_eq(operation.node, "b");
	ck_assert_uint_eq(operation.uid, 7);
	rp_operation_fini(client, &operation);
}
END_TEST

START_TEST(only_a_sleeping_daemon_is_woken)
{
	submit(NULL, 0);
	ck_assert_int_eq(wake_ups(), 0);
	client->control->doorbells.asleep = 1;
	submit(NULL, 0);
	submit(NULL, 0);
	ck_assert_int_eq(wake_ups(), 1);

	/* It may have paused for want of room for completions. */
	ANSWER(.number = take().number);
	client->control->doorbells.asleep = 1;
	rp_operations_collect(client);
	ck_assert_int_eq(wake_ups(), 1);
}
END_TEST

START_TEST(a_later_answer_settles_the_ones_before)
{
	struct rp_operation quiet = { 0 }, skipped = { 0 }, refused = { 0 }, later = { 0 };

	submit(&quiet, RP_REQUEST_QUIET);
	submit(&skipped, 0);
	submit(&refused, RP_REQUEST_QUIET);
	submit(&later, RP_REQUEST_QUIET);
	ANSWER(.number = (uint32_t)refused.number, .result = -EDQUOT, .cause = "too many");
	ck_assert_int_eq(rp_operation_result(client, &quiet), 0);
	ck_assert_int_eq(rp_operation_result(client, &skipped), -EPROTO);
	ck_assert_int_eq(rp_operation_report(&refused), -EDQUOT);
	ck_assert_str_eq(rp_last_error(), "too many");
	ck_assert_int_eq(rp_operation_result(client, &later), -EINPROGRESS);
	rp_operation_fini(client, &refused);
	rp_operation_fini(client, &later);
}
END_TEST

START_TEST(repeated_and_unwanted_answers_are_dropped_with_their_files)
{
	struct rp_operation cancelled = { 0 }, first = { 0 }, second = { 0 };

	submit(&cancelled, 0);
	submit(&first, 0);
	submit(&second, 0);
	rp_operation_cancel(client, &cancelled);
	send_file(1, RP_LOCAL_FILE_BYTES);
	ANSWER(.number = 1, .flags = RP_COMPLETION_FILE);
	/* Two daemons die: after sending the file, and after the completion. */
	for (int i = 0; i < 3; i++)
		send_file(2, RP_LOCAL_FILE_BYTES);
	ANSWER(.number = 2, .flags = RP_COMPLETION_FILE, .uid = 1);
	ANSWER(.number = 2, .flags = RP_COMPLETION_FILE, .uid = 2);
	ck_assert_int_eq(rp_operation_result(client, &second), -EINPROGRESS);
	ck_assert(cancelled.result == -ECANCELED && !cancelled.file);
	ck_assert(!first.result && first.file && first.uid == 1);

	send_file(3, RP_LOCAL_FILE_BYTES);
	ANSWER(.number = 3, .flags = RP_COMPLETION_FILE);
	ck_assert(!rp_operation_result(client, &second) && second.file);
	ck_assert_int_eq(recv(client->control_fd, &(char){ 0 }, 1, 0), -1);
	rp_operation_fini(client, &first);
	rp_operation_fini(client, &second);
}
END_TEST

START_TEST(a_missing_or_short_file_fails_only_its_operation)
{
	struct rp_operation missing = { 0 }, cut_short = { 0 };

	submit(&missing, 0);
	ANSWER(.number = 1, .flags = RP_COMPLETION_FILE);
	ck_assert_int_eq(rp_operation_result(client, &missing), -EPROTO);
	submit(&cut_short, 0);
	send_file(2, 4096);
	ANSWER(.number = 2, .flags = RP_COMPLETION_FILE);
	ck_assert_int_eq(rp_operation_result(client, &cut_short), -EPROTO);
	ck_assert_int_eq(rp_client_status(client), 0);
}
END_TEST

static void expect_disconnection(struct rp_operation *operation)
{
	ck_assert_int_eq(rp_operation_await(client, operation, RP_NO_LIMIT), -ENOTCONN);
	ck_assert_int_eq(operation->result, -EINPROGRESS);
	rp_operation_fini(client, operation);
	ck_assert_int_eq(try_submit(operation, RP_REQUEST_OPEN, 0), -ENOTCONN);
}

static const struct rp_completion impossible[] = {
	{ .number = 0 },
	{ .number = 2 },
	{ .number = UINT32_MAX },
	{ .number = 1, .result = 1 },
	{ .number = 1, .result = INT32_MIN },
	{ .number = 1, .result = -EINPROGRESS },
	{ .number = 1, .result = -EDQUOT, .flags = RP_COMPLETION_FILE },
};

START_TEST(an_impossible_answer_ends_the_connection)
{
	struct rp_operation operation = { 0 };

	submit(&operation, RP_REQUEST_QUIET);
	answer(&impossible[_i]);
	expect_disconnection(&operation);
}
END_TEST

/* The first word of an entry is its size, and the second has that of its fixed part. */
static const struct {
	size_t word;
	uint32_t value;
} damages[] = {
	{ 0, 0 }, { 0, 12 }, { 0, 8 },	{ 0, 64 },	   { 0, 1U << 30 }, { 0, RP_QUEUE_JUMP },
	{ 1, 0 }, { 1, 32 }, { 1, 40 }, { 1, UINT16_MAX },
};

START_TEST(a_damaged_entry_ends_the_connection)
{
	struct rp_operation operation = { 0 };

	submit(&operation, 0);
	ANSWER(.number = 1);
	memcpy(client->control->completion_banks + damages[_i].word * sizeof(uint32_t),
	       &damages[_i].value, sizeof(uint32_t));
	expect_disconnection(&operation);
}
END_TEST

START_TEST(a_name_without_an_end_ends_the_connection)
{
	struct rp_operation operation = { 0 };
	struct rp_entry entry;

	submit(&operation, 0);
	rp_completion_encode(&(struct rp_completion){ .number = 1 }, &entry);
	memset(entry.bytes + RP_COMPLETION_FIXED_BYTES, 'x', 1024);
	entry.size = RP_COMPLETION_FIXED_BYTES + 1024;
	rp_entry_seal(&entry, RP_COMPLETION_FIXED_BYTES);
	push(&entry);
	expect_disconnection(&operation);
}
END_TEST

START_TEST(a_wild_head_ends_the_connection)
{
	struct rp_operation operation = { 0 };

	submit(&operation, 0);
	ANSWER(.number = 1);
	client->control->completions.head = UINT64_C(1) << 40;
	expect_disconnection(&operation);
}
END_TEST

START_TEST(fields_of_a_later_daemon_are_skipped)
{
	struct rp_operation operation = { 0 };
	struct rp_entry entry = { 0 };

	submit(&operation, 0);
	rp_entry_add(&entry, &(struct rp_completion){ .number = 1 }, RP_COMPLETION_FIXED_BYTES);
	rp_entry_add(&entry, "the future", 8);
	rp_entry_add_text(&entry, "b");
	rp_entry_add_text(&entry, "");
	rp_entry_seal(&entry, RP_COMPLETION_FIXED_BYTES + 8);
	push(&entry);
	ck_assert_int_eq(rp_operation_result(client, &operation), 0);
	ck_assert_str_eq(operation.node, "b");
	rp_operation_fini(client, &operation);
}
END_TEST

START_TEST(both_queues_go_round)
{
	for (uint32_t i = 0; i < 1000; i++) {
		struct rp_operation operation = { 0 };

		submit(&operation, 0);
		ANSWER(.number = take().number, .uid = i);
		ck_assert(!rp_operation_result(client, &operation) && operation.uid == i);
	}
	ck_assert_uint_gt(peer.submissions.offset, 4 * RP_SUBMISSION_BANK_BYTES);
	ck_assert_uint_gt(peer.completions.offset, 4 * RP_COMPLETION_BANK_BYTES);
}
END_TEST

START_TEST(a_full_queue_still_lets_every_port_go)
{
	struct rp_submission unlisten = { .type = RP_REQUEST_UNLISTEN };
	uint32_t queued = 0, refused = 0;

	while (!try_submit(NULL, RP_REQUEST_EXPLAIN, 0))
		queued++;
	ck_assert_uint_gt(queued, 10000);
	ck_assert_int_eq(try_submit(NULL, RP_REQUEST_OPEN, 0), -EDQUOT);
	ck_assert_uint_eq(client->control->slots[3].state, RP_SLOT_FREE);
	for (uint32_t i = 0; i < RP_SLOT_COUNT; i++)
		refused += rp_operation_submit(client, NULL, &unlisten) != 0;
	ck_assert_uint_eq(refused, 0);
	ck_assert_uint_eq(take().number, 1);
}
END_TEST

static void wait_until_armed(struct rp_waiter *waiter, _Atomic uint32_t *bell)
{
	while (!waiter->armed)
		ck_assert_int_eq(rp_waiter_wait_within(waiter, bell, RP_NO_LIMIT), 0);
}

START_TEST(a_bell_that_another_thread_has_set_again_hides_no_news)
{
	_Atomic uint32_t *bell = &client->control->completions.bell;
	struct rp_waiter first = { .client = client }, second = { .client = client };

	wait_until_armed(&first, bell);
	/* It has looked in vain. Before it sleeps, the daemon rings. */
	atomic_store(bell, 0);
	wait_until_armed(&second, bell);
	ck_assert_int_eq(rp_waiter_wait_within(&first, bell, RP_NO_LIMIT), 0);
	ck_assert(!first.idle);

	/* Without news, both sleep. */
	ck_assert_int_eq(rp_waiter_wait_within(&second, bell, RP_NO_LIMIT), 0);
	ck_assert_int_eq(rp_waiter_wait_within(&first, bell, RP_NO_LIMIT), 0);
	ck_assert(first.idle && second.idle);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, an_open_claims_its_slot_and_offers_formats);
	tcase_add_test(tests, only_a_sleeping_daemon_is_woken);
	tcase_add_test(tests, a_later_answer_settles_the_ones_before);
	tcase_add_test(tests, repeated_and_unwanted_answers_are_dropped_with_their_files);
	tcase_add_test(tests, a_missing_or_short_file_fails_only_its_operation);
	tcase_add_loop_test(tests, an_impossible_answer_ends_the_connection, 0,
			    array_length(impossible));
	tcase_add_loop_test(tests, a_damaged_entry_ends_the_connection, 0, array_length(damages));
	tcase_add_test(tests, a_name_without_an_end_ends_the_connection);
	tcase_add_test(tests, a_wild_head_ends_the_connection);
	tcase_add_test(tests, fields_of_a_later_daemon_are_skipped);
	tcase_add_test(tests, both_queues_go_round);
	tcase_add_test(tests, a_full_queue_still_lets_every_port_go);
	tcase_add_test(tests, a_bell_that_another_thread_has_set_again_hides_no_news);
}
