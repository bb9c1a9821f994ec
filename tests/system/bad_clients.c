/*
 * Bob's app misbehaves towards its daemon, while it has a channel to a server of Alice's. Each
 * time Carol's stream must go on, Alice must get an error, the logs must stay short, and the
 * daemons must end up holding no more than before.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "internal/control.h"
#include "internal/syscalls.h"
#include "system/harness/flow.h"
#include "system/harness/holdings.h"

#define MESSAGE_BYTES 700
#define LOG_LINES_PER_S 10
#define DESCRIPTORS_SEARCHED 256

struct offender {
	struct rig *rig;
	struct app *app;
	struct rp_client *client;
	struct rp_channel *channel;
	uint64_t seed;
};

struct offence {
	void (*commit)(struct offender *offender);
	size_t rounds;
	bool garbles; /* its messages, which Alice then cannot check */
	bool killed;  /* it goes on until the test kills it */
};

static uint64_t draw(struct offender *offender)
{
	return scramble(offender->seed++);
}

/* Answers each message, and reads every byte of it, until the channel fails. */
static void serve_offender(struct rp_channel *channel, bool garbles)
{
	struct rp_message message;
	int err;

	for (uint32_t i = 0; !(err = rp_recv(channel, &message, PATIENCE_MS)); i++) {
		if (!garbles)
			pattern_check(&message, i, MESSAGE_BYTES);
		if (rp_send(channel, message.tag, message.data, message.length, 0) == -EPROTO)
			break;
	}
	/* Rubbish may happen to say that the stream has ended. */
	if (!garbles || (err && err != -EPROTO && err != -ESHUTDOWN))
		EXPECT_RESULT(err, -ECONNRESET);
	rp_close(channel);
}

static void offend(struct rig *rig, const struct offence *offence, size_t round)
{
	struct offender offender = { .rig = rig, .seed = scramble(round) };

	IN_APP(offender.app, rig, BOB) {
		offender.client = rig_connect(rig->a);
		offender.channel = must_open(offender.client, address_of(rig, ALICE, "port"), NULL);
		send_numbered(offender.channel, 0, MESSAGE_BYTES);
		expect_numbered(offender.channel, 0, MESSAGE_BYTES);
		app_announce(offender.app, 1);
		offence->commit(&offender);
	}
	if (!offence->killed) {
		app_join(offender.app);
		return;
	}
	app_await(offender.app, 1);
	sleep_us(draw(&offender) % sized(rig, 5000, 100000));
	app_kill(offender.app);
}

static void expect_no_harm(struct rig *rig, const struct offence *offence)
{
	uint64_t start_ms = now_ms();
	struct holdings start;
	struct flow bystander;
	struct app *victim;

	rig_start(rig, "");
	start = holdings_at_start(rig);
	bystander = bystander_start(rig, CAROL);
	IN_APP(victim, rig, ALICE) {
		struct rp_listener *listener =
			must_listen(rig_connect(rig->b), "port", LISTEN_OPTIONS(.allow = "*"));

		for (size_t i = 0; i < offence->rounds; i++)
			serve_offender(must_accept(listener), offence->garbles);
	}
	for (size_t i = 0; i < offence->rounds; i++)
		offend(rig, offence, i);
	app_join(victim);
	bystander_finish(&bystander);
	holdings_await(rig, &start);
	EXPECT_NUMBER(file_count(rig->a->log, "\n"), <,
		      100 + LOG_LINES_PER_S * (now_ms() - start_ms) / 1000);
	EXPECT_NUMBER(file_count(rig->a->log, "link-lost"), ==, 0);
}

/* One of the library's two Unix sockets: requests go in packets, wake-ups in a stream. */
static int library_socket(int wanted_type)
{
	for (int fd = 3; fd < DESCRIPTORS_SEARCHED; fd++) {
		socklen_t length = sizeof(int);
		int type = 0, domain = 0;

		if (!getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length) && type == wanted_type &&
		    !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &length) && domain == AF_UNIX)
			return fd;
	}
	FAIL("the library has no socket of type %d", wanted_type);
}

static void wake_daemon(struct offender *offender)
{
	send(library_socket(SOCK_STREAM), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	sleep_us(sized(offender->rig, 1000, 10000));
}

static void overwrite_page(void *context, unsigned char *page, size_t length, bool writable)
{
	uint64_t random = draw(context);

	if (writable && random % 4)
		pattern_fill(page, length, (uint32_t)random);
	else if (writable)
		memset(page, 0xff, length);
}

static void overwrite_everything(struct offender *offender)
{
	for (size_t i = 0; i < 5; i++) {
		own_pages(overwrite_page, offender);
		wake_daemon(offender);
	}
}

TEST(rubbish_over_all_its_memory, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ overwrite_everything, sized(rig, 30, 5), true, 0 });
}

/* Values that are nearly right get past the first checks. */
static void nudge_page(void *context, unsigned char *page, size_t length, bool writable)
{
	uint64_t *words = (uint64_t *)page;

	for (size_t i = 0; writable && i < length / sizeof(*words); i++) {
		uint64_t random = draw(context);

		if (random % (words[i] ? 8 : 128))
			continue;
		if (random & 1U << 8)
			words[i] ^= UINT64_C(1) << (random >> 16) % 64;
		else
			words[i] += ((random >> 16) % 2048 - 1024) * 8;
	}
}

/* The library's own calls ring the doorbell, and must survive what they find too. */
static void nudge_while_sending(struct offender *offender)
{
	for (uint32_t i = 0; i < 10; i++) {
		own_pages(nudge_page, offender);
		try_numbered(offender->channel, i, MESSAGE_BYTES, 0);
		next_result(offender->channel, 0);
		wake_daemon(offender);
	}
}

TEST(small_changes_to_its_memory, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ nudge_while_sending, sized(rig, 100, 10), true, 0 });
}

static void punch_page(void *context, unsigned char *page, size_t length, bool writable)
{
	if (writable && draw(context) % 3 == 0)
		EXPECT_SYSCALL(madvise(page, length, MADV_REMOVE));
}

static void punch_holes(struct offender *offender)
{
	for (uint32_t i = 0; i < 10; i++) {
		for (uint32_t j = 0; j < 20; j++)
			try_numbered(offender->channel, j, MESSAGE_BYTES, 0);
		own_pages(punch_page, offender);
		wake_daemon(offender);
	}
}

TEST(holes_punched_in_its_memory, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ punch_holes, sized(rig, 30, 5), true, 0 });
}

static void resize_files(struct offender *offender)
{
	size_t count = 0;

	for (int fd = 3; fd < DESCRIPTORS_SEARCHED; fd++) {
		char target[64] = "";

		if (readlink(text(offender->rig, "/proc/self/fd/%d", fd), target, 7) < 0 ||
		    strcmp(target, "/memfd:") != 0)
			continue;
		count++;
		EXPECT(ftruncate(fd, 0) < 0 && errno == EPERM);
		EXPECT(ftruncate(fd, (off_t)1 << 50) < 0 && errno == EPERM);
		EXPECT(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE) < 0 && errno == EPERM);
	}
	EXPECT_NUMBER(count, >, 0);
	send_numbered(offender->channel, 1, MESSAGE_BYTES);
	expect_numbered(offender->channel, 1, MESSAGE_BYTES);
}

TEST(resizing_or_sealing_its_memory, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ .commit = resize_files, .rounds = 1 });
}

/* Half of the packets have a proper header and size, so that they reach each request's checks. */
static void send_rubbish_to(struct offender *offender, int fd)
{
	for (uint32_t i = 0; i < 20; i++) {
		struct rp_request packet[4];
		size_t length = draw(offender) % sizeof(packet);

		pattern_fill(packet, sizeof(packet), (uint32_t)draw(offender));
		if (draw(offender) % 2) {
			packet->header.version = RP_CONTROL_VERSION;
			packet->header.type = draw(offender) % (RP_REQUEST_ADMIN + 2);
			packet->slot %= 4;
			length = sizeof(*packet);
		}
		send(fd, packet, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
}

static void send_rubbish(struct offender *offender)
{
	for (size_t i = 0; i < 10; i++)
		send_rubbish_to(offender, daemon_connect_raw(offender->rig->a));
	send_rubbish_to(offender, library_socket(SOCK_SEQPACKET));
	wake_daemon(offender);
}

TEST(rubbish_on_its_socket, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig,
		       &(struct offence){ .commit = send_rubbish, .rounds = sized(rig, 50, 5) });
}

static struct rp_request harmless_request(uint32_t number)
{
	return (struct rp_request){ .header = { RP_CONTROL_VERSION, RP_REQUEST_EXPLAIN, number },
				    .node = "." };
}

static void send_descriptor_to(int socket, int fd)
{
	struct rp_request request = harmless_request(1000);
	struct iovec part = { &request, sizeof(request) };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* The pipe ends once nobody holds its other end, so the daemon has kept no copy. */
static void send_descriptors(struct offender *offender)
{
	const int sockets[] = { library_socket(SOCK_STREAM), library_socket(SOCK_SEQPACKET),
				daemon_connect_raw(offender->rig->a) };
	struct pollfd end = { .events = POLLIN };
	int ends[2];

	EXPECT_SYSCALL(pipe(ends));
	for (size_t i = 0; i < array_length(sockets); i++)
		send_descriptor_to(sockets[i], ends[1]);
	close(ends[1]);
	end.fd = ends[0];
	EXPECT_NUMBER(poll(&end, 1, PATIENCE_MS), ==, 1);
}

TEST(descriptors_on_its_sockets, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ .commit = send_descriptors, .rounds = 3 });
}

/* Ends when the daemon hangs up or stops listening, either of which protects it. */
static void never_read(struct offender *offender)
{
	struct pollfd room = { .fd = library_socket(SOCK_SEQPACKET), .events = POLLOUT };

	for (uint32_t i = 1000; poll(&room, 1, 5 * MOMENT_MS) == 1 && i < 20000; i++) {
		struct rp_request request = harmless_request(i);

		if (send(room.fd, &request, sizeof(request), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		    errno != EAGAIN)
			break;
	}
	must_listen(rig_connect(offender->rig->a), "still-served", NULL);
}

TEST(never_reading_its_socket, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ .commit = never_read, .rounds = 1 });
}

static void flood(struct offender *offender)
{
	const char *address = address_of(offender->rig, CAROL, "bystander");
	struct rp_channel *channel;
	struct rp_client *client;

	for (size_t i = 0; i < sized(offender->rig, 500, 100); i++) {
		EXPECT_RESULT(rp_open(offender->client, address, NULL, PATIENCE_MS, &channel),
			      -EACCES);
		rp_close(must_open(offender->client, address,
				   CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC)));
		rp_unlisten(must_listen(offender->client, "flood", NULL));
		close(daemon_connect_raw(offender->rig->a));
		if (i % 8 == 0 && !rp_connect(offender->rig->a->socket, &client))
			rp_disconnect(client);
	}
}

TEST(a_flood_of_requests, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ .commit = flood, .rounds = 1 });
}

static void work_until_killed(struct offender *offender)
{
	const char *address = address_of(offender->rig, NULL, "own");
	struct rp_client *far = rig_connect(offender->rig->b);

	for (uint32_t number = 1;;) {
		struct rp_listener *listener = must_listen(far, "own", NULL);
		struct rp_channel *channel = must_open(offender->client, address, NULL);

		for (size_t i = 0; i < 100; i++)
			send_numbered(offender->channel, number++, MESSAGE_BYTES);
		rp_close(must_accept(listener));
		rp_close(channel);
		rp_unlisten(listener);
	}
}

TEST(killed_at_a_random_instruction, ON_ALL | AS_ROOT)
{
	expect_no_harm(rig, &(struct offence){ work_until_killed, sized(rig, 150, 15), 0, true });
}

TEST(a_stopped_app_is_not_taken_for_dead, ON_ALL | AS_ROOT)
{
	struct flow bystander, stopped = { .user = BOB };

	rig_start(rig, "peer_timeout_s: 5\n");
	bystander = bystander_start(rig, CAROL);
	flow_start(rig, &stopped);
	flow_await_progress(&stopped);
	freeze(stopped.sender->pid);
	freeze(stopped.receiver->pid);
	sleep_us(setting("RINGPOST_TEST_STOP_S", 6) * 1000000);
	flow_await_progress(&bystander);
	thaw(stopped.sender->pid);
	thaw(stopped.receiver->pid);
	bystander_finish(&stopped);
	bystander_finish(&bystander);
}
