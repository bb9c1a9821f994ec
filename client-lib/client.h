/* A connection to the local daemon, and the memory that comes with it. */
#ifndef RP_CLIENT_H
#define RP_CLIENT_H

#include "fork.h"
#include "internal/control.h"
#include "internal/layout.h"
#include "ringpost.h"

#include <errno.h>

/* Slots are mapped this many at a time, as they are first taken. */
#define RP_BLOCK_SLOTS 4096U
/* Addresses share these by a hash: see rp_progress_recall(). */
#define RP_STALL_RECORDS 32U

struct rp_client {
	_Atomic int error;		 /* 0, -ENOTCONN or -ECHILD */
	struct rp_control_area *control; /* mapped up to the slots: see rp_client_slot() */
	_Atomic uint32_t *fenced;	 /* the control area's, or @unregistered if that is set */
	_Atomic uint32_t unregistered;	 /* this client does without membarrier */
	bool busy_poll;
	bool maps_whole_files; /* see rp_can_copy_mappings() */
	uint32_t uid;	       /* as the daemon sees it */
	int control_fd, arena_fd, wake_fd;

	/* What the files above this one keep for each client. connect.c makes and frees them. */
	struct rp_slots *slots;
	struct rp_operations *operations;
	struct rp_poller *poller;

	_Alignas(64) _Atomic uint64_t checked_ns; /* when the socket was last seen to be open */
	void *buffers;				  /* a tsearch() tree: see values/buffer.c */
	void *ring_mappings;			  /* another: see mapping.c */
	struct rp_fork_hook fork_hook;
	char node[RP_NODE_NAME_BYTES];
	struct rp_slot *slot_blocks[RP_SLOT_COUNT / RP_BLOCK_SLOTS];
	int daemon_timeout_ms; /* for calls that have no time-out of their own */
	_Atomic uint64_t stalls[RP_STALL_RECORDS];
};

/* For a slot that has been taken at some time. */
static inline struct rp_slot *rp_client_slot(struct rp_client *client, uint32_t index)
{
	return &client->slot_blocks[index / RP_BLOCK_SLOTS][index % RP_BLOCK_SLOTS];
}

/* In a child, the client's memory is not mapped and its locks may be held for ever. */
static inline bool rp_client_inherited(struct rp_client *client)
{
	return atomic_load_explicit(&client->error, memory_order_relaxed) == -ECHILD;
}

/* 0, -ENOTCONN or -ECHILD, from what is known without a system call. */
static inline int rp_client_status(struct rp_client *client)
{
	int err = atomic_load_explicit(&client->error, memory_order_acquire);

	if (!err && client->control &&
	    atomic_load_explicit(&client->control->gone, memory_order_acquire))
		return -ENOTCONN;
	return err;
}

/* Looks for a hang-up, unless that was done a moment ago. Returns as rp_client_status(). */
int rp_client_check(struct rp_client *client);

/* Notes that the daemon is gone. Returns -ENOTCONN. */
int rp_client_mark_gone(struct rp_client *client);

/* Tells the daemon to look at @slot. This is a system call only if the daemon sleeps. */
void rp_client_doorbell(struct rp_client *client, uint32_t slot);
/* Likewise for the queues, after a store to them that was a full barrier. */
void rp_client_wake_daemon(struct rp_client *client);

/* Comes between setting a bell and the last look. @local: the other party may be an app. */
void rp_client_barrier(struct rp_client *client, bool local);

#endif
