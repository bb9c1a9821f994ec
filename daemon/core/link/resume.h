/* Carries a link's channels from a path that has failed over to the next. */
#ifndef CORE_LINK_RESUME_H
#define CORE_LINK_RESUME_H

#include "core/link/link_channel.h"

/* Starts over on link->path, which is new, by listing the channels. */
void link_begin(struct link *link);
/* For when either side's LISTED has passed. Once both have, the channels go on. */
void link_resume_if_listed(struct link *link);

/* Has the path closed in the next turn. */
void link_break(struct link *link, const char *cause);
void link_close_path(struct link *link);
/* For a link that has no path. */
void link_reset_channels(struct link *link, enum link_reset reason);

#endif
