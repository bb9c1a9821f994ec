/*
 * Records change one at a time, and always so that a kill between two of them leaves a range saved
 * twice, or inside another, and never lost. scopes_restore_page() drops the spare one.
 */
#include "core/services/rendezvous/scopes.h"

#include <errno.h>
#include <stdlib.h>

#include "base/tree.h"
#include "core/memory/budget.h"

struct range {
	struct tree_entry by_last;
	uint64_t first;
	int32_t status;
	uint32_t index; /* in its page */
};

struct page {
	struct list node;
	struct table_entry with_room; /* unless it is full */
	struct charge charge;
	uint32_t cell, count;
	struct range ranges[SCOPE_RANGES_MAX];
};

struct scope_table {
	struct tenant *owner;
	uint64_t port_id;
	struct tree ranges;
	struct list pages;
	struct table pages_with_room; /* by payer, each of whom has one at most, but after a kill */
	uint32_t owners_pages;
	struct list closing_node;
	struct work erasing;
};

uint64_t scopes_page_bytes(void)
{
	return sizeof(struct page) + 2 * RECORD_MAX_BYTES;
}

static struct page *page_of(struct range *range)
{
	return container_of(range - range->index, struct page, ranges[0]);
}

static uint64_t last_of(const struct range *range)
{
	return range->by_last.major;
}

static struct scope_range saved_form(const struct range *range)
{
	return (struct scope_range){ range->first, last_of(range), range->status, 0 };
}

/* The first range that does not lie below @scope. */
static struct range *range_from(const struct scope_table *table, uint64_t scope)
{
	struct tree_entry *entry = tree_seek(&table->ranges, scope, 0);

	return entry ? container_of(entry, struct range, by_last) : NULL;
}

static struct range *range_holding(const struct scope_table *table, uint64_t scope)
{
	struct range *range = range_from(table, scope);

	return range && range->first <= scope ? range : NULL;
}

int scopes_look_up(const struct scope_table *table, uint64_t scope, int32_t *status)
{
	const struct range *range = table ? range_holding(table, scope) : NULL;

	if (!range)
		return 0;
	*status = range->status;
	return *status ? ECONNABORTED : ESTALE;
}

static struct page *page_with_room(const struct scope_table *table, const struct tenant *payer)
{
	struct table_entry *entry = table_find(&table->pages_with_room, payer->uid, 0);

	return entry ? container_of(entry, struct page, with_room) : NULL;
}

static struct page *page_new(struct scope_table *table, struct tenant *payer, uint32_t cell)
{
	struct page *page = calloc(1, sizeof(*page));

	if (!page)
		return NULL;
	page->cell = cell;
	charge_set(&page->charge, payer, RESOURCE_MEMORY, scopes_page_bytes());
	payer->core->memory_used_bytes += scopes_page_bytes();
	payer->scope_bytes += scopes_page_bytes();
	table->owners_pages += payer == table->owner;
	list_init(&page->node);
	list_append(&table->pages, &page->node);
	table_insert(&table->pages_with_room, &page->with_room, payer->uid, 0);
	return page;
}

/* Leaves its ranges in the tree, so it must have none unless the whole table goes. */
static void page_free(struct scope_table *table, struct page *page)
{
	struct tenant *payer = page->charge.tenant;

	if (page->count < SCOPE_RANGES_MAX)
		table_remove(&table->pages_with_room, &page->with_room);
	list_remove(&page->node);
	table->owners_pages -= payer == table->owner;
	payer->scope_ranges -= page->count;
	payer->scope_bytes -= scopes_page_bytes();
	payer->core->memory_used_bytes -= scopes_page_bytes();
	charge_release(&page->charge);
	free(page);
}

static void page_erase(struct scope_table *table, struct page *page)
{
	state_erase(table->owner->core->state, STATE_SCOPES, page->cell);
	page_free(table, page);
}

/* One that has become empty goes. */
static void page_save(struct scope_table *table, struct page *page)
{
	const struct tenant *payer = page->charge.tenant;
	const struct saved_scopes_payer saved_payer = { payer != table->owner, payer->uid };
	struct state *state = payer->core->state;
	struct record_writer writer;
	struct saved_scopes *saved;

	if (!page->count) {
		page_erase(table, page);
		return;
	}
	writer = state_begin_save(state, STATE_SCOPES, page->cell);
	saved = record_add(&writer, offsetof(struct saved_scopes, ranges) +
					    page->count * sizeof(saved->ranges[0]));
	saved->port_id = table->port_id;
	saved->count = page->count;
	saved->reserved = 0;
	for (uint32_t i = 0; i < page->count; i++)
		saved->ranges[i] = saved_form(&page->ranges[i]);
	record_put(&writer, &saved_payer, sizeof(saved_payer));
	state_end_save(state, STATE_SCOPES, page->cell, &writer);
}

static void range_set(struct scope_table *table, struct range *range, struct scope_range to)
{
	tree_remove(&table->ranges, &range->by_last);
	range->first = to.first;
	range->status = to.status;
	tree_insert(&table->ranges, &range->by_last, to.last, 0);
}

static void page_push(struct scope_table *table, struct page *page, struct scope_range fresh)
{
	struct range *range = &page->ranges[page->count];

	range->index = page->count++;
	page->charge.tenant->scope_ranges++;
	range_set(table, range, fresh);
	if (page->count == SCOPE_RANGES_MAX)
		table_remove(&table->pages_with_room, &page->with_room);
}

static struct scope_range page_pop(struct scope_table *table, struct page *page)
{
	struct tenant *payer = page->charge.tenant;
	struct range *range;

	if (page->count == SCOPE_RANGES_MAX)
		table_insert(&table->pages_with_room, &page->with_room, payer->uid, 0);
	range = &page->ranges[--page->count];
	payer->scope_ranges--;
	tree_remove(&table->ranges, &range->by_last);
	return saved_form(range);
}

/* Another range of its payer moves into its place, so that pages stay full and the last can go. */
static void range_remove(struct scope_table *table, struct range *range)
{
	struct page *page = page_of(range), *donor = page_with_room(table, page->charge.tenant);
	struct scope_range moved;

	if (!donor)
		donor = page;
	moved = page_pop(table, donor);
	if (range != &donor->ranges[donor->count])
		range_set(table, range, moved);
	page_save(table, page);
	if (donor != page)
		page_save(table, donor);
}

/* The records are one table for all users, so none may hold more than it leaves to the others. */
static int check_share_of_records(struct tenant *payer, struct cause *cause)
{
	struct core *core = payer->core;
	const struct state_table *records = &core->state->tables[STATE_SCOPES];

	if (payer->scope_bytes / scopes_page_bytes() < records->capacity - records->used)
		return 0;
	return core_refuse(core, payer->uid, RP_LIMIT_SCOPE_TABLE, cause);
}

static int provide_page(struct scope_table *table, struct tenant *payer, struct page **page,
			struct cause *cause)
{
	struct state *state = payer->core->state;
	uint64_t room;
	uint32_t cell;
	int err;

	*page = page_with_room(table, payer);
	if (*page)
		return 0;
	err = check_share_of_records(payer, cause);
	/* Closing a scope is how an owner at its limit frees memory. Its ports are limited too. */
	if (!err && (payer != table->owner || table->owners_pages))
		err = budget_check(payer, NULL, scopes_page_bytes(), PURPOSE_BUFFER, &room, cause);
	if (err)
		return err;
	if (state_allocate(state, STATE_SCOPES, &cell))
		return core_refuse(payer->core, payer->uid,
				   state_limit_reached(state, STATE_SCOPES), cause);
	*page = page_new(table, payer, cell);
	if (*page)
		return 0;
	state_erase(state, STATE_SCOPES, cell);
	return core_out_of_memory(cause);
}

static struct range *if_alike(struct range *range, int32_t status)
{
	return range && range->status == status ? range : NULL;
}

int scopes_add(struct scope_table *table, uint64_t scope, int32_t status, struct tenant *payer,
	       struct cause *cause)
{
	struct range *below = scope ? if_alike(range_holding(table, scope - 1), status) : NULL;
	struct range *above = scope + 1 ? if_alike(range_holding(table, scope + 1), status) : NULL;
	struct page *page;
	int err;

	if (below) {
		range_set(table, below,
			  (struct scope_range){ below->first, above ? last_of(above) : scope,
						status, 0 });
		page_save(table, page_of(below));
		if (above)
			range_remove(table, above);
		return 0;
	}
	if (above) {
		above->first = scope;
		page_save(table, page_of(above));
		return 0;
	}
	err = provide_page(table, payer, &page, cause);
	if (err)
		return err;
	page_push(table, page, (struct scope_range){ scope, scope, status, 0 });
	page_save(table, page);
	return 0;
}

/* Adds @saved to @page, unless it lies within a range that is known, or around one. */
static bool restore_range(struct scope_table *table, struct page *page,
			  const struct scope_range *saved)
{
	struct range *known = range_from(table, saved->first), *next;

	if (saved->first > saved->last)
		return false;
	if (!known || known->first > saved->last) {
		page_push(table, page, *saved);
		return true;
	}
	if (known->status != saved->status)
		return false;
	if (known->first <= saved->first && last_of(known) >= saved->last)
		return true;
	next = last_of(known) < saved->last ? range_from(table, last_of(known) + 1) : NULL;
	if (known->first < saved->first || last_of(known) > saved->last ||
	    (next && next->first <= saved->last))
		return false;
	range_set(table, known, *saved);
	if (page_of(known) != page)
		page_save(table, page_of(known));
	return true;
}

int scopes_restore_page(struct scope_table *table, uint32_t cell, const struct saved_scopes *saved,
			const struct saved_scopes_payer *payer)
{
	struct tenant *tenant;
	struct page *page;

	if (saved->count > SCOPE_RANGES_MAX)
		return -EBADMSG;
	tenant = payer->is_not_owner ? tenant_get(table->owner->core,
						  &(struct credentials){ .uid = payer->uid })
				     : tenant_ref(table->owner);
	if (!tenant)
		return -ENOMEM;
	page = page_new(table, tenant, cell);
	tenant_put(tenant);
	if (!page)
		return -ENOMEM;
	for (uint32_t i = 0; i < saved->count; i++)
		if (!restore_range(table, page, &saved->ranges[i]))
			return -EBADMSG;
	if (page->count < saved->count || !page->count)
		page_save(table, page);
	return 0;
}

/* A successor erases the records that are left, since their port is gone. */
static void erase_pages(struct work *work)
{
	struct scope_table *table = container_of(work, struct scope_table, erasing);

	if (!list_empty(&table->pages))
		page_erase(table, list_first(&table->pages, struct page, node));
	core_spend(table->owner->core, COST_CHANGE);
	if (list_empty(&table->pages))
		scopes_free(table);
	else
		work_queue_add(&table->owner->work, work);
}

struct scope_table *scopes_new(struct tenant *owner, uint64_t port_id)
{
	struct scope_table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	table->owner = tenant_ref(owner);
	table->port_id = port_id;
	table->pages_with_room.seed = owner->core->settings.hash_seed;
	list_init(&table->pages);
	list_init(&table->closing_node);
	work_init(&table->erasing, erase_pages);
	return table;
}

void scopes_free(struct scope_table *table)
{
	if (!table)
		return;
	list_for_each(node, &table->pages)
		page_free(table, container_of(node, struct page, node));
	list_remove(&table->closing_node);
	work_cancel(&table->erasing);
	tenant_put(table->owner);
	free(table);
}

void scopes_discard(struct scope_table *table, struct list *closing)
{
	if (!table)
		return;
	list_append(closing, &table->closing_node);
	erase_pages(&table->erasing);
}

void scopes_free_closing(struct list *closing)
{
	list_for_each(node, closing)
		scopes_free(container_of(node, struct scope_table, closing_node));
}
