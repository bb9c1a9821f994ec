/* What a daemon remembers of nodes that are gone. */
#include <signal.h>

#include "system/harness/stream.h"

#define SHORT_TIMEOUT "peer_timeout_s: 1\n"

static json_t *row_of(struct daemon *daemon, const char *node)
{
	return find_row(ctl_json(daemon, NULL, "peers"), "node", node);
}

static long long links_of(struct daemon *daemon)
{
	return ctl_number(daemon, "status", "links");
}

/* Node b lists no peers, so a is a key holder that has dialled in. */
static void start_unlisted(struct rig *rig)
{
	rig->a->peers = text(rig, "  b: %s\n", daemon_endpoint(rig->b));
	rig->b->peers = text(rig, "  b: %s\n", daemon_endpoint(rig->b));
	rig_start_supervised(rig, SHORT_TIMEOUT);
}

TEST(key_holders_that_have_gone_are_forgotten, ON_TCP)
{
	start_unlisted(rig);
	for (int i = 0; i < 3; i++) {
		daemon_stop(rig->a);
		rig->a->name = text(rig, "visitor%d", i);
		daemon_start(rig->a);
		ctl(rig->a, "ping -c 1 b");
		EXPECT(row_of(rig->b, rig->a->name));
	}
	WAIT_UNTIL(links_of(rig->b) == 1);
	EXPECT(!row_of(rig->b, "visitor0"));
	EXPECT(!strstr(ctl(rig->b, "metrics"), "visitor0"));
	EXPECT_TEXT(text_field(row_of(rig->b, "visitor2"), "state"), "up");

	/* The saved records have gone too, and the last goes although the daemon restarts. */
	daemon_kill(rig->b);
	daemon_await(rig->b);
	EXPECT_NUMBER(links_of(rig->b), <=, 1);
	WAIT_UNTIL(!links_of(rig->b));
	pair_exchange((struct pair[]){ pair_open(rig) });
}

TEST(a_link_stays_while_an_app_holds_a_channel_of_it, ON_TCP)
{
	struct rp_message message;
	struct pair pair;

	start_unlisted(rig);
	pair = pair_open(rig);
	daemon_stop(rig->a);
	EXPECT_NUMBER(rp_recv(pair.far, &message, PATIENCE_MS), <, 0);
	/* Once a visitor that left later has been forgotten, so would this node have been. */
	rig->a->name = "visitor";
	daemon_start(rig->a);
	ctl(rig->a, "ping -c 1 b");
	daemon_stop(rig->a);
	WAIT_UNTIL(!row_of(rig->b, "visitor"));
	daemon_kill(rig->b);
	daemon_await(rig->b);
	EXPECT_TEXT(text_field(json_array_get(ctl_json(rig->b, NULL, "channels"), 0), "node"), "a");
	rp_close(pair.far);
	WAIT_UNTIL(!links_of(rig->b));
}

TEST(a_peer_is_remembered_until_the_configuration_loses_it, ON_LINKS)
{
	struct daemon *visitor = rig_add(rig, "visitor", rig->a->host);
	const char *only_b = text(rig, "  b: %s\n", daemon_endpoint(rig->b));

	rig->b->peers = text(rig, "%s  a: %s\n", only_b, daemon_endpoint(rig->a));
	rig_start(rig, text(rig, "peer_timeout_s: %zu\n", sized(rig, 1, 4)));
	ctl(rig->a, "ping -c 1 b");
	ctl(visitor, "ping -c 1 b");
	daemon_stop(rig->a);
	daemon_stop(visitor);
	WAIT_UNTIL(!row_of(rig->b, "visitor"));
	EXPECT_NUMBER(number_field(row_of(rig->b, "a"), "counters.paths"), ==, 1);

	rig->b->peers = only_b;
	daemon_configure(rig->b);
	ctl(rig->b, "reload");
	WAIT_UNTIL(!links_of(rig->b));
	EXPECT(!row_of(rig->b, "a"));
}
