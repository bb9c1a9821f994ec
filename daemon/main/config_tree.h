/* The configuration as a tree of strings that know their lines. */
#ifndef MAIN_CONFIG_TREE_H
#define MAIN_CONFIG_TREE_H

#include "main/config_reader.h"

#define CONFIG_MAX_DEPTH 8

enum config_kind {
	CONFIG_EMPTY,
	CONFIG_SCALAR,
	CONFIG_MAPPING,
	CONFIG_LIST
};

struct config_node {
	enum config_kind kind;
	size_t line;
	char *key;  /* NULL unless it is in a mapping */
	char *text; /* of a scalar; has no control character */
	struct config_node *children, *next;
};

/* Fills @root, which is to be ended with config_tree_fini() even after a failure. */
void config_tree_init(struct config_reader *reader, const void *text, size_t length,
		      struct config_node *root);
void config_tree_fini(struct config_node *root);

/* NULL if there is no such key, or @mapping is NULL. */
const struct config_node *config_child(const struct config_node *mapping, const char *key);

#endif
