/* Runs the real daemon/rdma on the strict fake. */
#include <event2/event.h>

#include "unit/rdma/on_fake.h"

#define TIMERS_MAX 16

struct timers {
	struct event *events[TIMERS_MAX];
	int count;
};

void fabric_start(struct rig *rig, int variant)
{
	static const struct fake_model models[VARIANTS] = {
		[ROCE] = { IBV_TRANSPORT_IB, 0, 1U << 30, 16384, 32767, 0 },
		[IWARP] = { IBV_TRANSPORT_IWARP, 80, UINT32_MAX, 16384, 32767, 0 },
		[SMALL] = { IBV_TRANSPORT_IB, 48, 8192, 40, 255, 12 },
	};

	if (!fake.device_count)
		fake_add_device(&models[variant]);
	fake.in_job = &rig->in_job;
}

bool fabric_step(void)
{
	return fake_step();
}

static int note_timer(const struct event_base *base, const struct event *event, void *context)
{
	struct timers *timers = context;

	(void)base;
	if (event_pending(event, EV_TIMEOUT, NULL) && timers->count < TIMERS_MAX)
		timers->events[timers->count++] = (struct event *)event;
	return 0;
}

int fire_timers(struct rig *rig)
{
	struct timers timers = { 0 };

	event_base_foreach_event(rig->host.events, note_timer, &timers);
	for (int i = 0; i < timers.count; i++)
		event_add(timers.events[i], &(struct timeval){ 0 });
	rig_settle(rig);
	return timers.count;
}

static void check_for_leaks(void)
{
	ck_assert_uint_eq(fake.objects, 0);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, fake_init, check_for_leaks);
	add_path_tests(tests, VARIANTS);
	add_setup_tests(tests);
	add_fault_tests(tests);
	add_memory_tests(tests);
}
