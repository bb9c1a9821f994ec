/*
 * Where a stream's bytes lie in shared memory.
 *
 * A ring is one chunk, whose size is a power of two. From stream offset @start on, offset x lies
 * at (x - start) mod size, until the next ring's start. A window lists the rings in use, oldest
 * first: it grows or shrinks by starting another ring, so no byte ever moves.
 */
#ifndef RP_INTERNAL_WINDOW_H
#define RP_INTERNAL_WINDOW_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define RP_WINDOW_RINGS 3
#define RP_CHUNK_ORDER_MASK 63U

struct rp_ring {
	uint64_t start;
	uint64_t chunk_id; /* file offset | log2(size); 0 in an unused entry */
};

struct rp_window {
	struct rp_ring rings[RP_WINDOW_RINGS];
};

/* Bytes that are contiguous both in the stream and in the file. */
struct rp_file_range {
	uint64_t file_offset;
	uint64_t length;
	unsigned int ring;
};

/* One party writes it. Two copies, so that a writer that dies halfway blocks no reader. */
struct rp_shared_window {
	_Atomic uint64_t epoch; /* its lowest bit picks the valid copy */
	struct {
		_Atomic uint64_t start, chunk_id;
	} copies[2][RP_WINDOW_RINGS];
};

static inline uint64_t rp_chunk_id(uint64_t file_offset, uint64_t size)
{
	return file_offset | (uint64_t)__builtin_ctzll(size);
}

static inline uint64_t rp_chunk_offset(uint64_t chunk_id)
{
	return chunk_id & ~(uint64_t)RP_CHUNK_ORDER_MASK;
}

static inline uint64_t rp_chunk_bytes(uint64_t chunk_id)
{
	return UINT64_C(1) << (chunk_id & RP_CHUNK_ORDER_MASK);
}

static inline unsigned int rp_window_count(const struct rp_window *window)
{
	unsigned int count = 0;

	while (count < RP_WINDOW_RINGS && window->rings[count].chunk_id)
		count++;
	return count;
}

/* Finds @offset; the span runs to the ring's wrap or to the next ring, whichever comes first. */
static inline bool rp_window_locate(const struct rp_window *window, uint64_t offset,
				    struct rp_file_range *span)
{
	uint64_t room = UINT64_MAX;

	for (unsigned int i = rp_window_count(window); i-- > 0;) {
		const struct rp_ring *ring = &window->rings[i];
		uint64_t size = rp_chunk_bytes(ring->chunk_id);
		uint64_t within = (offset - ring->start) & (size - 1);

		if (offset < ring->start) {
			room = ring->start - offset;
			continue;
		}
		span->file_offset = rp_chunk_offset(ring->chunk_id) + within;
		span->length = size - within < room ? size - within : room;
		span->ring = i;
		return true;
	}
	return false;
}

static inline void rp_window_publish(struct rp_shared_window *shared,
				     const struct rp_window *window)
{
	uint64_t epoch = atomic_load_explicit(&shared->epoch, memory_order_relaxed) + 1;

	/* Release: whoever sees one of these also sees that the epoch before it has passed. */
	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		atomic_store_explicit(&shared->copies[epoch & 1][i].start, window->rings[i].start,
				      memory_order_release);
		atomic_store_explicit(&shared->copies[epoch & 1][i].chunk_id,
				      window->rings[i].chunk_id, memory_order_release);
	}
	atomic_store_explicit(&shared->epoch, epoch, memory_order_release);
}

/* Copies the window, unchecked. The copy holds only if a later load finds the returned epoch. */
static inline uint64_t rp_window_read(struct rp_shared_window *shared, struct rp_window *window)
{
	uint64_t epoch = atomic_load_explicit(&shared->epoch, memory_order_acquire);

	for (unsigned int i = 0; i < RP_WINDOW_RINGS; i++) {
		window->rings[i].start = atomic_load_explicit(&shared->copies[epoch & 1][i].start,
							      memory_order_acquire);
		window->rings[i].chunk_id = atomic_load_explicit(
			&shared->copies[epoch & 1][i].chunk_id, memory_order_acquire);
	}
	return epoch;
}

#endif
