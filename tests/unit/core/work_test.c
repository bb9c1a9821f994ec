/* Queues of work and their timers, with no client in sight. */
#include <stdlib.h>

#include "core/timer.h"
#include "unit/unit.h"

#define MANY 1000

struct chore {
	struct work work;
	struct timer timer;
	struct work_queue *queue;
	uint64_t cost;
	unsigned int steps;
};

static struct core *core;
static struct work_queue queues[2];
static struct timer_set sets[2];
static struct chore chores[MANY + 1], *const lone = &chores[MANY];
static uint64_t last_expiry_ns;

static void step_for_ever(struct work *work)
{
	struct chore *chore = container_of(work, struct chore, work);

	chore->steps++;
	core_spend(core, chore->cost);
	work_queue_add(chore->queue, work);
}

static void set_up(void)
{
	core = calloc(1, sizeof(*core));
	context_init(core, &(struct core_settings){ 0 }, NULL, NULL, NULL, NULL, 0);
	for (int i = 0; i < 2; i++) {
		work_queue_init(&queues[i], &core->work);
		timer_set_init(&sets[i], core, &queues[i]);
	}
	for (int i = 0; i <= MANY; i++) {
		chores[i] = (struct chore){ .queue = &queues[i == MANY], .cost = COST_CHANGE };
		work_init(&chores[i].work, step_for_ever);
	}
	last_expiry_ns = 0;
}

static void tear_down(void)
{
	free(core);
}

static void add(struct chore *chore)
{
	work_queue_add(chore->queue, &chore->work);
}

static unsigned int steps_of_many(void)
{
	unsigned int steps = 0;

	for (int i = 0; i < MANY; i++)
		steps += chores[i].steps;
	return steps;
}

static void run_rounds(int count)
{
	while (count--)
		work_run_round(&core->work);
}

START_TEST(more_objects_buy_no_more_steps)
{
	for (int i = 0; i <= MANY; i++)
		add(&chores[i]);
	run_rounds(1000);
	ck_assert_uint_gt(lone->steps, 1000);
	ck_assert_uint_le(steps_of_many(), lone->steps + COST_TURN / COST_CHANGE);
	ck_assert_uint_ge(chores[MANY - 1].steps + 1, chores[0].steps);
}
END_TEST

START_TEST(dear_steps_buy_no_more_time)
{
	chores[0].cost = 10 * COST_TURN;
	add(&chores[0]);
	add(lone);
	run_rounds(1000);
	ck_assert_uint_gt(chores[0].steps, 10);
	ck_assert_uint_le(queues[0].spent, queues[1].spent + 11 * COST_TURN);
}
END_TEST

static void step_once(struct work *work)
{
	container_of(work, struct chore, work)->steps++;
}

START_TEST(work_is_queued_once_and_can_be_cancelled)
{
	chores[0].work.step = lone->work.step = step_once;
	add(&chores[0]);
	add(&chores[0]);
	add(lone);
	work_cancel(&lone->work);
	ck_assert(work_run_round(&core->work));
	ck_assert(!work_is_waiting(&core->work));
	ck_assert_uint_eq(chores[0].steps, 1);
	ck_assert_uint_eq(lone->steps, 0);
}
END_TEST

static void step_and_poll(struct work *work)
{
	step_once(work);
	work_queue_poll(container_of(work, struct chore, work)->queue, work);
}

START_TEST(polling_runs_once_a_round_and_is_no_movement)
{
	lone->work.step = step_and_poll;
	work_queue_poll(lone->queue, &lone->work);
	ck_assert(!work_run_round(&core->work));
	ck_assert(!work_run_round(&core->work));
	ck_assert_uint_eq(lone->steps, 2);
}
END_TEST

static void free_own_queue(struct work *work)
{
	struct work_queue *queue = container_of(work, struct chore, work)->queue;

	work_queue_fini(queue);
	free(queue);
}

START_TEST(work_outlives_a_queue_that_ends_in_its_own_turn)
{
	chores[0].queue = chores[1].queue = malloc(sizeof(struct work_queue));
	work_queue_init(chores[0].queue, &core->work);
	chores[0].work.step = free_own_queue;
	chores[1].work.step = step_once;
	add(&chores[0]);
	add(&chores[1]);
	run_rounds(2);
	ck_assert_uint_eq(chores[1].steps, 1);
	ck_assert(!work_is_waiting(&core->work));
}
END_TEST

START_TEST(turns_shrink_on_a_slow_machine_and_recover)
{
	work_rounds_adapt(&core->work, 5 * NS_PER_MS);
	ck_assert_uint_eq(core->work.turn_cost, COST_TURN);
	for (int i = 0; i < MANY; i++)
		work_rounds_adapt(&core->work, 300 * NS_PER_US);
	ck_assert_uint_le(core->work.turn_cost, COST_TURN / 4);
	ck_assert_uint_gt(core->work.turn_cost, COST_CHANGE);
	for (int i = 0; i < MANY; i++)
		work_rounds_adapt(&core->work, 20 * NS_PER_US);
	ck_assert_uint_eq(core->work.turn_cost, COST_TURN);
}
END_TEST

START_TEST(a_lone_tenant_has_long_turns_until_another_comes)
{
	work_queue_fini(&queues[1]);
	work_rounds_adapt(&core->work, 300 * NS_PER_US);
	add(&chores[0]);
	run_rounds(1);
	ck_assert_uint_gt(chores[0].steps, 2 * COST_TURN / COST_CHANGE);

	chores[0].steps = 0;
	work_queue_init(&queues[1], &core->work);
	run_rounds(1);
	ck_assert_uint_le(chores[0].steps, COST_TURN / COST_CHANGE + 1);
}
END_TEST

static void on_expiry(struct timer *timer)
{
	struct chore *chore = container_of(timer, struct chore, timer);

	ck_assert_uint_le(timer->by_due.major, core->now_ns);
	if (chore != lone) {
		ck_assert_uint_ge(timer->by_due.major, last_expiry_ns);
		last_expiry_ns = timer->by_due.major;
	}
	chore->steps++;
}

static void advance_to(uint64_t now_ns)
{
	core->now_ns = now_ns;
	timers_queue_due(core);
}

START_TEST(timers_expire_in_order_and_cost_nothing_before)
{
	for (int i = 0; i < MANY; i++)
		timer_start(&chores[i].timer, &sets[0], 1 + (i + 1) * 7 % MANY, on_expiry);
	timer_stop(&chores[0].timer);
	ck_assert_uint_eq(core->timer_ns, 1);
	advance_to(1);
	run_rounds(1);
	ck_assert_uint_eq(steps_of_many(), 1);
	ck_assert_uint_le(core->work.spent, 2 * COST_STEP);
	ck_assert_uint_eq(core->timer_ns, 2);
	for (int round = 0; round < MANY; round++) {
		advance_to(MANY);
		run_rounds(1);
	}
	ck_assert_uint_eq(steps_of_many(), MANY - 1);
	ck_assert_uint_eq(chores[0].steps, 0);
	ck_assert_uint_eq(core->timer_ns, UINT64_MAX);
}
END_TEST

START_TEST(a_timer_does_not_wait_for_those_of_another_tenant)
{
	for (int i = 0; i <= MANY; i++)
		timer_start(&chores[i].timer, &sets[i == MANY], 1 + i, on_expiry);
	advance_to(2 * MANY);
	run_rounds(1);
	ck_assert_uint_eq(lone->steps, 1);
	ck_assert_uint_lt(steps_of_many(), MANY / 4);
}
END_TEST

START_TEST(a_timer_outlives_its_tenant)
{
	struct timer_set leaving;

	core->unowned_timers = &sets[1];
	timer_set_init(&leaving, core, &queues[0]);
	timer_start(&lone->timer, &leaving, 5, on_expiry);
	timer_set_fini(&leaving);
	ck_assert_uint_eq(core->timer_ns, 5);
	advance_to(5);
	run_rounds(1);
	ck_assert_uint_eq(lone->steps, 1);
	ck_assert_uint_eq(core->timer_ns, UINT64_MAX);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, more_objects_buy_no_more_steps);
	tcase_add_test(tests, dear_steps_buy_no_more_time);
	tcase_add_test(tests, work_is_queued_once_and_can_be_cancelled);
	tcase_add_test(tests, polling_runs_once_a_round_and_is_no_movement);
	tcase_add_test(tests, work_outlives_a_queue_that_ends_in_its_own_turn);
	tcase_add_test(tests, turns_shrink_on_a_slow_machine_and_recover);
	tcase_add_test(tests, a_lone_tenant_has_long_turns_until_another_comes);
	tcase_add_test(tests, timers_expire_in_order_and_cost_nothing_before);
	tcase_add_test(tests, a_timer_outlives_its_tenant);
	tcase_add_test(tests, a_timer_does_not_wait_for_those_of_another_tenant);
}
