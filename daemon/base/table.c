#include "base/table.h"

#include <stdlib.h>

#include "base/util.h"

#define FIRST_BUCKETS 16
#define BUCKETS_PER_MOVE 8 /* divides FIRST_BUCKETS */

static uint64_t mix(uint64_t value)
{
	value = (value ^ (value >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
	return value ^ (value >> 29);
}

/* The table has its @buckets. */
static inline struct table_entry **bucket_for(const struct table *table, uint64_t major,
					      uint64_t minor)
{
	uint64_t hash = mix(mix(major ^ table->seed) + minor);
	size_t former_index = hash & (table->bucket_count / 2 - 1);

	if (table->former && former_index >= table->moved)
		return &table->former[former_index];
	return &table->buckets[hash & (table->bucket_count - 1)];
}

static struct table_entry **bucket_of(struct table *table, const struct table_entry *entry)
{
	return table->buckets ? bucket_for(table, entry->major, entry->minor) : &table->only_bucket;
}

static void push(struct table *table, struct table_entry *entry)
{
	struct table_entry **bucket = bucket_of(table, entry);

	entry->next = *bucket;
	entry->from = bucket;
	if (entry->next)
		entry->next->from = &entry->next;
	*bucket = entry;
}

/* From its end, so that the entries keep their order. */
static void push_chain(struct table *table, struct table_entry *entry)
{
	struct table_entry *reversed = NULL, *next;

	for (; entry; entry = next) {
		next = entry->next;
		entry->next = reversed;
		reversed = entry;
	}
	for (; reversed; reversed = next) {
		next = reversed->next;
		push(table, reversed);
	}
}

/* Without memory the chains only get longer. */
static void grow(struct table *table)
{
	size_t bucket_count = table->bucket_count ? 2 * table->bucket_count : FIRST_BUCKETS;
	struct table_entry **fresh = calloc(bucket_count, sizeof(struct table_entry *));
	struct table_entry *chain = table->only_bucket;

	if (!fresh)
		return;
	table->former = table->buckets;
	table->moved = 0;
	table->buckets = fresh;
	table->bucket_count = bucket_count;
	table->only_bucket = NULL;
	push_chain(table, chain);
}

static void move_some(struct table *table)
{
	for (int i = 0; i < BUCKETS_PER_MOVE; i++)
		push_chain(table, table->former[table->moved++]);
	if (table->moved < table->bucket_count / 2)
		return;
	free(table->former);
	table->former = NULL;
}

void table_insert(struct table *table, struct table_entry *entry, uint64_t major, uint64_t minor)
{
	entry->major = major;
	entry->minor = minor;
	if (++table->count > table->bucket_count && !table->former)
		grow(table);
	if (table->former)
		move_some(table);
	push(table, entry);
}

void table_remove(struct table *table, struct table_entry *entry)
{
	*entry->from = entry->next;
	if (entry->next)
		entry->next->from = entry->from;
	if (--table->count == 0) {
		free(table->buckets);
		free(table->former);
		table->buckets = table->former = NULL;
		table->bucket_count = 0;
	}
}

static struct table_entry *search(struct table_entry *entry, uint64_t major, uint64_t minor)
{
	while (entry && (entry->major != major || entry->minor != minor))
		entry = entry->next;
	return entry;
}

struct table_entry *table_find(const struct table *table, uint64_t major, uint64_t minor)
{
	if (!table->buckets)
		return search(table->only_bucket, major, minor);
	return search(*bucket_for(table, major, minor), major, minor);
}

struct table_entry *table_find_next(const struct table_entry *entry)
{
	return search(entry->next, entry->major, entry->minor);
}

struct table_entry *table_find_oldest(const struct table *table, uint64_t major, uint64_t minor)
{
	struct table_entry *oldest = NULL;

	for (struct table_entry *at = table_find(table, major, minor); at; at = table_find_next(at))
		oldest = at;
	return oldest;
}

struct table_entry *table_find_newer(struct table *table, const struct table_entry *entry)
{
	struct table_entry **bucket = bucket_of(table, entry);

	for (struct table_entry **from = entry->from; from != bucket;) {
		struct table_entry *at = container_of(from, struct table_entry, next);

		if (at->major == entry->major && at->minor == entry->minor)
			return at;
		from = at->from;
	}
	return NULL;
}

uint64_t table_hash_text(const struct table *table, const char *text)
{
	uint64_t hash = table->seed;

	for (; *text; text++)
		hash = mix(hash + (unsigned char)*text);
	return hash;
}
