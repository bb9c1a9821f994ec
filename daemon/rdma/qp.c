#include "rdma/qp.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "rdma/sizes.h"

/* 4.096 us << 17 is 0.54 s for each of seven tries. */
#define ACK_TIMEOUT 17
#define RNR_TIMER_640_US 12

static int move(struct connection *connection, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(connection->id, &attributes, &mask))
		return -errno;
	/* The mask says which of these count. */
	attributes.timeout = ACK_TIMEOUT;
	attributes.min_rnr_timer = RNR_TIMER_640_US;
	return -ibv_modify_qp(connection->qp, &attributes, mask);
}

int qp_open(struct connection *connection)
{
	int err;

	if (connection->device->iwarp)
		return 0;
	/* INIT again, because the access rights are known only now. */
	err = move(connection, IBV_QPS_INIT);
	if (!err)
		err = move(connection, IBV_QPS_RTR);
	return err ? err : move(connection, IBV_QPS_RTS);
}

void qp_stop(struct connection *connection)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_ERR };

	if (connection->qp)
		ibv_modify_qp(connection->qp, &attributes, IBV_QP_STATE);
}

static bool try_depth(struct connection *connection, uint32_t depth)
{
	static const uint32_t inline_sizes[] = { INLINE_SIZES };
	uint32_t slots = (uint32_t)min_u64(connection->device->slots, round_down_pow2(depth));

	for (size_t i = 0; i < array_length(inline_sizes); i++) {
		struct ibv_qp_init_attr wanted = {
			.qp_context = connection,
			.send_cq = connection->seat.queue,
			.recv_cq = connection->seat.queue,
			.qp_type = IBV_QPT_RC,
			.cap = { .max_send_wr = depth,
				 .max_recv_wr = slots,
				 .max_send_sge = 1,
				 .max_recv_sge = 1,
				 .max_inline_data = inline_sizes[i] },
		};

		connection->qp = ibv_create_qp(connection->domain->pd, &wanted);
		if (connection->qp) {
			/* Any slots beyond these have no room in the completion queue. */
			connection->send_depth = depth;
			connection->slot_count = slots;
			connection->inline_bytes = wanted.cap.max_inline_data;
			return true;
		}
	}
	return false;
}

static int create_queues(struct connection *connection)
{
	struct ibv_port_attr port;
	int err = ibv_query_port(connection->device->context, connection->id->port_num, &port);

	if (err)
		return -err;
	connection->write_max_bytes = (uint32_t)min_u64(port.max_msg_sz, GIB);
	for (uint32_t depth = connection->device->send_depth; depth >= SLOTS_MIN; depth /= 2)
		if (try_depth(connection, depth))
			return move(connection, IBV_QPS_INIT);
	return errno ? -errno : -ENOMEM;
}

static size_t slots_bytes(const struct connection *connection)
{
	return (size_t)connection->slot_count * SLOT_BYTES;
}

static int slots_init(struct connection *connection, struct slots *slots, unsigned int access)
{
	void *memory = mmap(NULL, slots_bytes(connection), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -errno;
	slots->memory = memory;
	/* Pinned for reading alone, an untouched page could be the shared page of zeros. */
	memset(memory, 0, slots_bytes(connection));
	slots->mr = ibv_reg_mr(connection->domain->pd, memory, slots_bytes(connection), access);
	if (!slots->mr)
		return errno ? -errno : -ENOMEM;
	return 0;
}

static void slots_fini(struct connection *connection, struct slots *slots)
{
	if (slots->mr)
		ibv_dereg_mr(slots->mr);
	if (slots->memory)
		munmap(slots->memory, slots_bytes(connection));
}

int qp_create(struct connection *connection, bool with_slots, struct cause *cause)
{
	uint64_t bytes = with_slots ? LINK_PINNED_BYTES : QP_PINNED_BYTES;
	int err = memlock_charge_link(&connection->rdma->memlock, bytes, cause);

	if (err)
		return err;
	connection->charged_bytes = bytes;
	err = seat_take(&connection->seat, connection->device, cause);
	if (err)
		return err;
	err = create_queues(connection);
	if (!err && with_slots)
		err = slots_init(connection, &connection->sends, 0);
	if (!err && with_slots)
		err = slots_init(connection, &connection->receives, IBV_ACCESS_LOCAL_WRITE);
	if (!err)
		return 0;
	return cause_set(cause, err, "cannot create the queues of a link on %s (%s)%s",
			 connection->device->name, strerror(-err),
			 err == -ENOMEM ? "; if the memlock limit is why, " MEMLOCK_REMEDY : "");
}

/* These calls fail once the device is removed, but then it touches no memory either. */
void qp_destroy(struct connection *connection)
{
	if (connection->qp)
		ibv_destroy_qp(connection->qp);
	seat_leave(&connection->seat);
	slots_fini(connection, &connection->sends);
	slots_fini(connection, &connection->receives);
	connection->rdma->memlock.link_bytes -= connection->charged_bytes;
	if (connection->domain)
		domain_leave(connection->domain);
}
