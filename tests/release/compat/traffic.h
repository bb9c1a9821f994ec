/* A stream, calls, a topic of each kind and fetches, all checked, which run in the background. */
#ifndef COMPAT_TRAFFIC_H
#define COMPAT_TRAFFIC_H

#include "system/harness/broadcast.h"
#include "system/harness/calling.h"
#include "system/harness/flow.h"
#include "system/harness/values.h"

struct traffic {
	struct flow flow, short_lived;
	struct dialogue dialogue;
	struct broadcast waiting, skipping;
	struct steps steps;
};

/* The ports are on @far, and have fixed names, so a node can be the far one only once at a time. */
void traffic_start(struct traffic *traffic, struct daemon *near, struct daemon *far);
void traffic_await_progress(struct traffic *traffic);
void traffic_finish(struct traffic *traffic);

#endif
