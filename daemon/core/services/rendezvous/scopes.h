/*
 * The scopes that have ended at a producer, so that no late request revives one. Neighbours that
 * ended alike share a range. Ranges are kept in pages, each of which is one saved record and has
 * one payer: the user who ended its scopes, until they merge with others or the port closes.
 */
#ifndef CORE_SERVICES_RENDEZVOUS_SCOPES_H
#define CORE_SERVICES_RENDEZVOUS_SCOPES_H

#include "core/memory/quota.h"

struct scope_table;

/* For the port @port_id of @owner. NULL without memory. */
struct scope_table *scopes_new(struct tenant *owner, uint64_t port_id);
/* Touches nothing that is saved. Harmless for NULL. */
void scopes_free(struct scope_table *table);
/* Erases and frees it, in its owner's turns. Meanwhile it is in @closing. Harmless for NULL. */
void scopes_discard(struct scope_table *table, struct list *closing);
/* scopes_free() for all that are still there. */
void scopes_free_closing(struct list *closing);

/* 0 if @scope is live; else ESTALE, or ECONNABORTED and its *@status. @table may be NULL. */
int scopes_look_up(const struct scope_table *table, uint64_t scope, int32_t *status);

/*
 * Ends the live @scope: aborts it with @status, or with 0 cleans it up. Gives -EDQUOT or -ENOMEM,
 * and changes nothing, if that takes a page which @payer cannot have.
 */
int scopes_add(struct scope_table *table, uint64_t scope, int32_t status, struct tenant *payer,
	       struct cause *cause);

/* Adds the page that is saved in @cell; -EBADMSG or -ENOMEM. */
int scopes_restore_page(struct scope_table *table, uint32_t cell, const struct saved_scopes *saved,
			const struct saved_scopes_payer *payer);

/* What each page is charged with. */
uint64_t scopes_page_bytes(void);

#endif
