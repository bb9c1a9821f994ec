/*
 * One page of a listing: the items with the least keys beyond the request's id. Keys are unique and
 * not 0, and an item keeps its key for life.
 *
 * A page is written in pieces, each short enough for one turn of the loop. Only a key is kept from
 * one piece to the next, so items may come and go meanwhile.
 */
#ifndef CONTROL_ADMIN_PAGE_H
#define CONTROL_ADMIN_PAGE_H

#include "control/admin_call.h"

/* A page ends once it has this much. The last piece then still fits in a reply. */
#define ADMIN_PAGE_BYTES (32 * KIB)
#define ADMIN_PIECE_ITEMS 16
#define ADMIN_PIECE_NS (60 * NS_PER_US)

struct admin_item {
	uint64_t key; /* 0 past the end */
	void *object; /* NULL for one that is left out */
};

struct admin_listing {
	/* The first item beyond @key. */
	struct admin_item (*after)(const struct admin_call *call, uint64_t key);
	json_t *(*describe)(const struct admin_item *item);
};

struct admin_piece {
	uint64_t end_ns;
	unsigned int items;
};

static inline struct admin_piece admin_piece_begin(void)
{
	return (struct admin_piece){ .end_ns = admin_clock_ns(CLOCK_MONOTONIC) + ADMIN_PIECE_NS };
}

static inline bool admin_piece_is_full(const struct admin_piece *piece)
{
	return piece->items >= ADMIN_PIECE_ITEMS ||
	       admin_clock_ns(CLOCK_MONOTONIC) >= piece->end_ns;
}

/* Writes the next piece of the page. Returns as a command does. */
int admin_page_write(struct admin_call *call, const struct admin_listing *listing);

/* For a page that admin_page_write() has finished. */
bool admin_page_is_empty(const struct admin_call *call);

/* Appends a few bytes of JSON's own syntax. */
void admin_page_put(struct admin_call *call, const char *text);
/* Appends @value, and takes it. Returns 0, or -ENOMEM with its cause. */
int admin_page_put_value(struct admin_call *call, json_t *value);

/* For after(): the first entry beyond the id @key, of @all, or of the caller's in @by_user. */
struct tree_entry *admin_seek(const struct admin_call *call, const struct tree *all,
			      const struct tree *by_user, uint64_t key);

#endif
