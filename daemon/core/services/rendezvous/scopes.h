/*
 * The scopes that have ended at a producer, so that no late request revives one. Neighbours that
 * ended alike share a range. When the table is full its two lowest ranges merge, and the scopes
 * between them count as cleaned up.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_SCOPES_H
#define CORE_SERVICES_RENDEZVOUS_SCOPES_H

#include "state/records.h"

/* 0 if @scope is live; else ESTALE, or ECONNABORTED and its *@status. */
int scopes_look_up(const struct saved_scopes *table, uint64_t scope, int32_t *status);

/* Ends the live @scope: aborts it with @status, or with 0 cleans it up. There is always room. */
void scopes_add(struct saved_scopes *table, uint64_t scope, int32_t status);

#endif
