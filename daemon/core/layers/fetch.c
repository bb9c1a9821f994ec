#include "core/layers/fetch.h"

#include <errno.h>

#include "core/kin.h"
#include "core/layers/buffer.h"
#include "core/layers/deadline.h"
#include "core/slot.h"

int fetch_read_terms(struct channel *channel, const struct rp_request *request, struct cause *cause)
{
	struct saved_layer *layer = &channel->saved.layer;
	size_t key_length = strnlen(request->key, RP_KEY_BYTES);

	if (key_length == RP_KEY_BYTES || request->note_slot >= RP_SLOT_COUNT)
		return cause_set(cause, -EINVAL, "a key has %d bytes at most", RP_KEY_BYTES - 1);
	memcpy(layer->key, request->key, key_length);
	layer->subject = request->scope;
	layer->note_slot = request->note_slot;
	layer->length = request->length;
	if (request->deadline_ms)
		layer->deadline_ns =
			channel->core->now_ns + request->deadline_ms * (1000 * NS_PER_US);
	return buffer_borrow(channel, request, cause);
}

int fetch_land(struct channel *fetch, const struct rp_request *request, struct cause *cause)
{
	int err;

	if (channel_has_sink(fetch) || channel_is(fetch, CHANNEL_FINISHED)) {
		if (channel_is(fetch, CHANNEL_FINISHED) ||
		    (channel_in_slot(fetch->client, request->buffer_slot) == fetch->buffer.to &&
		     request->offset == fetch->saved.layer.offset))
			return 0;
		return cause_set(cause, -EBUSY,
				 "the value is landing in another buffer; wait for it");
	}
	err = buffer_borrow(fetch, request, cause);
	if (err)
		return err;
	fetch->saved.layer.length = request->length;
	channel_save(fetch);
	channel_warm(fetch);
	return 0;
}

/* The note is repeated on each path, but the app may be reading it once the end has followed. */
static bool fetch_take_note(struct channel *fetch, const struct wire_entry *entry)
{
	if (entry->tail_length > RP_NOTE_MAX_BYTES)
		return false;
	if (fetch->slot && !fetch->saved.peer_end.read_error) {
		struct rp_note *note = buffer_note(fetch);

		memcpy(note->bytes, entry->tail, entry->tail_length);
		atomic_store_explicit(&note->length, (uint32_t)entry->tail_length,
				      memory_order_release);
	}
	return true;
}

/* The supplier's END gives the length of the value. */
static void fetch_lend(struct channel *fetch)
{
	struct saved_channel *saved = &fetch->saved;
	uint64_t length = saved->peer_end.final - RP_STREAM_ORIGIN;

	if (saved->peer_end.read_error && !channel_has_sink(fetch) &&
	    !channel_is(fetch, CHANNEL_FINISHED) && saved->delivered >= RP_STREAM_ORIGIN &&
	    saved->delivered < saved->peer_end.final &&
	    (!saved->layer.length || length <= saved->layer.length))
		buffer_lend(fetch, length, &saved->receive);
}

static void fetch_enter(struct channel *fetch)
{
	deadline_watch(fetch);
	fetch_lend(fetch);
}

static bool fetch_is_done(const struct channel *fetch)
{
	const struct saved_channel *saved = &fetch->saved;

	return saved->peer_end.read_error && saved->delivered == saved->peer_end.final;
}

/* The app may take a value that has arrived at any moment, unless it has cancelled the fetch. */
static uint32_t fetch_last_word(const struct channel *fetch)
{
	return fetch->saved.error == ECANCELED || !fetch_is_done(fetch) ? FETCH_DECLINED
									: ECONNRESET;
}

static bool fetch_serve(struct channel *fetch)
{
	struct saved_channel *saved = &fetch->saved;
	bool over = fetch_is_done(fetch) || channel_is(fetch, CHANNEL_FINISHED);

	fetch_lend(fetch);
	if (saved->peer_end.read_error)
		slot_publish_progress(fetch, RP_PROGRESS_READY);
	/* The supplier can write for as long as it has a token that it has not reported as filled.
	 */
	if (!over || fetch->in.granted != saved->delivered || fetch->progress & RP_PROGRESS_QUIET)
		return false;
	saved->receive = (struct saved_window){ 0 };
	kin_set_buffer(fetch, NULL);
	channel_save(fetch);
	slot_publish_progress(fetch, RP_PROGRESS_QUIET);
	return true;
}

const struct role fetch_role = {
	.name = "fetch",
	.asks = true,
	.answered_by = ROLE_SUPPLY,
	.start = fetch_read_terms,
	.enter = fetch_enter,
	.serve = fetch_serve,
	.is_done = fetch_is_done,
	.last_word = fetch_last_word,
	.take_note = fetch_take_note,
};
