#include "core/link/turns.h"

#include "core/link/dial.h"
#include "core/link/frame_writer.h"
#include "core/link/loopback.h"
#include "core/link/resume.h"

#define LOOPBACK_FRAMES_PER_TURN 16

/* No loop stands behind the loopback path, so its frames are delivered here. */
bool links_take_self_turn(struct core *core)
{
	struct link *link = core->self;
	unsigned int frames = 0;

	do
		list_remove(&link->busy_node);
	while (link_write_frames(link) && loopback_deliver(link->path) &&
	       ++frames < LOOPBACK_FRAMES_PER_TURN);
	return frames;
}

static bool link_turn(struct link *link)
{
	if (link_is_self(link))
		return links_take_self_turn(link->core);
	list_remove(&link->busy_node);
	if (link->broken) {
		link_close_path(link);
		link_back_off(link);
		return true;
	}
	return link->path && link_write_frames(link);
}

bool links_take_turns(struct core *core)
{
	bool moved = false;
	struct list turn;

	list_take_all(&core->busy_links, &turn);
	while (!list_empty(&turn))
		moved |= link_turn(list_first(&turn, struct link, busy_node));
	return moved;
}
