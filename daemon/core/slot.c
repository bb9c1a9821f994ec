#include "core/slot.h"

#include <errno.h>
#include <inttypes.h>

#include "core/elastic.h"
#include "core/inflow.h"
#include "core/outflow.h"
#include "core/window.h"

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

/* Whether the app writes, or reads, a ring that the daemon manages. */
static bool app_sends(const struct channel *channel)
{
	return channel->saved.source.home;
}

static bool app_receives(const struct channel *channel)
{
	return channel->saved.receive.home;
}

void slot_attach(struct channel *channel)
{
	struct client *client = channel->client;

	channel->slot = &client->control->slots[channel->saved.slot];
	table_insert(&channel->core->slots, &channel->by_slot, client->saved.id,
		     channel->saved.slot);
}

void slot_bind(struct channel *channel, uint32_t index)
{
	channel->saved.slot = index;
	channel_save(channel);
	slot_attach(channel);
	slot_publish(channel);
	channel_warm(channel);
}

void slot_free(struct rp_slot *slot)
{
	uint32_t bound = RP_SLOT_BOUND;

	atomic_compare_exchange_strong(&slot->state, &bound, RP_SLOT_FREE);
}

void slot_unbind(struct channel *channel)
{
	/* A successor that finds an end which has let go, and still names a slot, does this again.
	 */
	channel_save(channel);
	slot_free(channel->slot);
	table_remove(&channel->core->slots, &channel->by_slot);
	channel->saved.slot = NO_SLOT;
	channel_save(channel);
	channel->slot = NULL;
	channel->armed = false;
	channel->out.want_room = 0;
}

static void notify(struct channel *channel, _Atomic uint32_t *bell)
{
	client_notify(channel->client, channel->saved.slot, bell);
}

void slot_publish_sending(struct channel *channel)
{
	struct rp_slot *slot = channel->slot;

	if (!slot)
		return;
	if (app_sends(channel)) {
		show(&slot->out.tail, channel->saved.acked);
		show(&slot->consumed, channel->saved.acked_consumed);
		show(&slot->limit, outflow_limit(channel));
	}
	show(&slot->ceiling, outflow_ceiling(channel));
	notify(channel, &slot->out.tail_bell);
}

void slot_publish_receiving(struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;
	struct rp_slot *slot = channel->slot;

	if (!slot)
		return;
	if (!channel_is_local(channel))
		show(&slot->in.head, saved->delivered);
	if (saved->peer_end.read_error && saved->delivered == saved->peer_end.final)
		show_once(&slot->recv_error, saved->peer_end.read_error);
	/* A subscriber goes on reading when its topic takes no new ones. */
	if (!channel->role->tapped || saved->error != ESHUTDOWN ||
	    !channel_is(channel, CHANNEL_OPEN))
		show_once(&slot->recv_error, saved->error);
	notify(channel, &slot->in.head_bell);
}

static uint32_t send_error(const struct channel *channel)
{
	const struct saved_channel *saved = &channel->saved;

	return saved->peer_end.write_error ? saved->peer_end.write_error : saved->error;
}

void slot_publish_status(struct channel *channel)
{
	struct rp_slot *slot = channel->slot;
	struct core *core = channel->core;

	if (!slot)
		return;
	show(&slot->answer, channel->saved.layer.answer);
	atomic_store(&slot->status, channel->saved.layer.status);
	if (channel_is(channel, CHANNEL_OPEN)) {
		show(&slot->peer_max_message, channel->saved.peer_max_message_bytes);
		show(&slot->peer_window, channel->saved.peer_window_bytes);
		atomic_store(&slot->formats, RP_FORMATS_FIRST_RELEASE);
		atomic_store(&slot->open, 1);
	}
	/* A flush that sees the error must also see how far the data came. */
	slot_publish_sending(channel);
	if (send_error(channel)) {
		show_once(&slot->send_error, send_error(channel));
		notify(channel, &slot->out.tail_bell);
	}
	slot_publish_receiving(channel);
	if (channel->local && (send_error(channel) || channel->saved.peer_end.read_error ||
			       channel->saved.peer_window_bytes))
		core->ops->local_wake(core->context, channel->local->file);
	if (channel_is_local(channel))
		client_mark(channel->client, channel->saved.slot);
}

void slot_publish(struct channel *channel)
{
	struct rp_slot *slot = channel->slot;

	if (app_sends(channel))
		rp_window_publish(&slot->out.window, &channel->saved.source.live);
	if (app_receives(channel))
		rp_window_publish(&slot->in.window, &channel->saved.receive.live);
	slot_publish_status(channel);
	atomic_store(&slot->state, RP_SLOT_BOUND);
}

void slot_publish_progress(struct channel *channel, uint32_t bits)
{
	if (!(bits & ~channel->progress))
		return;
	channel->progress |= bits;
	if (!channel->slot)
		return;
	atomic_fetch_or(&channel->slot->progress, bits);
	notify(channel, &channel->slot->in.head_bell);
}

static bool violation(struct channel *channel)
{
	const struct credentials *who = &channel->client->saved.credentials;

	channel->core->counters.violations++;
	log_warning(channel->core->log, "client-violation",
		    "process %u of uid %u wrote impossible offsets into channel %" PRIu64
		    ", which is reset; look for a stray write in that program",
		    who->pid, who->uid, channel->saved.id);
	channel_finish(channel, EPROTO);
	return true;
}

static bool within(uint64_t offset, uint64_t least, uint64_t most)
{
	return offset % RP_STREAM_ALIGN == 0 && offset >= least && offset <= most;
}

static bool sample_offsets(struct channel *channel)
{
	struct saved_channel *saved = &channel->saved;
	struct outflow *out = &channel->out;
	uint64_t tail = app_receives(channel) ? peek(&channel->slot->in.tail) : saved->consumed;
	uint64_t head = out->head;
	bool head_sound = true, tail_sound = within(tail, saved->consumed, saved->delivered);

	if (app_sends(channel) && !saved->own_end.read_error) {
		head = peek(&channel->slot->out.head) & ~RP_HEAD_WRITING;
		head_sound = head == out->head ||
			     within(head, out->head, min_u64(outflow_limit(channel), HEAD_MAX));
	}
	if (!head_sound || !tail_sound)
		return !channel_is(channel, CHANNEL_FINISHED) && violation(channel);
	if (head == out->head && tail == saved->consumed)
		return false;
	out->head = head;
	saved->consumed = tail;
	channel->moved_ns = channel->core->now_ns;
	return true;
}

static bool sample_wants(struct channel *channel)
{
	struct outflow *out = &channel->out;
	uint64_t room = min_u64(peek(&channel->slot->want_room), RP_PANE_BYTES);
	uint64_t delivered = min_u64(peek(&channel->slot->want_delivered), out->head);
	uint64_t consumed = min_u64(peek(&channel->slot->want_consumed), out->head);
	bool changed = room != out->want_room || delivered > out->want_delivered ||
		       consumed > out->want_consumed;

	out->want_room = room;
	out->want_delivered = max_u64(out->want_delivered, delivered);
	out->want_consumed = max_u64(out->want_consumed, consumed);
	return changed;
}

static bool obey_flags(struct channel *channel, uint32_t flags)
{
	struct ending *end = &channel->saved.own_end;
	bool changed = false;

	if (flags & RP_APP_ABORTED && !channel_is(channel, CHANNEL_FINISHED)) {
		channel_finish(channel, ECANCELED);
		changed = true;
	}
	/* A stream that has been cut short must not end cleanly at the other app. */
	if (flags & RP_APP_CLOSED) {
		channel_abandon(channel, !channel->saved.error);
		return true;
	}
	if (flags & RP_APP_SHUTDOWN && !end->read_error && !channel->saved.error) {
		end->final = channel->out.head;
		end->read_error = ESHUTDOWN;
		channel_save(channel);
		channel_tell(channel, TELL_END);
		changed = true;
	}
	return changed;
}

bool slot_sample(struct channel *channel)
{
	bool changed = false;
	uint32_t flags;

	if (!channel->slot)
		return false;
	/* The flags come first: they make the offsets that follow them final. */
	flags = atomic_load_explicit(&channel->slot->app_flags, memory_order_acquire);
	if (!channel_is_local(channel)) {
		changed = sample_offsets(channel);
		changed |= app_sends(channel) && sample_wants(channel);
	} else if (atomic_load(&channel->slot->grown)) {
		elastic_watch(channel);
	}
	if (flags)
		changed |= obey_flags(channel, flags);
	return changed;
}

void slot_doorbell(struct channel *channel)
{
	struct channel *other;

	channel_warm(channel);
	if (!channel_is_local(channel))
		return;
	/* On the link to itself, a node hears each end under the name that the other one sends. */
	other = channel_on_wire(channel->link, channel_wire_name(channel));
	if (other && other->slot)
		client_mark(other->client, other->saved.slot);
}

void slot_orphan(struct channel *channel)
{
	slot_sample(channel);
	if (!channel->slot)
		return;
	show_once(&channel->slot->send_error, ENOTCONN);
	show_once(&channel->slot->recv_error, ENOTCONN);
	notify(channel, &channel->slot->out.tail_bell);
	notify(channel, &channel->slot->in.head_bell);
	channel_abandon(channel, false);
}

bool slot_arm(struct channel *channel)
{
	struct rp_slot *slot = channel->slot;

	if (!slot || (!app_sends(channel) && !app_receives(channel)))
		return false;
	show(&slot->in.tail_wanted, inflow_tail_of_interest(channel));
	atomic_store_explicit(&slot->in.tail_bell, RP_BELL_MARK, memory_order_release);
	atomic_store_explicit(&slot->out.head_bell, RP_BELL_MARK, memory_order_release);
	channel->armed = true;
	return true;
}

void slot_disarm(struct channel *channel)
{
	if (!channel->armed)
		return;
	channel->armed = false;
	atomic_store_explicit(&channel->slot->in.tail_bell, 0, memory_order_relaxed);
	atomic_store_explicit(&channel->slot->out.head_bell, 0, memory_order_relaxed);
}

bool slot_halt_sender(struct channel *channel)
{
	struct rp_slot *slot = channel->slot;

	if (!slot || channel->saved.own_end.read_error)
		return true;
	if (peek(&slot->out.head) != channel->out.head)
		return false;
	show(&slot->limit, channel->out.head);
	rp_window_publish(&slot->out.window, &channel->saved.source.live);
	/* Now either the app has seen the new epoch, or we see that it has begun to write. */
	channel->core->ops->barrier(channel->core->context);
	return peek(&slot->out.head) == channel->out.head;
}

void slot_drop_want(struct channel *channel)
{
	uint64_t room = channel->out.want_room;

	if (room && channel->slot)
		atomic_compare_exchange_strong(&channel->slot->want_room, &room, 0);
	channel->out.want_room = 0;
}
