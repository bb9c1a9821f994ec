/*
 * The life of one end of a channel, as one table. The states are enum channel_state, which is
 * saved:
 *
 *   OPENING       this end has asked, and has no answer yet
 *   WAITING       the other end has asked, and no listener has admitted it yet
 *   OPEN          its streams flow
 *   STOPPED       they do not any more, and this end owes the other a FINISH
 *   FINISH_SENT, FINISH_HEARD   one of the two FINISH entries has passed
 *   DRAINING      both have, but the path may still be reading this end's memory
 *   DETACHED      the other daemon will touch it no more; its app may still read what has come
 */
#ifndef CORE_CHANNEL_LIFE_CYCLE_H
#define CORE_CHANNEL_LIFE_CYCLE_H

#include <stdbool.h>

#include "state/records.h"

enum channel_event {
	CHANNEL_ADMIT,
	CHANNEL_STOP,
	CHANNEL_SEND_FINISH,
	CHANNEL_HEAR_FINISH,
	CHANNEL_LOSE_PATH, /* a restart is one too */
	CHANNEL_DETACH,
	CHANNEL_EVENTS
};

/* The state that follows, or 0 if @event cannot happen in @state, or that is no state. */
enum channel_state channel_state_after(unsigned int state, enum channel_event event);

static inline bool channel_state_is_stopped(enum channel_state state)
{
	return state >= CHANNEL_STOPPED;
}

#endif
