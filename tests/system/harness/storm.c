#include "system/harness/storm.h"

void storm_start(struct rig *rig, struct storm *storm)
{
	const unsigned int pause_us = (unsigned int)sized(rig, 0, 1000);

	*storm = (struct storm){ {
		{ .port = "small", .max_length = 2 * KIB, .pause_us = pause_us },
		{ .port = "large",
		  .from = rig->b,
		  .to = rig->a,
		  .max_length = sized(rig, 4 * MIB, 512 * KIB) },
		{ .port = "brief", .per_channel = 5, .pause_us = pause_us },
	} };
	for (size_t i = 0; i < array_length(storm->flows); i++)
		flow_start(rig, &storm->flows[i]);
	storm_await_progress(storm);
}

void storm_await_progress(struct storm *storm)
{
	for (size_t i = 0; i < array_length(storm->flows); i++)
		flow_await_progress(&storm->flows[i]);
}

void storm_pause(struct rig *rig, struct storm *storm, uint64_t round)
{
	if (round % 2 == 0)
		storm_await_progress(storm);
	sleep_us(scramble(round) % sized(rig, 20000, 500000));
}

void storm_end(struct rig *rig, struct storm *storm)
{
	unsigned long long checked = 0;

	for (struct flow *flow = storm->flows; flow < storm->flows + array_length(storm->flows);
	     flow++)
		if (flow->sender)
			flow->sender->stop = true;
	for (struct flow *flow = storm->flows; flow < storm->flows + array_length(storm->flows);
	     flow++) {
		flow_finish(flow);
		checked += flow->receiver ? flow->receiver->count : 0;
	}
	dprintf(STDOUT_FILENO, "note %s: %llu messages checked\n", rig->name, checked);
}

void storm_finish(struct rig *rig, struct storm *storm)
{
	storm_await_progress(storm);
	storm_end(rig, storm);
}
