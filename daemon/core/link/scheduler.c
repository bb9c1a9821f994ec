#include "core/link/scheduler.h"

#include <stdlib.h>

#define QUANTUM_BYTES (32 * KIB)
/* What one stream may send while others of its tenant wait. */
#define SLICE_BYTES (64 * KIB)
/* Under the cap, less room than this is not worth a write. */
#define SLIVER_BYTES (8 * KIB)
/* The last sixteenth of the cap is for batches up to this size, which thus await no receipt. */
#define SMALL_BATCH_BYTES (2 * KIB)
/* A rate cap lets through at once what it allows in a fiftieth of a second. */
#define BURSTS_PER_S 50
/* A tenant that has fallen behind makes up at most this many windows, in turns this much longer. */
#define ARREARS_WINDOWS 4
#define CATCH_UP_QUANTA 4
/* So that a byte moves the clock at any weight. */
#define TICKS_PER_BYTE 1024

static uint64_t weight_of(const struct share *share)
{
	return max_u64(share->tenant->limits.weight, 1);
}

static uint64_t ticks_for(const struct share *share, uint64_t bytes)
{
	return bytes * TICKS_PER_BYTE / weight_of(share);
}

static uint64_t arrears_ticks(const struct link *link, const struct share *share)
{
	return link->share_ticks - share->ticks;
}

/*
 * One channel's ring runs dry whenever its app waits for a processor, and a hundred do not. So what
 * a tenant missed is owed to it, though never more than it has sent itself.
 */
static void limit_arrears(const struct link *link, struct share *share)
{
	uint64_t most = ARREARS_WINDOWS * link->core->settings.max_window_bytes;

	most = ticks_for(share, min_u64(most, share->sent_bytes));
	share->ticks = link->share_ticks - min_u64(arrears_ticks(link, share), most);
}

void scheduled_stream_init(struct scheduled_stream *stream, struct sender *sender)
{
	*stream = (struct scheduled_stream){ .sender = sender };
	list_init(&stream->node);
}

bool scheduler_join(struct scheduled_stream *stream, struct link *link, struct tenant *tenant)
{
	struct table *shares = &link->core->shares;
	struct table_entry *entry = table_find(shares, link->saved.id, tenant->uid);
	struct share *share = entry ? container_of(entry, struct share, by_tenant) : NULL;

	if (!share) {
		share = calloc(1, sizeof(*share));
		if (!share)
			return false;
		share->link = link;
		share->tenant = tenant_ref(tenant);
		share->deficit_bytes = QUANTUM_BYTES;
		list_init(&share->node);
		list_init(&share->streams);
		table_insert(shares, &share->by_tenant, link->saved.id, tenant->uid);
	}
	share->references++;
	stream->share = share;
	return true;
}

void scheduler_leave(struct scheduled_stream *stream)
{
	struct share *share = stream->share;

	scheduler_dequeue(stream);
	stream->share = NULL;
	if (!share || --share->references)
		return;
	table_remove(&share->link->core->shares, &share->by_tenant);
	timer_stop(&share->capped);
	tenant_put(share->tenant);
	free(share);
}

/*
 * A tenant keeps its deficit while it has nothing to send, and comes back at the front while that
 * lasts. Light traffic thus passes bulk.
 */
static void list_share(struct share *share)
{
	if (!list_linked(&share->node)) {
		limit_arrears(share->link, share);
		list_prepend(&share->link->shares, &share->node);
	}
	link_kick(share->link);
}

static void on_cap_lifted(struct timer *timer)
{
	struct share *share = container_of(timer, struct share, capped);

	if (!list_empty(&share->streams))
		list_share(share);
}

void scheduler_enqueue(struct scheduled_stream *stream)
{
	struct share *share = stream->share;

	if (list_linked(&stream->node))
		return;
	if (sender_sendable(stream->sender) <= SMALL_BATCH_BYTES)
		list_prepend(&share->streams, &stream->node);
	else
		list_append(&share->streams, &stream->node);
	if (!timer_is_running(&share->capped))
		list_share(share);
}

void scheduler_dequeue(struct scheduled_stream *stream)
{
	if (!list_linked(&stream->node))
		return;
	list_remove(&stream->node);
	if (list_empty(&stream->share->streams))
		list_remove(&stream->share->node);
}

/* How much the tenant's rate cap allows now; with nothing, sets how long to wait. */
static uint64_t rate_room(struct tenant *tenant, uint64_t *wait_ns)
{
	uint64_t rate = tenant->limits.rate_bytes_per_s, now_ns = tenant->core->now_ns;
	double burst = (double)max_u64(rate / BURSTS_PER_S, RP_STREAM_ALIGN);

	if (!rate)
		return UINT64_MAX;
	tenant->rate_credit_bytes +=
		(double)rate * (double)(now_ns - tenant->rate_refill_ns) / NS_PER_S;
	tenant->rate_refill_ns = now_ns;
	if (tenant->rate_credit_bytes > burst)
		tenant->rate_credit_bytes = burst;
	if (tenant->rate_credit_bytes >= burst / 4)
		return max_u64((uint64_t)tenant->rate_credit_bytes, RP_STREAM_ALIGN);
	*wait_ns = (uint64_t)((burst / 2 - tenant->rate_credit_bytes) / (double)rate * NS_PER_S);
	return 0;
}

/* How much of @wanted the link's cap allows now. */
static uint64_t link_room(const struct link *link, uint64_t wanted)
{
	uint64_t cap = link->core->settings.inflight_bytes;
	uint64_t flying = link->path_sent_bytes - link->path_acked_bytes;

	if (wanted <= SMALL_BATCH_BYTES && flying + wanted <= cap)
		return wanted;
	cap -= cap / 16;
	if (flying + min_u64(wanted, min_u64(SLIVER_BYTES, cap / 2)) > cap)
		return 0;
	return min_u64(wanted, cap - flying);
}

static void account(struct link *link, struct share *share, uint64_t bytes)
{
	uint64_t ticks = ticks_for(share, bytes);

	link->share_ticks += ticks - min_u64(ticks, arrears_ticks(link, share));
	share->ticks += ticks;
	share->sent_bytes += bytes;
	if (!list_is_alone(&share->node))
		share->deficit_bytes -= (int64_t)bytes;
	if (share->tenant->limits.rate_bytes_per_s)
		share->tenant->rate_credit_bytes -= (double)bytes;
	link->path_sent_bytes += bytes;
	link->counters.sent_bytes += bytes;
}

static uint64_t turn_bytes(const struct link *link, const struct share *share)
{
	uint64_t quantum = QUANTUM_BYTES * weight_of(share), longer = CATCH_UP_QUANTA * quantum;

	return arrears_ticks(link, share) > ticks_for(share, longer) ? longer : quantum;
}

/* What is left of @budget once others have had their due. */
static uint64_t fair_part(const struct scheduled_stream *stream, uint64_t budget)
{
	const struct share *share = stream->share;

	if (!list_is_alone(&share->node))
		budget = min_u64(budget, max_u64((uint64_t)share->deficit_bytes, SLIVER_BYTES));
	return list_is_alone(&stream->node) ? budget : min_u64(budget, SLICE_BYTES);
}

struct scheduled_stream *scheduler_next(struct link *link, uint64_t most, uint64_t *budget)
{
	while (!list_empty(&link->shares)) {
		struct share *share = list_first(&link->shares, struct share, node);
		struct scheduled_stream *stream =
			list_first(&share->streams, struct scheduled_stream, node);
		uint64_t sendable = sender_sendable(stream->sender), wait_ns = 0, bytes;

		if (share->deficit_bytes <= 0) {
			share->deficit_bytes += (int64_t)turn_bytes(link, share);
			list_append(&link->shares, &share->node);
			continue;
		}
		bytes = link_room(link, sendable);
		if (sendable && !bytes)
			return NULL;
		bytes = min_u64(min_u64(fair_part(stream, bytes), most),
				rate_room(share->tenant, &wait_ns));
		if (wait_ns) {
			timer_start(&share->capped, &share->tenant->timers,
				    link->core->now_ns + wait_ns, on_cap_lifted);
			list_remove(&share->node);
			continue;
		}
		if (sendable && !stream_is_parked(&stream->sender->stream)) {
			*budget = bytes & ~(uint64_t)(RP_STREAM_ALIGN - 1);
			return *budget ? stream : NULL;
		}
		scheduler_dequeue(stream);
	}
	return NULL;
}

bool scheduler_end_turn(struct scheduled_stream *stream, uint64_t sent_bytes)
{
	struct share *share = stream->share;

	account(share->link, share, sent_bytes);
	if (!sender_sendable(stream->sender) || stream_is_parked(&stream->sender->stream)) {
		scheduler_dequeue(stream);
		return true;
	}
	if (sent_bytes)
		list_append(&share->streams, &stream->node);
	return sent_bytes;
}
