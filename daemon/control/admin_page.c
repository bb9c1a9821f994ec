#include "control/admin_page.h"

#include <errno.h>

void admin_page_add(struct admin_page *page, uint64_t key, void *object)
{
	size_t index;

	if (key <= page->call->request.id)
		return;
	if (page->count == ADMIN_PAGE_ITEMS) {
		page->more = true;
		if (key > page->items[page->count - 1].key)
			return;
		page->count--;
	}
	/* Items mostly come in order. */
	for (index = page->count++; index > 0 && page->items[index - 1].key > key; index--)
		page->items[index] = page->items[index - 1];
	page->items[index] = (struct admin_item){ key, object };
}

int admin_page_answer(struct admin_page *page, json_t *(*describe)(const struct admin_item *item))
{
	struct admin_call *call = page->call;
	size_t bytes = sizeof("{\"items\":[]}"), taken;
	json_t *items = json_array();

	for (taken = 0; taken < page->count; taken++) {
		json_t *item = describe(&page->items[taken]);

		bytes += json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
		if (bytes > RP_ADMIN_JSON_MAX_BYTES) {
			json_decref(item);
			break;
		}
		if (json_array_append_new(items, item) != 0) {
			json_decref(items);
			return cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
		}
	}
	if (taken && (page->more || taken < page->count))
		call->next = page->items[taken - 1].key;
	call->answer = json_pack("{so}", "items", items);
	return 0;
}
