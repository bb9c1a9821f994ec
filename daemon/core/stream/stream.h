/*
 * One direction of bytes at growing offsets, and the memory that they lie in. It knows nothing of
 * apps or links: its owner sets the inputs below, and hears of changes through stream_events.
 *
 * A stream is the first member of a struct sender, or of a struct receiver.
 */
#ifndef CORE_STREAM_STREAM_H
#define CORE_STREAM_STREAM_H

#include "core/memory/buffer.h"
#include "core/stream/window.h"
#include "wire/pending.h"

/* How long a stream waits before it asks again whether a region has been registered. */
#define PIN_WAIT_NS (500 * NS_PER_US)

enum stream_backing {
	STREAM_BACKING_NONE,
	STREAM_BACKING_RING,   /* it goes round in chunks of its own */
	STREAM_BACKING_REGION, /* it lies in one line, in memory that it has borrowed */
};

struct stream;

struct stream_events {
	/* Its offsets or its rings must be saved, before anybody is told of them. */
	void (*save)(void *owner);
	/* It has something to do, so review it soon. */
	void (*wake)(void *owner);
	/* Brings up to date the offset that an app moves. */
	void (*refresh)(void *owner);
	void (*rings_changed)(void *owner, const struct stream *stream);

	/* These are for senders. */
	void (*room_changed)(void *owner);
	/* Keeps the writer at the head until the next room_changed(); false if it is writing. */
	bool (*halt_writer)(void *owner);
};

/* A stream's use of elastic memory. */
struct ring_usage {
	uint64_t mark, mark_ns; /* its head at the start of the present period */
	uint64_t moved_ns;	/* when bytes last came or went */
	uint64_t retry_ns;	/* no growth before this */
	uint64_t denied_ns;	/* since when it has been refused what it needs, or 0 */
	uint64_t cap_bytes;	/* its fair share, until @cap_ns */
	uint64_t cap_ns;
};

struct stream {
	uint64_t head, tail; /* its memory holds the bytes from @tail to @head */
	enum region_use use; /* REGION_SOURCE in a sender */
	enum stream_backing backing;
	struct window window;	     /* with STREAM_BACKING_RING */
	const struct buffer *buffer; /* with STREAM_BACKING_REGION */
	uint64_t region_offset;	     /* likewise: the file offset of its first byte */
	uint32_t pending_entries; /* what it has to tell the peer; whoever sends them clears it */

	/* Inputs from the rows above. */
	bool flowing;	      /* the peer knows of it, on a path that is up */
	bool reader_gone;     /* nobody will read what is written from now on */
	struct path *path;    /* on which new rings must be usable, or NULL */
	struct pool *pool;    /* where its memory is, once it has any */
	struct tenant *payer; /* of new rings */
	uint64_t group;	      /* see struct chunk_request */
	const struct stream_events *events;
	void *owner;

	struct ring_usage usage;
	struct tenant *watcher; /* among whose elastic streams it is, with a reference; or NULL */
	struct list elastic_node;
	struct timer parked;
};

void stream_init(struct stream *stream, enum region_use use, const struct stream_events *events,
		 void *owner);
/* Takes it off every list, and leaves its memory as it is. */
void stream_fini(struct stream *stream);

/* Who pays for its rings from now on. Those that it has stay with their payers. */
void stream_set_payer(struct stream *stream, struct tenant *payer);

/* Takes a chunk of @bytes from its pool. */
int stream_take_chunk(struct stream *stream, uint64_t bytes, enum purpose purpose,
		      uint64_t *chunk_id, struct cause *cause);
/* What a base ring of @bytes would add to its payer's memory, at least. */
uint64_t stream_cost_of_base_ring(struct stream *stream, uint64_t bytes);
/* Gives it the ring that it keeps for life. */
int stream_take_base_ring(struct stream *stream, uint64_t bytes, struct cause *cause);
/*
 * Takes its next base ring from a slab that it may share, if there is memory for that. The old one
 * then counts as a grown ring, and goes as those do.
 */
void stream_move_base_ring(struct stream *stream);
/* Lays it over @buffer from @file_offset on. The caller keeps that on loan. */
void stream_borrow_region(struct stream *stream, const struct buffer *buffer, uint64_t file_offset);
/* Gives back its rings, which no saved record may name any more, or lets go of its region. */
void stream_release(struct stream *stream);

/* Saves @fresh as its window, reports that, and gives back the chunks that are no longer used. */
void stream_set_window(struct stream *stream, const struct window *fresh);
/* Has it looked at from time to time, until it holds no more than its base ring. */
void stream_watch(struct stream *stream);
/* Harmless if it is not watched. */
void stream_unwatch(struct stream *stream);

/* Finds @offset, for which it must have memory. Returns the slab, within which @range ends. */
struct slab *stream_locate(const struct stream *stream, uint64_t offset,
			   struct rp_file_range *range);
void stream_write(const struct stream *stream, uint64_t offset, const void *data, uint64_t length);

/* Holds it back, and wakes it after @delay_ns at the latest. */
void stream_park(struct stream *stream, uint64_t delay_ns);

/*
 * Takes its offsets from @saved, and claims its rings, which it must have if @with_rings and else
 * must not. If @discarded, they need not hold its bytes. Returns false if @saved is damaged.
 */
bool stream_restore(struct stream *stream, const struct saved_stream *saved, bool with_rings,
		    bool discarded);

static inline bool stream_has_memory(const struct stream *stream)
{
	return stream->backing != STREAM_BACKING_NONE;
}

static inline bool stream_has_rings(const struct stream *stream)
{
	return stream->backing == STREAM_BACKING_RING;
}

/* @consumed is a sender's, and 0 for a receiver. This runs for each batch, so it copies once. */
static inline void stream_save(const struct stream *stream, uint64_t consumed,
			       struct record_writer *writer)
{
	bool with_rings = stream_has_rings(stream);
	struct saved_stream *saved = record_add(
		writer, with_rings ? sizeof(*saved) : offsetof(struct saved_stream, window));

	saved->head = stream->head;
	saved->tail = stream->tail;
	saved->consumed = consumed;
	if (with_rings)
		saved->window = stream->window;
}

static inline bool stream_is_parked(const struct stream *stream)
{
	return timer_is_running(&stream->parked);
}

/* How far the writer of a stream with rings may go. */
static inline uint64_t stream_limit(const struct stream *stream)
{
	return window_limit(&stream->window, stream->tail);
}

static inline void stream_note_movement(struct stream *stream)
{
	stream->usage.moved_ns = stream->pool->core->now_ns;
}

/* Saves that its memory now holds the bytes up to @head. */
static inline void stream_set_head(struct stream *stream, uint64_t head)
{
	stream->head = head;
	stream->events->save(stream->owner);
	stream_note_movement(stream);
}

#endif
