/* Ends offers and fetches whose time is up, whether or not their apps are looking. */
#ifndef CORE_LAYERS_DEADLINE_H
#define CORE_LAYERS_DEADLINE_H

#include "core/channel.h"

/* Notes the saved deadline of an end, if it has one. */
void deadline_watch(struct channel *channel);
/* For when core->expire_ns has come. */
void deadline_expire(struct core *core);

#endif
