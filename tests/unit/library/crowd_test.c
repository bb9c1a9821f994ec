/* Counts what the library looks at when it holds many calls, or many members of a set. */
#include "calls/table.h"
#include "poll/set.h"
#include "unit/unit.h"

#define CROWD 5000

static struct rp_handle members[CROWD];
static struct rp_handle *has_news;
static size_t looks;

void rp_client_barrier(struct rp_client *client, bool local)
{
	(void)client;
	(void)local;
}

static uint32_t member_ready(struct rp_handle *handle, uint32_t events)
{
	looks++;
	return handle == has_news ? events : 0;
}

static bool member_arm(struct rp_handle *handle, uint32_t events)
{
	(void)handle;
	(void)events;
	looks++;
	return false;
}

static void fill(struct rp_set *set)
{
	static const struct rp_handle_ops ops = { .ready = member_ready, .arm = member_arm };

	rp_set_init(set);
	has_news = NULL;
	for (size_t i = 0; i < CROWD; i++) {
		members[i] = (struct rp_handle){ .ops = &ops, .events = RP_IN };
		rp_set_add(set, &members[i]);
		rp_set_mark(&members[i]);
	}
	rp_set_refresh(set);
}

START_TEST(a_set_that_nobody_runs_comes_to_cost_nothing)
{
	struct rp_set set = { 0 };

	fill(&set);
	for (int i = 0; i < 100; i++)
		ck_assert(!rp_set_any_ready(&set));
	looks = 0;
	rp_set_arm(&set);
	ck_assert(!rp_set_any_ready(&set));
	ck_assert_uint_eq(looks, 0);

	has_news = &members[CROWD / 2];
	rp_set_mark(has_news);
	ck_assert(rp_set_any_ready(&set));
}
END_TEST

START_TEST(new_members_without_news_cool_within_two_rounds)
{
	struct rp_set set = { 0 };
	uint32_t left = 2 * CROWD, events;

	fill(&set);
	has_news = &members[7];
	while (rp_set_next(&set, &left, &events))
		;
	rp_set_refresh(&set);
	ck_assert_uint_eq(set.hot_count, 1);
}
END_TEST

static size_t longest_chain(const struct rp_index *index)
{
	size_t longest = 0;

	for (size_t i = 0; i < index->bucket_count; i++) {
		size_t length = 0;

		for (const struct rp_index_entry *at = index->buckets[i]; at; at = at->next)
			length++;
		longest = rp_max(longest, length);
	}
	return longest;
}

/* The last is the inverse of the golden ratio, whose multiples defeat the usual hash. */
static const uint64_t strides[] = { 1, 256, UINT64_C(1) << 32, UINT64_C(1) << 50,
				    UINT64_C(0xf1de83e19937733d) };

START_TEST(a_group_is_found_without_passing_the_calls_of_others)
{
	static struct rp_call *calls[CROWD][2];
	struct rp_call_table table;
	size_t in_place = 0, failures = 0;

	rp_table_init(&table);
	for (size_t i = 0; i < 2 * (size_t)CROWD; i++) {
		failures += rp_table_reserve(&table, 1) != 0;
		calls[i % CROWD][i / CROWD] =
			rp_table_add(&table, (i % CROWD + 1) * strides[_i], RP_NEVER);
	}
	ck_assert_uint_eq(failures, 0);
	ck_assert_uint_le(longest_chain(&table.groups), 16);

	for (size_t i = 0; i < CROWD; i++) {
		uint64_t group = (i + 1) * strides[_i];

		rp_table_finish(&table, calls[i][0]);
		in_place += rp_table_find(&table, group, true) == calls[i][0] &&
			    rp_table_find(&table, group, false) == calls[i][1];
		for (int j = 0; j < 2; j++) {
			rp_table_remove(&table, calls[i][j]);
			rp_table_recycle(&table, calls[i][j]);
		}
	}
	ck_assert_uint_eq(in_place, CROWD);
	ck_assert_uint_eq(table.groups.count, 0);
	rp_table_fini(&table);
}
END_TEST

START_TEST(deadlines_come_in_order_whichever_are_cleared)
{
	static struct rp_deadline each[CROWD];
	struct rp_deadlines deadlines = { 0 };
	uint64_t last_ns = 0;
	size_t in_order = 0;

	for (size_t i = 0; i < CROWD; i++)
		rp_deadlines_set(&deadlines, &each[i], 1 + i * 7919 % 1000);
	for (size_t i = 0; i < CROWD; i++) {
		struct rp_deadline *other = &each[i * 31 % CROWD];

		if (other->due_ns)
			rp_deadlines_clear(&deadlines, other);
		if (i % 2)
			rp_deadlines_set(&deadlines, other, 1 + i * 104729 % 3000);
		if (i % 64 == 0)
			rp_deadlines_clear(&deadlines, deadlines.first);
	}
	for (size_t i = 0; i < CROWD; i++)
		in_order += !each[i].due_ns;
	ck_assert_uint_lt(in_order, CROWD * 2 / 3);
	while (deadlines.first) {
		in_order += deadlines.first->due_ns >= last_ns;
		last_ns = deadlines.first->due_ns;
		rp_deadlines_clear(&deadlines, deadlines.first);
	}
	ck_assert_uint_eq(in_order, CROWD);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_set_that_nobody_runs_comes_to_cost_nothing);
	tcase_add_test(tests, new_members_without_news_cool_within_two_rounds);
	tcase_add_test(tests, deadlines_come_in_order_whichever_are_cleared);
	tcase_add_loop_test(tests, a_group_is_found_without_passing_the_calls_of_others, 0,
			    sizeof(strides) / sizeof(strides[0]));
}
