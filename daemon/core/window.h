/*
 * Changes to the rings of one stream (internal/window.h). Each works on a copy, which
 * window_commit() then makes the channel's own. A stream's head is where its producer has got to,
 * and its tail is where its consumer has.
 */
#ifndef CORE_WINDOW_H
#define CORE_WINDOW_H

#include "core/channel.h"

#define WINDOW_CHUNKS_MAX (RP_WINDOW_RINGS + 1)

static inline const struct rp_ring *window_last(const struct saved_window *window)
{
	unsigned int count = rp_window_count(&window->live);

	return &window->live.rings[count ? count - 1 : 0];
}

/* The size of the newest ring. */
static inline uint64_t window_size(const struct saved_window *window)
{
	return rp_place_size(window_last(window)->place);
}

/* How far the producer may go. */
static inline uint64_t window_limit(const struct saved_window *window, uint64_t tail)
{
	return max_u64(tail, window_last(window)->start) + window_size(window);
}

/* Lists each chunk that @window holds, its home first, and returns how many. */
size_t window_chunks(const struct saved_window *window, uint64_t *places);
/* The size of them all. */
uint64_t window_held_bytes(const struct saved_window *window);

static inline bool window_is_elastic(const struct saved_window *window)
{
	return window->home &&
	       (window->live.rings[1].place || window->live.rings[0].place != window->home);
}

/* Each of these returns false, and changes nothing, if it cannot or need not be done. */

/* Drops the rings that @tail has passed. */
bool window_retire(struct saved_window *window, uint64_t tail);
/* Starts another ring where the producer's room ends. */
bool window_extend(struct saved_window *window, uint64_t place, uint64_t tail);
/* Goes on in the home ring from @head, beyond which nobody may be writing. */
bool window_go_home(struct saved_window *window, uint64_t head, uint64_t tail);

/* Saves @fresh as @window, shows it to the app, and gives back the chunks that it lacks. */
void window_commit(struct channel *channel, struct saved_window *window,
		   const struct saved_window *fresh);

/* Finds @offset, which must lie in @window, and returns its slab. */
struct slab *window_find(struct channel *channel, const struct saved_window *window,
			 uint64_t offset, struct rp_file_range *span);

void window_write(struct channel *channel, const struct saved_window *window, uint64_t offset,
		  const void *data, uint64_t length);

/* Lays a stream out in one line from @file_offset, in memory that another end holds. */
void window_lend(struct saved_window *window, uint64_t file_offset);
void window_release(struct client *client, struct saved_window *window);
/* Checks a saved window, and claims its chunks. */
bool window_restore(struct client *client, const struct saved_window *window, enum region_use use);
/* Whether @window, which has been restored, has a place for each byte from @tail to @head. */
bool window_covers(const struct saved_window *window, uint64_t head, uint64_t tail);

#endif
