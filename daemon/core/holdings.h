/* What a channel holds on behalf of a client, and who pays: its record, its floor, its file. */
#ifndef CORE_HOLDINGS_H
#define CORE_HOLDINGS_H

#include "core/channel.h"

/* Gives @channel to @client, at the opener's expense. The caller saves it. */
int holdings_acquire(struct channel *channel, struct client *client, struct cause *cause);

/* The same for a saved channel, whose record is in @cell. */
int holdings_restore(struct channel *channel, struct client *client, uint32_t cell);

/* The listener takes over the costs, if it can afford them. */
int holdings_adopt(struct channel *channel, struct cause *cause);

/* Erases the record, and gives back the chunks and the file. */
void holdings_release(struct channel *channel);

/* Drops the references and the charges, and touches nothing that is saved. */
void holdings_forget(struct channel *channel);

/* The path on which its chunks must be usable, or NULL. */
struct path *holdings_path(const struct channel *channel);

/* Takes a chunk for @channel from its client's pool, under the node's memory policy. */
int holdings_take_chunk(struct channel *channel, enum region_use use, uint64_t bytes, bool elastic,
			uint64_t *place, struct cause *cause);

/* Returns false if @channel has no local file. */
bool holdings_inspect_local(struct channel *channel, struct local_offsets *offsets);

#endif
