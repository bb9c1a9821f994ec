#include "control/admin_page.h"

#include <errno.h>

#define OPENING "{\"items\":["
#define CLOSING "]}"
/* What admin_page_put() may add after a value. */
#define SYNTAX_BYTES 16

void admin_page_put(struct admin_call *call, const char *text)
{
	memcpy(call->page + call->page_bytes, text, strlen(text));
	call->page_bytes += strlen(text);
}

int admin_page_put_value(struct admin_call *call, json_t *value)
{
	size_t room = RP_ADMIN_JSON_MAX_BYTES - SYNTAX_BYTES - call->page_bytes;
	size_t length = json_dumpb(value, call->page + call->page_bytes, room,
				   JSON_COMPACT | JSON_ENCODE_ANY);

	json_decref(value);
	if (!length || length > room)
		return cause_set(&call->cause, -ENOMEM, "the daemon is out of memory");
	call->page_bytes += length;
	return 0;
}

int admin_page_write(struct admin_call *call, const struct admin_listing *listing)
{
	struct admin_piece piece = admin_piece_begin();

	if (!call->page_bytes) {
		admin_page_put(call, OPENING);
		call->next = call->request.id;
	}
	do {
		struct admin_item item = call->next < UINT64_MAX ? listing->after(call, call->next)
								 : (struct admin_item){ 0 };
		int err;

		if (!item.key || call->page_bytes >= ADMIN_PAGE_BYTES) {
			call->next = item.key ? call->next : 0;
			admin_page_put(call, CLOSING);
			return 0;
		}
		call->next = item.key;
		if (!item.object)
			continue;
		if (call->page_bytes > strlen(OPENING))
			admin_page_put(call, ",");
		err = admin_page_put_value(call, listing->describe(&item));
		if (err)
			return err;
		piece.items++;
	} while (!admin_piece_is_full(&piece));
	return -EINPROGRESS;
}

bool admin_page_is_empty(const struct admin_call *call)
{
	return call->page_bytes == strlen(OPENING CLOSING);
}

struct tree_entry *admin_seek(const struct admin_call *call, const struct tree *all,
			      const struct tree *by_user, uint64_t key)
{
	return call->privileged ? tree_seek(all, key + 1, 0)
				: tree_seek_within(by_user, call->uid, key + 1);
}
