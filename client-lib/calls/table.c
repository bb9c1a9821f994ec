#include "calls/table.h"

#include <stdlib.h>

static void lists_init(struct rp_call_lists *lists)
{
	TAILQ_INIT(&lists->unfinished);
	TAILQ_INIT(&lists->finished);
}

void rp_table_init(struct rp_call_table *table)
{
	*table = (struct rp_call_table){ 0 };
	lists_init(&table->all);
}

static void calls_free(struct rp_call *first)
{
	struct rp_call *call, *next;

	for (call = first; call; call = next) {
		next = TAILQ_NEXT(call, node);
		rp_buffer_fini(&call->buffer);
		free(call);
	}
}

static struct rp_call_group *take_spare_group(struct rp_call_table *table)
{
	struct rp_index_entry *entry = table->spare_groups;

	table->spare_groups = entry->next;
	return (struct rp_call_group *)entry;
}

void rp_table_fini(struct rp_call_table *table)
{
	calls_free(TAILQ_FIRST(&table->all.unfinished));
	calls_free(TAILQ_FIRST(&table->all.finished));
	calls_free(table->spare);
	rp_index_fini(&table->groups);
	while (table->spare_groups)
		free(take_spare_group(table));
}

int rp_table_grow(struct rp_call_table *table, size_t count)
{
	while (rp_unlikely(table->spare_count < count)) {
		struct rp_call *call = calloc(1, sizeof(*call));

		if (!call)
			return -ENOMEM;
		rp_table_recycle(table, call);
	}
	/* The index has room for each group that was ever made. */
	if (!table->spare_groups && !rp_index_reserve(&table->groups)) {
		struct rp_call_group *group = calloc(1, sizeof(*group));

		table->spare_groups = (struct rp_index_entry *)group;
	}
	return table->spare_groups ? 0 : -ENOMEM;
}

void rp_table_join_group(struct rp_call_table *table, struct rp_call *call)
{
	struct rp_call_group *group =
		(struct rp_call_group *)rp_index_find(&table->groups, call->result.group);

	if (!group) {
		group = take_spare_group(table);
		lists_init(&group->calls);
		rp_index_add(&table->groups, &group->entry, call->result.group);
	}
	call->group = group;
	TAILQ_INSERT_TAIL(&group->calls.unfinished, call, group_node);
}

void rp_table_leave_group(struct rp_call_table *table, struct rp_call *call)
{
	struct rp_call_group *group = call->group;

	TAILQ_REMOVE(rp_call_list(&group->calls, call->finished), call, group_node);
	if (!TAILQ_EMPTY(&group->calls.unfinished) || !TAILQ_EMPTY(&group->calls.finished))
		return;
	rp_index_remove(&table->groups, &group->entry);
	group->entry.next = table->spare_groups;
	table->spare_groups = &group->entry;
}

void rp_table_finish(struct rp_call_table *table, struct rp_call *call)
{
	TAILQ_REMOVE(&table->all.unfinished, call, node);
	TAILQ_INSERT_TAIL(&table->all.finished, call, node);
	if (call->result.group) {
		TAILQ_REMOVE(&call->group->calls.unfinished, call, group_node);
		TAILQ_INSERT_TAIL(&call->group->calls.finished, call, group_node);
	}
	if (call->deadline.due_ns)
		rp_deadlines_clear(&table->deadlines, &call->deadline);
	call->finished = true;
}

int rp_call_copy_data(struct rp_call *call)
{
	struct rp_result *result = &call->result;

	if (!result->length) {
		result->data = NULL;
		return 0;
	}
	if (rp_buffer_fit(&call->buffer, result->length, result->length, 0))
		return -ENOMEM;
	memcpy(call->buffer.data + call->done, (const char *)result->data + call->done,
	       result->length - call->done);
	result->data = call->buffer.data;
	return 0;
}
