/* Intrusive, circular, doubly linked lists. An unlinked node points at itself, like an empty list.
 */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>

#include "base/util.h"

struct list {
	struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
	list->next = list;
	list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline bool list_linked(const struct list *node)
{
	return !list_empty(node);
}

/* Harmless if @node is in no list. */
static inline void list_remove(struct list *node)
{
	node->previous->next = node->next;
	node->next->previous = node->previous;
	list_init(node);
}

/* Moves @node, from whatever list holds it, to the end of @list. */
static inline void list_append(struct list *list, struct list *node)
{
	list_remove(node);
	node->next = list;
	node->previous = list->previous;
	list->previous->next = node;
	list->previous = node;
}

static inline void list_prepend(struct list *list, struct list *node)
{
	list_remove(node);
	list_append(list->next, node);
}

/* Moves all of @from to @to, which is made anew, so that a pass meets each node once. */
static inline void list_take_all(struct list *from, struct list *to)
{
	list_init(to);
	list_append(from, to);
	list_remove(from);
}

/* Moves all of @from to the end of @list. */
static inline void list_append_all(struct list *list, struct list *from)
{
	if (list_empty(from))
		return;
	from->next->previous = list->previous;
	list->previous->next = from->next;
	from->previous->next = list;
	list->previous = from->previous;
	list_init(from);
}

static inline void list_prepend_all(struct list *list, struct list *from)
{
	list_append_all(list->next, from);
}

/* Whether @node, which is in a list, is the only one there. */
static inline bool list_is_alone(const struct list *node)
{
	return node->next == node->previous;
}

#define list_first(list, type, member) container_of((list)->next, type, member)

/* Declares @node, a struct list pointer. The body may remove it, but no other node. */
// NOLINTBEGIN(bugprone-macro-parentheses): @node is a name being declared
#define list_for_each(node, head)                                                                  \
	for (struct list *node = (head)->next, *node##_next = node->next; node != (head);          \
	     node = node##_next, node##_next = node->next)
// NOLINTEND(bugprone-macro-parentheses)

#endif
