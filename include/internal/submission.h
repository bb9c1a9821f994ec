/*
 * How a client asks for an operation, and hears the answer: entries in two queues of its arena.
 *
 * Submitting. The library pushes a submission. If it then finds doorbells.asleep set, it clears
 * that and writes a byte to the wake socket, as for any doorbell. The daemon runs submissions in
 * order, and each only while there is room for its completion. So the library wakes it in the same
 * way after it has taken completions, if submissions wait.
 *
 * Completing. A completion repeats the number of its submission. The daemon pushes it, rings the
 * bell of that queue, and wakes the app if events.asleep is set. For a submission that binds a slot
 * it then rings both bells of that slot. A local channel's file comes on the control socket, just
 * before its completion, in a packet that holds a struct rp_control_header with the same number.
 *
 * Restarts. The daemon takes a submission off its queue only after that, so a successor may answer
 * it again; the first answer holds. The library drops completions and files that it does not await.
 *
 * Slots. LISTEN, OPEN and ACCEPT bind a slot, and run only while it is claimed under their number;
 * otherwise the result is -ESTALE. A refusal also shows in the slot, as its two errors and
 * RP_PROGRESS_QUIET: after its completion has been pushed, and before the slot is freed.
 *
 * Growth. An entry starts with its size and with that of its fixed part, which grows at its end.
 * Missing fields read as zero. The daemon answers -EOPNOTSUPP to a type, a flag or a field that is
 * set and that it does not know; the library skips the fields that it does not know.
 */
#ifndef RP_INTERNAL_SUBMISSION_H
#define RP_INTERNAL_SUBMISSION_H

#include <stddef.h>

#include "internal/control.h"
#include "internal/queue.h"

/* No entry of any release is larger. */
#define RP_ENTRY_MAX_BYTES 2048U

/* Besides RP_REQUEST_NOWAIT, _PRESENT and _SKIP. */
enum {
	RP_REQUEST_QUIET = 16, /* no completion is wanted unless it fails, or has a file */
};

/* On the queue, each name ends with its NUL, and @allow is there only for LISTEN. */
struct rp_submission {
	uint32_t size;	      /* set by rp_submission_encode(), like the next */
	uint16_t fixed_bytes; /* where the names begin */
	uint16_t type;	      /* enum rp_request_type */
	uint32_t number;
	uint32_t slot;
	uint32_t flags;
	uint32_t role;			 /* LISTEN, OPEN: see layers.h */
	uint32_t formats;		 /* LISTEN, OPEN: the RP_FORMAT_* on offer */
	uint32_t port_slot;		 /* ACCEPT */
	uint32_t owner_uid;		 /* OPEN: whose port, or RP_OWN_UID */
	uint32_t buffer_slot, note_slot; /* the first may be RP_NO_SLOT */
	int32_t status;
	uint64_t window_bytes, max_message_bytes; /* LISTEN, OPEN; 0 is the default */
	uint64_t scope, offset, length, count;
	uint32_t deadline_ms, reserved;

	char port[RP_PORT_NAME_BYTES];
	char node[RP_NODE_NAME_BYTES]; /* "." is this node */
	char key[RP_KEY_BYTES];
	struct rp_allow allow;
};

enum {
	RP_COMPLETION_FILE = 1, /* the file of a local channel waits on the control socket */
};

struct rp_completion {
	uint32_t size;
	uint16_t fixed_bytes, flags;
	uint32_t number;
	int32_t result; /* 0 or a negative errno */
	uint32_t uid;	/* OPEN, ACCEPT: the other end's, as is @node */
	uint32_t reserved;

	char node[RP_NODE_NAME_BYTES];
	char cause[RP_CAUSE_BYTES]; /* of a failure: one sentence, with the remedy */
};

#define RP_SUBMISSION_FIXED_BYTES offsetof(struct rp_submission, port)
#define RP_COMPLETION_FIXED_BYTES offsetof(struct rp_completion, node)

/* An entry as it lies on a queue. */
struct rp_entry {
	_Alignas(RP_QUEUE_ALIGN) unsigned char bytes[RP_ENTRY_MAX_BYTES];
	uint32_t size;
};

static inline void rp_entry_add(struct rp_entry *entry, const void *data, size_t bytes)
{
	memcpy(entry->bytes + entry->size, data, bytes);
	entry->size += (uint32_t)bytes;
}

static inline void rp_entry_add_text(struct rp_entry *entry, const char *text)
{
	rp_entry_add(entry, text, strlen(text) + 1);
}

/* Pads it, and fills in the two sizes with which it starts. */
static inline void rp_entry_seal(struct rp_entry *entry, uint16_t fixed_bytes)
{
	while (entry->size % RP_QUEUE_ALIGN)
		entry->bytes[entry->size++] = 0;
	memcpy(entry->bytes, &entry->size, sizeof(entry->size));
	memcpy(entry->bytes + sizeof(entry->size), &fixed_bytes, sizeof(fixed_bytes));
}

/*
 * Copies the fixed part over the zeroed @fixed. Returns where it ends, or 0 if that is impossible.
 */
static inline size_t rp_entry_read_fixed(const struct rp_entry *entry, void *fixed, size_t known)
{
	uint16_t bytes;

	memcpy(&bytes, entry->bytes + sizeof(entry->size), sizeof(bytes));
	if (bytes < offsetof(struct rp_submission, slot) || bytes > entry->size)
		return 0;
	memcpy(fixed, entry->bytes, bytes < known ? bytes : known);
	return bytes;
}

/* Copies the name at *@at, and steps over it. Returns false if it has no end within @capacity. */
static inline bool rp_entry_read_text(const struct rp_entry *entry, size_t *at, char *text,
				      size_t capacity)
{
	size_t left = entry->size - *at, most = left < capacity ? left : capacity;
	size_t length = strnlen((const char *)entry->bytes + *at, most);

	if (length == most)
		return false;
	memcpy(text, entry->bytes + *at, length + 1);
	*at += length + 1;
	return true;
}

static inline void rp_submission_encode(const struct rp_submission *submission,
					struct rp_entry *entry)
{
	entry->size = 0;
	rp_entry_add(entry, submission, RP_SUBMISSION_FIXED_BYTES);
	rp_entry_add_text(entry, submission->port);
	rp_entry_add_text(entry, submission->node);
	rp_entry_add_text(entry, submission->key);
	if (submission->type == RP_REQUEST_LISTEN)
		rp_entry_add(entry, &submission->allow, sizeof(submission->allow));
	rp_entry_seal(entry, RP_SUBMISSION_FIXED_BYTES);
}

/* Returns 0, -EBADMSG, or -EOPNOTSUPP with all the known fields read. */
static inline int rp_submission_decode(const struct rp_entry *entry,
				       struct rp_submission *submission)
{
	size_t fixed_bytes, at;

	memset(submission, 0, sizeof(*submission));
	at = fixed_bytes = rp_entry_read_fixed(entry, submission, RP_SUBMISSION_FIXED_BYTES);
	if (!at || !rp_entry_read_text(entry, &at, submission->port, sizeof(submission->port)) ||
	    !rp_entry_read_text(entry, &at, submission->node, sizeof(submission->node)) ||
	    !rp_entry_read_text(entry, &at, submission->key, sizeof(submission->key)))
		return -EBADMSG;
	if (submission->type == RP_REQUEST_LISTEN) {
		if (entry->size - at < sizeof(submission->allow))
			return -EBADMSG;
		memcpy(&submission->allow, entry->bytes + at, sizeof(submission->allow));
	}
	for (at = RP_SUBMISSION_FIXED_BYTES; at < fixed_bytes; at++)
		if (entry->bytes[at])
			return -EOPNOTSUPP;
	return submission->reserved ? -EOPNOTSUPP : 0;
}

static inline void rp_completion_encode(const struct rp_completion *completion,
					struct rp_entry *entry)
{
	entry->size = 0;
	rp_entry_add(entry, completion, RP_COMPLETION_FIXED_BYTES);
	rp_entry_add_text(entry, completion->node);
	rp_entry_add_text(entry, completion->cause);
	rp_entry_seal(entry, RP_COMPLETION_FIXED_BYTES);
}

/* Returns 0 or -EBADMSG. */
static inline int rp_completion_decode(const struct rp_entry *entry,
				       struct rp_completion *completion)
{
	size_t at;

	memset(completion, 0, RP_COMPLETION_FIXED_BYTES);
	at = rp_entry_read_fixed(entry, completion, RP_COMPLETION_FIXED_BYTES);
	if (!at || !rp_entry_read_text(entry, &at, completion->node, sizeof(completion->node)) ||
	    !rp_entry_read_text(entry, &at, completion->cause, sizeof(completion->cause)))
		return -EBADMSG;
	return 0;
}

#endif
