/*
 * A queue of entries of any size in shared memory, with one producer and one consumer.
 *
 * Its bytes are two banks of one size, and offsets only grow: offset x lies at x modulo both banks.
 * An entry starts with its size, a multiple of 8, and lies within one bank. RP_QUEUE_JUMP in place
 * of a size means that the next entry starts the other bank. The producer jumps as soon as it has
 * used a few pages and the other bank is free, so a queue touches no more than its longest backlog.
 *
 * Each side keeps a private copy of the offset that it moves, and trusts nothing that it reads.
 */
#ifndef RP_INTERNAL_QUEUE_H
#define RP_INTERNAL_QUEUE_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RP_QUEUE_ALIGN 8U
#define RP_QUEUE_JUMP UINT32_MAX
#define RP_QUEUE_JUMP_AFTER_BYTES 3072U

struct rp_queue {
	_Alignas(64) _Atomic uint64_t head; /* the producer's */
	_Atomic uint32_t bell;		    /* the consumer waits here */
	_Alignas(64) _Atomic uint64_t tail; /* the consumer's */
};

/* One side's private view of a queue. */
struct rp_queue_end {
	struct rp_queue *queue;
	unsigned char *banks[2];
	uint64_t bank_bytes; /* a power of two */
	uint64_t offset;     /* the head for the producer, and the tail for the consumer */
};

static inline unsigned char *rp_queue_at(const struct rp_queue_end *end, uint64_t offset)
{
	return end->banks[(offset & end->bank_bytes) != 0] + (offset & (end->bank_bytes - 1));
}

/* Finds where an entry of @size bytes would start. Returns false if there is no room for it. */
static inline bool rp_queue_find_room(const struct rp_queue_end *end, uint32_t size,
				      uint64_t *start)
{
	uint64_t tail = atomic_load(&end->queue->tail);
	uint64_t within = end->offset & (end->bank_bytes - 1), bank = end->offset - within;
	bool jump = within + size > end->bank_bytes ||
		    (within >= RP_QUEUE_JUMP_AFTER_BYTES && tail >= bank);

	*start = jump ? bank + end->bank_bytes : end->offset;
	return *start + size - tail <= 2 * end->bank_bytes;
}

/*
 * Adds @entry, whose first word is @size. Returns false if there is no room. The store of the head
 * is a full barrier, so the caller may go on to look whether the consumer sleeps.
 */
static inline bool rp_queue_push(struct rp_queue_end *end, const void *entry, uint32_t size)
{
	const uint32_t jump = RP_QUEUE_JUMP;
	uint64_t start;

	if (!rp_queue_find_room(end, size, &start))
		return false;
	if (start != end->offset)
		memcpy(rp_queue_at(end, end->offset), &jump, sizeof(jump));
	memcpy(rp_queue_at(end, start), entry, size);
	end->offset = start + size;
	atomic_store(&end->queue->head, end->offset);
	return true;
}

static inline bool rp_queue_is_empty(const struct rp_queue_end *end)
{
	return atomic_load(&end->queue->head) == end->offset;
}

static inline uint32_t rp_queue_size_at(const struct rp_queue_end *end, uint64_t offset)
{
	return *(const volatile uint32_t *)(const void *)rp_queue_at(end, offset);
}

/*
 * Copies the oldest entry to @entry, which has room for @capacity bytes, and sets *@next to the
 * offset behind it. Returns its size, 0 if there is none, or -EBADMSG.
 */
static inline int rp_queue_peek(const struct rp_queue_end *end, void *entry, uint32_t capacity,
				uint64_t *next)
{
	uint64_t head = atomic_load(&end->queue->head), start = end->offset;
	uint32_t size;

	if (head == start)
		return 0;
	size = rp_queue_size_at(end, start);
	if (size == RP_QUEUE_JUMP) {
		start = (start | (end->bank_bytes - 1)) + 1;
		size = rp_queue_size_at(end, start);
	}
	if (!size || size % RP_QUEUE_ALIGN || size > capacity ||
	    (start & (end->bank_bytes - 1)) + size > end->bank_bytes ||
	    head - end->offset > 2 * end->bank_bytes ||
	    start + size - end->offset > head - end->offset)
		return -EBADMSG;
	memcpy(entry, rp_queue_at(end, start), size);
	*next = start + size;
	return (int)size;
}

/* Frees the entries before @next. This store is a full barrier too. */
static inline void rp_queue_pop(struct rp_queue_end *end, uint64_t next)
{
	end->offset = next;
	atomic_store(&end->queue->tail, next);
}

#endif
