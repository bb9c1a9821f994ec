/* What keeps the daemon going when a log reader, a client or its own state would stop it. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "control/socket.h"
#include "main/crash_guard.h"
#include "main/log_writer.h"
#include "store/descriptor.h"
#include "unit/unit.h"

/* A loopback connection with unsent data, whose last close waits for an hour. */
static int lingering_socket(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
	const struct linger linger = { .l_onoff = 1, .l_linger = 3600 };
	static const char filler[64 * KIB];
	socklen_t length = sizeof(address);

	ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, length), 0);
	ck_assert_int_eq(listen(listener, 1), 0);
	ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &length), 0);
	ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, length), 0);
	while (send(fd, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		continue;
	ck_assert_int_eq(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), 0);
	return fd;
}

START_TEST(a_sent_descriptor_is_seen_and_cannot_hold_up_the_close)
{
	int pair[2], bait = lingering_socket();
	char byte;

	ck_assert_int_eq(socketpair(AF_UNIX, _i ? SOCK_STREAM : SOCK_SEQPACKET, 0, pair), 0);
	ck_assert_int_eq(descriptor_send(pair[1], "x", 1, &bait, 1, 0), 0);
	close(bait);
	ck_assert_int_eq(socket_peek(pair[0], &byte, 1), -EBADMSG);
	ck_assert_int_eq(fcntl(bait, F_GETFD), -1);
	ck_assert(socket_unread(pair[1]));
	descriptor_close(pair[0]);
	ck_assert(!socket_unread(pair[1]));
}
END_TEST

START_TEST(the_last_descriptors_go_to_those_with_few)
{
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }), 0);
	ck_assert(descriptor_within_budget(700, 700));
	ck_assert(!descriptor_within_budget(850, 700));
	ck_assert(descriptor_within_budget(850, 8));
	ck_assert(!descriptor_within_budget(900, 0));
}
END_TEST

START_TEST(an_unread_log_blocks_nobody)
{
	struct log log = { .level = LOG_LEVEL_INFO };
	int ends[2], saved = dup(STDERR_FILENO);
	struct log_writer writer;

	ck_assert_int_eq(pipe(ends), 0);
	dup2(ends[1], STDERR_FILENO);
	ck_assert_int_eq(log_writer_start(&writer, &log), 0);
	for (int i = 0; i < 20000; i++) {
		log.now_ns += 10 * NS_PER_S;
		log_info(&log, "filler", "%0200d", i);
	}
	ck_assert_uint_gt(writer.lost, 0);
	log_writer_stop(&writer);
	dup2(saved, STDERR_FILENO);
}
END_TEST

enum fate {
	FAULT,
	ABORT,
	ENDLESS,
	SIGNALLED,
	ABORT_LATER,
	FATES
};

static _Noreturn void meet(enum fate fate, _Atomic uint32_t *crashes)
{
	volatile char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct crash_guard *guard;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(SIGSEGV, SIG_DFL);
	guard = crash_guard_begin(crashes, 1);
	if (fate == FAULT)
		*forbidden = 1;
	if (fate == ABORT_LATER)
		crash_guard_end(guard);
	if (fate == ABORT || fate == ABORT_LATER)
		abort();
	if (fate == SIGNALLED && !fork()) {
		kill(getppid(), SIGSEGV);
		_exit(0);
	}
	for (;;)
		if (fate == SIGNALLED)
			pause();
}

START_TEST(only_its_own_crashes_count_against_the_state)
{
	static const int signals[] = { SIGSEGV, SIGABRT, SIGXCPU, SIGSEGV, SIGABRT };
	_Atomic uint32_t *crashes = mmap(NULL, sizeof(*crashes), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();
	int status;

	if (!child)
		meet(_i, crashes);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(WTERMSIG(status), signals[_i]);
	ck_assert_uint_eq(*crashes, _i < SIGNALLED);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_sent_descriptor_is_seen_and_cannot_hold_up_the_close, 0, 2);
	tcase_add_test(tests, the_last_descriptors_go_to_those_with_few);
	tcase_add_test(tests, an_unread_log_blocks_nobody);
	tcase_add_loop_test(tests, only_its_own_crashes_count_against_the_state, 0, FATES);
}
