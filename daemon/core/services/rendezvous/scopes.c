#include "core/services/rendezvous/scopes.h"

#include <errno.h>

/* The first range that does not lie below @scope. */
static uint32_t range_at(const struct saved_scopes *table, uint64_t scope)
{
	uint32_t index = 0;

	while (index < table->count && table->ranges[index].last < scope)
		index++;
	return index;
}

int scopes_look_up(const struct saved_scopes *table, uint64_t scope, int32_t *status)
{
	uint32_t index = range_at(table, scope);

	if (index == table->count || table->ranges[index].first > scope)
		return 0;
	*status = table->ranges[index].status;
	return *status ? ECONNABORTED : ESTALE;
}

/* Makes one range of those at @index and after it. */
static void merge(struct saved_scopes *table, uint32_t index)
{
	struct scope_range *range = &table->ranges[index];

	range->last = range[1].last;
	table->count--;
	memmove(range + 1, range + 2, (table->count - index - 1) * sizeof(*range));
}

static void merge_if_alike(struct saved_scopes *table, uint32_t index)
{
	const struct scope_range *range = &table->ranges[index];

	if (index + 1 < table->count && range->last + 1 == range[1].first &&
	    range->status == range[1].status)
		merge(table, index);
}

void scopes_add(struct saved_scopes *table, uint64_t scope, int32_t status)
{
	uint32_t index = range_at(table, scope);
	struct scope_range *range = &table->ranges[index];

	memmove(range + 1, range, (table->count++ - index) * sizeof(*range));
	*range = (struct scope_range){ .first = scope, .last = scope, .status = status };
	merge_if_alike(table, index);
	if (index > 0)
		merge_if_alike(table, index - 1);
	if (table->count == SCOPE_RANGES_MAX) {
		table->ranges[0].status = 0;
		merge(table, 0);
	}
}
