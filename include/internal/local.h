/*
 * The file of a channel within one node: a sparse, sealed memfd, of which both apps map the start
 * and the rings in use. Either can write all of it, so neither trusts it, nor does the daemon.
 *
 * Each side writes one stream, and publishes that stream's window itself. It starts in a small
 * ring next to the header, so an idle channel touches three pages. For more it moves to a large
 * ring, of which it has one of each size in each of two banks.
 *
 * The banks let the daemon punch holes without a lock. A writer sets RP_HEAD_WRITING in its
 * @claim, reads @generation, and writes to no large ring outside the bank which that selects. The
 * daemon moves @generation on, issues a barrier and, if the claim is clear, may punch all that is
 * not unread in the other bank. Neither waits for the other, and either may stop anywhere.
 */
#ifndef RP_INTERNAL_LOCAL_H
#define RP_INTERNAL_LOCAL_H

#include "internal/layout.h"

#define RP_LOCAL_VERSION 1U

#define RP_LOCAL_SMALL_BYTES UINT64_C(4096)
/* The header, and the two small rings. */
#define RP_LOCAL_START_BYTES (3 * RP_LOCAL_SMALL_BYTES)
#define RP_LOCAL_LARGE_MIN_BYTES (UINT64_C(128) << 10)
#define RP_LOCAL_LARGE_MAX_BYTES (UINT64_C(64) << 20)
#define RP_LOCAL_BANK_BYTES (2 * RP_LOCAL_LARGE_MAX_BYTES)
#define RP_LOCAL_FILE_BYTES (4 * RP_LOCAL_BANK_BYTES)

enum {
	RP_LOCAL_OPENER,
	RP_LOCAL_ACCEPTOR
};

/*
 * Stays in the bells of a waiter that lacks membarrier. The other app then finds the bell set
 * after every store, and the atomic operation with which it rings is the fence that is needed.
 */
#define RP_BELL_FENCE 4U

struct rp_local_side {
	struct rp_stream stream;
	/* Apart from the head, so that setting it takes no cache line from a spinning reader. */
	_Alignas(128) _Atomic uint64_t claim;
	_Atomic uint64_t generation; /* the last that this writer has acted on */
};

struct rp_local_file {
	_Alignas(64) _Atomic uint32_t version;
	_Atomic uint32_t app_flags[2]; /* RP_APP_*, as in each side's slot */
	_Atomic uint64_t generation;
	struct rp_local_side sides[2];
};

_Static_assert(sizeof(struct rp_local_file) == 896, "the layout is versioned");

static inline uint64_t rp_local_small_chunk(unsigned int side)
{
	return rp_chunk_id((1 + side) * RP_LOCAL_SMALL_BYTES, RP_LOCAL_SMALL_BYTES);
}

/* A bank's first RP_LOCAL_LARGE_MIN_BYTES hold no large ring. */
static inline uint64_t rp_local_bank_offset(unsigned int side, uint64_t generation)
{
	return ((generation & 1) * 2 + side) * RP_LOCAL_BANK_BYTES;
}

static inline uint64_t rp_local_large_chunk(unsigned int side, uint64_t generation, uint64_t size)
{
	return rp_chunk_id(rp_local_bank_offset(side, generation) + size, size);
}

static inline bool rp_local_chunk_valid(unsigned int side, uint64_t chunk_id)
{
	uint64_t size = rp_chunk_bytes(chunk_id);

	if (size < RP_LOCAL_LARGE_MIN_BYTES || size > RP_LOCAL_LARGE_MAX_BYTES)
		return chunk_id == rp_local_small_chunk(side);
	return chunk_id == rp_local_large_chunk(side, 0, size) ||
	       chunk_id == rp_local_large_chunk(side, 1, size);
}

static inline struct rp_window rp_local_first_window(unsigned int side)
{
	return (struct rp_window){ .rings = { { RP_STREAM_ORIGIN, rp_local_small_chunk(side) } } };
}

/* @file is all zeros. */
static inline void rp_local_file_init(struct rp_local_file *file)
{
	for (unsigned int side = 0; side < 2; side++) {
		struct rp_stream *stream = &file->sides[side].stream;
		struct rp_window window = rp_local_first_window(side);

		atomic_store(&stream->head, RP_STREAM_ORIGIN);
		atomic_store(&stream->tail, RP_STREAM_ORIGIN);
		rp_window_publish(&stream->window, &window);
	}
	atomic_store(&file->version, RP_LOCAL_VERSION);
}

#endif
