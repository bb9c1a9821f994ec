/*
 * An intrusive hash table keyed by two integers. Insertion cannot fail, and never takes long: a
 * table that has doubled moves its entries a few buckets at a time.
 */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_entry {
	struct table_entry *next, **from; /* @from points at it, so that removal walks no chain */
	uint64_t major, minor;
};

/* Starts zeroed, and holds no memory while empty. Set @seed while it is empty. */
struct table {
	struct table_entry **buckets;
	struct table_entry *only_bucket; /* serves until there is memory for more */
	size_t bucket_count, count;
	struct table_entry **former; /* half as many buckets, of which @moved have been emptied */
	size_t moved;
	uint64_t seed;
};

void table_insert(struct table *table, struct table_entry *entry, uint64_t major, uint64_t minor);
void table_remove(struct table *table, struct table_entry *entry);
struct table_entry *table_find(const struct table *table, uint64_t major, uint64_t minor);

/* Keys may repeat. table_find() gives the newest entry, and this the next older one. */
struct table_entry *table_find_next(const struct table_entry *entry);
/* These two go the other way. */
struct table_entry *table_find_oldest(const struct table *table, uint64_t major, uint64_t minor);
struct table_entry *table_find_newer(struct table *table, const struct table_entry *entry);

/* Turns a name into a key. */
uint64_t table_hash_text(const struct table *table, const char *text);

#endif
