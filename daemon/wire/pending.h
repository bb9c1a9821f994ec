/*
 * The entries that one end of a channel can owe the other, in the order in which that must hear
 * them. Only these bits are queued: an entry is built from the state when a frame has room for it.
 */
#ifndef WIRE_PENDING_H
#define WIRE_PENDING_H

enum pending_entry {
	PENDING_OPEN = 1,
	PENDING_OPENED = 2,
	PENDING_NOTE = 4,
	PENDING_END = 8,
	PENDING_ACK = 16,
	PENDING_TOKENS = 32,
	PENDING_WANT = 64,
	PENDING_RECALL = 128,
	PENDING_RETURN = 256,
	PENDING_FINISH = 512,
};

#endif
