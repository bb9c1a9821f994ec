/*
 * An intrusive search tree, ordered by two integers. Insertion cannot fail. Every call takes time
 * logarithmic in the number of entries, whatever their keys.
 */
#ifndef BASE_TREE_H
#define BASE_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed, in no tree. */
struct tree_entry {
	struct tree_entry *parent, *children[2];
	uint64_t major, minor;
};

/* Starts zeroed. */
struct tree {
	struct tree_entry *root;
	size_t count;
};

/* Keys may repeat, and equal ones stay in the order of their insertion. */
void tree_insert(struct tree *tree, struct tree_entry *entry, uint64_t major, uint64_t minor);
/* Harmless if @entry is in no tree. */
void tree_remove(struct tree *tree, struct tree_entry *entry);

/* The first entry with that key or a greater one; NULL if there is none. */
struct tree_entry *tree_seek(const struct tree *tree, uint64_t major, uint64_t minor);
/* The same among the entries that have this @major. */
struct tree_entry *tree_seek_within(const struct tree *tree, uint64_t major, uint64_t minor);
/* The first entry with exactly that key. */
struct tree_entry *tree_find(const struct tree *tree, uint64_t major, uint64_t minor);
struct tree_entry *tree_next(const struct tree_entry *entry);

static inline struct tree_entry *tree_first(const struct tree *tree)
{
	return tree_seek(tree, 0, 0);
}

#endif
