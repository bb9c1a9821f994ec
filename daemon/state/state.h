/*
 * Keeps records in a block of memory that outlives the daemon, so that a kill at any instruction
 * leaves each record whole: old or new. A cell holds two copies, and one aligned store picks one.
 * Does no I/O: the owner maps the memory, which is sparse and starts zeroed.
 */
#ifndef STATE_STATE_H
#define STATE_STATE_H

#include <stddef.h>

#include "base/cause.h"
#include "state/record.h"
#include "state/records.h"

#define STATE_VERSION 2U
/* The oldest that this daemon can take over: see version1.h. */
#define STATE_VERSION_MIN 1U
#define NO_CELL UINT32_MAX

enum state_kind {
	STATE_CLIENT,
	STATE_PORT,
	STATE_LINK,
	STATE_SLAB,
	STATE_HANDLE,
	STATE_SCOPES,
	STATE_KINDS
};

struct state_hooks {
	/* Optional. These whole pages hold nothing: give them back, so that they read as zeroes. */
	void (*discard)(void *context, void *base, size_t length);
	/* Optional. Called just before and just after each committing store. */
	void (*committing)(void *context);
	void *context;
	/* Optional. This range is about to be used: give it memory, or fail. */
	int (*populate)(void *context, void *base, size_t length);
};

struct state_table {
	char *cells;
	size_t cell_bytes;
	uint32_t capacity, used;
	uint32_t first_free; /* free cells are chained through their own bodies */
};

struct state {
	struct state_header *header;
	struct state_table tables[STATE_KINDS];
	struct state_hooks hooks;
	bool needs_trim; /* a table that has become empty may still have pages */
};

/* How much memory holds @capacity handles, and other records in proportion. */
size_t state_bytes(uint32_t capacity);

/* Lays out zeroed, page-aligned memory. @incarnation is random and not 0. */
void state_format(void *memory, uint32_t capacity, uint64_t incarnation);

/* In place of that, copies @from into as much zeroed memory as it has. */
void state_copy(void *memory, const struct state *from);

/* The version of the state in @memory, or 0 if there is none. It reads this many bytes. */
#define STATE_VERSION_BYTES 12U
uint32_t state_version(const void *memory, size_t length);

/* -EPROTONOSUPPORT for another version, -EBADMSG for anything else that is not a state. */
int state_open(struct state *state, void *memory, size_t length, const struct state_hooks *hooks,
	       struct cause *cause);

uint64_t state_incarnation(const struct state *state);
uint64_t state_next_id(struct state *state);
/* Goes on from a predecessor in another format, which has used the ids up to @last_id. */
void state_continue(struct state *state, uint64_t incarnation, uint64_t last_id);

/* A word for the owner, to count the restores that began and did not end. */
_Atomic uint32_t *state_restore_attempts(struct state *state);

/* Reserves a cell, which stays empty until its first save; -ENOSPC or -ENOMEM. */
int state_allocate(struct state *state, enum state_kind kind, uint32_t *cell);
/* After that has failed: whether the table is to blame, or the system's memory. */
enum rp_limit state_limit_reached(const struct state *state, enum state_kind kind);
/* Between these two, record_put() adds the parts. The old record holds until the second. */
struct record_writer state_begin_save(struct state *state, enum state_kind kind, uint32_t cell);
void state_end_save(struct state *state, enum state_kind kind, uint32_t cell,
		    const struct record_writer *writer);
/* The same for a record of one part. */
void state_save(struct state *state, enum state_kind kind, uint32_t cell, const void *part,
		size_t bytes);
/* Empties and frees @cell. Harmless for NO_CELL. */
void state_erase(struct state *state, enum state_kind kind, uint32_t cell);
/* Gives back 64 KiB that hold nothing. Call it now and then, for as long as @needs_trim is set. */
void state_trim(struct state *state);

/* Copies the first record at or after *@cell, and sets *@cell to it; false if there is none. */
bool state_load(const struct state *state, enum state_kind kind, uint32_t *cell,
		struct record *record);

#endif
