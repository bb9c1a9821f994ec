/*
 * The three budgets that a new slab must fit: its payer's quota, the node's memory, and what the
 * path may pin. Elastic memory leaves a quarter of each to the floors of new channels.
 */
#ifndef CORE_MEMORY_BUDGET_H
#define CORE_MEMORY_BUDGET_H

#include "core/memory/quota.h"

/* Rings are asked to give way at most this often. */
#define BUDGET_RELIEF_NS (20 * NS_PER_MS)

static inline uint64_t budget_elastic_part(uint64_t budget)
{
	return budget - budget / 4;
}

/*
 * Gives -EDQUOT unless @bytes fit, and else sets *@room to the most that would. @path may be NULL.
 */
int budget_check(struct tenant *payer, struct path *path, uint64_t bytes, bool elastic,
		 uint64_t *room, struct cause *cause);

/* Notes that @payer lacks @bytes, so that rings give way at core->relieve_ns. */
void budget_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure);

#endif
