#include "state/state.h"

#include <errno.h>

#include "base/util.h"

#define STATE_MAGIC UINT64_C(0x74736f70676e6952) /* "Ringpost" */
#define STATE_PAGE_BYTES (64 * KIB)		 /* a whole number of pages on every machine */
#define LEAST_PAGE_BYTES (4 * KIB)

/* @magic and @version stay where they are in every version. */
struct state_header {
	uint64_t magic;
	uint32_t version, capacity;
	uint64_t incarnation;
	_Atomic uint64_t last_id;
	_Atomic uint32_t restore_attempts;
	_Atomic uint32_t reach[STATE_KINDS]; /* no cell at or beyond this holds a record */
	/* How many pages a table had when it last became empty, less those given back since. */
	_Atomic uint32_t old_pages[STATE_KINDS];
};

struct cell {
	_Atomic uint64_t valid; /* 0 for empty, or 1 + the copy that holds the record */
	unsigned char copies[];
};

/* Each kind has room for its records to grow. More than that takes a new version. */
static const struct {
	size_t room_bytes;
	uint32_t handles_per_record;
	enum rp_limit limit;
} kinds[STATE_KINDS] = {
	[STATE_CLIENT] = { 1152, 16, RP_LIMIT_CLIENT_TABLE },
	[STATE_PORT] = { 512, 4, RP_LIMIT_PORT_TABLE },
	[STATE_LINK] = { 384, 8, RP_LIMIT_LINK_TABLE },
	[STATE_SLAB] = { 112, 1, RP_LIMIT_SLAB_TABLE },
	[STATE_HANDLE] = { 576, 1, RP_LIMIT_CHANNEL_TABLE },
	[STATE_SCOPES] = { RECORD_MAX_BYTES, 16, RP_LIMIT_SCOPE_TABLE },
};

static size_t whole_pages(size_t bytes)
{
	return (bytes + STATE_PAGE_BYTES - 1) / STATE_PAGE_BYTES * STATE_PAGE_BYTES;
}

static size_t cell_bytes(enum state_kind kind)
{
	return sizeof(struct cell) + 2 * kinds[kind].room_bytes;
}

static uint32_t table_capacity(enum state_kind kind, uint32_t capacity)
{
	return (uint32_t)max_u64(capacity / kinds[kind].handles_per_record, 16);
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

void state_copy(void *memory, const struct state *from)
{
	const char *start = (const char *)from->header;

	memcpy(memory, start, sizeof(*from->header));
	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++) {
		const struct state_table *table = &from->tables[kind];

		memcpy((char *)memory + (table->cells - start), table->cells,
		       from->header->reach[kind] * table->cell_bytes);
	}
}

uint32_t state_version(const void *memory, size_t length)
{
	struct state_header header;

	if (length < STATE_VERSION_BYTES)
		return 0;
	memcpy(&header, memory, STATE_VERSION_BYTES);
	return header.magic == STATE_MAGIC ? header.version : 0;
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
	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++)
		fresh.needs_trim |= fresh.hooks.discard && fresh.header->old_pages[kind];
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

void state_continue(struct state *state, uint64_t incarnation, uint64_t last_id)
{
	state->header->incarnation = incarnation;
	state->header->last_id = last_id;
}

_Atomic uint32_t *state_restore_attempts(struct state *state)
{
	return &state->header->restore_attempts;
}

/* Has memory given to a cell that is new, unless it lies within a page that the one before uses. */
static int populate_cell(struct state *state, struct state_table *table, uint32_t index)
{
	size_t start = index * table->cell_bytes, end = start + table->cell_bytes;

	if (!state->hooks.populate ||
	    (start && (start - 1) / LEAST_PAGE_BYTES == (end - 1) / LEAST_PAGE_BYTES))
		return 0;
	return state->hooks.populate(state->hooks.context, cell_at(table, index),
				     table->cell_bytes);
}

int state_allocate(struct state *state, enum state_kind kind, uint32_t *cell)
{
	struct state_table *table = &state->tables[kind];

	if (table->first_free != NO_CELL) {
		*cell = table->first_free;
		memcpy(&table->first_free, cell_at(table, *cell)->copies,
		       sizeof(table->first_free));
	} else if (state->header->reach[kind] < table->capacity) {
		if (populate_cell(state, table, state->header->reach[kind]))
			return -ENOMEM;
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

struct record_writer state_begin_save(struct state *state, enum state_kind kind, uint32_t cell)
{
	struct cell *at = cell_at(&state->tables[kind], cell);
	uint64_t spare = atomic_load_explicit(&at->valid, memory_order_relaxed) == 1;
	unsigned char *copy = at->copies + spare * kinds[kind].room_bytes;

	return (struct record_writer){ copy, copy + RECORD_WORD_BYTES,
				       copy + kinds[kind].room_bytes };
}

void state_end_save(struct state *state, enum state_kind kind, uint32_t cell,
		    const struct record_writer *writer)
{
	struct cell *at = cell_at(&state->tables[kind], cell);
	uint64_t size = (uint64_t)(writer->at - writer->start);

	memcpy(writer->start, &size, sizeof(size));
	commit(state, at, writer->start == at->copies ? 1 : 2);
}

void state_save(struct state *state, enum state_kind kind, uint32_t cell, const void *part,
		size_t bytes)
{
	struct record_writer writer = state_begin_save(state, kind, cell);

	record_put(&writer, part, bytes);
	state_end_save(state, kind, cell, &writer);
}

enum rp_limit state_limit_reached(const struct state *state, enum state_kind kind)
{
	const struct state_table *table = &state->tables[kind];

	return table->used < table->capacity ? RP_LIMIT_SYSTEM_MEMORY : kinds[kind].limit;
}

static uint32_t pages_in_reach(const struct state *state, enum state_kind kind)
{
	return (uint32_t)(whole_pages(state->header->reach[kind] * state->tables[kind].cell_bytes) /
			  STATE_PAGE_BYTES);
}

void state_erase(struct state *state, enum state_kind kind, uint32_t cell)
{
	struct state_table *table = &state->tables[kind];
	struct state_header *header = state->header;

	if (cell == NO_CELL)
		return;
	commit(state, cell_at(table, cell), 0);
	chain_free(table, cell);
	if (--table->used || pages_in_reach(state, kind) <= 1 || !state->hooks.discard)
		return;
	header->old_pages[kind] =
		(uint32_t)max_u64(header->old_pages[kind], pages_in_reach(state, kind));
	table->first_free = NO_CELL;
	header->reach[kind] = 0;
	state->needs_trim = true;
}

/* From the top down, since a table that fills again does so from the bottom. */
void state_trim(struct state *state)
{
	struct state_header *header = state->header;

	for (enum state_kind kind = 0; kind < STATE_KINDS; kind++) {
		uint32_t pages =
			(uint32_t)min_u64(header->old_pages[kind],
					  table_bytes(kind, header->capacity) / STATE_PAGE_BYTES);

		if (pages > pages_in_reach(state, kind)) {
			state->hooks.discard(state->hooks.context,
					     state->tables[kind].cells +
						     (pages - 1) * STATE_PAGE_BYTES,
					     STATE_PAGE_BYTES);
			header->old_pages[kind] = pages - 1;
			return;
		}
		header->old_pages[kind] = 0;
	}
	state->needs_trim = false;
}

static void copy_record(const unsigned char *copy, size_t room_bytes, struct record *record)
{
	uint64_t size;

	memcpy(&size, copy, sizeof(size));
	record->damaged = size < sizeof(size) || size > room_bytes || size % RECORD_WORD_BYTES;
	record->size = record->damaged ? sizeof(size) : size;
	record->at = sizeof(size);
	record->too_new = false;
	memcpy(record->bytes, copy, record->size);
}

bool state_load(const struct state *state, enum state_kind kind, uint32_t *cell,
		struct record *record)
{
	size_t room_bytes = kinds[kind].room_bytes;

	for (uint32_t index = *cell; index < state->header->reach[kind]; index++) {
		const struct cell *at = cell_at(&state->tables[kind], index);

		if (at->valid) {
			copy_record(at->copies + (at->valid - 1) * room_bytes, room_bytes, record);
			*cell = index;
			return true;
		}
	}
	return false;
}
