/* One user's bytes stay out of another's reach, and an app needs nothing but the socket. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "system/harness/stream.h"

/* Any run of this byte is a leak, however the run is aligned. */
#define CANARY 0xc5
#define CANARY_RUN 6
#define SECRET_BYTES (3 * KIB)

static void count_canaries(void *context, unsigned char *page, size_t length, bool writable)
{
	unsigned char run[CANARY_RUN];

	(void)writable;
	memset(run, CANARY, sizeof(run));
	*(size_t *)context += memmem(page, length, run, sizeof(run)) != NULL;
}

/* Searches what this process has mapped, and the rest of each file that it could map. */
static size_t pages_with_canaries(void)
{
	unsigned char page[4096];
	size_t count = 0;

	own_pages(count_canaries, &count);
	for (int fd = 3; fd < 256; fd++) {
		char path[32], target[8] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, 7) < 0 || strcmp(target, "/memfd:") != 0)
			continue;
		for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += sizeof(page)) {
			EXPECT_NUMBER(pread(fd, page, sizeof(page), at), >, 0);
			count_canaries(&count, page, sizeof(page), false);
		}
	}
	return count;
}

/* Alice's server tells her secrets, and then answers Bob from the memory that held them. */
static void serve_secrets_and_strangers(struct rig *rig, size_t rounds)
{
	struct rp_listener *listener =
		must_listen(rig_connect(rig->b), "port", LISTEN_OPTIONS(.allow = "*"));
	void *data;

	for (size_t i = 0; i < 2 * rounds; i++) {
		struct rp_channel *channel = must_accept(listener);

		for (uint32_t j = 0; j < 200; j++) {
			size_t length = i % 2 ? 1 + j % 2 * 8 * j : SECRET_BYTES;

			EXPECT_OK(rp_reserve(channel, SECRET_BYTES, &data, PATIENCE_MS));
			memset(data, i % 2 ? 0 : CANARY, length);
			EXPECT_OK(rp_commit(channel, j, length));
		}
		EXPECT_RESULT(next_result(channel, PATIENCE_MS), -ESHUTDOWN);
		rp_close(channel);
	}
}

static void visit(struct rig *rig, const struct user *user, bool finds_canaries)
{
	struct app *app;

	IN_APP(app, rig, user) {
		struct rp_channel *channel =
			must_open(rig_connect(rig->a), address_of(rig, ALICE, "port"), NULL);

		must_listen(rig_connect(rig->b), "on-the-servers-node", NULL);
		for (uint32_t i = 0; i < 200; i++) {
			EXPECT_OK(next_result(channel, PATIENCE_MS));
			if (i % 66 == 1)
				EXPECT_NUMBER(pages_with_canaries() > 0, ==, finds_canaries);
		}
		rp_close(channel);
	}
	app_join(app);
}

TEST(no_canary_reaches_another_user_or_channel, ON_ALL | AS_ROOT)
{
	const size_t rounds = sized(rig, 10, 2);
	struct app *server;

	rig_start(rig, "");
	IN_APP(server, rig, ALICE)
		serve_secrets_and_strangers(rig, rounds);
	for (size_t i = 0; i < rounds; i++) {
		visit(rig, ALICE, true);
		visit(rig, BOB, false);
	}
	app_join(server);
}

static void wipe_page(void *context, unsigned char *page, size_t length, bool writable)
{
	(void)context;
	if (writable)
		memset(page, 0x55, length);
}

TEST(another_user_cannot_change_a_message_once_it_is_received, ON_ALL | AS_ROOT)
{
	struct rp_listener *listener;
	struct rp_message held;
	struct app *sender;

	rig_start(rig, "");
	listener = must_listen(rig_connect_as(rig->b, ALICE), "port", LISTEN_OPTIONS(.allow = "*"));
	IN_APP(sender, rig, BOB) {
		send_numbered(must_open(rig_connect(rig->a), address_of(rig, ALICE, "port"), NULL),
			      1, 1000);
		app_await(sender, 1);
		own_pages(wipe_page, NULL);
	}
	EXPECT_OK(rp_recv(must_accept(listener), &held, PATIENCE_MS));
	app_announce(sender, 1);
	app_join(sender);
	pattern_check(&held, 1, 1000);
}

/* Returns in process 1 of new namespaces, whose root holds the socket's directory alone. */
static void enter_container(struct rig *rig, const struct daemon *daemon)
{
	const struct rlimit none = { 0, 0 };
	pid_t inside;

	EXPECT_SYSCALL(unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC));
	inside = fork();
	EXPECT_SYSCALL(inside);
	if (inside)
		_exit(reap(inside));
	EXPECT_SYSCALL(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	EXPECT_SYSCALL(mount("tmpfs", "root", "tmpfs", 0, "mode=755"));
	EXPECT_SYSCALL(mkdir("root/run", 0755));
	EXPECT_SYSCALL(mount(text(rig, "%s/run", daemon->name), "root/run", NULL, MS_BIND, NULL));
	EXPECT_SYSCALL(chroot("root"));
	EXPECT_SYSCALL(chdir("/"));
	EXPECT_SYSCALL(setrlimit(RLIMIT_MEMLOCK, &none));
	become(ALICE);
	EXPECT(getpid() == 1 && access("/dev/shm", F_OK) && access("/proc", F_OK));
}

TEST(apps_work_from_bare_namespaces, ON_ALL | AS_ROOT)
{
	const uint32_t count = (uint32_t)sized(rig, 20000, 500);
	struct app *sender, *receiver;
	struct rp_client *client;

	if (unshare(CLONE_NEWNS))
		test_skip("this machine allows no namespaces");
	rig_start(rig, "");
	EXPECT_SYSCALL(mkdir("root", 0755));
	IN_APP(receiver, rig, NULL) {
		enter_container(rig, rig->b);
		EXPECT_OK(rp_connect("/run/socket", &client));
		EXPECT_NUMBER(
			drain(must_accept(must_listen(client, "port", NULL)), 3000, -ECONNRESET),
			==, count);
	}
	IN_APP(sender, rig, NULL) {
		enter_container(rig, rig->a);
		EXPECT_OK(rp_connect("/run/socket", &client));
		send_series(must_open(client, address_of(rig, NULL, "port"), NULL), count, 3000);
	}
	app_join(sender);
	app_join(receiver);
}
