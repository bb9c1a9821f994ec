/*
 * The memory that a client shares with its daemon: one sparse, sealed memfd, the arena.
 *
 * It has three areas. The control area holds a header, the slots, one for each channel or port, and
 * the two queues of submission.h. The source and receive areas hold the chunks of remote channels.
 * No chunk crosses a multiple of RP_CHUNK_MAX_BYTES. Both parties map only the parts in use.
 *
 * The app can write all of it, so the daemon keeps its own copy of whatever it publishes here.
 */
#ifndef RP_INTERNAL_LAYOUT_H
#define RP_INTERNAL_LAYOUT_H

#include "internal/bitmap.h"
#include "internal/layers.h"
#include "internal/queue.h"
#include "internal/window.h"

#define RP_LAYOUT_VERSION 1U

#define RP_CHUNK_MAX_BYTES (UINT64_C(64) << 20)
#define RP_AREA_BYTES (UINT64_C(64) << 30)
#define RP_SOURCE_AREA RP_AREA_BYTES
#define RP_RECEIVE_AREA (2 * RP_AREA_BYTES)
#define RP_ARENA_BYTES (3 * RP_AREA_BYTES)

/* What a daemon offers beyond the first release, which leaves the word at zero. */
enum {
	RP_FEATURE_QUEUES = 1, /* it serves the queues of submission.h */
};

#define RP_SUBMISSION_BANK_BYTES (UINT64_C(16) << 20)
#define RP_COMPLETION_BANK_BYTES (UINT64_C(16) << 10)

#define RP_SLOT_COUNT RP_BITMAP_BITS
#define RP_MESSAGE_DEFAULT_MAX_BYTES (UINT64_C(1) << 30)

/* Every stream starts here, so that an offset cut to 32 bits fails within a few messages. */
#define RP_STREAM_ORIGIN ((UINT64_C(1) << 32) - 2048)
/* Offsets are multiples of this. */
#define RP_STREAM_ALIGN 8U
/* Set in a head while the app writes beyond it. */
#define RP_HEAD_WRITING UINT64_C(1)

/*
 * A bell is a word in which a waiter says how to reach it. The waiter sets its bit, issues a
 * barrier and looks once more. The other party stores its news, and then loads the bell; if that
 * is not zero, it exchanges it for zero and acts on each bit that it knows.
 *
 * An app needs no fence between that store and that load if it has registered for the kernel's
 * expedited global membarrier and the waiter's barrier is that system call.
 */
enum {
	RP_BELL_FUTEX = 1, /* FUTEX_WAKE on the bell itself */
	RP_BELL_MARK = 2,  /* an app marks its slot in @doorbells; the daemon, in @events */
};

/* One direction, between a producer that moves @head and a consumer that moves @tail. */
struct rp_stream {
	_Alignas(64) _Atomic uint64_t head;
	_Alignas(64) _Atomic uint64_t tail;

	/* These are read for each message, and seldom written. */
	_Alignas(64) _Atomic uint32_t head_bell; /* the consumer waits here */
	_Atomic uint32_t tail_bell;		 /* the producer waits here */
	_Atomic uint64_t tail_wanted; /* an app rings @tail_bell only with @tail at or past this */
	struct rp_shared_window window;
};

/*
 * A slot's life. The library picks a free slot, zeroes it, sets all heads and tails to the origin,
 * stores the request's number and RP_SLOT_CLAIMED, and sends the request. The daemon moves it to
 * TAKEN before it acts; then to FREE if the request fails, else to BOUND, and to FREE after the
 * close. The library may move it from CLAIMED to WITHDRAWN: the request then has no effect, and the
 * daemon refuses it with ECANCELED. Both leave CLAIMED by compare-and-swap.
 */
enum {
	RP_SLOT_FREE,
	RP_SLOT_CLAIMED,
	RP_SLOT_BOUND,
	RP_SLOT_TAKEN,
	RP_SLOT_WITHDRAWN,
};

/* What an app has done to a channel. Bits are only added, each followed by a doorbell. */
enum {
	RP_APP_SHUTDOWN = 1, /* out.head is final */
	RP_APP_CLOSED =
		2, /* so is in.tail, and the app touches the slot no more until it is free */
	RP_APP_ABORTED = 4,
};

/*
 * A remote channel:
 *
 * Sending. The app sets RP_HEAD_WRITING in out.head, and then checks that out.window's epoch is
 * the one under which it read the window and @limit. It writes below @limit, and stores the new
 * head. To take a chunk back, the daemon lowers @limit, moves the epoch on, issues a barrier and
 * goes ahead only if out.head has not changed. out.tail is what the other node holds.
 *
 * Receiving. The app loads in.head, then in.window, and reads what lies below that head, which may
 * end inside a record. in.tail frees the bytes below it and reports them as consumed, so a
 * message that was copied out keeps its last word until it is released. The daemon grants up to a
 * whole ring beyond in.tail, so a record that lies in one span always arrives in place.
 *
 * A local channel keeps its streams in a file of its own, and uses the rest of the slot. A
 * doorbell from one end marks the other end in @events.
 *
 * A port uses @state, @request and @backlog.
 *
 * The daemon rings in.head_bell for all news to a receiver or a listener, and out.tail_bell,
 * whatever out.tail_wanted says, for all news to a sender. A change of @open rings both.
 */
struct rp_slot {
	struct rp_stream out, in;

	/* Written by the app, each followed by a doorbell if it asks for something. */
	_Alignas(64) _Atomic uint32_t state;
	_Atomic uint32_t request;
	_Atomic uint32_t app_flags;
	_Atomic uint32_t grown; /* local: there are large rings to reclaim; the daemon clears it */
	/* Bytes beyond out.head that a refused send needs. The daemon may clear it: ask again. */
	_Atomic uint64_t want_room;
	_Atomic uint64_t want_delivered; /* offsets that a flush waits for; they only grow */
	_Atomic uint64_t want_consumed;

	/* Written by the daemon, for the services above channels. */
	_Atomic uint64_t answer;
	_Atomic uint32_t progress; /* RP_PROGRESS_*; bits are only added */
	_Atomic int32_t status;

	/* Written by the daemon. */
	_Alignas(64) _Atomic uint64_t limit;
	_Atomic uint64_t consumed; /* the other app's tail */
	_Atomic uint64_t
		ceiling; /* the largest source ring on offer; lower while memory is short */
	_Atomic uint64_t peer_max_message; /* valid once @open */
	_Atomic uint64_t peer_window;	   /* the floor that the other end asked for; likewise */
	_Atomic uint32_t open;		   /* a listener has been found */
	_Atomic uint32_t backlog;	   /* channels that wait for rp_accept() */
	/* Positive errno values, set once. @recv_error is stored after the last in.head. */
	_Atomic uint32_t send_error, recv_error;
	_Atomic uint32_t formats; /* the RP_FORMAT_* that both ends offered; valid once @open */
};

/* In @fenced. The first release's library fences for itself if any is set. */
enum {
	RP_FENCED_SELF = 1, /* the daemon's barrier does not reach this app */
	RP_FENCED_ALL = 2,  /* every app of this daemon fences, so a waiter needs no membarrier */
};

struct rp_control_area {
	_Alignas(64) _Atomic uint32_t version;
	_Atomic uint32_t fenced;   /* RP_FENCED_* */
	_Atomic uint32_t gone;	   /* the daemon has dropped this client for good */
	_Atomic uint32_t features; /* RP_FEATURE_* */

	/* Each is followed by one byte on the wake socket if the other side sleeps. */
	struct rp_bitmap doorbells, events;
	struct rp_queue submissions, completions;

	_Alignas(4096) struct rp_slot slots[RP_SLOT_COUNT];
	_Alignas(4096) unsigned char completion_banks[2 * RP_COMPLETION_BANK_BYTES];
	unsigned char submission_banks[2 * RP_SUBMISSION_BANK_BYTES];
};

_Static_assert(sizeof(struct rp_stream) == 256, "the layout is versioned");
_Static_assert(sizeof(struct rp_slot) == 640, "the layout is versioned");
_Static_assert(sizeof(struct rp_note) == sizeof(struct rp_slot), "a note fills a slot");
_Static_assert(sizeof(struct rp_control_area) <= RP_SOURCE_AREA, "it ends before the next area");

/* The side that pushes gives the queue's head as @offset, and the other its tail. */
static inline struct rp_queue_end rp_submissions_end(struct rp_control_area *control,
						     uint64_t offset)
{
	return (struct rp_queue_end){ &control->submissions,
				      { control->submission_banks,
					control->submission_banks + RP_SUBMISSION_BANK_BYTES },
				      RP_SUBMISSION_BANK_BYTES,
				      offset - offset % RP_QUEUE_ALIGN };
}

static inline struct rp_queue_end rp_completions_end(struct rp_control_area *control,
						     uint64_t offset)
{
	return (struct rp_queue_end){ &control->completions,
				      { control->completion_banks,
					control->completion_banks + RP_COMPLETION_BANK_BYTES },
				      RP_COMPLETION_BANK_BYTES,
				      offset - offset % RP_QUEUE_ALIGN };
}

#endif
