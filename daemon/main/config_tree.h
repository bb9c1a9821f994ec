/*
 * The configuration as a tree of strings that know their lines.
 *
 * A reader keeps its first failure, and whatever takes a reader does nothing once it has failed,
 * so that callers check only at the end.
 */
#ifndef MAIN_CONFIG_TREE_H
#define MAIN_CONFIG_TREE_H

#include <stddef.h>

#include "base/cause.h"

#define CONFIG_MAX_BYTES ((size_t)1 << 20)
#define CONFIG_MAX_DEPTH 8

struct config_reader {
	const char *path;
	bool offline;	 /* opens no file and looks up no name */
	bool skips_keys; /* opens no key file */
	int err;
	struct cause *cause;
};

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

/* Records "FILE:LINE: text", or "FILE: text" for line 0. */
__attribute__((format(printf, 3, 4))) void config_fail(struct config_reader *reader, size_t line,
						       const char *format, ...);

/* Zeroed memory, or NULL and a failure. */
void *config_allocate(struct config_reader *reader, size_t count, size_t size);

/* Fills @root, which is to be ended with config_tree_fini() even after a failure. */
void config_tree_init(struct config_reader *reader, const void *text, size_t length,
		      struct config_node *root);
void config_tree_fini(struct config_node *root);

/* NULL if there is no such key, or @mapping is NULL. */
const struct config_node *config_child(const struct config_node *mapping, const char *key);

#endif
