/* What a channel holds for its client, and who pays: its rings or its local file, and its share. */
#ifndef CORE_CHANNEL_RESOURCES_H
#define CORE_CHANNEL_RESOURCES_H

#include "core/channel/channel.h"

/* For a channel that has just joined a client. After a failure, it must leave that again. */
int resources_acquire(struct channel *channel, struct cause *cause);
/* The same for a saved one, whose streams come next in @record. */
int resources_restore(struct channel *channel, struct record *record);
/* Gives back the chunks and the file. */
void resources_release(struct channel *channel);

/* The listener takes over the costs from the opener, if it can afford them. */
int resources_adopt(struct channel *channel, struct cause *cause);
/* For a stranger's channel that has been adopted: its floors leave the slabs that they had alone.
 */
void resources_share_slabs(struct channel *channel);

#endif
