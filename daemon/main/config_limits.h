/* The "memory" and "limits" sections: what the node and each tenant may hold. */
#ifndef MAIN_CONFIG_LIMITS_H
#define MAIN_CONFIG_LIMITS_H

#include "engine/settings.h"
#include "main/config_tree.h"

#define CONFIG_MAX_OVERRIDES 4096

void config_read_limits(struct config_reader *reader, const struct config_node *top,
			struct settings *settings);

#endif
