/*
 * One page of a listing: of the items added, those with the least keys beyond the request's id.
 * Keys are unique and not 0, and an item keeps its key for life.
 */
#ifndef CONTROL_ADMIN_PAGE_H
#define CONTROL_ADMIN_PAGE_H

#include "control/admin_call.h"

#define ADMIN_PAGE_ITEMS 256

struct admin_page {
	struct admin_call *call;
	size_t count;
	bool more;
	struct admin_item {
		uint64_t key;
		void *object;
	} items[ADMIN_PAGE_ITEMS]; /* by key */
};

void admin_page_add(struct admin_page *page, uint64_t key, void *object);

/* Answers the call with as many items as fit in a reply. */
int admin_page_answer(struct admin_page *page, json_t *(*describe)(const struct admin_item *item));

#endif
