#include "rdma/probe/rounds.h"

#include <errno.h>
#include <string.h>

#include "rdma/probe/traffic.h"

#define ROUND_TIMEOUT_NS (20 * NS_PER_S)
#define DATAGRAM_TIMEOUT_NS (5 * NS_PER_S)
/* About as long as the frame that follows a link's WRITE. */
#define NOTICE_BYTES 40U
/* An answer is another window than its question, so a mere reflection would not pass. */
#define ANSWER_SHIFT (RP_PATTERN_WINDOWS / 2)
/* From receive(): the leader has ended the step. */
#define FINISHED 1

static const struct method {
	enum ibv_wr_opcode opcode; /* of the payload */
	uint32_t trailer_bytes;	   /* of a second request behind it, or 0 */
	enum ibv_wr_opcode trailer_opcode;
	enum arrival_kind arrives_as; /* that it has come; with none, memory is polled */
} methods[RP_PRIMITIVES] = {
	[RP_SEND_RC] = { IBV_WR_SEND, .arrives_as = ARRIVED_SEND },
	[RP_SEND_UD] = { IBV_WR_SEND, .arrives_as = ARRIVED_DATAGRAM },
	[RP_WRITE_POLL] = { IBV_WR_RDMA_WRITE, .arrives_as = ARRIVED_NOTHING },
	[RP_TWO_WRITES] = { IBV_WR_RDMA_WRITE, FLAG_BYTES, IBV_WR_RDMA_WRITE, ARRIVED_NOTHING },
	[RP_WRITE_IMMEDIATE] = { IBV_WR_RDMA_WRITE_WITH_IMM, .arrives_as = ARRIVED_IMMEDIATE },
	[RP_WRITE_SEND] = { IBV_WR_RDMA_WRITE, NOTICE_BYTES, IBV_WR_SEND, ARRIVED_SEND },
	[RP_READ_COMPLETION] = { IBV_WR_RDMA_READ, .arrives_as = ARRIVED_READ },
	[RP_READ_POLL] = { IBV_WR_RDMA_READ, .arrives_as = ARRIVED_NOTHING },
};

static const struct method *method_of(const struct probe_endpoint *endpoint)
{
	return &methods[endpoint->step.primitive];
}

static const unsigned char *payload_of(const struct probe_endpoint *endpoint, uint32_t round)
{
	return endpoint->memory->pattern + rp_pattern_offset(round);
}

/* Sends the payload of @round, or for a READ asks for it. */
static int transmit(struct probe_endpoint *endpoint, uint32_t round)
{
	const struct method *method = method_of(endpoint);
	const struct peer_info *peer = &endpoint->peer;
	struct ibv_sge part = { (uintptr_t)payload_of(endpoint, round), endpoint->step.bytes,
				endpoint->pattern_mr->lkey };
	struct ibv_sge trailer_part = { part.addr, method->trailer_bytes, part.lkey };
	struct ibv_send_wr trailer = {
		.sg_list = &trailer_part,
		.num_sge = 1,
		.opcode = method->trailer_opcode,
		.wr.rdma = { peer->target_address + RP_FABRIC_SIZE_MAX, peer->target_key },
	};
	struct ibv_send_wr request = {
		.next = method->trailer_bytes ? &trailer : NULL,
		.sg_list = &part,
		.num_sge = 1,
		.opcode = method->opcode,
		.send_flags = method->arrives_as == ARRIVED_READ ? IBV_SEND_SIGNALED : 0,
		.wr.rdma = { peer->target_address, peer->target_key },
	};

	if (method->arrives_as == ARRIVED_DATAGRAM) {
		request.wr.ud.ah = endpoint->route;
		request.wr.ud.remote_qpn = peer->datagram_qp;
		request.wr.ud.remote_qkey = peer->datagram_key;
		return traffic_post(endpoint, &endpoint->ud, &request);
	}
	if (method->opcode == IBV_WR_RDMA_READ) {
		part.addr = (uintptr_t)endpoint->memory->target.payload;
		part.lkey = endpoint->target_mr->lkey;
		request.wr.rdma.remote_addr = peer->pattern_address + rp_pattern_offset(round);
		request.wr.rdma.rkey = peer->pattern_key;
	}
	return traffic_post(endpoint, &endpoint->rc, &request);
}

/* Bytes may land in any order, so the flag or the last byte only says when to compare them all. */
static bool has_landed(const struct probe_endpoint *endpoint, const unsigned char *wanted,
		       bool *late)
{
	const struct endpoint_memory *memory = endpoint->memory;
	bool flagged = method_of(endpoint)->trailer_bytes;
	uint32_t last = (flagged ? FLAG_BYTES : endpoint->step.bytes) - 1;
	const unsigned char *polled = flagged ? memory->target.flag : memory->target.payload;

	if (__atomic_load_n(&polled[last], __ATOMIC_ACQUIRE) != wanted[last])
		return false;
	if (memcmp(memory->target.payload, wanted, endpoint->step.bytes) == 0)
		return true;
	*late = true;
	return false;
}

static bool is_intact(const struct probe_endpoint *endpoint, const struct arrival *arrival,
		      const unsigned char *wanted)
{
	const struct endpoint_memory *memory = endpoint->memory;
	uint32_t bytes = endpoint->step.bytes;

	if (arrival->kind == ARRIVED_DATAGRAM)
		return arrival->bytes == DATAGRAM_HEADER_BYTES + bytes &&
		       !memcmp(memory->own.datagram + DATAGRAM_HEADER_BYTES, wanted, bytes);
	if (method_of(endpoint)->opcode == IBV_WR_SEND)
		return arrival->bytes == bytes && !memcmp(memory->own.inbox, wanted, bytes);
	return !memcmp(memory->target.payload, wanted, bytes);
}

/* Waits for the payload of @round, and checks it. Returns 0, FINISHED or an error. */
static int receive(struct probe_endpoint *endpoint, uint32_t round, uint64_t timeout_ns)
{
	const unsigned char *wanted = payload_of(endpoint, round);
	enum arrival_kind arrives_as = method_of(endpoint)->arrives_as;
	struct wait wait = { .timeout_ns = timeout_ns };
	struct arrival arrival;
	bool late = false;

	for (;;) {
		int err = traffic_poll(endpoint, &wait, &arrival);

		if (err)
			return err;
		if (arrival.kind == ARRIVED_MESSAGE)
			return FINISHED;
		if (arrives_as == ARRIVED_NOTHING && has_landed(endpoint, wanted, &late)) {
			endpoint->results.late += late;
			return 0;
		}
		if (arrives_as != ARRIVED_NOTHING && arrival.kind == arrives_as) {
			endpoint->results.wrong += !is_intact(endpoint, &arrival, wanted);
			return 0;
		}
	}
}

/* Leaves the target as the round before @first would have, so that no byte is right too early. */
static void prepare(struct probe_endpoint *endpoint, uint32_t first)
{
	const unsigned char *stale = payload_of(endpoint, first - 1);

	memcpy(endpoint->memory->target.payload, stale, endpoint->step.bytes);
	memcpy(endpoint->memory->target.flag, stale, FLAG_BYTES);
	endpoint->results.late = endpoint->results.wrong = 0;
}

/* The round whose payload comes back to the leader in @round. */
static uint32_t answer_to(const struct probe_endpoint *endpoint, uint32_t round)
{
	return method_of(endpoint)->opcode == IBV_WR_RDMA_READ ? round : round + ANSWER_SHIFT;
}

static void check_support(const struct probe_endpoint *endpoint, struct cause *unsupported)
{
	uint32_t mtu_bytes =
		(uint32_t)min_u64(endpoint->results.mtu_bytes, endpoint->peer.datagram_bytes);

	*unsupported = (struct cause){ 0 };
	/* No attribute tells, and trying it could end the connection. */
	if (endpoint->step.primitive == RP_WRITE_IMMEDIATE && endpoint->iwarp)
		cause_set(unsupported, 0,
			  "iWARP has no WRITE with immediate, but for optional extensions");
	if (endpoint->step.primitive != RP_SEND_UD)
		return;
	if (*endpoint->no_datagrams.text)
		*unsupported = endpoint->no_datagrams;
	else if (!mtu_bytes)
		cause_set(unsupported, 0, "the other node's device gives no UD queue pair");
	else if (endpoint->step.bytes > mtu_bytes)
		cause_set(unsupported, 0, "a datagram holds at most the MTU, %u bytes", mtu_bytes);
}

static int time_rounds(struct probe_endpoint *endpoint, uint64_t *samples_ns)
{
	uint64_t time_ns = endpoint->step.time_ms * NS_PER_MS, start_ns = traffic_now_ns();
	uint64_t warm_ns = start_ns + time_ns / RP_FABRIC_WARM_UP_DIVISOR;
	uint64_t end_ns = warm_ns + time_ns;
	bool datagrams = endpoint->step.primitive == RP_SEND_UD;
	size_t count = 0;

	for (uint32_t round = 0; !count || (count < RP_FABRIC_ROUNDS_MAX && start_ns < end_ns);
	     round++) {
		int err = transmit(endpoint, round);
		uint64_t now_ns;

		if (!err)
			err = receive(endpoint, answer_to(endpoint, round),
				      datagrams ? DATAGRAM_TIMEOUT_NS : ROUND_TIMEOUT_NS);
		if (err == FINISHED)
			return cause_set(&endpoint->cause, -EPROTO,
					 "the other daemon spoke out of turn");
		if (err == -ETIMEDOUT && datagrams) {
			/* It may yet turn up, and would spoil a later step. */
			cause_set(&endpoint->no_datagrams, 0,
				  "a datagram was lost, so UD was given up");
			endpoint->results.unsupported = endpoint->no_datagrams;
			return 0;
		}
		if (err == -EOPNOTSUPP && !round && !method_of(endpoint)->trailer_bytes) {
			endpoint->results.unsupported = endpoint->cause;
			return 0;
		}
		if (err)
			return err;
		now_ns = traffic_now_ns();
		if (round && start_ns >= warm_ns)
			samples_ns[count++] = now_ns - start_ns;
		start_ns = now_ns;
	}
	endpoint->results.trips = rp_summarise(samples_ns, count);
	return 0;
}

static int ask(struct probe_endpoint *endpoint, struct message *message)
{
	int err = traffic_send(endpoint, message);

	return err ? err : traffic_receive(endpoint, message->type, ROUND_TIMEOUT_NS, message);
}

int rounds_lead(struct probe_endpoint *endpoint)
{
	struct message begin = { MESSAGE_BEGIN, { rp_fabric_step_pack(endpoint->step) } };
	struct message finish = { .type = MESSAGE_FINISH };
	struct probe_results *results = &endpoint->results;
	uint64_t *samples_ns;
	int err;

	check_support(endpoint, &results->unsupported);
	if (*results->unsupported.text)
		return 0;
	samples_ns = malloc(RP_FABRIC_ROUNDS_MAX * sizeof(*samples_ns));
	if (!samples_ns)
		return endpoint_fail(endpoint, "keep the samples");
	prepare(endpoint, answer_to(endpoint, 0));
	err = ask(endpoint, &begin);
	if (!err)
		err = time_rounds(endpoint, samples_ns);
	free(samples_ns);
	if (!err)
		err = ask(endpoint, &finish);
	results->late += finish.words[0];
	results->wrong += finish.words[1];
	return err;
}

static int answer_rounds(struct probe_endpoint *endpoint)
{
	struct message finish;
	int err = 0;

	if (method_of(endpoint)->opcode == IBV_WR_RDMA_READ)
		return traffic_receive(endpoint, MESSAGE_FINISH, ROUND_TIMEOUT_NS, &finish);
	for (uint32_t round = 0; !err; round++) {
		err = receive(endpoint, round, ROUND_TIMEOUT_NS);
		if (!err)
			err = transmit(endpoint, answer_to(endpoint, round));
	}
	return err == FINISHED ? traffic_read_message(endpoint, MESSAGE_FINISH, &finish) : err;
}

static int follow_step(struct probe_endpoint *endpoint)
{
	struct message message;
	int err = traffic_receive(endpoint, MESSAGE_BEGIN, PROBE_IDLE_S * NS_PER_S, &message);

	if (err)
		return err;
	if (!rp_fabric_step_unpack(message.words[0], &endpoint->step) ||
	    (endpoint->step.primitive == RP_SEND_UD &&
	     (!endpoint->ud.qp || endpoint->step.bytes > endpoint->results.mtu_bytes)))
		return cause_set(&endpoint->cause, -EPROTO,
				 "the other daemon asked for an impossible step");
	prepare(endpoint, 0);
	err = traffic_send(endpoint, &message);
	if (!err)
		err = answer_rounds(endpoint);
	message = (struct message){ MESSAGE_FINISH,
				    { endpoint->results.late, endpoint->results.wrong } };
	return err ? err : traffic_send(endpoint, &message);
}

int rounds_follow(struct probe_endpoint *endpoint)
{
	int err;

	do
		err = follow_step(endpoint);
	while (!err);
	return err;
}
