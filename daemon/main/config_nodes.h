/* The settings that name nodes and their addresses: node, listen, peers and metrics. */
#ifndef MAIN_CONFIG_NODES_H
#define MAIN_CONFIG_NODES_H

#include "engine/settings.h"
#include "main/config_tree.h"

#define CONFIG_MAX_PEERS 16384

void config_read_nodes(struct config_reader *reader, const struct config_node *top,
		       struct settings *settings);

#endif
