/* The released daemon on node a and the new one on b, each with its own library. */
#include "release/compat/scene.h"
#include "release/compat/traffic.h"

static void dial(struct daemon *from, struct daemon *to)
{
	struct rig *rig = from->rig;

	nodes_start(rig, RELEASED, NEW, SCENE_SETTINGS);
	EXPECT_TEXT(text_field(ctl_peer(to, from), "state"), "idle");
	ctl(from, text(rig, "ping -c 1 %s", to->name));
	EXPECT(link_is_up(from, to, rig->route->transport));
	WAIT_UNTIL(link_is_up(to, from, rig->route->transport));
}

static void expect_clean_end(const struct daemon *daemon)
{
	await_empty(daemon);
	expect_no_violation(daemon);
}

static void carry_scenes(struct daemon *from, struct daemon *to)
{
	struct cast *forth, *back;

	dial(from, to);
	forth = cast_begin(from, to, NULL);
	back = cast_begin(to, from, NULL);
	cast_end(forth);
	cast_end(back);
	expect_clean_end(from);
	expect_clean_end(to);
}

TEST(the_released_dials_the_new, ON_LINKS)
{
	carry_scenes(rig->a, rig->b);
}

TEST(the_new_dials_the_released, ON_LINKS)
{
	carry_scenes(rig->b, rig->a);
}

static void resume_after_kills(struct daemon *near, struct daemon *far)
{
	struct rig *rig = near->rig;
	struct traffic traffic;

	nodes_start(rig, RELEASED, NEW, "");
	traffic_start(&traffic, near, far);
	for (size_t i = 0; i < sized(rig, 6, 2); i++) {
		expect_no_violation(near);
		expect_no_violation(far);
		daemon_kill(i % 2 ? near : far);
		traffic_await_progress(&traffic);
	}
	traffic_finish(&traffic);
	daemon_expect_version(rig->a, RELEASED);
	daemon_expect_version(rig->b, NEW);
	expect_clean_end(near);
	expect_clean_end(far);
}

TEST(traffic_to_the_new_resumes_after_either_is_killed, ON_LINKS)
{
	resume_after_kills(rig->a, rig->b);
}

TEST(traffic_to_the_released_resumes_after_either_is_killed, ON_LINKS)
{
	resume_after_kills(rig->b, rig->a);
}

static void expect_refusals(struct daemon *near, struct daemon *far)
{
	struct rig *rig = near->rig;
	struct rp_client *client = rig_connect(near), *owner = rig_connect_as(far, ALICE);
	const char *closed = text(rig, "%u@%s/closed", ALICE->uid, far->name);
	const char *plain = text(rig, "%u@%s/plain", ALICE->uid, far->name);
	struct rp_subscription *subscription;
	struct rp_channel *channel;

	must_listen(owner, "closed", NULL);
	must_listen(owner, "plain", LISTEN_OPTIONS(.allow = "*"));
	EXPECT_RESULT(rp_open(rig_connect_as(near, BOB), closed, NULL, PATIENCE_MS, &channel),
		      -EACCES);
	EXPECT_RESULT(rp_open(client, text(rig, "%s/nobody", far->name),
			      CHANNEL_OPTIONS(.flags = RP_OPEN_NOWAIT), PATIENCE_MS, &channel),
		      -ECONNREFUSED);
	EXPECT_RESULT(try_call(must_reach(client, plain, NULL), DO_ECHO, PATIENCE_MS), -EPROTOTYPE);
	EXPECT_RESULT(rp_subscribe(client, plain, NULL, PATIENCE_MS, &subscription), -EPROTOTYPE);
	EXPECT_RESULT(rp_fetch(client, plain, 1, "key", NULL, NULL, PATIENCE_MS), -EPROTOTYPE);
	EXPECT_RESULT(rp_scope_abort(client, &plain, 1, 1, 1, PATIENCE_MS), -EPROTOTYPE);
}

TEST(each_understands_the_others_refusals, ON_LINKS | AS_ROOT)
{
	nodes_start(rig, RELEASED, NEW, "");
	expect_refusals(rig->a, rig->b);
	expect_refusals(rig->b, rig->a);
}

/* Leaves the refusal's text behind. */
static void open_beyond_quota(struct daemon *near, struct daemon *far)
{
	struct rp_client *client = rig_connect(near);
	const char *address = text(near->rig, "%s/port", far->name);
	struct rp_channel *channel;

	far->settings = "limits: {default: {channels: 1}}\n";
	daemon_configure(far);
	ctl(far, "reload");
	must_listen(rig_connect(far), "port", NULL);
	EXPECT_OK(rp_open(client, address, NULL, PATIENCE_MS, &channel));
	EXPECT_RESULT(rp_open(client, address, NULL, PATIENCE_MS, &channel), -EDQUOT);
}

TEST(the_released_ignores_the_limit_that_the_new_names, ON_TCP)
{
	nodes_start(rig, RELEASED, NEW, "");
	open_beyond_quota(rig->a, rig->b);
	expect_no_violation(rig->a);
}

TEST(a_refusal_by_the_released_gives_the_general_text, ON_TCP)
{
	nodes_start(rig, NEW, RELEASED, "");
	open_beyond_quota(rig->a, rig->b);
	EXPECT_TEXT(rp_last_error(), "see that daemon's log");
}
