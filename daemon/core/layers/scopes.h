/*
 * The scopes that have ended at a producer, kept for as long as its port, so that no late request
 * revives one. Neighbours with one verdict share a range. When the table is full its two lowest
 * ranges merge, and the scopes between them count as cleaned up.
 */
#ifndef CORE_LAYERS_SCOPES_H
#define CORE_LAYERS_SCOPES_H

#include "core/channel.h"

extern const struct role verdict_role, judge_role;

/* 0 if @scope is live; else ESTALE, or ECONNABORTED and its @status. */
int scopes_verdict(const struct port *port, uint64_t scope, int32_t *status);

/* Fails an offer or a supply if its scope has ended. */
void scopes_enforce(struct channel *channel);
/*
 * The same for all that stand at a port which has admitted verdicts, in one pass for the whole
 * batch. Whoever admits opens calls this before it returns to the loop.
 */
void scopes_enforce_new(struct core *core);

int scopes_restore(struct port *port, uint32_t cell, const struct saved_scopes *saved);
/* Each is harmless for a port that has no table. */
void scopes_erase(struct port *port);
void scopes_free(struct port *port);

#endif
