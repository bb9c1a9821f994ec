/* What admins are told about a channel. */
#include "core/holdings.h"
#include "core/slot.h"
#include "core/window.h"

/* A writer that waits with less than this unread is flushing, and has room. */
#define LOCAL_STALL_BYTES (64 * KIB)

static uint64_t from_origin(uint64_t offset)
{
	return offset > RP_STREAM_ORIGIN ? offset - RP_STREAM_ORIGIN : 0;
}

/* Unread data alone is no stall: a ring may have room for megabytes more. */
static bool local_writer_waits(const struct local_offsets *offsets, unsigned int side)
{
	uint64_t head = offsets->head[side], tail = offsets->tail[side];

	return offsets->tail_wanted[side] > tail && head > tail && head - tail >= LOCAL_STALL_BYTES;
}

static void report_local(struct channel *channel, struct channel_report *report)
{
	unsigned int own = !channel_is(channel, CHANNEL_OPENER);
	struct local_offsets offsets;

	if (!holdings_inspect_local(channel, &offsets))
		return;
	report->committed = report->delivered = from_origin(offsets.head[own]);
	report->consumed = min_u64(from_origin(offsets.tail[own]), report->committed);
	report->received = from_origin(offsets.head[!own]);
	report->released = min_u64(from_origin(offsets.tail[!own]), report->received);
	report->source_bytes = channel->local_charge.amount;
	if (!channel_flowing(channel))
		return;
	report->stalled_on_peer = local_writer_waits(&offsets, own);
	report->stalled_here = local_writer_waits(&offsets, !own);
}

void channel_report(struct channel *channel, struct channel_report *report)
{
	const struct saved_channel *saved = &channel->saved;
	const struct outflow *out = &channel->out;

	*report = (struct channel_report){ 0 };
	if (channel_is_local(channel)) {
		report_local(channel, report);
		return;
	}
	if (slot_sample(channel))
		channel_warm(channel);
	report->committed = from_origin(out->head);
	report->delivered = from_origin(saved->acked);
	report->consumed = from_origin(saved->acked_consumed);
	report->received = from_origin(saved->delivered);
	report->released = from_origin(saved->consumed);
	report->source_bytes = window_held_bytes(&saved->source);
	report->receive_bytes = window_held_bytes(&saved->receive);
	/* A subscriber goes on reading, and holding others up, when its topic has been closed. */
	if (!channel_flowing(channel) && !(channel->role->tapped && channel->parent.to))
		return;
	report->stalled_on_peer = out->head > out->sent && !out->token_count;
	report->stalled_here =
		channel->in.waiting > channel->in.granted && saved->consumed < saved->delivered;
}
