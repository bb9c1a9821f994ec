#include "state/state.h"

#include <errno.h>

#include "base/util.h"

#define STATE_MAGIC UINT64_C(0x74736f70676e6952) /* "Ringpost" */
#define STATE_PAGE_BYTES (64 * KIB)		 /* a whole number of pages on every machine */

/* @magic and @version stay where they are in every version. */
struct state_header {
	uint64_t magic;
	uint32_t version, capacity;
	uint64_t incarnation;
	_Atomic uint64_t last_id;
	_Atomic uint32_t restore_attempts;
	_Atomic uint32_t reach[STATE_KINDS]; /* no cell at or beyond this holds a record */
};

struct cell {
	_Atomic uint64_t valid; /* 0 for empty, or 1 + the copy that holds the record */
	unsigned char copies[];
};

static const struct {
	size_t record_bytes;
	uint32_t channels_per_record;
} kinds[STATE_KINDS] = {
	[STATE_CLIENT] = { sizeof(struct saved_client), 16 },
	[STATE_PORT] = { sizeof(struct saved_port), 4 },
	[STATE_LINK] = { sizeof(struct saved_link), 8 },
	[STATE_SLAB] = { sizeof(struct saved_slab), 1 },
	[STATE_CHANNEL] = { sizeof(struct saved_channel), 1 },
	[STATE_SCOPES] = { sizeof(struct saved_scopes), 16 },
};

static size_t whole_pages(size_t bytes)
{
	return (bytes + STATE_PAGE_BYTES - 1) / STATE_PAGE_BYTES * STATE_PAGE_BYTES;
}

static size_t cell_bytes(enum state_kind kind)
{
	return sizeof(struct cell) + 2 * kinds[kind].record_bytes;
}

static uint32_t table_capacity(enum state_kind kind, uint32_t capacity)
{
	return (uint32_t)max_u64(capacity / kinds[kind].channels_per_record, 16);
}

static size_t table_bytes(enum state_kind kind, uint32_t capacity)
{
	return whole_pages(cell_bytes(kind) * table_capacity(kind, capacity));
}

static struct cell *cell_at(const struct state_table *table, uint32_t index)
{
	return (struct cell *)(void *)(table->cells + index * table->cell_bytes);
}

static void chain_free(struct state_table *table, uint32_t index)
{
	memcpy(cell_at(table, index)->copies, &table->first_free, sizeof(table->first_free));
	table->first_free = index;
}

size_t state_bytes(uint32_t capacity)
{
	size_t bytes = STATE_PAGE_BYTES;

	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++)
		bytes += table_bytes(kind, capacity);
	return bytes;
}

void state_format(void *memory, uint32_t capacity, uint64_t incarnation)
{
	struct state_header *header = memory;

	header->version = STATE_VERSION;
	header->capacity = capacity;
	header->incarnation = incarnation;
	atomic_signal_fence(memory_order_seq_cst);
	header->magic = STATE_MAGIC;
}

static bool table_open(struct state *state, enum state_kind kind, char *cells)
{
	struct state_table *table = &state->tables[kind];
	uint32_t reach = state->header->reach[kind];

	table->cells = cells;
	table->cell_bytes = cell_bytes(kind);
	table->capacity = table_capacity(kind, state->header->capacity);
	table->first_free = NO_CELL;
	if (reach > table->capacity)
		return false;
	while (reach-- > 0) {
		uint64_t valid = cell_at(table, reach)->valid;

		if (valid > 2)
			return false;
		if (valid)
			table->used++;
		else
			chain_free(table, reach);
	}
	return true;
}

int state_open(struct state *state, void *memory, size_t length, const struct state_hooks *hooks,
	       struct cause *cause)
{
	struct state fresh = { .header = memory };
	char *cells = (char *)memory + STATE_PAGE_BYTES;

	if (length < STATE_PAGE_BYTES || fresh.header->magic != STATE_MAGIC)
		return cause_set(cause, -EBADMSG, "the saved state is not Ringpost's");
	if (fresh.header->version != STATE_VERSION)
		return cause_set(
			cause, -EPROTONOSUPPORT,
			"the saved state has version %u, and this daemon reads version %u; run the "
			"release that wrote it, or stop the service to discard it",
			fresh.header->version, STATE_VERSION);
	if (length < state_bytes(fresh.header->capacity) || !fresh.header->incarnation)
		return cause_set(cause, -EBADMSG, "the header of the saved state is damaged");

	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++) {
		if (!table_open(&fresh, kind, cells))
			return cause_set(cause, -EBADMSG, "a table of the saved state is damaged");
		cells += table_bytes(kind, fresh.header->capacity);
	}
	if (hooks)
		fresh.hooks = *hooks;
	*state = fresh;
	return 0;
}

uint64_t state_incarnation(const struct state *state)
{
	return state->header->incarnation;
}

uint64_t state_next_id(struct state *state)
{
	return ++state->header->last_id;
}

_Atomic uint32_t *state_restore_attempts(struct state *state)
{
	return &state->header->restore_attempts;
}

int state_allocate(struct state *state, enum state_kind kind, uint32_t *cell)
{
	struct state_table *table = &state->tables[kind];

	if (table->first_free != NO_CELL) {
		*cell = table->first_free;
		memcpy(&table->first_free, cell_at(table, *cell)->copies,
		       sizeof(table->first_free));
	} else if (state->header->reach[kind] < table->capacity) {
		/* The cell may lie beyond the reach because its table was damaged. */
		cell_at(table, state->header->reach[kind])->valid = 0;
		*cell = state->header->reach[kind]++;
	} else {
		return -ENOSPC;
	}
	table->used++;
	return 0;
}

/* A kill stops the process between two instructions, so only the compiler needs holding back. */
static void commit(struct state *state, struct cell *cell, uint64_t valid)
{
	if (state->hooks.committing)
		state->hooks.committing(state->hooks.context);
	atomic_store_explicit(&cell->valid, valid, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
	if (state->hooks.committing)
		state->hooks.committing(state->hooks.context);
}

void state_save(struct state *state, enum state_kind kind, uint32_t cell, const void *record)
{
	struct cell *at = cell_at(&state->tables[kind], cell);
	uint64_t spare = atomic_load_explicit(&at->valid, memory_order_relaxed) == 1;

	memcpy(at->copies + spare * kinds[kind].record_bytes, record, kinds[kind].record_bytes);
	commit(state, at, spare + 1);
}

void state_erase(struct state *state, enum state_kind kind, uint32_t cell)
{
	struct state_table *table = &state->tables[kind];
	size_t touched_bytes = state->header->reach[kind] * table->cell_bytes;

	if (cell == NO_CELL)
		return;
	commit(state, cell_at(table, cell), 0);
	chain_free(table, cell);
	if (--table->used || touched_bytes <= STATE_PAGE_BYTES || !state->hooks.discard)
		return;
	table->first_free = NO_CELL;
	state->header->reach[kind] = 0;
	state->hooks.discard(state->hooks.context, table->cells, whole_pages(touched_bytes));
}

bool state_load(const struct state *state, enum state_kind kind, uint32_t *cell, void *record)
{
	size_t bytes = kinds[kind].record_bytes;

	for (uint32_t index = *cell; index < state->header->reach[kind]; index++) {
		const struct cell *at = cell_at(&state->tables[kind], index);

		if (at->valid) {
			memcpy(record, at->copies + (at->valid - 1) * bytes, bytes);
			*cell = index;
			return true;
		}
	}
	return false;
}
