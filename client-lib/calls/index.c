#include "calls/index.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_BUCKETS 16

/* Its own address is the seed, so no pattern of keys shares a bucket in every process. */
static struct rp_index_entry **bucket_for(const struct rp_index *index, uint64_t key)
{
	uint64_t hash = (key ^ (uintptr_t)index) * UINT64_C(0xbf58476d1ce4e5b9);

	hash = (hash ^ (hash >> 32)) * UINT64_C(0x94d049bb133111eb);
	return &index->buckets[(hash >> 32) & (index->bucket_count - 1)];
}

void rp_index_add(struct rp_index *index, struct rp_index_entry *entry, uint64_t key)
{
	struct rp_index_entry **bucket = bucket_for(index, key);

	*entry = (struct rp_index_entry){ .next = *bucket, .key = key };
	*bucket = entry;
	index->count++;
}

int rp_index_reserve(struct rp_index *index)
{
	struct rp_index old = *index;
	size_t bucket_count = old.bucket_count ? 2 * old.bucket_count : FIRST_BUCKETS;
	struct rp_index_entry **buckets, *entry, *next;

	if (old.count < old.bucket_count)
		return 0;
	buckets = calloc(bucket_count, sizeof(struct rp_index_entry *));
	if (!buckets)
		return -ENOMEM;
	*index = (struct rp_index){ .buckets = buckets, .bucket_count = bucket_count };
	for (size_t i = 0; i < old.bucket_count; i++) {
		for (entry = old.buckets[i]; entry; entry = next) {
			next = entry->next;
			rp_index_add(index, entry, entry->key);
		}
	}
	free(old.buckets);
	return 0;
}

void rp_index_remove(struct rp_index *index, struct rp_index_entry *entry)
{
	struct rp_index_entry **from = bucket_for(index, entry->key);

	while (*from != entry)
		from = &(*from)->next;
	*from = entry->next;
	index->count--;
}

struct rp_index_entry *rp_index_find(const struct rp_index *index, uint64_t key)
{
	struct rp_index_entry *entry = index->count ? *bucket_for(index, key) : NULL;

	while (entry && entry->key != key)
		entry = entry->next;
	return entry;
}

void rp_index_fini(struct rp_index *index)
{
	struct rp_index_entry *entry, *next;

	for (size_t i = 0; i < index->bucket_count; i++) {
		for (entry = index->buckets[i]; entry; entry = next) {
			next = entry->next;
			free(entry);
		}
	}
	free(index->buckets);
}
