/*
 * The frames that linked daemons exchange: a header, then entries. Every field is little-endian,
 * of a fixed width. docs/wire-protocol.md gives the layout and the rules.
 */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/credentials.h"
#include "internal/control.h"

#define WIRE_VERSION 1U
#define WIRE_HEADER_BYTES 8U

/* What a daemon can do beyond its version. A link has those that both its daemons offer. */
enum {
	WIRE_FEATURE_OPTIONAL_ENTRIES = 1, /* it skips the optional entries that it does not know */
};

/* What this daemon offers. */
#define WIRE_FEATURES WIRE_FEATURE_OPTIONAL_ENTRIES

/* Marks the type of an optional entry, which has a tail and no fields. */
#define WIRE_OPTIONAL 0x80U
/* Comes just before an OPEN or an OPENED, and is read and written as that entry's @formats. */
#define WIRE_FORMATS (WIRE_OPTIONAL | 1U)

enum wire_type {
	WIRE_DATA = 1,
	WIRE_ACK,
	WIRE_TOKEN,
	WIRE_WANT,
	WIRE_RECALL,
	WIRE_RETURN,
	WIRE_OPEN,
	WIRE_OPENED,
	WIRE_END,
	WIRE_FINISH,
	WIRE_LISTING,
	WIRE_LISTED,
	WIRE_PING,
	WIRE_PONG,
	WIRE_FAREWELL,
	WIRE_NOTE,
	WIRE_FABRIC,
	WIRE_TYPES,
};

enum {
	WIRE_ACK_NOW = 1,   /* DATA, WANT */
	WIRE_STARVED = 2,   /* DATA, WANT: data waits, and the tokens are spent */
	WIRE_CONTINUES = 2, /* TOKEN: it lies right behind the one before, in the same chunk */
	WIRE_KEYLESS = 1,   /* TOKEN: the chunk is not registered, so fill it through frames */
	WIRE_NOWAIT = 1,    /* OPEN */
	WIRE_SKIPS = 1,	    /* OPENED */
};

/* The flags of FABRIC, whose @subject names a run. */
enum {
	WIRE_FABRIC_ASK = 1, /* @uid: the admin. Tail: the two tickets */
	WIRE_FABRIC_GRANT,   /* @uid: the echo's owner. @address: the port that listens */
	WIRE_FABRIC_END,     /* tail: the cause */
};

struct wire_header {
	uint32_t sent_bytes;	 /* stream bytes on this path, up to this frame; modulo 2^32 */
	uint32_t received_bytes; /* the latest @sent_bytes from the peer */
	bool wants_receipt;
};

/* The grant of one piece of a chunk for the stream offsets from @start to @end, good once. */
struct wire_token {
	uint64_t start, end;
	uint64_t address;
	uint32_t key;
	bool keyless;
};

/* Each type uses some of these fields; the others decode as 0. */
struct wire_entry {
	enum wire_type type;
	uint8_t flags;
	uint64_t channel;
	uint64_t offset;  /* DATA, RETURN: sent. TOKEN: start. END: final. PING, PONG: a serial. */
	uint64_t waiting; /* DATA, WANT: the sender has data up to here */
	uint64_t delivered, consumed;
	uint64_t length, address, key; /* TOKEN */
	uint64_t window_bytes, max_message_bytes;
	uint64_t uid, owner_uid;
	uint64_t role, subject, status; /* for the services above channels */
	uint64_t formats;		/* OPEN, OPENED: the RP_FORMAT_* of the sender's library */
	uint64_t read_error, write_error; /* errno values here, and codes of our own on the wire */
	/* DATA: the bytes that end at @offset. OPEN: see wire_open_tail(). NOTE: the note.
	 * Borrowed. */
	const void *tail;
	size_t tail_length;
};

struct wire_writer {
	unsigned char *frame;
	size_t length, capacity;
	uint64_t features; /* of the link; 0 after wire_begin() */
};

struct wire_reader {
	const unsigned char *next, *end;
};

#define WIRE_OPEN_TAIL_BYTES (RP_PORT_NAME_BYTES + RP_KEY_BYTES + 4 * GROUPS_MAX)

/* The opener's id, and in the lowest bit whether the entry comes from the opener. */
static inline uint64_t wire_channel_name(uint64_t opener_id, bool from_opener)
{
	return opener_id << 1 | from_opener;
}

static inline bool wire_is_from_opener(uint64_t name)
{
	return name & 1;
}

static inline uint64_t wire_opener_id(uint64_t name)
{
	return name >> 1;
}

/* The name under which the other end of the same channel speaks. */
static inline uint64_t wire_other_name(uint64_t name)
{
	return name ^ 1;
}

/* Whether entries of @type move a stream on, and leave the channel's life cycle alone. */
static inline bool wire_is_for_stream(enum wire_type type)
{
	return type <= WIRE_RETURN;
}

/* Leaves room for the header, which wire_finish() writes. */
void wire_begin(struct wire_writer *writer, void *frame, size_t capacity);
/* The size of an entry of @type, without its tail. */
size_t wire_entry_bytes(enum wire_type type);
/* Returns false, and writes nothing, if the entry does not fit. */
bool wire_put(struct wire_writer *writer, const struct wire_entry *entry);
void wire_finish(struct wire_writer *writer, const struct wire_header *header);

/*
 * Both give -EBADMSG for nonsense. wire_next() returns 1 for an entry, and 0 at the end. It steps
 * over optional entries.
 */
int wire_open(struct wire_reader *reader, const void *frame, size_t length,
	      struct wire_header *header);
int wire_next(struct wire_reader *reader, struct wire_entry *entry);

/* The tail of an OPEN: the port's name, a key and the opener's groups. Returns its length. */
size_t wire_open_tail(unsigned char tail[WIRE_OPEN_TAIL_BYTES], const char *port, const char *key,
		      const struct credentials *opener);
int wire_parse_open_tail(const struct wire_entry *entry, char port[RP_PORT_NAME_BYTES],
			 char key[RP_KEY_BYTES], struct credentials *opener);

#endif
