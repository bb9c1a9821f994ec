#include "core/link/turns.h"

#include "core/link/dial.h"
#include "core/link/frame_reader.h"
#include "core/link/frame_writer.h"
#include "core/link/loopback.h"
#include "core/link/resume.h"

/* Enough for a channel to end: END, a FINISH each way, and a receipt. */
#define SETTLE_FRAMES_MIN 5

/* No loop stands behind the loopback path, so its frames are delivered here. */
static bool pass_own_frame(struct link *link, bool with_data)
{
	return link_write_frame(link, with_data) && loopback_deliver(link->path);
}

void links_settle_self(struct core *core)
{
	unsigned int frames = 0;

	while (pass_own_frame(core->self, false))
		if (++frames >= SETTLE_FRAMES_MIN && core_turn_is_over(core))
			break;
}

static bool self_turn(struct link *link)
{
	bool moved = false;

	/* A frame that has been delivered kicks the link again. */
	while (pass_own_frame(link, true)) {
		if (core_turn_is_over(link->core))
			return true;
		if (link->sweep != SWEEP_RESUME)
			list_remove(&link->busy_node);
		moved = true;
	}
	return moved;
}

/* Its channels hear of the loss before it is dialled again. */
static void lose_path(struct link *link)
{
	link_sweep_some(link);
	if (link->broken && !link->sweep)
		link_close_path(link);
	if (!link->path && !link->sweep)
		link_back_off(link);
}

static bool link_turn(struct link *link)
{
	bool moved;

	list_remove(&link->busy_node);
	moved = link_read_held_frames(link);
	if (link->broken || link->sweep == SWEEP_LOSE) {
		lose_path(link);
		return true;
	}
	if (link->sweep) {
		link_sweep_some(link);
		moved |= link->sweep != SWEEP_LIST;
	}
	/* That may need as many entries. */
	if (moved)
		work_begin_shared_turn(&link->core->work);
	if (link_is_self(link))
		return self_turn(link) || moved;
	return (link->path && link_write_frames(link)) || moved;
}

bool links_take_turns(struct core *core)
{
	bool moved = false;
	struct list turn;

	work_begin_shared_turn(&core->work);
	list_take_all(&core->busy_links, &turn);
	do
		moved |= link_turn(list_first(&turn, struct link, busy_node));
	while (!list_empty(&turn) && !core_turn_is_over(core));
	moved |= !list_empty(&turn);
	list_prepend_all(&core->busy_links, &turn);
	return moved;
}
