#include "core/channel/slot.h"

#include <errno.h>
#include <inttypes.h>

/*
 * A publisher can move its head by a whole ring in each turn without writing a byte. A successor
 * takes an offset beyond STREAM_OFFSET_MAX for damage, and rings start some way ahead of the head.
 */
#define HEAD_MAX (STREAM_OFFSET_MAX / 2)

static uint64_t peek(_Atomic uint64_t *word)
{
	return atomic_load_explicit(word, memory_order_acquire);
}

static void show(_Atomic uint64_t *word, uint64_t value)
{
	atomic_store_explicit(word, value, memory_order_release);
}

static void show_once(_Atomic uint32_t *word, uint32_t error)
{
	uint32_t none = 0;

	if (error)
		atomic_compare_exchange_strong(word, &none, error);
}

static void notify(struct handle *handle, _Atomic uint32_t *bell)
{
	client_notify(handle->client, handle->saved.slot, bell);
}

void slot_attach(struct handle *handle)
{
	struct client *client = handle->client;

	handle->slot = &client->control->slots[handle->saved.slot];
	table_insert(&handle->core->handles_by_slot, &handle->by_slot, client->saved.id,
		     handle->saved.slot);
}

void slot_show_all(struct handle *handle)
{
	struct rp_slot *slot = handle->slot;

	if (handle->app_writes)
		rp_window_publish(&slot->out.window, &handle->app_writes->stream.window.live);
	if (handle->app_reads)
		rp_window_publish(&slot->in.window, &handle->app_reads->stream.window.live);
	handle->type->ops->show(handle);
	atomic_store_explicit(&slot->state, RP_SLOT_BOUND, memory_order_release);
}

void slot_bind(struct handle *handle, uint32_t index)
{
	handle->saved.slot = index;
	handle_save(handle);
	slot_attach(handle);
	slot_show_all(handle);
	handle_wake(handle);
}

void slot_free(struct rp_slot *slot)
{
	uint32_t bound = RP_SLOT_BOUND;

	atomic_compare_exchange_strong(&slot->state, &bound, RP_SLOT_FREE);
}

void slot_unbind(struct handle *handle)
{
	slot_free(&handle->client->control->slots[handle->saved.slot]);
	handle->saved.slot = NO_SLOT;
	handle_save(handle);
}

static void close_handle(struct handle *handle, bool app_died)
{
	table_remove(&handle->core->handles_by_slot, &handle->by_slot);
	handle->slot = NULL;
	handle->armed = false;
	if (handle->app_writes)
		handle->app_writes->want_room = 0;
	handle->saved.closed = 1;
	charge_expect_refund(&handle->charge);
	if (handle->type->ops->close)
		handle->type->ops->close(handle, app_died);
	/* A successor that finds a closed handle which still names a slot unbinds it again. */
	handle_save(handle);
	slot_unbind(handle);
	handle_wake(handle);
}

static void show_room(struct handle *handle)
{
	const struct sender *sender = handle->app_writes;
	struct rp_slot *slot = handle->slot;

	if (!sender) {
		show(&slot->ceiling, handle->core->settings.max_window_bytes);
		return;
	}
	show(&slot->out.tail, sender->stream.tail);
	show(&slot->consumed, sender->consumed);
	show(&slot->limit, stream_limit(&sender->stream));
	show(&slot->ceiling, sender_ceiling(sender));
}

void slot_show(struct handle *handle, const struct slot_status *status)
{
	struct rp_slot *slot = handle->slot;

	if (!slot)
		return;
	show(&slot->answer, status->answer);
	atomic_store_explicit(&slot->status, status->status, memory_order_release);
	if (status->open) {
		show(&slot->peer_max_message, status->peer_max_message_bytes);
		show(&slot->peer_window, status->peer_window_bytes);
		atomic_store_explicit(&slot->formats, status->formats, memory_order_release);
		atomic_store_explicit(&slot->open, 1, memory_order_release);
	}
	/* An app that sees an error must also see how far the data came. */
	show_room(handle);
	show_once(&slot->send_error, status->send_error);
	if (status->received)
		show(&slot->in.head, status->received);
	show_once(&slot->recv_error, status->recv_error);
	notify(handle, &slot->out.tail_bell);
	notify(handle, &slot->in.head_bell);
}

struct slot_status slot_status_without_peer(const struct handle *handle, uint32_t error)
{
	return (struct slot_status){ .open = true,
				     .formats = handle->saved.formats,
				     .send_error = error,
				     .recv_error = error };
}

void slot_show_received(struct handle *handle, uint64_t head)
{
	if (!handle->slot)
		return;
	show(&handle->slot->in.head, head);
	/* An app that reads no ring waits for the last byte. */
	if (handle->app_reads)
		notify(handle, &handle->slot->in.head_bell);
}

void slot_show_progress(struct handle *handle, uint32_t bits)
{
	if (!(bits & ~handle->progress))
		return;
	handle->progress |= bits;
	if (!handle->slot)
		return;
	atomic_fetch_or(&handle->slot->progress, bits);
	notify(handle, &handle->slot->in.head_bell);
}

static bool violation(struct handle *handle)
{
	const struct credentials *who = &handle->client->saved.credentials;

	if (!handle_stop(handle, EPROTO))
		return false;
	handle->core->counters.violations++;
	log_warning(handle->core->log, "client-violation",
		    "%s of uid %u wrote impossible offsets into channel %" PRIu64
		    ", which is reset; look for a stray write in that program",
		    process_name(who).text, who->uid, handle->saved.id);
	return true;
}

static bool within(uint64_t offset, uint64_t least, uint64_t most)
{
	return offset % RP_STREAM_ALIGN == 0 && offset >= least && offset <= most;
}

static bool sample_tail(struct handle *handle, struct stream *stream)
{
	uint64_t tail = peek(&handle->slot->in.tail);

	if (tail == stream->tail)
		return false;
	if (!within(tail, stream->tail, stream->head))
		return violation(handle);
	stream->tail = tail;
	stream_note_movement(stream);
	return true;
}

static bool sample_head(struct handle *handle, struct stream *stream)
{
	uint64_t head = peek(&handle->slot->out.head) & ~RP_HEAD_WRITING;

	if (head == stream->head)
		return false;
	if (!within(head, stream->head, min_u64(stream_limit(stream), HEAD_MAX)))
		return violation(handle);
	stream->head = head;
	stream_note_movement(stream);
	return true;
}

static bool sample_wants(struct rp_slot *slot, struct sender *sender)
{
	uint64_t room = peek(&slot->want_room), delivered = peek(&slot->want_delivered);
	uint64_t consumed = peek(&slot->want_consumed);

	if (!(room | delivered | consumed | sender->want_room))
		return false;
	room = min_u64(room, RP_CHUNK_MAX_BYTES);
	delivered = min_u64(delivered, sender->stream.head);
	consumed = min_u64(consumed, sender->stream.head);
	if (room == sender->want_room && delivered <= sender->want_delivered &&
	    consumed <= sender->want_consumed)
		return false;
	sender->want_room = room;
	sender->want_delivered = max_u64(sender->want_delivered, delivered);
	sender->want_consumed = max_u64(sender->want_consumed, consumed);
	return true;
}

OUT_OF_LINE static bool obey_flags(struct handle *handle, uint32_t flags)
{
	const struct handle_ops *ops = handle->type->ops;
	bool changed = flags & RP_APP_ABORTED && ops->stop(handle, ECANCELED);

	if (flags & RP_APP_CLOSED) {
		close_handle(handle, false);
		return true;
	}
	return (flags & RP_APP_SHUTDOWN && ops->shutdown && ops->shutdown(handle)) || changed;
}

bool slot_sample(struct handle *handle)
{
	struct sender *sender = handle->app_writes;
	bool changed = false;
	uint32_t flags;

	if (!handle->slot)
		return false;
	/* The flags come first: they make the offsets that follow them final. */
	flags = atomic_load_explicit(&handle->slot->app_flags, memory_order_acquire);
	if (handle->app_reads)
		changed = sample_tail(handle, &handle->app_reads->stream);
	if (sender) {
		changed |= !sender->ended && sample_head(handle, &sender->stream);
		changed |= sample_wants(handle->slot, sender);
	}
	if (flags)
		changed |= obey_flags(handle, flags);
	return changed;
}

void slot_refresh(struct handle *handle)
{
	if (slot_sample(handle))
		handle_wake(handle);
}

void slot_orphan(struct handle *handle)
{
	slot_sample(handle);
	if (!handle->slot)
		return;
	show_once(&handle->slot->send_error, ENOTCONN);
	show_once(&handle->slot->recv_error, ENOTCONN);
	notify(handle, &handle->slot->out.tail_bell);
	notify(handle, &handle->slot->in.head_bell);
	close_handle(handle, true);
}

bool slot_arm(struct handle *handle)
{
	struct rp_slot *slot = handle->slot;

	if (!slot_has_bells(handle))
		return false;
	if (handle->app_reads)
		show(&slot->in.tail_wanted, receiver_tail_of_interest(handle->app_reads));
	atomic_store_explicit(&slot->in.tail_bell, RP_BELL_MARK, memory_order_release);
	atomic_store_explicit(&slot->out.head_bell, RP_BELL_MARK, memory_order_release);
	handle->armed = true;
	return true;
}

static void on_save(void *owner)
{
	handle_save(owner);
}

static void on_wake(void *owner)
{
	handle_wake(owner);
}

static void on_refresh(void *owner)
{
	slot_refresh(owner);
}

static void on_rings_changed(void *owner, const struct stream *stream)
{
	struct rp_slot *slot = ((struct handle *)owner)->slot;

	if (slot)
		rp_window_publish(stream->use == REGION_SOURCE ? &slot->out.window
							       : &slot->in.window,
				  &stream->window.live);
}

static void on_room_changed(void *owner)
{
	struct handle *handle = owner;

	if (!handle->slot)
		return;
	show_room(handle);
	notify(handle, &handle->slot->out.tail_bell);
}

static bool stop_writer_at_head(struct handle *handle, const struct stream *stream)
{
	struct rp_slot *slot = handle->slot;

	if (peek(&slot->out.head) != stream->head)
		return false;
	show(&slot->limit, stream->head);
	rp_window_publish(&slot->out.window, &stream->window.live);
	/* Now either the app has seen the new epoch, or we see that it has begun to write. */
	handle->core->ops->barrier(handle->core->context);
	return peek(&slot->out.head) == stream->head;
}

static bool on_halt_writer(void *owner)
{
	struct handle *handle = owner;
	const struct sender *sender = handle->app_writes;
	uint64_t room;

	if (!handle->slot)
		return true;
	if (!sender->ended && !stop_writer_at_head(handle, &sender->stream))
		return false;
	/* Forgets a request for room that the app has not followed up; it will ask again. */
	room = sender->want_room;
	if (room)
		atomic_compare_exchange_strong(&handle->slot->want_room, &room, 0);
	return true;
}

const struct stream_events slot_stream_events = {
	.save = on_save,
	.wake = on_wake,
	.refresh = on_refresh,
	.rings_changed = on_rings_changed,
	.room_changed = on_room_changed,
	.halt_writer = on_halt_writer,
};
