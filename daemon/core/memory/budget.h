/*
 * The three budgets that a new slab must fit: its payer's quota, the node's memory, and what the
 * path may pin. So that a user can always open a channel, each purpose stops short of their ends:
 *
 * - Rings leave a quarter of each.
 * - Buffers leave a quarter of the node's memory, or 64 MiB. They are pinned later, as rings are.
 * - Floors may take the last eighth of the shared two, or 32 MiB, only while their user's floors
 *   stay smaller than what is left.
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
 * Sets *@room to the most that would fit, and gives -EDQUOT unless @bytes do. It may have put the
 * request off then (refund.h), but not for a ring. @path may be NULL.
 */
int budget_check(struct tenant *payer, struct path *path, uint64_t bytes, enum purpose purpose,
		 uint64_t *room, struct cause *cause);

/* Notes that @payer lacks @bytes, so that rings give way at core->relieve_ns. */
void budget_press(struct tenant *payer, struct path *path, uint64_t bytes, enum pressure pressure);

#endif
