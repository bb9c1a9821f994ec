/*
 * What the record writer and reader of one end of a channel stand on. None of ring/ does I/O,
 * waits or reads a clock, so a simulator can drive it: see writer.h and reader.h.
 */
#ifndef RP_RING_END_H
#define RP_RING_END_H

#include "internal/local.h"
#include "internal/record.h"

#include <stddef.h>

#define rp_likely(condition) __builtin_expect(!!(condition), 1)
#define rp_unlikely(condition) __builtin_expect(!!(condition), 0)

/* How often to read again what another party keeps changing, before giving -EAGAIN. */
#define RP_RING_ATTEMPTS 64
/* A private buffer of up to this size is kept until its channel is closed. */
#define RP_BUFFER_SMALL_BYTES (UINT64_C(16) << 10)

/* A smaller ring is not worth unmapping while its channel is idle. */
#define RP_RESTING_RING_MIN_BYTES RP_LOCAL_LARGE_MIN_BYTES

/* Called on slow paths only. */
struct rp_end_ops {
	/* Maps the ring at @chunk_id. Returns 0 or a negative errno. */
	int (*map)(void *context, uint64_t chunk_id, bool writable, unsigned char **base);
	/* FUTEX_WAKE, for all waiters. */
	void (*wake)(void *context, _Atomic uint32_t *bell);
	/* Marks this end's slot in the doorbells, and wakes the daemon if it sleeps. */
	void (*doorbell)(void *context);
	/* Undoes one map(). NULL if rings stay where they are. */
	void (*unmap)(void *context, uint64_t chunk_id, unsigned char *base);
};

/* The owner fills it in, and keeps it in place and unchanged while a writer or reader uses it. */
struct rp_end {
	const struct rp_end_ops *ops;
	void *context;
	struct rp_slot *slot;
	_Atomic uint32_t *fenced;   /* not zero if no waiter's membarrier reaches this process */
	uint64_t max_message_bytes; /* that it receives */

	/* For a local channel; otherwise zero. */
	struct rp_local_file *file;
	bool maps_large_rings; /* only RP_LOCAL_START_BYTES lie at @file, and not all of it */
	unsigned int side;
	bool distrusted;       /* the other app must not be able to change what was handed over */
	uint64_t window_bytes; /* the floor that this end asked for */
};

/* A private, checked copy of a window, with the address of each ring that is mapped. */
struct rp_view {
	struct rp_window window;
	unsigned char *bases[RP_WINDOW_RINGS];
	uint64_t epoch;
	bool loaded;
};

/* Bytes that are contiguous in the stream and in memory. */
struct rp_extent {
	unsigned char *data;
	uint64_t length, ring_bytes;
};

/* Private memory for a message that cannot be used in place. */
struct rp_buffer {
	unsigned char *data;
	size_t capacity;
	uint64_t needed_at; /* the stream offset at which much of it was last in use */
};

static inline uint64_t rp_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t rp_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* Orders a store before a load, given that the other party issues a barrier. */
static inline void rp_end_order(const struct rp_end *end)
{
	if (rp_unlikely(atomic_load_explicit(end->fenced, memory_order_relaxed)))
		atomic_thread_fence(memory_order_seq_cst);
	else
		atomic_signal_fence(memory_order_seq_cst);
}

static inline struct rp_stream *rp_end_out(const struct rp_end *end)
{
	return end->file ? &end->file->sides[end->side].stream : &end->slot->out;
}

static inline struct rp_stream *rp_end_in(const struct rp_end *end)
{
	return end->file ? &end->file->sides[!end->side].stream : &end->slot->in;
}

/* Readies a free slot for the request numbered @request. */
void rp_slot_claim(struct rp_slot *slot, uint32_t request);

/* Clears @bell, and reaches whoever waited on it. */
void rp_end_ring(const struct rp_end *end, _Atomic uint32_t *bell);

/* Adds RP_APP_* @flags, and tells the daemon and, on a local channel, the other app. */
void rp_end_announce(const struct rp_end *end, uint32_t flags);

/* The size of the larger of the two rings that are being written. */
uint64_t rp_end_window_bytes(const struct rp_end *end);

/* Brings @view up to date, and unmaps the rings that have left. Returns 0, -EAGAIN or -EPROTO. */
int rp_view_load(struct rp_view *view, const struct rp_end *end, bool outgoing);

/*
 * Maps the rings that hold the offsets from @first to @last, and unmaps the others. Returns 0 or an
 * error of ops->map.
 */
int rp_view_map(struct rp_view *view, const struct rp_end *end, bool outgoing, uint64_t first,
		uint64_t last);

/* Takes @window, and maps its newest ring alone. After an error of ops->map, nothing is changed. */
int rp_view_start_ring(struct rp_view *view, const struct rp_end *end,
		       const struct rp_window *window);

/* Unmaps the rings of at least @least_bytes. */
void rp_view_unmap(struct rp_view *view, const struct rp_end *end, uint64_t least_bytes);

/* Returns false if @offset lies before the window, or in a ring that is not mapped. */
bool rp_view_locate(const struct rp_view *view, uint64_t offset, struct rp_extent *extent);

/* Makes room for @length bytes, and for no more than @most; keeps the contents. 0 or -ENOMEM. */
int rp_buffer_fit(struct rp_buffer *buffer, size_t length, size_t most, uint64_t offset);

/* Frees an unused buffer that is huge, or that is large and was last needed long before @offset. */
void rp_buffer_trim(struct rp_buffer *buffer, uint64_t offset);

void rp_buffer_fini(struct rp_buffer *buffer);

#endif
