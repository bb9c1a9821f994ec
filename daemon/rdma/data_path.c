/*
 * Every SEND spends a credit, which stands for a receive that the peer has posted, and returns all
 * the credits that are owed. A frame never takes the last one: that is kept for a SEND of credits
 * alone, so two busy sides cannot both get stuck. Such a SEND goes only once half the slots are
 * owed, and earns just one, so two idle sides fall silent.
 */
#include "rdma/data_path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rdma/sizes.h"

#define HEADER_VERSION 1U
#define BATCH_IN_FRAME_BYTES 256U

/*
 * The connector starts with the only credits, since on iWARP it must transmit first. One would do,
 * but siw overlooks what arrives while it is still accepting, until more follows. So the greeting
 * is repeated after 20, 160 and 1,280 ms, unless the acceptor has replied.
 */
#define GREETINGS_MAX (SLOTS_MIN / 2)
#define GREETING_PAUSE_MS 20U

/*
 * Our half of wr_id. A receive has its slot. A send has the counts of requests and of slots that
 * are finished when it is.
 */
#define TAG_RECEIVE (UINT32_C(1) << 31)
#define TAG_SLOTS_SHIFT 16

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct data_path {
	struct path path;
	struct connection *connection;
	bool started, more_room;

	uint32_t credits, peer_slots;
	uint32_t greetings; /* credits that serve for nothing else until the acceptor has replied */
	uint32_t credits_to_return; /* receives that are posted, and that the peer has not heard of
				     */
	uint32_t repost_count;
	uint8_t to_repost[SLOTS_MAX]; /* receive slots to post again */

	/* Running counts, which wrap. */
	uint16_t requests_queued, requests_signalled, requests_done;
	uint8_t slots_queued, slots_signalled, slots_done;

	uint32_t chain_length;
	struct request chain[]; /* queued since the last doorbell */
};

static struct data_path *data_path_of(struct path *path)
{
	return container_of(path, struct data_path, path);
}

const struct connection *data_path_connection(struct path *path)
{
	return data_path_of(path)->connection;
}

static unsigned char *slot_at(const struct slots *slots, size_t index)
{
	return slots->memory + index * SLOT_BYTES;
}

static int post_receives(struct data_path *data_path)
{
	struct connection *connection = data_path->connection;
	struct ibv_recv_wr requests[SLOTS_MAX], *bad;
	struct ibv_sge buffers[SLOTS_MAX];
	uint32_t count = data_path->repost_count;

	if (!count)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		buffers[i] = (struct ibv_sge){
			.addr = (uintptr_t)slot_at(&connection->qp.receives,
						   data_path->to_repost[i]),
			.length = SLOT_BYTES,
			.lkey = connection->qp.receives.mr->lkey,
		};
		requests[i] = (struct ibv_recv_wr){
			.wr_id = connection->qp.cq_member.wr_id | TAG_RECEIVE |
				 data_path->to_repost[i],
			.next = i + 1 < count ? &requests[i + 1] : NULL,
			.sg_list = &buffers[i],
			.num_sge = 1,
		};
	}
	data_path->repost_count = 0;
	data_path->credits_to_return += count;
	return ibv_post_recv(connection->qp.verbs, requests, &bad);
}

static uint32_t free_requests(const struct data_path *data_path)
{
	return data_path->connection->qp.send_depth -
	       (uint16_t)(data_path->requests_queued - data_path->requests_done);
}

static bool can_send(const struct data_path *data_path, uint32_t credits)
{
	const struct connection *connection = data_path->connection;

	return !connection->failed && data_path->credits >= credits && free_requests(data_path) &&
	       (uint8_t)(data_path->slots_queued - data_path->slots_done) <
		       connection->qp.slot_count;
}

/*
 * Less than a quarter of either ring ever waits behind the last signalled request, so a full ring
 * always has a completion coming. Sources need none: the peer's answer frees them.
 */
static bool wants_signal(const struct data_path *data_path)
{
	const struct connection *connection = data_path->connection;

	return (uint16_t)(data_path->requests_queued - data_path->requests_signalled) >=
		       connection->qp.send_depth / 4 ||
	       (uint8_t)(data_path->slots_queued - data_path->slots_signalled) >=
		       connection->qp.slot_count / 4;
}

static struct ibv_send_wr *enqueue(struct data_path *data_path, enum ibv_wr_opcode opcode,
				   const void *bytes, uint32_t length, const struct ibv_mr *mr)
{
	const struct connection *connection = data_path->connection;
	struct request *request = &data_path->chain[data_path->chain_length];
	struct ibv_send_wr *wr = &request->wr;

	if (data_path->chain_length++)
		request[-1].wr.next = wr;
	data_path->requests_queued++;
	request->sge =
		(struct ibv_sge){ .addr = (uintptr_t)bytes, .length = length, .lkey = mr->lkey };
	wr->wr_id = connection->qp.cq_member.wr_id |
		    (uint32_t)data_path->slots_queued << TAG_SLOTS_SHIFT |
		    data_path->requests_queued;
	wr->next = NULL;
	wr->sg_list = &request->sge;
	wr->num_sge = 1;
	wr->opcode = opcode;
	wr->send_flags = length <= connection->qp.inline_bytes ? IBV_SEND_INLINE : 0;
	if (wants_signal(data_path)) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		data_path->requests_signalled = data_path->requests_queued;
		data_path->slots_signalled = data_path->slots_queued;
	}
	return wr;
}

static void enqueue_send(struct data_path *data_path, const void *frame, size_t length)
{
	struct connection *connection = data_path->connection;
	unsigned char *slot = slot_at(&connection->qp.sends,
				      data_path->slots_queued++ & (connection->qp.slot_count - 1));

	slot[0] = HEADER_VERSION;
	slot[1] = frame != NULL;
	slot[2] = (unsigned char)data_path->credits_to_return;
	slot[3] = (unsigned char)(data_path->credits_to_return >> 8);
	if (frame)
		memcpy(slot + SLOT_HEADER_BYTES, frame, length);
	data_path->credits_to_return = 0;
	data_path->credits--;
	enqueue(data_path, IBV_WR_SEND, slot, (uint32_t)(SLOT_HEADER_BYTES + length),
		connection->qp.sends.mr);
}

static void data_path_flush(struct path *path)
{
	struct data_path *data_path = data_path_of(path);
	struct connection *connection = data_path->connection;
	struct ibv_send_wr *bad;
	int err;

	if (data_path->credits_to_return >= connection->qp.slot_count / 2 && can_send(data_path, 1))
		enqueue_send(data_path, NULL, 0);
	if (data_path->chain_length && !connection->failed) {
		path->counters.work_requests += data_path->chain_length;
		path->counters.doorbells++;
		/* The requests before @bad may still run: their buffers last as long as the QP. */
		err = ibv_post_send(connection->qp.verbs, &data_path->chain[0].wr, &bad);
		if (err)
			connection_fail(connection, "RDMA device %s refused to send: %s",
					connection->device->name, strerror(abs(err)));
	}
	data_path->chain_length = 0;
}

static int data_path_room(struct path *path)
{
	struct data_path *data_path = data_path_of(path);

	return can_send(data_path, 2) ? (int)free_requests(data_path) - 1 : -1;
}

static void data_path_write(struct path *path, const struct path_write *write)
{
	struct data_path *data_path = data_path_of(path);
	struct connection *connection = data_path->connection;
	const struct ibv_mr *mr = domain_find(connection->qp.domain, write->source);
	struct ibv_send_wr *wr;

	if (!mr || !free_requests(data_path)) {
		connection_fail(connection, "a write was queued without room or registration");
		return;
	}
	wr = enqueue(data_path, IBV_WR_RDMA_WRITE,
		     (const char *)write->source->base + write->source_offset, write->length, mr);
	wr->wr.rdma.remote_addr = write->target.address;
	wr->wr.rdma.rkey = write->target.key;
}

static void data_path_send(struct path *path, const void *frame, size_t length)
{
	struct data_path *data_path = data_path_of(path);

	if (can_send(data_path, 2) && length <= path->frame_bytes)
		enqueue_send(data_path, frame, length);
	else
		connection_fail(data_path->connection, "a frame was queued without room for it");
}

static int data_path_pin(struct path *path, struct region *region, struct region_key *key)
{
	return domain_pin(data_path_of(path)->connection->qp.domain, region, key);
}

static void data_path_pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	const struct memlock *memlock = &data_path_of(path)->connection->rdma->memlock;

	*used_bytes = memlock->region_bytes;
	*limit_bytes = memlock_region_limit(memlock);
}

static void data_path_close(struct path *path)
{
	struct data_path *data_path = data_path_of(path);

	connection_close(data_path->connection);
	free(data_path);
}

/* The slot has no remote access and is not posted, so the peer cannot change it meanwhile. */
static void receive(struct data_path *data_path, uint8_t index, uint32_t length)
{
	struct connection *connection = data_path->connection;
	const unsigned char *slot = slot_at(&connection->qp.receives, index);
	uint32_t credits = slot[2] | (uint32_t)slot[3] << 8;
	bool has_frame = slot[1];
	/* Before the start, only a connector's greeting is in order. */
	bool early = !data_path->started && (has_frame || data_path->greetings);

	if (data_path->greetings) {
		connection_cancel_wake(connection);
		data_path->credits = data_path->greetings;
		data_path->greetings = 0;
		data_path->more_room = true;
	}
	if (length < SLOT_HEADER_BYTES || slot[0] != HEADER_VERSION || slot[1] > 1 ||
	    credits > data_path->peer_slots - data_path->credits || early) {
		connection_fail(connection, "the peer sent an RDMA header that makes no sense; run "
					    "the same version of ringpostd on both nodes");
		return;
	}
	data_path->more_room |= credits && data_path->credits < 2;
	data_path->credits += credits;
	data_path->to_repost[data_path->repost_count++] = index;
	if (!data_path->started)
		connection_note_greeting(connection);
	else if (has_frame)
		data_path->path.events->received(data_path->path.owner, slot + SLOT_HEADER_BYTES,
						 length - SLOT_HEADER_BYTES);
}

static void completed(void *owner, const struct ibv_wc *completion)
{
	struct data_path *data_path = owner;
	struct connection *connection = data_path->connection;
	uint32_t tag = (uint32_t)completion->wr_id;

	if (connection->failed)
		return;
	data_path->path.counters.completions++;
	if (completion->status == IBV_WC_WR_FLUSH_ERR) {
		connection_fail(connection, "the RDMA connection on %s was closed or broke",
				connection->device->name);
	} else if (completion->status != IBV_WC_SUCCESS) {
		connection_fail(connection, "an RDMA %s on %s failed: %s",
				tag & TAG_RECEIVE ? "receive" : "send", connection->device->name,
				ibv_wc_status_str(completion->status));
	} else if (tag & TAG_RECEIVE) {
		receive(data_path, (uint8_t)tag, completion->byte_len);
	} else {
		data_path->requests_done = (uint16_t)tag;
		data_path->slots_done = (uint8_t)(tag >> TAG_SLOTS_SHIFT);
		data_path->more_room = true;
	}
}

static void batch_done(void *owner)
{
	struct data_path *data_path = owner;
	struct connection *connection = data_path->connection;
	int err = connection->failed ? 0 : post_receives(data_path);

	if (err)
		connection_fail(connection, "RDMA device %s refused a receive: %s",
				connection->device->name, strerror(abs(err)));
	if (connection->failed || !data_path->started)
		return;
	/* With requests queued the owner is about to flush, and counts on the room it was told. */
	if (!data_path->chain_length)
		data_path_flush(&data_path->path);
	if (data_path->more_room) {
		data_path->more_room = false;
		data_path->path.events->writable(data_path->path.owner);
	}
}

static void greet(void *owner)
{
	struct data_path *data_path = data_path_of(owner);
	unsigned int pause_ms = GREETING_PAUSE_MS << 3 * (GREETINGS_MAX - data_path->greetings);

	data_path->greetings--;
	data_path->credits++;
	enqueue_send(data_path, NULL, 0);
	data_path_flush(&data_path->path);
	if (data_path->greetings && data_path->connection->device->iwarp)
		connection_wake_after(data_path->connection, pause_ms);
}

static void report_failure(void *owner, const char *cause)
{
	struct path *path = owner;

	path->events->failed(path->owner, cause);
}

struct data_path *data_path_new(struct connection *connection, bool connector,
				struct private_data *private_data, struct cause *cause)
{
	static const struct cq_member_ops cq_member_ops = { .completed = completed,
							    .batch_done = batch_done };
	struct data_path *data_path =
		calloc(1, sizeof(*data_path) + connection->qp.send_depth * sizeof(struct request));
	int err = ENOMEM;

	if (data_path) {
		data_path->connection = connection;
		for (; data_path->repost_count < connection->qp.slot_count;
		     data_path->repost_count++)
			data_path->to_repost[data_path->repost_count] =
				(uint8_t)data_path->repost_count;
		err = post_receives(data_path);
	}
	if (err) {
		cause_set(cause, 0, "cannot post receives on %s: %s", connection->device->name,
			  strerror(abs(err)));
		free(data_path);
		return NULL;
	}
	if (connector)
		data_path->greetings = GREETINGS_MAX;
	else
		data_path->credits_to_return -= GREETINGS_MAX;
	connection->qp.cq_member.ops = &cq_member_ops;
	connection->qp.cq_member.owner = data_path;
	*private_data = (struct private_data){
		.slots = (uint16_t)connection->qp.slot_count,
		.slot_bytes = SLOT_BYTES,
		.write_max_bytes = connection->qp.write_max_bytes,
	};
	return data_path;
}

void data_path_free(struct data_path *data_path)
{
	free(data_path);
}

void data_path_set_peer_limits(struct data_path *data_path, const struct private_data *peer)
{
	data_path->peer_slots = peer->slots;
	data_path->path.frame_bytes =
		(uint32_t)min_u64(peer->slot_bytes, SLOT_BYTES) - SLOT_HEADER_BYTES;
	data_path->path.write_max_bytes =
		(uint32_t)min_u64(peer->write_max_bytes, data_path->connection->qp.write_max_bytes);
}

struct path *data_path_start(struct data_path *data_path, const struct address *peer)
{
	static const struct connection_ops connection_ops = { .woken = greet,
							      .failed = report_failure };
	static const struct path_ops path_ops = {
		.room = data_path_room,
		.write = data_path_write,
		.send = data_path_send,
		.flush = data_path_flush,
		.pin = data_path_pin,
		.pin_budget = data_path_pin_budget,
		.close = data_path_close,
	};
	struct connection *connection = data_path->connection;
	struct path *path = &data_path->path;

	path->ops = &path_ops;
	path->kind = PATH_RDMA;
	path->inline_bytes = BATCH_IN_FRAME_BYTES;
	path->device = connection->device->name;
	snprintf(path->description, sizeof(path->description), "%s port %u to %s",
		 connection->device->name, connection->id->port_num, address_format(peer).text);
	connection->ops = &connection_ops;
	connection->owner = path;
	data_path->started = true;
	if (data_path->greetings)
		greet(path);
	else
		data_path_flush(path);
	return path;
}
