/* Builds a link's frames, from its own entries, those of its channels, and their data. */
#ifndef CORE_LINK_FRAME_WRITER_H
#define CORE_LINK_FRAME_WRITER_H

#include "core/link/link.h"

/* Sends what it can, within a bound; with more left, asks for another turn. False if nothing. */
bool link_write_frames(struct link *link);

/* Gives the path one frame, and does not flush it. False if there was nothing to say. */
bool link_write_frame(struct link *link, bool with_data);

#endif
