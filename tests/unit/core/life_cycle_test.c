#include "core/channel/life_cycle.h"
#include "unit/unit.h"

#define ALL_EVENTS ((1U << CHANNEL_EVENTS) - 1)
#define ALL_STATES ((1U << CHANNEL_STATES) - 2)

/* The states to which @events can lead from @states, and those themselves. All are sets of bits. */
static unsigned int reachable(unsigned int states, unsigned int events)
{
	for (unsigned int round = 0; round < CHANNEL_STATES; round++)
		for (unsigned int state = 0; state < CHANNEL_STATES; state++)
			for (enum channel_event event = 0; event < CHANNEL_EVENTS; event++)
				if (states >> state & 1 && events >> event & 1)
					states |= 1U << channel_state_after(state, event);
	return states & ~1U;
}

START_TEST(every_state_is_reached_from_one_of_the_two_beginnings)
{
	ck_assert_uint_eq(reachable(1U << CHANNEL_OPENING | 1U << CHANNEL_WAITING, ALL_EVENTS),
			  ALL_STATES);
}
END_TEST

START_TEST(every_state_leads_to_detached_on_a_path_that_holds)
{
	ck_assert(reachable(1U << _i, ALL_EVENTS & ~(1U << CHANNEL_LOSE_PATH)) &
		  1U << CHANNEL_DETACHED);
}
END_TEST

START_TEST(every_state_leads_to_detached_without_the_peer)
{
	unsigned int events = 1U << CHANNEL_STOP | 1U << CHANNEL_LOSE_PATH | 1U << CHANNEL_DETACH;

	ck_assert(reachable(1U << _i, events) & 1U << CHANNEL_DETACHED);
}
END_TEST

START_TEST(no_stopped_state_leads_to_a_live_one)
{
	unsigned int live = 1U << CHANNEL_OPENING | 1U << CHANNEL_WAITING | 1U << CHANNEL_OPEN;

	for (unsigned int state = CHANNEL_OPENING; state < CHANNEL_STATES; state++)
		ck_assert_int_eq(channel_state_is_stopped(state), !(live >> state & 1));
	ck_assert_uint_eq(reachable(ALL_STATES & ~live, ALL_EVENTS) & live, 0);
	ck_assert_uint_eq(reachable(1U << CHANNEL_DETACHED, ALL_EVENTS), 1U << CHANNEL_DETACHED);
}
END_TEST

/* A restore takes this number from a saved record. */
START_TEST(a_number_that_is_no_state_leads_nowhere)
{
	ck_assert_uint_eq(channel_state_after(0, _i), 0);
	for (unsigned int state = CHANNEL_STATES; state <= UINT8_MAX; state++)
		ck_assert_uint_eq(channel_state_after(state, _i), 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, every_state_is_reached_from_one_of_the_two_beginnings);
	tcase_add_loop_test(tests, every_state_leads_to_detached_on_a_path_that_holds,
			    CHANNEL_OPENING, CHANNEL_STATES);
	tcase_add_loop_test(tests, every_state_leads_to_detached_without_the_peer, CHANNEL_OPENING,
			    CHANNEL_STATES);
	tcase_add_test(tests, no_stopped_state_leads_to_a_live_one);
	tcase_add_loop_test(tests, a_number_that_is_no_state_leads_nowhere, 0, CHANNEL_EVENTS);
}
