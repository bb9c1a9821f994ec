/* Gives each link that has asked for it a turn: to send, or to close a broken path. */
#ifndef CORE_LINK_TURNS_H
#define CORE_LINK_TURNS_H

#include "core/context.h"

/* Returns whether anything moved. */
bool links_take_turns(struct core *core);
/* The same for the link from the node to itself alone. */
bool links_take_self_turn(struct core *core);

#endif
