#include "core/share.h"

#include <stdlib.h>

#include "core/outflow.h"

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

bool share_join(struct channel *channel)
{
	struct tenant *tenant = channel->client->tenant;
	struct core *core = channel->core;
	struct table_entry *entry = table_find(&core->shares, channel->saved.link_id, tenant->uid);
	struct share *share = entry ? container_of(entry, struct share, by_tenant) : NULL;

	if (!share) {
		share = calloc(1, sizeof(*share));
		if (!share)
			return false;
		share->tenant = tenant_ref(tenant);
		share->deficit_bytes = QUANTUM_BYTES;
		list_init(&share->node);
		list_init(&share->turns);
		table_insert(&core->shares, &share->by_tenant, channel->saved.link_id, tenant->uid);
	}
	share->references++;
	channel->out.share = share;
	return true;
}

void share_leave(struct channel *channel)
{
	struct share *share = channel->out.share;

	share_dequeue(channel);
	channel->out.share = NULL;
	if (!share || --share->references)
		return;
	table_remove(&channel->core->shares, &share->by_tenant);
	tenant_put(share->tenant);
	free(share);
}

/*
 * A tenant keeps its deficit while it has nothing to send, and comes back at the front while that
 * lasts. Light traffic thus passes bulk.
 */
void share_enqueue(struct channel *channel)
{
	struct share *share = channel->out.share;

	if (list_linked(&channel->out.turn_node))
		return;
	if (outflow_sendable(channel) <= SMALL_BATCH_BYTES)
		list_prepend(&share->turns, &channel->out.turn_node);
	else
		list_append(&share->turns, &channel->out.turn_node);
	if (!list_linked(&share->node)) {
		limit_arrears(channel->link, share);
		list_prepend(&channel->link->shares, &share->node);
	}
	link_kick(channel->link);
}

void share_dequeue(struct channel *channel)
{
	struct share *share = channel->out.share;

	if (!list_linked(&channel->out.turn_node))
		return;
	list_remove(&channel->out.turn_node);
	if (list_empty(&share->turns))
		list_remove(&share->node);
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

static bool is_alone(const struct list *node)
{
	return node->next == node->previous;
}

static void account(struct link *link, struct share *share, uint64_t bytes)
{
	uint64_t ticks = ticks_for(share, bytes);

	link->share_ticks += ticks - min_u64(ticks, arrears_ticks(link, share));
	share->ticks += ticks;
	share->sent_bytes += bytes;
	if (!is_alone(&share->node))
		share->deficit_bytes -= (int64_t)bytes;
	if (share->tenant->limits.rate_bytes_per_s)
		share->tenant->rate_credit_bytes -= (double)bytes;
	share->tenant->sent_bytes += bytes;
	link->path_sent_bytes += bytes;
	link->counters.sent_bytes += bytes;
}

/* Gives the share's first stream a turn. Returns false if the link can take no more. */
static bool serve(struct link *link, struct share *share, struct batch *batch)
{
	struct channel *channel = list_first(&share->turns, struct channel, out.turn_node);
	uint64_t budget = link_room(link, outflow_sendable(channel)), wait_ns = 0, sent = 0;

	if (!budget && outflow_sendable(channel))
		return false;
	if (!is_alone(&share->node))
		budget = min_u64(budget, max_u64((uint64_t)share->deficit_bytes, SLIVER_BYTES));
	if (!is_alone(&channel->out.turn_node))
		budget = min_u64(budget, SLICE_BYTES);
	budget = min_u64(min_u64(budget, batch->bytes_left), rate_room(share->tenant, &wait_ns));
	budget &= ~(uint64_t)(RP_STREAM_ALIGN - 1);

	if (wait_ns)
		channel_park(channel, wait_ns);
	else if (budget)
		sent = outflow_send(channel, batch, budget);
	account(link, share, sent);
	batch->bytes_left -= sent;

	if (!outflow_sendable(channel) || list_linked(&channel->parked_node)) {
		share_dequeue(channel);
		return true;
	}
	if (sent)
		list_append(&share->turns, &channel->out.turn_node);
	return sent;
}

static uint64_t turn_bytes(const struct link *link, const struct share *share)
{
	uint64_t quantum = QUANTUM_BYTES * weight_of(share), longer = CATCH_UP_QUANTA * quantum;

	return arrears_ticks(link, share) > ticks_for(share, longer) ? longer : quantum;
}

void share_fill(struct link *link, struct batch *batch)
{
	while (!list_empty(&link->shares)) {
		struct share *share = list_first(&link->shares, struct share, node);

		if (share->deficit_bytes <= 0) {
			share->deficit_bytes += (int64_t)turn_bytes(link, share);
			list_append(&link->shares, &share->node);
		} else if (!serve(link, share, batch)) {
			return;
		}
	}
}
