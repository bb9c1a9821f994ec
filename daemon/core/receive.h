/* Checks what a peer sends, and hands each entry to the link or the channel that it is for. */
#ifndef CORE_RECEIVE_H
#define CORE_RECEIVE_H

#include "core/link.h"

/* The owner of these events is a struct link. */
extern const struct path_events receive_events;

#endif
