/*
 * Checks what a peer sends, and hands each entry to the link, the stream or the channel it is for.
 */
#ifndef CORE_LINK_FRAME_READER_H
#define CORE_LINK_FRAME_READER_H

#include "core/link/link.h"

/* The longest wait between two attempts to link. */
#define LINK_BACKOFF_MAX_NS NS_PER_S

/* The owner of these events is a struct link. */
extern const struct path_events link_path_events;

/* Goes on with the frames that came faster than its turns allow. False if there are none. */
bool link_read_held_frames(struct link *link);

#endif
