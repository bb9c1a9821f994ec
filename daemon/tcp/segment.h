/*
 * What a TCP path carries: segments, each a frame or a write. Both start with a little-endian word
 * that holds the length of the body. In a write its top bit is set, and the target follows it.
 *
 * No length needs bits 23 to 30, and a receiver ends the path if one is set. They are kept for new
 * kinds of segment, which need an agreed feature bit: see "How the formats grow" in
 * docs/handshake.md.
 */
#ifndef TCP_SEGMENT_H
#define TCP_SEGMENT_H

#include <stdint.h>

#define SEGMENT_IS_WRITE (UINT32_C(1) << 31)
#define SEGMENT_WRITE_MAX_BYTES (UINT32_C(1) << 22)

struct __attribute__((packed)) segment_header {
	uint32_t word;
	uint64_t channel, stream_offset; /* in a write only */
};

#define SEGMENT_FRAME_HEADER_BYTES sizeof(uint32_t)
#define SEGMENT_WRITE_HEADER_BYTES sizeof(struct segment_header)

#endif
