/* Gets a link a path: asks the core's owner to dial, backs off, and takes what comes. */
#ifndef CORE_LINK_DIAL_H
#define CORE_LINK_DIAL_H

#include "core/link/link.h"

/*
 * Gives the link an authenticated path, which it now owns, and closes the one before. Also ends
 * an attempt that dial() began, whoever dialled this path.
 */
void link_attach(struct link *link, struct path *path, const struct link_terms *terms);

/*
 * Ends an attempt, or reports a refusal of the peer's own. @refused says that trying again will
 * not help (key, name, version or transport): opens that wait fail at once, with -EACCES.
 */
void link_dial_failed(struct link *link, bool refused, const char *cause);

/*
 * Dials if need be, and sends a ping. It has been answered when link->ping_answered reaches the
 * returned number, in link->round_trip_ns. A failed attempt gives it up: link_state() is LINK_DOWN.
 */
uint64_t link_ping(struct link *link);

/* Dials, if it is needed, has no path, and is not backing off. */
void link_need(struct link *link);
/* Sets the time of the next attempt. */
void link_back_off(struct link *link);

/* Makes core->self, on a loopback path. */
int links_init(struct core *core);
/* After a restore. The first turn dials, since the owner may not be ready for that yet. */
void links_start(struct core *core);
/* For when core->redial_ns has come. */
void links_redial(struct core *core);

#endif
