/* What a record writer keeps: writer.c fills its room, and room.c finds more. */
#ifndef RP_RING_WRITER_STATE_H
#define RP_RING_WRITER_STATE_H

#include "ring/end.h"

enum rp_reservation {
	RP_RESERVED_NOTHING,
	RP_RESERVED_IN_PLACE,
	RP_RESERVED_STAGED,
};

struct rp_writer {
	const struct rp_end *end;
	struct rp_stream *stream;
	_Atomic uint64_t *claim; /* holds RP_HEAD_WRITING while memory must not be taken back */
	_Atomic uint64_t *guard; /* differs from @guard_seen once it may have been */
	uint64_t guard_seen;

	uint64_t head;
	uint64_t complete; /* the end of the last whole message */
	/* Contiguous room at @head. Zero whenever the next message has more to do than to copy. */
	unsigned char *cursor;
	uint64_t run;

	struct rp_view view;
	uint64_t limit, ring_bytes, ceiling;

	/* The last refusal holds until *@gate reaches @awaited, which is zero if there is none. */
	_Atomic uint64_t *gate;
	_Atomic uint64_t awaited, awaited_ceiling;

	size_t part_length, part_done; /* of an unfinished message */
	enum rp_reservation reservation;
	size_t reserved_bytes;
	uint64_t reserved_run; /* what @run was before */
	struct rp_buffer stage;

	/* For a local channel. */
	uint64_t tail;
	uint64_t flush_tail; /* what the last refused flush waits for */
	bool reader_kept_up;
	bool growth_failed; /* the last refresh could not map the ring that it wanted */
};

#endif
