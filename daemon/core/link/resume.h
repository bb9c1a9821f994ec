/*
 * Carries a link's channels from a path that has failed over to the next. Each change is a sweep
 * over the channels, which starts at once, and goes on in the link's turns if they are many.
 */
#ifndef CORE_LINK_RESUME_H
#define CORE_LINK_RESUME_H

#include "core/link/link_channel.h"

/* Starts over on link->path, which is new, by listing the channels. No sweep is under way. */
void link_begin(struct link *link);
/* For when either side's LISTED has passed. Once both have, the channels go on. */
void link_resume_if_listed(struct link *link);

/* Has the path closed in the next turn. */
void link_break(struct link *link, const char *cause);
void link_close_path(struct link *link);
/* For a link that has no path. */
void link_reset_channels(struct link *link, enum link_reset reason);

/* The channel that the sweep comes to next, or NULL at its end. */
struct link_channel *link_sweep_peek(const struct link *link);
/* Goes on until the turn is over, and asks for another if it must. Harmless without a sweep. */
void link_sweep_some(struct link *link);
void link_finish_sweep(struct link *link);
/* Resumes @channel ahead of the sweep. Its link is ready. Harmless if repeated. */
void link_resume_channel(struct link_channel *channel);

#endif
