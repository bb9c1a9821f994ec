/* The released library and the new one at opposite ends, with new daemons. */
#include "release/compat/scene.h"
#include "release/compat/traffic.h"

static void meet(struct daemon *near_node, struct daemon *far_node, enum version opener)
{
	struct rig *rig = near_node->rig;
	struct daemon *near, *far;
	struct traffic traffic;
	struct cast *cast;

	nodes_start(rig, NEW, NEW, SCENE_SETTINGS);
	near = daemon_with_library(near_node, opener);
	far = daemon_with_library(far_node, opener == NEW ? RELEASED : NEW);

	cast = cast_begin(near, far, NULL);
	EXPECT(library_of(cast->site.near_client) == opener);
	EXPECT(library_of(cast->site.far_client) != opener);
	cast_end(cast);

	traffic_start(&traffic, near, far);
	traffic_finish(&traffic);
	await_empty(near);
	await_empty(far);
}

TEST(the_released_opens_to_the_new_within_a_node, ON_LINKS)
{
	meet(rig->a, rig->a, RELEASED);
}

TEST(the_new_opens_to_the_released_within_a_node, ON_LINKS)
{
	meet(rig->a, rig->a, NEW);
}

TEST(the_released_opens_to_the_new_across_nodes, ON_LINKS)
{
	meet(rig->a, rig->b, RELEASED);
}

TEST(the_new_opens_to_the_released_across_nodes, ON_LINKS)
{
	meet(rig->a, rig->b, NEW);
}

TEST(the_new_works_on_the_released_daemon_or_says_to_upgrade, ON_LINKS)
{
	struct rp_client *client;
	struct daemon *near, *far;
	int err;

	nodes_start(rig, RELEASED, RELEASED, SCENE_SETTINGS);
	near = daemon_with_library(rig->a, NEW);
	far = daemon_with_library(rig->b, NEW);
	err = rp_connect(near->socket, &client);
	if (err) {
		EXPECT_RESULT(err, -EPROTONOSUPPORT);
		EXPECT_TEXT(rp_last_error(), "upgrade");
	} else {
		EXPECT(library_of(client) == NEW);
		rp_disconnect(client);
		cast_end(cast_begin(near, far, NULL));
	}
	await_empty(near);

	/* The same process gets on once the advice has been taken. */
	daemon_upgrade(rig->a);
	cast_end(cast_begin(near, rig->b, call_scenes));
}

/* Its requests come on the socket, and wait there. */
TEST(the_released_library_has_again_what_it_has_freed, ON_TCP)
{
	const struct rp_channel_options *large = CHANNEL_OPTIONS(.window_bytes = 2 * MIB);
	struct rp_listener *listener;
	struct rp_client *client;

	nodes_start(rig, NEW, NEW, "limits: {default: {memory: 6M}}\n");
	client = rig_connect(daemon_with_library(rig->a, RELEASED));
	listener = must_listen(rig_connect(daemon_with_library(rig->b, RELEASED)), "port", NULL);
	for (size_t i = 0; i < 10; i++) {
		struct rp_channel *channel =
			must_open(client, address_of(rig, NULL, "port"), large);

		rp_close(must_accept(listener));
		rp_close(channel);
		rp_free(client, memset(must_alloc(client, 4 * MIB), 1, 4 * MIB));
	}
}
