/* Asks the daemon (internal/admin.h). */
#ifndef CTL_QUERY_H
#define CTL_QUERY_H

#include <jansson.h>

#include "ctl/command.h"
#include "internal/admin.h"

struct query {
	const char *socket; /* NULL for $RINGPOST_SOCKET or the default */
	enum rp_admin_command command;
	const char *node; /* or NULL */
	uint64_t id;
	int timeout_ms; /* 0 for the default */
	/* If set, one connection serves every request. It starts as -1, and the caller closes it.
	 */
	int *kept_fd;

	/* The outcome. */
	json_t *answer; /* the caller's, after a success */
	uint64_t next;
	bool socket_lost; /* a daemon runs, but the file has gone */
	char cause[2 * RP_CAUSE_BYTES];
};

/* Prints nothing. Returns 0, or a negative errno and sets @cause; -ETIMEDOUT for no answer. */
int query_try(struct query *query);

/* These print the cause of a failure, and then return NULL. */
json_t *query_object(const struct invocation *invocation, enum rp_admin_command command,
		     uint64_t id);
/* Joins the pages of a listing into one array. */
json_t *query_list(const struct invocation *invocation, enum rp_admin_command command,
		   const char *node);
/* The same, but the array is empty if the daemon is too old to know @command. */
json_t *query_list_if_known(const struct invocation *invocation, enum rp_admin_command command);

#endif
