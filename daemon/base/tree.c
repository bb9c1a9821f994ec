/* A treap: a search tree by key, and a heap by a hash of each entry's address. */
#include "base/tree.h"

static uint64_t priority(const struct tree_entry *entry)
{
	uint64_t value = (uintptr_t)entry * UINT64_C(0x9e3779b97f4a7c15);

	return (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
}

/* The pointer that leads to @entry. */
static struct tree_entry **place_of(struct tree *tree, const struct tree_entry *entry)
{
	struct tree_entry *parent = entry->parent;

	return parent ? &parent->children[parent->children[1] == entry] : &tree->root;
}

/* Rotates @entry into the place of its parent. */
static void lift(struct tree *tree, struct tree_entry *entry)
{
	struct tree_entry *parent = entry->parent;
	bool side = parent->children[1] == entry;
	struct tree_entry *between = entry->children[!side];

	*place_of(tree, parent) = entry;
	entry->parent = parent->parent;
	entry->children[!side] = parent;
	parent->parent = entry;
	parent->children[side] = between;
	if (between)
		between->parent = parent;
}

static int compare(const struct tree_entry *entry, uint64_t major, uint64_t minor)
{
	if (entry->major != major)
		return entry->major < major ? -1 : 1;
	return (entry->minor > minor) - (entry->minor < minor);
}

void tree_insert(struct tree *tree, struct tree_entry *entry, uint64_t major, uint64_t minor)
{
	struct tree_entry **place = &tree->root, *parent = NULL;

	while (*place) {
		parent = *place;
		place = &parent->children[compare(parent, major, minor) <= 0];
	}
	*entry = (struct tree_entry){ .parent = parent, .major = major, .minor = minor };
	*place = entry;
	tree->count++;
	while (entry->parent && priority(entry) > priority(entry->parent))
		lift(tree, entry);
}

void tree_remove(struct tree *tree, struct tree_entry *entry)
{
	struct tree_entry **children = entry->children, *heir;

	if (!entry->parent && tree->root != entry)
		return;
	while (children[0] && children[1])
		lift(tree, children[priority(children[1]) > priority(children[0])]);
	heir = children[0] ? children[0] : children[1];
	*place_of(tree, entry) = heir;
	if (heir)
		heir->parent = entry->parent;
	entry->parent = children[0] = children[1] = NULL;
	tree->count--;
}

struct tree_entry *tree_seek(const struct tree *tree, uint64_t major, uint64_t minor)
{
	struct tree_entry *found = NULL;

	for (struct tree_entry *at = tree->root; at;) {
		bool too_small = compare(at, major, minor) < 0;

		if (!too_small)
			found = at;
		at = at->children[too_small];
	}
	return found;
}

struct tree_entry *tree_seek_within(const struct tree *tree, uint64_t major, uint64_t minor)
{
	struct tree_entry *found = tree_seek(tree, major, minor);

	return found && found->major == major ? found : NULL;
}

struct tree_entry *tree_find(const struct tree *tree, uint64_t major, uint64_t minor)
{
	struct tree_entry *found = tree_seek_within(tree, major, minor);

	return found && found->minor == minor ? found : NULL;
}

struct tree_entry *tree_next(const struct tree_entry *entry)
{
	struct tree_entry *at = entry->children[1];

	if (at) {
		while (at->children[0])
			at = at->children[0];
		return at;
	}
	while (entry->parent && entry->parent->children[1] == entry)
		entry = entry->parent;
	return entry->parent;
}
