/* How long links and their saved records live. The node "b" is the only configured peer. */
#include <stdio.h>
#include <stdlib.h>

#include "core/link/dial.h"
#include "fuzz/rig.h"
#include "unit/unit.h"

static struct rig rig;
static struct core_ops ops;
static bool lists_b;
static unsigned int forgotten;
static void *small_memory;

static bool is_configured(void *context, const struct link *link)
{
	(void)context;
	return lists_b && strcmp(link->saved.node, "b") == 0;
}

static void forget(void *context, struct link *link)
{
	(void)context;
	(void)link;
	forgotten++;
}

static void set_up(void)
{
	const uint32_t capacity = 16 * LINKS_LINGERING_MAX;

	rig_init(&rig);
	small_memory = rig.state_memory;
	rig.state_bytes = state_bytes(capacity);
	rig.state_memory = aligned_alloc(4096, rig.state_bytes);
	memset(rig.state_memory, 0, rig.state_bytes);
	state_format(rig.state_memory, capacity, 42);
	rig_populate(&rig);
	ops = rig_core_ops;
	ops.link_is_configured = is_configured;
	ops.link_forget = forget;
	rig.core->ops = &ops;
	lists_b = true;
	forgotten = 0;
}

static void tear_down(void)
{
	rig_stop(&rig);
	free(rig.state_memory);
	rig.state_memory = small_memory;
	rig_fini(&rig);
}

static void pass(uint64_t time_ns)
{
	for (uint64_t end_ns = rig.core->now_ns + time_ns; rig.core->now_ns < end_ns;) {
		rig.core->now_ns += CORE_TICK_NS;
		rig_poll(&rig);
	}
}

static unsigned int saved_links(void)
{
	unsigned int count = 0;
	struct record record;

	for (uint32_t cell = 0; state_load(&rig.state, STATE_LINK, &cell, &record); cell++)
		count++;
	return count;
}

START_TEST(changing_names_never_use_up_the_links)
{
	const unsigned int names = 3 * rig.state.tables[STATE_LINK].capacity;

	for (unsigned int i = 0; i < names; i++) {
		char name[32];

		snprintf(name, sizeof(name), "visitor%u", i);
		ck_assert_ptr_nonnull(link_get(rig.core, name));
		rig_poll(&rig);
	}
	ck_assert_uint_eq(saved_links(), LINKS_LINGERING_MAX + 1);
	pass(LINK_LINGER_NS + NS_PER_S);
	ck_assert_uint_eq(saved_links(), 1);
	ck_assert_uint_eq(forgotten, names);
}
END_TEST

START_TEST(a_link_lingers_from_when_it_was_last_held)
{
	struct link *link = link_get(rig.core, "visitor");
	uint64_t id = link->saved.id;

	link_hold(link);
	pass(2 * LINK_LINGER_NS);
	link_put(link);
	pass(LINK_LINGER_NS - NS_PER_S);
	ck_assert_ptr_eq(link_find(rig.core, "visitor"), link);
	pass(2 * NS_PER_S);
	ck_assert_ptr_null(link_find(rig.core, "visitor"));
	ck_assert_uint_gt(link_get(rig.core, "visitor")->saved.id, id);
}
END_TEST

START_TEST(a_removed_peer_stays_until_its_failed_channels_are_closed)
{
	lists_b = false;
	links_review(rig.core);
	pass(4 * LINK_LINGER_NS);
	ck_assert_uint_ne(rig.controls[0]->slots[RIG_OPENED].recv_error, 0);
	ck_assert_uint_eq(saved_links(), 1);
	for (uint32_t slot = RIG_OPENED; slot <= RIG_OPENING; slot++) {
		rig.controls[0]->slots[slot].app_flags |= RP_APP_CLOSED;
		rp_bitmap_mark(&rig.controls[0]->doorbells, slot);
	}
	client_ring(rig.clients[0]);
	rig_ask(&rig, 0, RP_REQUEST_UNLISTEN, (struct rp_request){ .slot = RIG_PORT });
	pass(LINK_LINGER_NS + NS_PER_S);
	ck_assert_uint_eq(saved_links(), 0);
}
END_TEST

static unsigned int count_leaving(void)
{
	unsigned int count = 0;

	list_for_each(node, &rig.core->links)
		count += container_of(node, struct link, node)->leaving;
	return count;
}

static void close_nothing(struct path *path)
{
	(void)path;
}

static int no_room(struct path *path)
{
	(void)path;
	return -1;
}

START_TEST(many_links_are_watched_over_several_turns)
{
	enum {
		LINKS = 2000,
		LINKS_PER_TURN_MAX = 400
	};
	static const struct path_ops full = { .room = no_room, .close = close_nothing };
	static struct path paths[LINKS];

	for (unsigned int i = 0; i < LINKS; i++) {
		char name[32];

		snprintf(name, sizeof(name), "visitor%u", i);
		paths[i].ops = &full;
		link_attach(link_get(rig.core, name), &paths[i],
			    &(struct link_terms){ .incarnation = 1, .version = WIRE_VERSION });
	}
	rig.core->now_ns += 61 * NS_PER_S;
	rig.core->tick_ns = rig.core->now_ns;
	for (unsigned int turns = 0, before; (before = count_leaving()) < LINKS; turns++) {
		ck_assert_uint_lt(turns, LINKS);
		core_poll(rig.core);
		ck_assert_uint_le(count_leaving(), before + LINKS_PER_TURN_MAX);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, changing_names_never_use_up_the_links);
	tcase_add_test(tests, many_links_are_watched_over_several_turns);
	tcase_add_test(tests, a_link_lingers_from_when_it_was_last_held);
	tcase_add_test(tests, a_removed_peer_stays_until_its_failed_channels_are_closed);
}
