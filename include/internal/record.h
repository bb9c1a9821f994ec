/*
 * What a stream holds: records, which only the two apps read. They cross the wire unchanged, so
 * their words are little-endian.
 *
 * A record is a header word, its payload, and zeros up to a multiple of 8 bytes. It may straddle a
 * ring's wrap, or two rings. From its lowest bit up, the header holds:
 *
 *   24 bits  the length of the payload
 *    4 bits  the kind, which names the layer that it belongs to
 *    4 bits  flags
 *   32 bits  the tag
 *
 * A message is one record without flags, or a FIRST and as many MOREs as make up its total. The
 * start of a message voids an unfinished one.
 */
#ifndef RP_INTERNAL_RECORD_H
#define RP_INTERNAL_RECORD_H

#include <endian.h>
#include <stdint.h>

#define RP_WORD_BYTES UINT64_C(8)
#define RP_RECORD_MAX_BYTES (UINT64_C(1) << 24)
#define RP_RECORD_MAX_PAYLOAD (RP_RECORD_MAX_BYTES - RP_WORD_BYTES)

/* Zero is no kind, so that a hole is no record. The others are free for layers above channels. */
enum {
	RP_KIND_MESSAGE = 1
};

enum {
	RP_RECORD_FIRST = 1, /* the payload starts with a word: the length of the whole message */
	RP_RECORD_MORE = 2,
};

struct rp_record {
	uint32_t length, kind, flags, tag;
};

static inline uint64_t rp_record_encode(struct rp_record record)
{
	return htole64(record.length | record.kind << 24 | record.flags << 28 |
		       (uint64_t)record.tag << 32);
}

static inline struct rp_record rp_record_decode(uint64_t header)
{
	uint64_t word = le64toh(header);

	return (struct rp_record){ .length = word & (RP_RECORD_MAX_BYTES - 1),
				   .kind = word >> 24 & 15,
				   .flags = word >> 28 & 15,
				   .tag = word >> 32 };
}

static inline uint64_t rp_record_pad(uint64_t length)
{
	return (length + RP_WORD_BYTES - 1) & ~(RP_WORD_BYTES - 1);
}

/* The stream bytes that a record with this much payload takes. */
static inline uint64_t rp_record_size(uint64_t length)
{
	return RP_WORD_BYTES + rp_record_pad(length);
}

#endif
