/*
 * The consumer's end of a rendezvous. Its sink is the consumer's own buffer, so the value arrives
 * like any stream: by one-sided writes, in fair slices, and from where it was after a new path.
 */
#ifndef CORE_LAYERS_FETCH_H
#define CORE_LAYERS_FETCH_H

#include <errno.h>

#include "core/channel.h"

/* The last word of a fetch whose app has not taken the value, and never will. */
#define FETCH_DECLINED ECONNREFUSED

extern const struct role fetch_role;

/* Reads what a fetch and an offer have in common: scope, key, note and buffer. */
int fetch_read_terms(struct channel *channel, const struct rp_request *request,
		     struct cause *cause);

int fetch_land(struct channel *fetch, const struct rp_request *request, struct cause *cause);

#endif
