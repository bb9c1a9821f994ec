/* A peer or a client from another release. The test plays that party. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "internal/control.h"
#include "main/config_file.h"
#include "system/harness/stream.h"
#include "wire/handshake.h"

#define FUTURE_VERSION 999

static struct handshake_endpoint mapped_endpoint(const struct sockaddr_in *address)
{
	struct handshake_endpoint endpoint = { .address = { [10] = 0xff, 0xff } };

	memcpy(endpoint.address + 12, &address->sin_addr, 4);
	endpoint.port = ntohs(address->sin_port);
	return endpoint;
}

/* Proves the key as node b on @fd, and stays until node a hangs up. */
static void shake_hands_from_the_future(struct rig *rig, int fd, enum handshake_role role)
{
	struct handshake_hello hello = { FUTURE_VERSION, FUTURE_VERSION, .incarnation = 1,
					 .node = "b" };
	struct sockaddr_in local = { 0 }, remote = { 0 };
	unsigned char input[HANDSHAKE_MESSAGE_BYTES];
	socklen_t length = sizeof(local);
	struct handshake handshake;
	struct handshake_note note;
	struct settings settings;
	struct cause cause;
	ssize_t got;

	EXPECT(sodium_init() >= 0);
	EXPECT_OK(config_load(rig->a->config, &settings, &cause));
	EXPECT_SYSCALL(getsockname(fd, (struct sockaddr *)&local, &length));
	EXPECT_SYSCALL(getpeername(fd, (struct sockaddr *)&remote, &length));
	hello.local = mapped_endpoint(&local);
	hello.remote = mapped_endpoint(&remote);
	hello.dialled[0] = role == HANDSHAKE_CONNECTOR ? 'a' : '\0';
	handshake_init(&handshake, role, &hello, settings.keys, 1);
	do {
		send(fd, handshake.output, handshake.output_length, MSG_NOSIGNAL);
		handshake.output_length = 0;
		got = recv(fd, input, handshake_wanted(&handshake), 0);
	} while (got > 0 && handshake_feed(&handshake, input, (size_t)got, &note) >= 0);
	EXPECT_NUMBER(handshake.stage, ==, HANDSHAKE_SEALED);
	settings_fini(&settings);
	close(fd);
}

TEST(a_caller_of_another_version_is_refused, ON_TCP)
{
	daemon_start(rig->a);
	shake_hands_from_the_future(rig, daemon_dial(rig->a), HANDSHAKE_CONNECTOR);
	daemon_await_log(rig->a, "999 to 999");
	EXPECT_NUMBER(ctl_number(rig->a, "status", "links_up"), ==, 0);
}

TEST(a_dialled_node_of_another_version_is_refused, ON_TCP)
{
	struct rp_channel *channel;
	struct app *peer;

	daemon_start(rig->a);
	EXPECT_SYSCALL(listen(rig->b->port_holder, 8));
	IN_APP(peer, rig, NULL) {
		for (;;)
			shake_hands_from_the_future(rig, accept(rig->b->port_holder, NULL, NULL),
						    HANDSHAKE_ACCEPTOR);
	}
	EXPECT_RESULT(rp_open(rig_connect(rig->a), "b/port", NULL, PATIENCE_MS, &channel), -EACCES);
	EXPECT_TEXT(rp_last_error(), "version");
	EXPECT_TEXT(text_field(ctl_peer(rig->a, rig->b), "error"), "999");
	daemon_await_log(rig->a, "999 to 999");
}

TEST(a_library_of_another_version_is_told_so, ON_SHM)
{
	const struct rp_request hello = { .header = { FUTURE_VERSION, RP_REQUEST_HELLO, 1 } };
	struct rp_reply reply = { 0 };
	int fd;

	rig_start(rig, "");
	fd = daemon_connect_raw(rig->a);
	EXPECT_SYSCALL(send(fd, &hello, sizeof(hello), MSG_NOSIGNAL));
	EXPECT_NUMBER(recv(fd, &reply, sizeof(reply), 0), >, 0);
	EXPECT_NUMBER(reply.result, <, 0);
	EXPECT_TEXT(reply.cause, "999");
}
