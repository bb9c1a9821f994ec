/* Checks what callers pass, and turns it into the fields of a submission. Errors come with text. */
#ifndef RP_ARGUMENTS_H
#define RP_ARGUMENTS_H

#include "internal/submission.h"

#include <stddef.h>

/* Copies a struct that starts with its size, or NULL, into the zeroed @known, of @size bytes. */
int rp_options_read(const void *options, void *known, size_t size);

/* Sets window_bytes and max_message_bytes. */
int rp_limits_read(uint64_t window_bytes, uint64_t max_message_bytes,
		   struct rp_submission *submission);

/* Sets port. */
int rp_port_read(const char *port, struct rp_submission *submission);

/* Sets owner_uid, node and port from "[user@]node/port". */
int rp_address_read(const char *address, struct rp_submission *submission);

/* @text is "alice,@group", "*" or NULL; @allow is zeroed. */
int rp_allow_read(const char *text, struct rp_allow *allow);

#endif
