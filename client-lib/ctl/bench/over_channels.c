/* A channel for each flow. The target answers the messages that ask for it, on the same channel. */
#include <errno.h>
#include <stdlib.h>

#include "ctl/bench/rank.h"

/* A tag holds these, the sender's rank, and the operation's index. An answer repeats it. */
#define TAG_WANTS_ANSWER (1U << 31)
#define TAG_NO_PAYLOAD (1U << 30)
#define TAG_RANK_SHIFT 16
_Static_assert(DEPTH_MAX <= 1 << TAG_RANK_SHIFT, "a tag holds any operation");

/* Any window holds this much, so it can take rp_send(), which is the quicker. */
#define WHOLE_BYTES 4096
#define TURN_MESSAGES 256
#define TURN_BYTES (256 << 10)

struct flow {
	struct watcher watcher;
	struct rp_channel *channel;
	struct peer *peer; /* of an accepted one, NULL until its first message */
	size_t sent_bytes; /* of a message that is under way */
	bool wants_room;
	struct rp_message answer;
};

struct channels {
	struct watcher watcher;
	struct rp_listener *listener;
	int flow_count;
	struct flow flows[]; /* those to the targets, in their order; then the accepted ones */
};

static int fail_flow(struct rank *rank, const struct flow *flow)
{
	return flow->peer ? rank_fail_with(rank, flow->peer) : rank_fail_to(rank, "receive");
}

static int watch(struct rank *rank, struct flow *flow, uint32_t events)
{
	flow->wants_room = events & RP_OUT;
	return rp_watch(flow->channel, events, flow) ? rank_fail_to(rank, "watch a channel") : 0;
}

/* If there is no room, it goes on to watch for @events. */
static int send_some(struct rank *rank, struct flow *flow, const struct rp_message *message,
		     uint32_t events)
{
	int err = message->length <= WHOLE_BYTES
			  ? rp_send(flow->channel, message->tag, message->data, message->length, 0)
			  : rp_send_part(flow->channel, message->tag, message->data,
					 message->length, &flow->sent_bytes, 0);

	if (err == -EAGAIN)
		return watch(rank, flow, events);
	flow->sent_bytes = 0;
	return err ? fail_flow(rank, flow) : 0;
}

static int channels_start(struct rank *rank, struct operation *operation)
{
	struct channels *channels = rank->carrier_state;
	struct flow *flow = &channels->flows[operation->peer->target];
	struct rp_message message = {
		.data = rank->payload,
		.length = operation->no_payload ? 0 : rank->round.size_bytes,
		.tag = (operation->covers ? TAG_WANTS_ANSWER : 0) |
		       (operation->no_payload ? TAG_NO_PAYLOAD : 0) |
		       (uint32_t)rank->number << TAG_RANK_SHIFT |
		       (uint32_t)(operation - rank->operations),
	};
	int err = send_some(rank, flow, &message, RP_IN | RP_OUT);

	rank->blocked = flow->wants_room;
	return err;
}

static int take_answer(struct rank *rank, struct flow *flow, const struct rp_message *message)
{
	int index = (int)(message->tag % DEPTH_MAX);
	struct operation *operation =
		index < rank->operation_count ? &rank->operations[index] : NULL;

	if (!operation || !operation->covers || operation->peer != flow->peer)
		return rank_fail(rank, "node %s answered a message that was not sent",
				 flow->peer->node);
	if (plan_echoes(&rank->plan) &&
	    rank_take(rank, flow->peer, operation->sequence, true, message->data, message->length))
		return -1;
	rank_finish(rank, operation);
	return 0;
}

static int opened_flow_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct flow *flow = (struct flow *)watcher;
	struct rp_message message;

	if (events & RP_OUT) {
		rank->blocked = false;
		if (watch(rank, flow, RP_IN))
			return -1;
	}
	for (int left = events & RP_IN ? TURN_MESSAGES : 0; left; left--) {
		int err = rp_recv(flow->channel, &message, 0);

		if (err)
			return err == -EAGAIN ? 0 : fail_flow(rank, flow);
		if (take_answer(rank, flow, &message))
			return -1;
		if (!rank->in_flight)
			break;
	}
	rp_release(flow->channel);
	return 0;
}

static int take_message(struct rank *rank, struct flow *flow, const struct rp_message *message)
{
	int sender = (int)((message->tag & ~(TAG_WANTS_ANSWER | TAG_NO_PAYLOAD)) >> TAG_RANK_SHIFT);

	if (sender >= rank->plan.ranks)
		return rank_fail(rank, "a message came from no worker of this run");
	flow->peer = &rank->peers[sender];
	if (!(message->tag & TAG_NO_PAYLOAD) && rank_take(rank, flow->peer, flow->peer->served++,
							  false, message->data, message->length))
		return -1;
	if (!(message->tag & TAG_WANTS_ANSWER))
		return 0;
	/* An echo is sent from the message itself, so nothing is received until it has gone. */
	flow->answer = *message;
	if (!plan_echoes(&rank->plan))
		flow->answer.length = 0;
	return send_some(rank, flow, &flow->answer, RP_OUT);
}

static int accepted_flow_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct flow *flow = (struct flow *)watcher;
	struct rp_message message;
	size_t bytes = 0;

	(void)events;
	if (flow->wants_room &&
	    (watch(rank, flow, RP_IN) || send_some(rank, flow, &flow->answer, RP_OUT)))
		return -1;
	for (int left = TURN_MESSAGES; left && bytes < TURN_BYTES && !flow->wants_room; left--) {
		int err = rp_recv(flow->channel, &message, 0);

		if (err)
			return err == -EAGAIN ? 0 : fail_flow(rank, flow);
		if (take_message(rank, flow, &message))
			return -1;
		bytes += message.length;
	}
	if (!flow->wants_room)
		rp_release(flow->channel);
	return 0;
}

static int listener_ready(struct rank *rank, struct watcher *watcher, uint32_t events)
{
	struct channels *channels = (struct channels *)watcher;
	struct flow *flow = &channels->flows[channels->flow_count];
	int err;

	(void)events;
	if (channels->flow_count == rank->target_count + rank->plan.ranks)
		return rank_fail(rank, "more channels came than this run has workers");
	err = rp_accept(channels->listener, 0, &flow->channel);
	if (err)
		return err == -EAGAIN ? 0 : rank_fail_to(rank, "accept a channel");
	channels->flow_count++;
	flow->watcher.ready = accepted_flow_ready;
	return watch(rank, flow, RP_IN);
}

static int channels_open(struct rank *rank)
{
	const struct rp_channel_options options = { sizeof(options), .flags = RP_OPEN_ASYNC };
	size_t most = (size_t)rank->target_count + rank->plan.ranks;
	struct channels *channels = calloc(1, sizeof(*channels) + most * sizeof(struct flow));

	if (!channels)
		return rank_fail(rank, "out of memory");
	rank->carrier_state = channels;
	channels->watcher.ready = listener_ready;
	if (rp_listen(rank->client, rank->port, NULL, &channels->listener) ||
	    rp_listener_watch(channels->listener, RP_IN, channels))
		return rank_fail_to(rank, "listen");
	for (int i = 0; i < rank->target_count; i++) {
		struct flow *flow = &channels->flows[channels->flow_count++];

		*flow = (struct flow){ .watcher = { opened_flow_ready }, .peer = rank->targets[i] };
		if (rp_open(rank->client, flow->peer->address, &options, SILENCE_TIMEOUT_MS,
			    &flow->channel))
			return fail_flow(rank, flow);
		if (watch(rank, flow, RP_IN))
			return -1;
	}
	return 0;
}

static void channels_close(struct rank *rank)
{
	struct channels *channels = rank->carrier_state;

	for (int i = 0; i < channels->flow_count; i++) {
		/* What a failed run has left in them need not be delivered. */
		if (channels->flows[i].channel)
			rp_abort(channels->flows[i].channel);
		rp_close(channels->flows[i].channel);
	}
	rp_unlisten(channels->listener);
	free(channels);
}

const struct carrier carrier_channels = {
	.cumulative = true,
	.open = channels_open,
	.start = channels_start,
	.close = channels_close,
};
