/* What the settings make of this host, for "status" and for "ringpostd --describe" alike. */
#ifndef CONTROL_ADMIN_HOST_H
#define CONTROL_ADMIN_HOST_H

#include "control/admin_json.h"

/* Adds those fields to @object, and returns it. Takes the reference also when it returns NULL. */
json_t *admin_add_host(json_t *object, const struct settings *settings);

#endif
