/*
 * What a path must do: the authenticated connection under a link.
 *
 * A path carries writes, which place bytes in a granted chunk and tell nobody, and frames, which
 * arrive whole and in order. A frame arrives only after every write queued before it has been
 * placed. Nothing else is promised: writes may land in any order, and their sources may be read at
 * any time until the peer has answered a later frame, or the path is closed.
 *
 * No operation calls an event before it returns, and no event calls an operation but pin() and
 * pin_budget(). A failure inside an operation is reported later, through failed().
 */
#ifndef PATH_H
#define PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every path takes frames of the first size, and none offers more than the second. */
#define PATH_FRAME_MIN_BYTES 1536U
#define PATH_FRAME_MAX_BYTES 16384U

enum path_kind {
	PATH_TCP,
	PATH_RDMA
};
enum region_use {
	REGION_SOURCE,
	REGION_RECEIVE
};

/* Memory that a path may read (a source) or that its peer may write (a receive region). */
struct region {
	void *base;
	uint64_t length;
	enum region_use use;
	uint32_t followers; /* so many more of its size are about to be mapped behind it */
	uint32_t uid;	    /* whose turn the work on it takes */
	bool optional;	    /* it is not pinned within the reserve for new channels */
	void *pins;	    /* the RDMA layer's registrations, one for each domain; NULL at first */
	void *filling;	    /* the job that gives it pages; NULL at first */
	/* Its user is told of it only once @fill_result is 0, so that job may fail. */
	bool fill_is_awaited;
	int fill_result; /* -EINPROGRESS while it can */
};

/* Of a limit on pinned memory, the part that optional regions may fill. */
static inline uint64_t pin_limit_for_optional(uint64_t limit_bytes)
{
	return limit_bytes - limit_bytes / 4;
}

/* How the peer names a region in a write. */
struct region_key {
	uint64_t address;
	uint32_t key;
};

struct path_write {
	struct region *source; /* pin() has returned 0 for it on this path */
	uint64_t source_offset;
	uint32_t length;		 /* from 1 to write_max_bytes */
	struct region_key target;	 /* for a path that places bytes without the peer's help */
	uint64_t channel, stream_offset; /* for one that asks the peer's place() */
};

struct path;

struct path_ops {
	/*
	 * Returns how many writes may be queued, followed by one frame, or -1 if not even a frame
	 * may. The core asks again after each frame, and at each writable().
	 */
	int (*room)(struct path *path);
	void (*write)(struct path *path, const struct path_write *write);
	/* Copies @frame. */
	void (*send)(struct path *path, const void *frame, size_t length);
	/* Starts all that is queued, with one doorbell or system call where it can. */
	void (*flush)(struct path *path);
	/*
	 * Makes @region usable on this path and gives the key of its first byte; cheap once done.
	 * -EINPROGRESS: its share of the limit is reserved, so ask again soon. Any other error: its
	 * bytes must travel in frames. Registrations outlive the path, if their domain does.
	 */
	int (*pin)(struct path *path, struct region *region, struct region_key *key);
	/* Bytes that regions hold pinned on this node, and may; 0 and UINT64_MAX if none need be.
	 */
	void (*pin_budget)(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes);
	/* Frees the path. On return, neither it nor its peer touches any region, and no event
	 * comes. */
	void (*close)(struct path *path);
};

struct path_events {
	/* @frame is the path's private copy, valid during the call, and may be unaligned. */
	void (*received)(void *owner, const void *frame, size_t length);
	/*
	 * Where the peer's write of @length bytes belongs, or NULL to discard it. The answer holds
	 * until control returns to the loop or another event is called; ask again for the rest.
	 */
	void *(*place)(void *owner, uint64_t channel, uint64_t stream_offset, uint64_t length);
	/* There may be more room() than there was. */
	void (*writable)(void *owner);
	/* The last event. The owner closes the path later. */
	void (*failed)(void *owner, const char *cause);
};

struct path_counters {
	uint64_t work_requests, doorbells, completions; /* on TCP: segments, writes and reads */
};

struct path {
	const struct path_ops *ops;
	enum path_kind kind;
	uint32_t frame_bytes;  /* the longest frame that the peer takes */
	uint32_t inline_bytes; /* a batch up to this size is cheaper inside a frame than as a write
				*/
	uint32_t write_max_bytes;
	const char *device;    /* the RDMA device's name, or NULL */
	char description[256]; /* the device or address, and why this kind was chosen */
	struct path_counters counters;

	/* Set by the owner before control returns to the loop. */
	const struct path_events *events;
	void *owner;
	/* The owner is behind with the frames. A path that can leave more unread should. */
	bool paused;
	/* A path that copies bytes should stop after so many, each way, in one turn. 0 is no limit.
	 */
	uint32_t turn_bytes;
};

static inline uint64_t path_turn_bytes(const struct path *path)
{
	return path->turn_bytes ? path->turn_bytes : UINT64_MAX;
}

#endif
