/*
 * Every SEND spends a credit, which stands for a receive that the peer has posted, and returns all
 * the credits that are owed. A frame never takes the last one: that is kept for a SEND of credits
 * alone, so two busy sides cannot both get stuck. Such a SEND goes only once half the slots are
 * owed, and earns just one, so two idle sides fall silent.
 */
#include "rdma/transfer.h"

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

struct transfer {
	struct path path;
	struct connection *connection;
	bool started, more_room;

	uint32_t credits, peer_slots;
	uint32_t greetings; /* credits that serve for nothing else until the acceptor has replied */
	uint32_t owed;	    /* receives that are posted, and that the peer has not heard of */
	uint32_t spent_count;
	uint8_t spent[SLOTS_MAX]; /* receive slots to post again */

	/* Running counts, which wrap. */
	uint16_t requests_queued, requests_signalled, requests_done;
	uint8_t slots_queued, slots_signalled, slots_done;

	uint32_t chain_length;
	struct request chain[]; /* queued since the last doorbell */
};

static struct transfer *transfer_of(struct path *path)
{
	return container_of(path, struct transfer, path);
}

const struct connection *transfer_connection(struct path *path)
{
	return transfer_of(path)->connection;
}

static unsigned char *slot_at(const struct slots *slots, size_t index)
{
	return slots->memory + index * SLOT_BYTES;
}

static int post_receives(struct transfer *transfer)
{
	struct connection *connection = transfer->connection;
	struct ibv_recv_wr requests[SLOTS_MAX], *bad;
	struct ibv_sge buffers[SLOTS_MAX];
	uint32_t count = transfer->spent_count;

	if (!count)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		buffers[i] = (struct ibv_sge){
			.addr = (uintptr_t)slot_at(&connection->qp.receives, transfer->spent[i]),
			.length = SLOT_BYTES,
			.lkey = connection->qp.receives.mr->lkey,
		};
		requests[i] = (struct ibv_recv_wr){
			.wr_id = connection->qp.seat.wr_id | TAG_RECEIVE | transfer->spent[i],
			.next = i + 1 < count ? &requests[i + 1] : NULL,
			.sg_list = &buffers[i],
			.num_sge = 1,
		};
	}
	transfer->spent_count = 0;
	transfer->owed += count;
	return ibv_post_recv(connection->qp.verbs, requests, &bad);
}

static uint32_t free_requests(const struct transfer *transfer)
{
	return transfer->connection->qp.send_depth -
	       (uint16_t)(transfer->requests_queued - transfer->requests_done);
}

static bool can_send(const struct transfer *transfer, uint32_t credits)
{
	const struct connection *connection = transfer->connection;

	return !connection->failed && transfer->credits >= credits && free_requests(transfer) &&
	       (uint8_t)(transfer->slots_queued - transfer->slots_done) < connection->qp.slot_count;
}

/*
 * Less than a quarter of either ring ever waits behind the last signalled request, so a full ring
 * always has a completion coming. Sources need none: the peer's answer frees them.
 */
static bool wants_signal(const struct transfer *transfer)
{
	const struct connection *connection = transfer->connection;

	return (uint16_t)(transfer->requests_queued - transfer->requests_signalled) >=
		       connection->qp.send_depth / 4 ||
	       (uint8_t)(transfer->slots_queued - transfer->slots_signalled) >=
		       connection->qp.slot_count / 4;
}

static struct ibv_send_wr *enqueue(struct transfer *transfer, enum ibv_wr_opcode opcode,
				   const void *bytes, uint32_t length, const struct ibv_mr *mr)
{
	const struct connection *connection = transfer->connection;
	struct request *request = &transfer->chain[transfer->chain_length];
	struct ibv_send_wr *wr = &request->wr;

	if (transfer->chain_length++)
		request[-1].wr.next = wr;
	transfer->requests_queued++;
	request->sge =
		(struct ibv_sge){ .addr = (uintptr_t)bytes, .length = length, .lkey = mr->lkey };
	wr->wr_id = connection->qp.seat.wr_id |
		    (uint32_t)transfer->slots_queued << TAG_SLOTS_SHIFT | transfer->requests_queued;
	wr->next = NULL;
	wr->sg_list = &request->sge;
	wr->num_sge = 1;
	wr->opcode = opcode;
	wr->send_flags = length <= connection->qp.inline_bytes ? IBV_SEND_INLINE : 0;
	if (wants_signal(transfer)) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		transfer->requests_signalled = transfer->requests_queued;
		transfer->slots_signalled = transfer->slots_queued;
	}
	return wr;
}

static void enqueue_send(struct transfer *transfer, const void *frame, size_t length)
{
	struct connection *connection = transfer->connection;
	unsigned char *slot = slot_at(&connection->qp.sends,
				      transfer->slots_queued++ & (connection->qp.slot_count - 1));

	slot[0] = HEADER_VERSION;
	slot[1] = frame != NULL;
	slot[2] = (unsigned char)transfer->owed;
	slot[3] = (unsigned char)(transfer->owed >> 8);
	if (frame)
		memcpy(slot + SLOT_HEADER_BYTES, frame, length);
	transfer->owed = 0;
	transfer->credits--;
	enqueue(transfer, IBV_WR_SEND, slot, (uint32_t)(SLOT_HEADER_BYTES + length),
		connection->qp.sends.mr);
}

static void transfer_flush(struct path *path)
{
	struct transfer *transfer = transfer_of(path);
	struct connection *connection = transfer->connection;
	struct ibv_send_wr *bad;
	int err;

	if (transfer->owed >= connection->qp.slot_count / 2 && can_send(transfer, 1))
		enqueue_send(transfer, NULL, 0);
	if (transfer->chain_length && !connection->failed) {
		path->counters.work_requests += transfer->chain_length;
		path->counters.doorbells++;
		/* The requests before @bad may still run: their buffers last as long as the QP. */
		err = ibv_post_send(connection->qp.verbs, &transfer->chain[0].wr, &bad);
		if (err)
			connection_fail(connection, "RDMA device %s refused to send: %s",
					connection->device->name, strerror(abs(err)));
	}
	transfer->chain_length = 0;
}

static int transfer_room(struct path *path)
{
	struct transfer *transfer = transfer_of(path);

	return can_send(transfer, 2) ? (int)free_requests(transfer) - 1 : -1;
}

static void transfer_write(struct path *path, const struct path_write *write)
{
	struct transfer *transfer = transfer_of(path);
	struct connection *connection = transfer->connection;
	const struct ibv_mr *mr = domain_find(connection->qp.domain, write->source);
	struct ibv_send_wr *wr;

	if (!mr || !free_requests(transfer)) {
		connection_fail(connection, "a write was queued without room or registration");
		return;
	}
	wr = enqueue(transfer, IBV_WR_RDMA_WRITE,
		     (const char *)write->source->base + write->source_offset, write->length, mr);
	wr->wr.rdma.remote_addr = write->target.address;
	wr->wr.rdma.rkey = write->target.key;
}

static void transfer_send(struct path *path, const void *frame, size_t length)
{
	struct transfer *transfer = transfer_of(path);

	if (can_send(transfer, 2) && length <= path->frame_bytes)
		enqueue_send(transfer, frame, length);
	else
		connection_fail(transfer->connection, "a frame was queued without room for it");
}

static int transfer_pin(struct path *path, struct region *region, struct region_key *key)
{
	return domain_pin(transfer_of(path)->connection->qp.domain, region, key);
}

static void transfer_pin_budget(struct path *path, uint64_t *used_bytes, uint64_t *limit_bytes)
{
	const struct memlock *memlock = &transfer_of(path)->connection->rdma->memlock;

	*used_bytes = memlock->region_bytes;
	*limit_bytes = memlock_region_limit(memlock);
}

static void transfer_close(struct path *path)
{
	struct transfer *transfer = transfer_of(path);

	connection_close(transfer->connection);
	free(transfer);
}

/* The slot has no remote access and is not posted, so the peer cannot change it meanwhile. */
static void receive(struct transfer *transfer, uint8_t index, uint32_t length)
{
	struct connection *connection = transfer->connection;
	const unsigned char *slot = slot_at(&connection->qp.receives, index);
	uint32_t credits = slot[2] | (uint32_t)slot[3] << 8;
	bool has_frame = slot[1];
	/* Before the start, only a connector's greeting is in order. */
	bool early = !transfer->started && (has_frame || transfer->greetings);

	if (transfer->greetings) {
		connection_cancel_wake(connection);
		transfer->credits = transfer->greetings;
		transfer->greetings = 0;
		transfer->more_room = true;
	}
	if (length < SLOT_HEADER_BYTES || slot[0] != HEADER_VERSION || slot[1] > 1 ||
	    credits > transfer->peer_slots - transfer->credits || early) {
		connection_fail(connection, "the peer sent an RDMA header that makes no sense; run "
					    "the same version of ringpostd on both nodes");
		return;
	}
	transfer->more_room |= credits && transfer->credits < 2;
	transfer->credits += credits;
	transfer->spent[transfer->spent_count++] = index;
	if (!transfer->started)
		connection_note_greeting(connection);
	else if (has_frame)
		transfer->path.events->received(transfer->path.owner, slot + SLOT_HEADER_BYTES,
						length - SLOT_HEADER_BYTES);
}

static void completed(void *owner, const struct ibv_wc *completion)
{
	struct transfer *transfer = owner;
	struct connection *connection = transfer->connection;
	uint32_t tag = (uint32_t)completion->wr_id;

	if (connection->failed)
		return;
	transfer->path.counters.completions++;
	if (completion->status == IBV_WC_WR_FLUSH_ERR) {
		connection_fail(connection, "the RDMA connection on %s was closed or broke",
				connection->device->name);
	} else if (completion->status != IBV_WC_SUCCESS) {
		connection_fail(connection, "an RDMA %s on %s failed: %s",
				tag & TAG_RECEIVE ? "receive" : "send", connection->device->name,
				ibv_wc_status_str(completion->status));
	} else if (tag & TAG_RECEIVE) {
		receive(transfer, (uint8_t)tag, completion->byte_len);
	} else {
		transfer->requests_done = (uint16_t)tag;
		transfer->slots_done = (uint8_t)(tag >> TAG_SLOTS_SHIFT);
		transfer->more_room = true;
	}
}

static void settle(void *owner)
{
	struct transfer *transfer = owner;
	struct connection *connection = transfer->connection;
	int err = connection->failed ? 0 : post_receives(transfer);

	if (err)
		connection_fail(connection, "RDMA device %s refused a receive: %s",
				connection->device->name, strerror(abs(err)));
	if (connection->failed || !transfer->started)
		return;
	/* With requests queued the owner is about to flush, and counts on the room it was told. */
	if (!transfer->chain_length)
		transfer_flush(&transfer->path);
	if (transfer->more_room) {
		transfer->more_room = false;
		transfer->path.events->writable(transfer->path.owner);
	}
}

static void greet(void *owner)
{
	struct transfer *transfer = transfer_of(owner);
	unsigned int pause_ms = GREETING_PAUSE_MS << 3 * (GREETINGS_MAX - transfer->greetings);

	transfer->greetings--;
	transfer->credits++;
	enqueue_send(transfer, NULL, 0);
	transfer_flush(&transfer->path);
	if (transfer->greetings && transfer->connection->device->iwarp)
		connection_wake_after(transfer->connection, pause_ms);
}

static void report_failure(void *owner, const char *cause)
{
	struct path *path = owner;

	path->events->failed(path->owner, cause);
}

struct transfer *transfer_new(struct connection *connection, bool connector, struct offer *offer,
			      struct cause *cause)
{
	static const struct seat_ops seat_ops = { .completed = completed, .settle = settle };
	struct transfer *transfer =
		calloc(1, sizeof(*transfer) + connection->qp.send_depth * sizeof(struct request));
	int err = ENOMEM;

	if (transfer) {
		transfer->connection = connection;
		for (; transfer->spent_count < connection->qp.slot_count; transfer->spent_count++)
			transfer->spent[transfer->spent_count] = (uint8_t)transfer->spent_count;
		err = post_receives(transfer);
	}
	if (err) {
		cause_set(cause, 0, "cannot post receives on %s: %s", connection->device->name,
			  strerror(abs(err)));
		free(transfer);
		return NULL;
	}
	if (connector)
		transfer->greetings = GREETINGS_MAX;
	else
		transfer->owed -= GREETINGS_MAX;
	connection->qp.seat.ops = &seat_ops;
	connection->qp.seat.owner = transfer;
	*offer = (struct offer){
		.slots = (uint16_t)connection->qp.slot_count,
		.slot_bytes = SLOT_BYTES,
		.write_max_bytes = connection->qp.write_max_bytes,
	};
	return transfer;
}

void transfer_free(struct transfer *transfer)
{
	free(transfer);
}

void transfer_agree(struct transfer *transfer, const struct offer *peer)
{
	transfer->peer_slots = peer->slots;
	transfer->path.frame_bytes =
		(uint32_t)min_u64(peer->slot_bytes, SLOT_BYTES) - SLOT_HEADER_BYTES;
	transfer->path.write_max_bytes =
		(uint32_t)min_u64(peer->write_max_bytes, transfer->connection->qp.write_max_bytes);
}

struct path *transfer_start(struct transfer *transfer, const struct address *peer)
{
	static const struct connection_ops connection_ops = { .woken = greet,
							      .failed = report_failure };
	static const struct path_ops path_ops = {
		.room = transfer_room,
		.write = transfer_write,
		.send = transfer_send,
		.flush = transfer_flush,
		.pin = transfer_pin,
		.pin_budget = transfer_pin_budget,
		.close = transfer_close,
	};
	struct connection *connection = transfer->connection;
	struct path *path = &transfer->path;

	path->ops = &path_ops;
	path->kind = PATH_RDMA;
	path->inline_bytes = BATCH_IN_FRAME_BYTES;
	path->device = connection->device->name;
	snprintf(path->description, sizeof(path->description), "%s port %u to %s",
		 connection->device->name, connection->id->port_num, address_format(peer).text);
	connection->ops = &connection_ops;
	connection->owner = path;
	transfer->started = true;
	if (transfer->greetings)
		greet(path);
	else
		transfer_flush(path);
	return path;
}
