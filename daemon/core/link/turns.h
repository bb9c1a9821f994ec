/*
 * Gives the links that have asked for it a turn: to read, to send, or to close a broken path. A
 * link works for all tenants, so the links share one turn's cost between two rounds of the tenants.
 */
#ifndef CORE_LINK_TURNS_H
#define CORE_LINK_TURNS_H

#include "core/context.h"

/* Some link has asked. Returns whether anything moved. */
bool links_take_turns(struct core *core);
/* Passes the entries of the link from the node to itself, and their answers, but no data. */
void links_settle_self(struct core *core);

#endif
