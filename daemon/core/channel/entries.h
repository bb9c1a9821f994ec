/*
 * Reads and writes the entries that open and end a channel, and follows its link from path to path.
 */
#ifndef CORE_CHANNEL_ENTRIES_H
#define CORE_CHANNEL_ENTRIES_H

#include "core/link/link_channel.h"

extern const struct link_events channel_link_events;

#endif
