/* Turns what an app calls a node into the name of its link. */
#ifndef CONTROL_NODE_NAME_H
#define CONTROL_NODE_NAME_H

#include "engine/settings.h"

/* Serves core_ops.resolve_node. */
const char *node_name_resolve(const struct settings *settings, struct core *core, const char *name,
			      struct cause *cause);

#endif
