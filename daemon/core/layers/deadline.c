#include "core/layers/deadline.h"

#include <errno.h>

/* Each pass looks at all that have a deadline, so passes are at least this far apart. */
#define PASS_INTERVAL_NS (5000 * NS_PER_US)

void deadline_watch(struct channel *channel)
{
	struct core *core = channel->core;

	if (!channel->saved.layer.deadline_ns)
		return;
	list_append(&core->timed_channels, &channel->timed_node);
	core->expire_ns = min_u64(core->expire_ns, channel->saved.layer.deadline_ns);
}

void deadline_expire(struct core *core)
{
	core->expire_ns = UINT64_MAX;
	list_for_each(node, &core->timed_channels) {
		struct channel *channel = container_of(node, struct channel, timed_node);
		uint64_t deadline_ns = channel->saved.layer.deadline_ns;

		if (deadline_ns > core->now_ns) {
			deadline_ns = max_u64(deadline_ns, core->now_ns + PASS_INTERVAL_NS);
			core->expire_ns = min_u64(core->expire_ns, deadline_ns);
			continue;
		}
		list_remove(node);
		if (!channel->role->is_done(channel))
			channel_finish(channel, ETIME);
	}
}
