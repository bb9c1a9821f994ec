/* An intrusive hash table with one entry for each key, which grows with its entries. */
#ifndef RP_CALLS_INDEX_H
#define RP_CALLS_INDEX_H

#include <stddef.h>
#include <stdint.h>

struct rp_index_entry {
	struct rp_index_entry *next;
	uint64_t key;
};

/* Starts zeroed, and must not move. */
struct rp_index {
	struct rp_index_entry **buckets;
	size_t bucket_count, count;
};

/* Makes sure that one more entry can be added. Returns 0 or -ENOMEM. */
int rp_index_reserve(struct rp_index *index);
void rp_index_add(struct rp_index *index, struct rp_index_entry *entry, uint64_t key);
void rp_index_remove(struct rp_index *index, struct rp_index_entry *entry);
struct rp_index_entry *rp_index_find(const struct rp_index *index, uint64_t key);

/* Frees it and its entries, each of which is the start of a block from malloc(). */
void rp_index_fini(struct rp_index *index);

#endif
