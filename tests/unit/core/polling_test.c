/* The daemon never sleeps on a ring whose bell it has not set. */
#include "fuzz/rig.h"
#include "unit/unit.h"

#define POLLS_TO_GO_QUIET 4

static void fall_asleep(struct rig *rig)
{
	for (int tries = 0; !core_arm(rig->core); tries++) {
		ck_assert_int_lt(tries, 100);
		core_poll(rig->core);
	}
}

/* A request on the socket can come between any two steps of its client's cycle. */
START_TEST(a_channel_that_is_accepted_as_it_goes_quiet_gets_its_bells)
{
	struct rp_request accept = { .header.type = RP_REQUEST_ACCEPT,
				     .slot = RIG_FREE_SLOT,
				     .port_slot = RIG_PORT };
	const struct rp_slot *slot;
	struct rig rig;

	rig_init(&rig);
	rig_populate(&rig);
	slot = &rig.controls[0]->slots[RIG_FREE_SLOT];
	rig.core->now_ns += 3 * NS_PER_MS;
	for (int i = 0; i < _i; i++)
		core_poll(rig.core);
	ck_assert_int_eq(rig_request(&rig, 0, &accept), 0);
	fall_asleep(&rig);
	ck_assert_uint_eq(slot->out.head_bell, RP_BELL_MARK);
	ck_assert_uint_eq(slot->in.tail_bell, RP_BELL_MARK);
	rig_fini(&rig);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_channel_that_is_accepted_as_it_goes_quiet_gets_its_bells, 0,
			    POLLS_TO_GO_QUIET);
}
