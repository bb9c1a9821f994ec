/* The cluster keys, from the files that key_file and previous_key_file name. */
#ifndef MAIN_CONFIG_KEY_H
#define MAIN_CONFIG_KEY_H

#include "engine/settings.h"
#include "main/config_tree.h"

void config_read_keys(struct config_reader *reader, const struct config_node *top,
		      struct settings *settings);

#endif
