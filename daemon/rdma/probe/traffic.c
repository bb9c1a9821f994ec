#include "rdma/probe/traffic.h"

#include <endian.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <time.h>

/* No window on the pattern starts like this. */
static const char magic[8] = "RPFABRIC";
#define MESSAGE_BYTES (sizeof(magic) + sizeof(struct message))

#define TURNS_PER_CLOCK 32U
/* Longer than a round trip on hardware. A device in software may need this very core. */
#define SPIN_NS (20 * NS_PER_US)
#define CONNECTION_CHECK_NS (10 * NS_PER_MS)
#define SLEEP_MAX_NS (5 * NS_PER_MS)

/* Above the count of send requests in a wr_id. */
#define ID_RECEIVE (UINT64_C(1) << 32)
#define ID_DATAGRAM (UINT64_C(1) << 33)

uint64_t traffic_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static int post_receives(struct probe_endpoint *endpoint, struct queue_pair *pair, uint64_t id,
			 void *buffer, uint32_t bytes)
{
	struct ibv_sge part = { (uintptr_t)buffer, bytes, endpoint->own_mr->lkey };
	struct ibv_recv_wr request = { .wr_id = id, .sg_list = &part, .num_sge = 1 }, *bad;

	for (; pair->qp && pair->receives < ENDPOINT_RECEIVE_DEPTH; pair->receives++) {
		int error = ibv_post_recv(pair->qp, &request, &bad);

		if (error) {
			errno = abs(error);
			return endpoint_fail(endpoint, "post a receive");
		}
	}
	return 0;
}

int traffic_post_receives(struct probe_endpoint *endpoint)
{
	struct endpoint_memory *memory = endpoint->memory;
	int err = post_receives(endpoint, &endpoint->rc, ID_RECEIVE, memory->own.inbox,
				sizeof(memory->own.inbox));

	return err ? err
		   : post_receives(endpoint, &endpoint->ud, ID_RECEIVE | ID_DATAGRAM,
				   memory->own.datagram, sizeof(memory->own.datagram));
}

static int peer_left(struct probe_endpoint *endpoint)
{
	return cause_set(&endpoint->cause, -ECONNRESET, "the other daemon has left the benchmark");
}

static enum arrival_kind classify(const struct probe_endpoint *endpoint,
				  const struct ibv_wc *completion)
{
	if (completion->wr_id & ID_DATAGRAM)
		return completion->src_qp == endpoint->peer.datagram_qp ? ARRIVED_DATAGRAM
									: ARRIVED_NOTHING;
	if (completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		return ARRIVED_IMMEDIATE;
	if (completion->byte_len == MESSAGE_BYTES &&
	    memcmp(endpoint->memory->own.inbox, magic, sizeof(magic)) == 0)
		return ARRIVED_MESSAGE;
	return ARRIVED_SEND;
}

/* Returns how many completions it took: 0 or 1. */
static int take_completion(struct probe_endpoint *endpoint, struct arrival *arrival)
{
	struct ibv_wc completion;
	struct queue_pair *pair;
	int count = ibv_poll_cq(endpoint->cq, 1, &completion);

	*arrival = (struct arrival){ 0 };
	if (count <= 0)
		return count ? cause_set(&endpoint->cause, -EIO, "the completion queue failed") : 0;
	if (completion.status == IBV_WC_WR_FLUSH_ERR)
		return peer_left(endpoint);
	if (completion.status != IBV_WC_SUCCESS)
		return cause_set(&endpoint->cause, -EIO, "a request on %s failed: %s",
				 endpoint->results.device, ibv_wc_status_str(completion.status));
	pair = completion.wr_id & ID_DATAGRAM ? &endpoint->ud : &endpoint->rc;
	if (completion.wr_id & ID_RECEIVE) {
		pair->receives--;
		*arrival = (struct arrival){ classify(endpoint, &completion), completion.byte_len };
	} else {
		pair->completed = (uint32_t)completion.wr_id;
		if (completion.opcode == IBV_WC_RDMA_READ)
			arrival->kind = ARRIVED_READ;
	}
	return 1;
}

/* Any event on a connection that is up means its end. */
static bool connection_has_ended(struct probe_endpoint *endpoint)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(endpoint->channel, &event))
		return false;
	rdma_ack_cm_event(event);
	return true;
}

static int pass_time(struct probe_endpoint *endpoint, struct wait *wait)
{
	uint64_t now_ns = traffic_now_ns(), waited_ns;

	if (!wait->since_ns)
		wait->since_ns = wait->checked_ns = now_ns;
	waited_ns = now_ns - wait->since_ns;
	if (waited_ns < SPIN_NS)
		return 0;
	if (now_ns - wait->checked_ns >= CONNECTION_CHECK_NS) {
		wait->checked_ns = now_ns;
		if (connection_has_ended(endpoint))
			return peer_left(endpoint);
	}
	if (waited_ns >= wait->timeout_ns)
		return cause_set(&endpoint->cause, -ETIMEDOUT,
				 "nothing intact came from the other daemon for %u s",
				 (unsigned int)(wait->timeout_ns / NS_PER_S));
	/* From here on, each turn comes back. */
	wait->turns = TURNS_PER_CLOCK - 1;
	if (wait->may_sleep)
		nanosleep(&(struct timespec){ 0, (long)min_u64(waited_ns / 4, SLEEP_MAX_NS) },
			  NULL);
	else
		sched_yield();
	return 0;
}

int traffic_poll(struct probe_endpoint *endpoint, struct wait *wait, struct arrival *arrival)
{
	int taken = take_completion(endpoint, arrival);

	if (atomic_load_explicit(&endpoint->stopped, memory_order_relaxed))
		return -ECANCELED;
	if (taken)
		return taken < 0 ? taken : 0;
	return ++wait->turns % TURNS_PER_CLOCK ? 0 : pass_time(endpoint, wait);
}

/* The peer speaks only in answer to the request that waits here, so no arrival can be missed. */
static int await_room(struct probe_endpoint *endpoint, const struct queue_pair *pair)
{
	struct wait wait = { .timeout_ns = PROBE_IDLE_S * NS_PER_S };
	struct arrival arrival;
	int err = 0;

	while (!err && pair->posted - pair->completed + 2 > ENDPOINT_SEND_DEPTH)
		err = traffic_poll(endpoint, &wait, &arrival);
	return err;
}

int traffic_post(struct probe_endpoint *endpoint, struct queue_pair *pair,
		 struct ibv_send_wr *chain)
{
	struct queue_pair after;
	struct ibv_send_wr *bad;
	int err = await_room(endpoint, pair);

	if (err)
		return err;
	after = *pair;
	for (struct ibv_send_wr *request = chain; request; request = request->next) {
		request->wr_id = (pair == &endpoint->ud ? ID_DATAGRAM : 0) | ++after.posted;
		if (request->opcode != IBV_WR_RDMA_READ &&
		    request->sg_list->length <= pair->inline_bytes)
			request->send_flags |= IBV_SEND_INLINE;
		if (after.posted - after.signalled >= ENDPOINT_SEND_DEPTH / 2)
			request->send_flags |= IBV_SEND_SIGNALED;
		if (request->send_flags & IBV_SEND_SIGNALED)
			after.signalled = after.posted;
	}
	err = ibv_post_send(pair->qp, chain, &bad);
	if (err)
		return cause_set(&endpoint->cause, -EOPNOTSUPP, "%s refuses the request (%s)",
				 endpoint->results.device, strerror(abs(err)));
	*pair = after;
	/* Behind the doorbell, where it overlaps with the wire. */
	return traffic_post_receives(endpoint);
}

static int send_outbox(struct probe_endpoint *endpoint, uint32_t bytes)
{
	struct ibv_sge part = { (uintptr_t)endpoint->memory->own.outbox, bytes,
				endpoint->own_mr->lkey };
	struct ibv_send_wr request = { .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND };

	return traffic_post(endpoint, &endpoint->rc, &request);
}

/* The two sides speak in turns, so the message before has left the outbox. */
int traffic_send(struct probe_endpoint *endpoint, const struct message *message)
{
	unsigned char *outbox = endpoint->memory->own.outbox;
	struct message little = { .type = htole64(message->type) };

	_Static_assert(MESSAGE_BYTES <= sizeof(endpoint->memory->own.outbox), "a message fits");
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		little.words[i] = htole64(message->words[i]);
	memcpy(outbox, magic, sizeof(magic));
	memcpy(outbox + sizeof(magic), &little, sizeof(little));
	return send_outbox(endpoint, MESSAGE_BYTES);
}

int traffic_send_noop(struct probe_endpoint *endpoint)
{
	return send_outbox(endpoint, 1);
}

int traffic_read_message(struct probe_endpoint *endpoint, enum message_type type,
			 struct message *message)
{
	memcpy(message, endpoint->memory->own.inbox + sizeof(magic), sizeof(*message));
	message->type = le64toh(message->type);
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		message->words[i] = le64toh(message->words[i]);
	if (message->type != type)
		return cause_set(&endpoint->cause, -EPROTO,
				 "the other daemon spoke out of turn; run the same version of "
				 "ringpostd on both nodes");
	return 0;
}

int traffic_receive(struct probe_endpoint *endpoint, enum message_type type, uint64_t timeout_ns,
		    struct message *message)
{
	struct wait wait = { .timeout_ns = timeout_ns, .may_sleep = true };
	struct arrival arrival;
	int err;

	do
		err = traffic_poll(endpoint, &wait, &arrival);
	while (!err && arrival.kind != ARRIVED_MESSAGE);
	return err ? err : traffic_read_message(endpoint, type, message);
}
