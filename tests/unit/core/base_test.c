#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/table.h"
#include "base/tree.h"
#include "base/util.h"
#include "internal/bitmap.h"
#include "unit/unit.h"

START_TEST(a_table_finds_what_it_holds_and_frees_itself)
{
	static struct table_entry entries[1000];
	struct table table = { .seed = 3 };

	for (size_t i = 0; i < array_length(entries); i++)
		table_insert(&table, &entries[i], i / 2, 9);
	for (size_t i = 0; i < array_length(entries); i += 2) {
		struct table_entry *first = table_find(&table, i / 2, 9);

		ck_assert_ptr_nonnull(table_find_next(first));
		table_remove(&table, &entries[i]);
		ck_assert_ptr_eq(table_find(&table, i / 2, 9), &entries[i + 1]);
		ck_assert_ptr_null(table_find(&table, i / 2, 8));
		table_remove(&table, &entries[i + 1]);
	}
	ck_assert_ptr_null(table.buckets);
}
END_TEST

START_TEST(equal_keys_keep_their_order_while_a_table_grows)
{
	static struct table_entry entries[1000];
	struct table table = { .seed = 3 };
	struct table_entry *at;

	for (size_t i = 0; i < array_length(entries); i++)
		table_insert(&table, &entries[i], i % 2 ? i : 0, 9);
	at = table_find_oldest(&table, 0, 9);
	for (size_t i = 0; i < array_length(entries); i += 2, at = table_find_newer(&table, at))
		ck_assert_ptr_eq(at, &entries[i]);
	ck_assert_ptr_null(at);
	for (size_t i = 0; i < array_length(entries); i++)
		table_remove(&table, &entries[i]);
}
END_TEST

/* An entry that has moved has another @from, unless it follows the same entry as before. */
START_TEST(no_insertion_moves_more_than_a_few_entries)
{
	static struct table_entry entries[2100], before[array_length(entries)];
	struct table table = { .seed = 3 };
	size_t most = 0, found = 0;

	for (size_t count = 0; count < array_length(entries); count++) {
		size_t moved = 0;

		memcpy(before, entries, count * sizeof(entries[0]));
		table_insert(&table, &entries[count], count, 0);
		for (size_t i = 0; i < count; i++)
			moved += entries[i].from != before[i].from;
		most = max_u64(most, moved);
		found += table_find(&table, count / 2, 0) == &entries[count / 2];
	}
	ck_assert_uint_le(most, 32);
	ck_assert_uint_eq(found, array_length(entries));
	for (size_t i = 0; i < array_length(entries); i++)
		table_remove(&table, &entries[i]);
	ck_assert(!table.buckets && !table.former);
}
END_TEST

static size_t depth_of(const struct tree_entry *entry)
{
	size_t depth = 0;

	for (; entry; entry = entry->parent)
		depth++;
	return depth;
}

START_TEST(a_tree_stays_ordered_and_shallow)
{
	static struct tree_entry entries[30000];
	const size_t count = array_length(entries);
	size_t in_place = 0, deepest = 0;
	struct tree tree = { 0 };
	struct tree_entry *at;

	/* In rising order, which is the worst for a plain search tree, and each key thrice. */
	for (size_t i = 0; i < count; i++)
		tree_insert(&tree, &entries[i], i / 300 * 2, i % 300 / 3 * 2);
	for (size_t i = 0; i < 2 * count; i += 3)
		tree_remove(&tree, &entries[i % count]);
	ck_assert_uint_eq(tree.count, count / 3 * 2);
	at = tree_first(&tree);
	for (size_t i = 1; i < count; i += i % 3, at = tree_next(at)) {
		in_place += at == &entries[i];
		deepest = max_u64(deepest, depth_of(at));
	}
	ck_assert(!at && in_place == tree.count);
	ck_assert_uint_le(deepest, 80);

	ck_assert_ptr_eq(tree_find(&tree, 2, 2), &entries[304]);
	ck_assert_ptr_null(tree_find(&tree, 2, 1));
	ck_assert_ptr_eq(tree_seek_within(&tree, 2, 1), &entries[304]);
	ck_assert_ptr_null(tree_seek_within(&tree, 2, 199));
	ck_assert_ptr_eq(tree_seek(&tree, 2, 199), &entries[601]);
	for (size_t i = 0; i < count; i++)
		tree_remove(&tree, &entries[i * 7 % count]);
	ck_assert(!tree.root && !tree.count);
}
END_TEST

START_TEST(a_bitmap_gives_each_mark_once_and_wakes_one_sleeper)
{
	static const uint32_t marks[] = { 0, 63, 64, 4096, RP_BITMAP_BITS - 1 };
	static struct rp_bitmap map;
	struct rp_bitmap_cursor cursor = { 0 };
	uint32_t index;

	ck_assert(rp_bitmap_sleep(&map, &cursor));
	for (size_t i = 0; i < array_length(marks); i++)
		ck_assert_int_eq(rp_bitmap_mark(&map, marks[i]), i == 0);
	for (size_t i = 0; i < array_length(marks); i++) {
		ck_assert(!rp_bitmap_sleep(&map, &cursor));
		ck_assert(rp_bitmap_take(&map, &cursor, &index));
		ck_assert_uint_eq(index, marks[i]);
	}
	ck_assert(!rp_bitmap_take(&map, &cursor, &index));

	map.root = UINT64_MAX;
	ck_assert(!rp_bitmap_take(&map, &cursor, &index));
}
END_TEST

struct capture {
	unsigned int count;
	char last[1024];
};

static void capture_line(void *context, enum log_level level, const char *line)
{
	struct capture *capture = context;

	(void)level;
	capture->count++;
	snprintf(capture->last, sizeof(capture->last), "%s", line);
}

START_TEST(a_flood_silences_its_own_topic_only)
{
	struct capture capture = { 0 };
	struct log log = { .level = LOG_LEVEL_INFO, .sink = capture_line, .context = &capture };

	for (int i = 0; i < 1000; i++)
		log_warning(&log, "flood", "again");
	ck_assert_uint_eq(capture.count, 20);
	log_warning(&log, "other", "a\nb");
	ck_assert_str_eq(capture.last, "other: a?b");
	log_warning(&log, "other", "\xc2\x9b \x9b \xed\xa0\x80 \xc3\xa9 \xe2\x80\xa8");
	ck_assert_str_eq(capture.last, "other: ?? ? ??? \xc3\xa9 ???");

	log.now_ns += 10 * NS_PER_S;
	log_warning(&log, "flood", "again");
	ck_assert_str_eq(capture.last, "flood: again (980 more like this were left out)");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_table_finds_what_it_holds_and_frees_itself);
	tcase_add_test(tests, equal_keys_keep_their_order_while_a_table_grows);
	tcase_add_test(tests, no_insertion_moves_more_than_a_few_entries);
	tcase_add_test(tests, a_tree_stays_ordered_and_shallow);
	tcase_add_test(tests, a_bitmap_gives_each_mark_once_and_wakes_one_sleeper);
	tcase_add_test(tests, a_flood_silences_its_own_topic_only);
}
