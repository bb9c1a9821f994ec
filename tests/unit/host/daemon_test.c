/* A real daemon, seen from its supervisor and from bare sockets. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "main/invocation.h"
#include "main/reload.h"
#include "release/sample.h"
#include "shm/memfd.h"
#include "shm/state_file.h"
#include "unit/host/supervisor.h"
#include "unit/unit.h"

/* The state and the listener; then each client's arena and two sockets. */
#define STORED_IDLE 2
#define STORED_PER_CLIENT 3
/* The same in every version of the state. */
#define VERSION_OFFSET 8

static void start(struct supervisor *supervisor, unsigned int descriptor_limit)
{
	supervisor_init(supervisor);
	supervisor->descriptor_limit = descriptor_limit;
	supervisor_start(supervisor);
	supervisor_await_stored(supervisor, STORED_IDLE);
}

/* Leaves a client whose daemon has been killed. */
static int orphaned_client(struct supervisor *supervisor)
{
	int client;

	start(supervisor, 0);
	client = supervisor_admit(supervisor);
	ck_assert_int_ge(client, 0);
	supervisor_end(supervisor, SIGKILL);
	ck_assert_uint_eq(supervisor->fd_table.names.count, STORED_IDLE + STORED_PER_CLIENT);
	return client;
}

static int ask(int client)
{
	request_send(client, RP_REQUEST_EXPLAIN);
	return reply_await(client);
}

START_TEST(a_successor_answers_and_empties_the_store_when_the_client_leaves)
{
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);

	request_send(client, RP_REQUEST_CONFIRM);
	supervisor_start(&supervisor);
	ck_assert_int_eq(reply_await(client), 0);
	close(client);
	supervisor_await_stored(&supervisor, STORED_IDLE);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(state_of_another_version_is_refused_and_kept)
{
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor),
	    state = supervisor_stored(&supervisor, STORED_STATE, 0);
	uint32_t version = STATE_VERSION + 1;

	ck_assert_int_eq(pwrite(state, &version, sizeof(version), VERSION_OFFSET), sizeof(version));
	supervisor_start(&supervisor);
	ck_assert_int_eq(supervisor_end(&supervisor, 0), W_EXITCODE(1, 0));

	version = STATE_VERSION;
	ck_assert_int_eq(pwrite(state, &version, sizeof(version), VERSION_OFFSET), sizeof(version));
	supervisor_start(&supervisor);
	ck_assert_int_eq(ask(client), 0);
	supervisor_fini(&supervisor);
}
END_TEST

static void store_state_1(struct supervisor *supervisor, uint64_t id)
{
	static unsigned char sample[STATE_1_SAMPLE_BYTES];
	int fd = memfd_new("state-1", sizeof(sample));

	sample_read("state-1", sample, sizeof(sample));
	ck_assert_int_eq(write(fd, sample, sizeof(sample)), sizeof(sample));
	/* The copy is not closed on exec. */
	ck_assert_int_eq(fd_table_put(&supervisor->fd_table, STORED_STATE, id, dup(fd)), 0);
	close(fd);
}

/* Of the state under @id, which must have the present version. */
static uint64_t stored_incarnation(struct supervisor *supervisor, uint64_t id)
{
	int fd = dup(supervisor_stored(supervisor, STORED_STATE, id));
	struct state_file file;
	uint64_t incarnation;

	ck_assert_int_eq(state_file_open(&file, fd, NULL), 0);
	ck_assert(!file.converted);
	incarnation = state_incarnation(&file.state);
	state_file_close(&file);
	return incarnation;
}

START_TEST(state_of_version_1_is_replaced_by_its_converted_copy)
{
	struct supervisor supervisor;

	start(&supervisor, 0);
	supervisor_end(&supervisor, SIGKILL);
	store_state_1(&supervisor, 0);
	supervisor_start(&supervisor);
	ck_assert_int_ge(supervisor_admit(&supervisor), 0);
	supervisor_await_stored(&supervisor, STORED_IDLE + STORED_PER_CLIENT);
	ck_assert_uint_eq(stored_incarnation(&supervisor, 0), SAMPLE_INCARNATION);
	supervisor_fini(&supervisor);
}
END_TEST

/* As after a kill between storing the copy and removing its source. */
START_TEST(of_a_state_and_its_converted_copy_the_copy_holds)
{
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);
	uint64_t incarnation = stored_incarnation(&supervisor, 0);
	int copy = fd_table_take(&supervisor.fd_table, STORED_STATE, 0);

	ck_assert_int_eq(fd_table_put(&supervisor.fd_table, STORED_STATE, _i, copy), 0);
	store_state_1(&supervisor, !_i);
	supervisor_start(&supervisor);
	ck_assert_int_eq(ask(client), 0);
	supervisor_await_stored(&supervisor, STORED_IDLE + STORED_PER_CLIENT);
	ck_assert_uint_eq(stored_incarnation(&supervisor, 0), incarnation);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(a_check_accepts_the_versions_of_the_state_that_can_be_taken_over)
{
	struct supervisor supervisor;
	char option[32];
	pid_t checker;
	int status;

	start(&supervisor, 0);
	snprintf(option, sizeof(option), "--state-version=%d", _i);
	checker = fork();
	ck_assert_int_ge(checker, 0);
	if (!checker) {
		execl("./ringpostd", "ringpostd", "-c", supervisor.config_path, "--check", option,
		      NULL);
		abort();
	}
	ck_assert_int_eq(waitpid(checker, &status, 0), checker);
	ck_assert(WIFEXITED(status));
	ck_assert_int_eq(WEXITSTATUS(status) == 0, _i == 1 || _i == 2);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(state_that_cannot_be_restored_is_dropped_after_three_tries)
{
	const struct saved_client impossible = { .id = 999, .credentials.group_count = UINT32_MAX };
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);
	struct state_file file;
	uint32_t cell;

	ck_assert_int_eq(
		state_file_open(&file, dup(supervisor_stored(&supervisor, STORED_STATE, 0)), NULL),
		0);
	ck_assert_int_eq(state_allocate(&file.state, STATE_CLIENT, &cell), 0);
	state_save(&file.state, STATE_CLIENT, cell, &impossible, sizeof(impossible));
	state_file_close(&file);
	for (int i = 0; i < 3; i++) {
		supervisor_start(&supervisor);
		ck_assert_int_eq(supervisor_end(&supervisor, 0), W_EXITCODE(1, 0));
	}
	supervisor_start(&supervisor);
	ck_assert_int_eq(ask(client), -EPIPE);
	ck_assert_int_ge(supervisor_admit(&supervisor), 0);
	supervisor_await_stored(&supervisor, STORED_IDLE + STORED_PER_CLIENT);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(state_that_a_later_release_has_extended_is_kept)
{
	const struct {
		struct saved_link link;
		uint64_t later_field;
	} extended = { { .id = 999, .node = "later" }, 1 };
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);
	struct state_file file;
	uint32_t cell;

	ck_assert_int_eq(
		state_file_open(&file, dup(supervisor_stored(&supervisor, STORED_STATE, 0)), NULL),
		0);
	ck_assert_int_eq(state_allocate(&file.state, STATE_LINK, &cell), 0);
	state_save(&file.state, STATE_LINK, cell, &extended, sizeof(extended));
	for (int i = 0; i < 3; i++) {
		supervisor_start(&supervisor);
		ck_assert_int_eq(supervisor_end(&supervisor, 0), W_EXITCODE(1, 0));
	}
	/* As if that release were back. */
	state_save(&file.state, STATE_LINK, cell, &extended, sizeof(extended.link));
	state_file_close(&file);
	supervisor_start(&supervisor);
	ck_assert_int_eq(ask(client), 0);
	supervisor_fini(&supervisor);
}
END_TEST

/* As after a kill between two changes to the store. */
START_TEST(a_client_that_lacks_a_descriptor_is_hung_up_on)
{
	static const enum stored_kind kinds[] = { STORED_ARENA, STORED_WAKE, STORED_SOCKET };
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);
	uint64_t id =
		container_of(supervisor.fd_table.items.previous, struct fd_table_item, node)->id;

	ck_assert_int_eq(close(fd_table_take(&supervisor.fd_table, kinds[_i], id)), 0);
	supervisor_start(&supervisor);
	ck_assert_int_eq(ask(client), -EPIPE);
	supervisor_await_stored(&supervisor, STORED_IDLE);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(orphans_of_any_kind_are_dropped)
{
	struct supervisor supervisor;
	int client = orphaned_client(&supervisor);

	for (uint64_t id = 1000; id < 1600; id++)
		ck_assert_int_eq(fd_table_put(&supervisor.fd_table, id % 2 ? STORED_LOCAL : '?', id,
					      open("/dev/null", O_RDONLY)),
				 0);
	supervisor_start(&supervisor);
	supervisor_await_stored(&supervisor, STORED_IDLE + STORED_PER_CLIENT);
	ck_assert_int_eq(ask(client), 0);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(silent_connections_keep_nobody_out)
{
	struct supervisor supervisor;
	int last = -1;

	start(&supervisor, 256);
	for (int i = 0; i < 600; i++)
		last = supervisor_connect(&supervisor);
	ck_assert_int_ge(supervisor_admit(&supervisor), 0);
	ck_assert_int_eq(reply_await(last), -EPIPE);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(running_out_of_descriptors_refuses_only_new_clients)
{
	struct supervisor supervisor;
	int first, last;

	start(&supervisor, 256);
	first = last = supervisor_admit(&supervisor);
	for (int i = 0; i < 256 && last >= 0; i++)
		last = supervisor_admit(&supervisor);
	ck_assert_int_eq(last, -EDQUOT);
	ck_assert_int_eq(ask(first), 0);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(a_client_that_reads_late_loses_no_reply_and_holds_up_nobody)
{
	struct supervisor supervisor;
	int client;

	start(&supervisor, 0);
	client = supervisor_admit(&supervisor);
	for (int i = 0; i < 40; i++)
		request_send(client, RP_REQUEST_EXPLAIN);
	ck_assert_int_ge(supervisor_admit(&supervisor), 0);
	for (int i = 0; i < 40; i++)
		ck_assert_int_eq(reply_await(client), 0);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(unread_descriptors_are_bounded_for_each_user)
{
	struct pollfd hoard[100];
	struct supervisor supervisor;
	size_t count = 0;

	start(&supervisor, 256);
	do {
		ck_assert_uint_lt(count, array_length(hoard));
		hoard[count] = (struct pollfd){ .fd = supervisor_connect(&supervisor),
						.events = POLLRDHUP };
		request_send(hoard[count].fd, RP_REQUEST_HELLO);
		shutdown(hoard[count].fd, SHUT_WR);
		ck_assert_int_eq(poll(&hoard[count], 1, -1), 1);
	} while (recv(hoard[count++].fd, &(char){ 0 }, 1, MSG_PEEK) > 0);
	ck_assert_uint_gt(count, 1);

	while (count)
		close(hoard[--count].fd);
	ck_assert_int_ge(supervisor_admit(&supervisor), 0);
	supervisor_fini(&supervisor);
}
END_TEST

START_TEST(a_reload_names_and_keeps_what_needs_a_restart)
{
	const struct settings running = { .core.node = "a", .listen.port = 1, .key_count = 1 };
	struct settings fresh = { .core.node = "b", .listen.port = 2, .drain_timeout_ns = 5 };
	struct cause kept;

	reload_keep_fixed(&running, &fresh, &kept);
	ck_assert_str_eq(kept.text, "node, listen, key_file");
	ck_assert_uint_eq(fresh.drain_timeout_ns, 5);
	reload_keep_fixed(&running, &fresh, &kept);
	ck_assert_str_eq(kept.text, "");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_successor_answers_and_empties_the_store_when_the_client_leaves);
	tcase_add_test(tests, state_of_another_version_is_refused_and_kept);
	tcase_add_loop_test(tests, a_check_accepts_the_versions_of_the_state_that_can_be_taken_over,
			    0, 4);
	/* The sample has the byte order of the machine that wrote it. */
	if (le64toh(1) == 1) {
		tcase_add_test(tests, state_of_version_1_is_replaced_by_its_converted_copy);
		tcase_add_loop_test(tests, of_a_state_and_its_converted_copy_the_copy_holds, 0, 2);
	}
	tcase_add_test(tests, state_that_cannot_be_restored_is_dropped_after_three_tries);
	tcase_add_test(tests, state_that_a_later_release_has_extended_is_kept);
	tcase_add_loop_test(tests, a_client_that_lacks_a_descriptor_is_hung_up_on, 0, 3);
	tcase_add_test(tests, orphans_of_any_kind_are_dropped);
	tcase_add_test(tests, silent_connections_keep_nobody_out);
	tcase_add_test(tests, running_out_of_descriptors_refuses_only_new_clients);
	tcase_add_test(tests, a_client_that_reads_late_loses_no_reply_and_holds_up_nobody);
	tcase_add_test(tests, unread_descriptors_are_bounded_for_each_user);
	tcase_add_test(tests, a_reload_names_and_keeps_what_needs_a_restart);
}
