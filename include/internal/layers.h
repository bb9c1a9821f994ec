/*
 * What the services above channels ask of the daemon. Each of their objects is opened like a
 * channel, with RP_REQUEST_OPEN and a role, is held in a slot, and is closed or aborted through its
 * flags. Those that involve no other node name the node ".". All but a caller come with no local
 * file.
 *
 * The daemon rings in.head_bell for each change of the slot's @progress, and stores @answer and
 * @status before the news that they belong to.
 */
#ifndef RP_INTERNAL_LAYERS_H
#define RP_INTERNAL_LAYERS_H

#include <stdatomic.h>
#include <stdint.h>

/*
 * A port serves one of CHANNEL, CALLER, SUBSCRIPTION and FETCH, as its LISTEN says, and refuses
 * the others with EPROTOTYPE. A port for FETCH also takes OFFER and SCOPE_END. It shows its
 * producer's identity in @answer.
 */
enum rp_role {
	RP_ROLE_CHANNEL,
	/* A channel in all but name, at both ends. */
	RP_ROLE_CALLER,

	/*
	 * A channel that only sends, to the daemon, which copies each record to the topic's
	 * subscribers. A LISTEN for SUBSCRIPTION with the same port name, and this slot as its
	 * @port_slot, makes it a topic; that port's @backlog counts the subscribers. Closing this
	 * slot ends the topic behind its data. With RP_REQUEST_SKIP the daemon drops the oldest
	 * whole records of a subscriber that lags, but never its first one, nor the newest.
	 */
	RP_ROLE_PUBLISHER,
	/*
	 * A channel that only receives. From RP_PROGRESS_READY on, it misses nothing but by
	 * skipping.
	 */
	RP_ROLE_SUBSCRIPTION,

	/*
	 * @length bytes of registered memory, zeroed and contiguous, at the file offset in @answer,
	 * which is a multiple of 4096. It outlives its slot until no NIC can touch it.
	 */
	RP_ROLE_BUFFER,
	/*
	 * A value at the client's own port in @port_slot, under @scope and @key, for @count
	 * fetches: the note in @note_slot, and @length bytes at @offset in @buffer_slot, if any.
	 * @recv_error becomes ESHUTDOWN once they are all done, or says why not. An abort withdraws
	 * it. The request gives -EEXIST for a key on offer; an ended scope shows as @recv_error.
	 */
	RP_ROLE_OFFER,
	/*
	 * Waits for a producer, whose identity is @answer once it is @open, and then for the value
	 * under @scope and @key. At RP_PROGRESS_READY the note is in @note_slot. The rest lands at
	 * @offset in @buffer_slot once it is known to fit, within @length bytes unless that is 0;
	 * RP_REQUEST_LAND names a buffer later, or another. @recv_error becomes ESHUTDOWN when all
	 * has arrived. Only a clean shutdown or close after that consumes the value: anything else
	 * leaves it to another fetch. An offer or a fetch ends with ETIME if it is not done in
	 * @deadline_ms, unless that is 0.
	 */
	RP_ROLE_FETCH,
	/*
	 * Ends @scope at a producer: aborts it with @status, or with 0 cleans it up, which only the
	 * port's owner may. The first end holds. @recv_error becomes ESHUTDOWN when it is done.
	 * Operations in that scope get ECONNABORTED with the @status, or ESTALE.
	 */
	RP_ROLE_SCOPE_END,

	RP_ROLES,
};

/*
 * The formats that only libraries read. A LISTEN or an OPEN says which its library offers, and each
 * end finds in its slot those that both did. A new version of a format takes a new bit.
 */
enum {
	RP_FORMAT_LOCAL_1 = 1, /* local.h */
	RP_FORMAT_CALLS_1 = 2, /* the tags of calls */
	RP_FORMAT_TOPIC_1 = 4, /* a topic's records */
	RP_FORMAT_NOTE_1 = 8,  /* what travels ahead of a value */
	/* The first release cannot say what it offers, so the daemons say it in its place. */
	RP_FORMATS_FIRST_RELEASE =
		RP_FORMAT_LOCAL_1 | RP_FORMAT_CALLS_1 | RP_FORMAT_TOPIC_1 | RP_FORMAT_NOTE_1,
};

enum {
	RP_PROGRESS_READY = 1,
	/* An offer or a fetch is over, well or badly, and no NIC touches its buffer any more. */
	RP_PROGRESS_QUIET = 2,
};

/* A publisher's records are whole messages of the ring, and none is larger than this. */
#define RP_TOPIC_RECORD_MAX_BYTES (4096U + 64U)

/* A key is a string that fits in this, with its NUL. */
#define RP_KEY_BYTES 128
/* In a buffer, a value's offset is a multiple of this, and its length a multiple of 8. */
#define RP_VALUE_ALIGN 64U
#define RP_NOTE_MAX_BYTES 632U

/*
 * What travels ahead of a value, unread by the daemons. It fills a slot of its own, which the
 * library sets aside until the slot of the offer or the fetch is free again.
 */
struct rp_note {
	_Atomic uint32_t length;
	uint32_t reserved;
	unsigned char bytes[RP_NOTE_MAX_BYTES];
};

#endif
