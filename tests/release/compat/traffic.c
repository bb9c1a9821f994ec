#include "release/compat/traffic.h"

void traffic_start(struct traffic *traffic, struct daemon *near, struct daemon *far)
{
	struct rig *rig = near->rig;
	struct daemon *a = rig->a, *b = rig->b;

	*traffic = (struct traffic){
		.flow = { .max_length = sized(rig, MIB, 64 * KIB) },
		.short_lived = { .port = "short-lived", .max_length = 4 * KIB, .per_channel = 5 },
		.waiting = { .port = "waiting" },
		.skipping = { .port = "skipping", .skips = true },
	};
	/* The harness always starts its apps from node a to node b. */
	rig->a = near;
	rig->b = far;
	flow_start(rig, &traffic->flow);
	flow_start(rig, &traffic->short_lived);
	dialogue_start(rig, &traffic->dialogue);
	broadcast_start(rig, &traffic->waiting);
	broadcast_start(rig, &traffic->skipping);
	steps_start(rig, &traffic->steps);
	rig->a = a;
	rig->b = b;
	traffic_await_progress(traffic);
}

void traffic_await_progress(struct traffic *traffic)
{
	flow_await_progress(&traffic->flow);
	flow_await_progress(&traffic->short_lived);
	dialogue_await_progress(&traffic->dialogue);
	broadcast_await_progress(&traffic->waiting);
	broadcast_await_progress(&traffic->skipping);
	steps_await_progress(&traffic->steps);
}

void traffic_finish(struct traffic *traffic)
{
	flow_finish(&traffic->flow);
	flow_finish(&traffic->short_lived);
	dialogue_finish(&traffic->dialogue);
	broadcast_finish(&traffic->waiting);
	steps_finish(&traffic->steps);
	broadcast_finish(&traffic->skipping);
}
