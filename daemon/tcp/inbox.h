/* Reads segments from a socket: frames through a staging buffer, payload straight to its chunk. */
#ifndef TCP_INBOX_H
#define TCP_INBOX_H

#include "path.h"
#include "tcp/segment.h"

/*
 * How far a read goes beyond the segment in hand. One read thus takes a small batch whole, at the
 * price of copying this much of a large write.
 */
#define INBOX_AHEAD_BYTES 4096U

struct inbox {
	uint64_t channel, stream_offset; /* where the write in hand goes on */
	size_t write_left_bytes;
	size_t frame_left_bytes; /* what the staged frame lacks */
	size_t staged_bytes;
	size_t read_bytes; /* for its owner to look at, and to reset */
	unsigned char stage[SEGMENT_FRAME_HEADER_BYTES + PATH_FRAME_MAX_BYTES + INBOX_AHEAD_BYTES];
};

void inbox_clear(struct inbox *inbox);

/* Whether it is between segments, and so holds nothing. */
bool inbox_empty(const struct inbox *inbox);

/*
 * One system call, and the events of @path that follow from it. Returns 1 if more may be waiting, 0
 * if it took all, -EAGAIN if there was nothing, -ESHUTDOWN at the end of the stream, -EBADMSG for
 * nonsense, or the socket's error.
 */
int inbox_receive(struct inbox *inbox, int fd, struct path *path);

#endif
