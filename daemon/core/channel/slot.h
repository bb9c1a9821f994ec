/* A handle's side towards its app: what it reads from the shared slot, and what it shows there. */
#ifndef CORE_CHANNEL_SLOT_H
#define CORE_CHANNEL_SLOT_H

#include "core/channel/handle.h"

/* What a handle tells its app, apart from the room in its rings. See struct rp_slot. */
struct slot_status {
	bool open; /* the next three are known */
	uint64_t peer_max_message_bytes, peer_window_bytes;
	uint32_t formats;
	uint64_t answer;
	int32_t status;
	uint64_t received; /* where the app may read up to; 0 if the daemon does not know */
	uint32_t send_error, recv_error;
};

/* For the streams of a handle, which is their owner. */
extern const struct stream_events slot_stream_events;

/* Saves @handle as held in slot @index of its client, and shows it there. */
void slot_bind(struct handle *handle, uint32_t index);
/* The two halves of that, for a restore. */
void slot_attach(struct handle *handle);
void slot_show_all(struct handle *handle);
/* Frees the slot that its record names, after its app has let go. */
void slot_unbind(struct handle *handle);

/* Each of these does nothing for a handle that no app holds. */
void slot_show(struct handle *handle, const struct slot_status *status);
/* The status of one that has no other end, and has ended with @error unless that is 0. */
struct slot_status slot_status_without_peer(const struct handle *handle, uint32_t error);
void slot_show_received(struct handle *handle, uint64_t head);
/* Adds RP_PROGRESS_* bits. */
void slot_show_progress(struct handle *handle, uint32_t bits);

/* Takes in what the app has done; returns whether that was anything. This may close it. */
bool slot_sample(struct handle *handle);
/* The same outside its turn, which it then asks for. */
void slot_refresh(struct handle *handle);
/* Its client has gone. */
void slot_orphan(struct handle *handle);

static inline bool slot_has_bells(const struct handle *handle)
{
	return handle->slot && (handle->app_writes || handle->app_reads);
}

/* Whether its app could move a ring without the daemon ever noticing. */
static inline bool slot_is_unwatched(const struct handle *handle)
{
	return handle->type->polled && slot_has_bells(handle) && !handle->armed &&
	       !list_linked(&handle->turn_node);
}

/* Sets its bells; returns whether there were any. Sample it again after a barrier. */
bool slot_arm(struct handle *handle);

/* Harmless if a predecessor has done it, even if the app has claimed @slot again since. */
void slot_free(struct rp_slot *slot);

#endif
