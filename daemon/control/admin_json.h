/* The daemon's values as JSON. Each function returns a new reference, or NULL without memory. */
#ifndef CONTROL_ADMIN_JSON_H
#define CONTROL_ADMIN_JSON_H

#include <jansson.h>

#include "engine/settings.h"

struct admin_field {
	const char *name;
	json_t *value;
};

/* Takes the references in @fields, also when it fails because one of them is NULL. */
json_t *admin_object(const struct admin_field *fields, size_t count);

json_t *admin_number(uint64_t value);
json_t *admin_number_if(bool present, uint64_t value);
/* Null for NULL or "". Peers choose some of these texts, so all but printable ASCII becomes '?'. */
json_t *admin_text(const char *text);
/* Unchanged, so that it can be opened. Null for "", and for one that is not UTF-8. */
json_t *admin_path(const char *path);
/* Text, since many readers of JSON keep only 53 bits of a number. Null for 0. */
json_t *admin_incarnation(uint64_t incarnation);
/* Null for NULL. */
json_t *admin_endpoint(const struct endpoint *endpoint);

#endif
