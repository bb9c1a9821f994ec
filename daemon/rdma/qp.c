#include "rdma/qp.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "rdma/sizes.h"

/* 4.096 us << 17 is 0.54 s for each of seven tries. */
#define ACK_TIMEOUT 17
#define RNR_TIMER_640_US 12

static int qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = { .qp_state = state };
	int mask;

	if (rdma_init_qp_attr(qp->id, &attributes, &mask))
		return -errno;
	/* The mask says which of these count. */
	attributes.timeout = ACK_TIMEOUT;
	attributes.min_rnr_timer = RNR_TIMER_640_US;
	return -ibv_modify_qp(qp->verbs, &attributes, mask);
}

int qp_open(struct qp *qp)
{
	int err;

	if (qp->domain->device->iwarp)
		return 0;
	/* INIT again, because the access rights are known only now. */
	err = qp_set_state(qp, IBV_QPS_INIT);
	if (!err)
		err = qp_set_state(qp, IBV_QPS_RTR);
	return err ? err : qp_set_state(qp, IBV_QPS_RTS);
}

void qp_stop(struct qp *qp)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_ERR };

	if (qp->verbs)
		ibv_modify_qp(qp->verbs, &attributes, IBV_QP_STATE);
}

static bool try_depth(struct qp *qp, uint32_t depth)
{
	static const uint32_t inline_sizes[] = { INLINE_SIZES };
	uint32_t slots = (uint32_t)min_u64(qp->domain->device->slots, round_down_pow2(depth));

	for (size_t i = 0; i < array_length(inline_sizes); i++) {
		struct ibv_qp_init_attr wanted = {
			.qp_context = qp->context,
			.send_cq = qp->cq_member.queue,
			.recv_cq = qp->cq_member.queue,
			.qp_type = IBV_QPT_RC,
			.cap = { .max_send_wr = depth,
				 .max_recv_wr = slots,
				 .max_send_sge = 1,
				 .max_recv_sge = 1,
				 .max_inline_data = inline_sizes[i] },
		};

		qp->verbs = ibv_create_qp(qp->domain->pd, &wanted);
		if (qp->verbs) {
			qp->domain->device->rdma->queue_pairs++;
			/* Any slots beyond these have no room in the completion queue. */
			qp->send_depth = depth;
			qp->slot_count = slots;
			qp->inline_bytes = wanted.cap.max_inline_data;
			return true;
		}
	}
	return false;
}

static int create_queues(struct qp *qp)
{
	struct ibv_port_attr port;
	int err = ibv_query_port(qp->domain->device->context, qp->id->port_num, &port);

	if (err)
		return -err;
	qp->write_max_bytes = (uint32_t)min_u64(port.max_msg_sz, GIB);
	for (uint32_t depth = qp->domain->device->send_depth; depth >= SLOTS_MIN; depth /= 2)
		if (try_depth(qp, depth))
			return qp_set_state(qp, IBV_QPS_INIT);
	return errno ? -errno : -ENOMEM;
}

static size_t slots_bytes(const struct qp *qp)
{
	return (size_t)qp->slot_count * SLOT_BYTES;
}

static int slots_init(struct qp *qp, struct slots *slots, unsigned int access)
{
	void *memory = mmap(NULL, slots_bytes(qp), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -errno;
	slots->memory = memory;
	/* Pinned for reading alone, an untouched page could be the shared page of zeros. */
	memset(memory, 0, slots_bytes(qp));
	slots->mr = ibv_reg_mr(qp->domain->pd, memory, slots_bytes(qp), access);
	if (!slots->mr)
		return errno ? -errno : -ENOMEM;
	return 0;
}

static void slots_fini(struct qp *qp, struct slots *slots)
{
	if (slots->mr)
		ibv_dereg_mr(slots->mr);
	if (slots->memory)
		munmap(slots->memory, slots_bytes(qp));
}

int qp_create(struct qp *qp, bool with_slots, struct cause *cause)
{
	uint64_t bytes = with_slots ? LINK_PINNED_BYTES : QP_PINNED_BYTES;
	int err = memlock_charge_link(&qp->domain->device->rdma->memlock, bytes, cause);

	if (err)
		return err;
	qp->charged_bytes = bytes;
	err = cq_join(&qp->cq_member, qp->domain->device, cause);
	if (err)
		return err;
	err = create_queues(qp);
	if (!err && with_slots)
		err = slots_init(qp, &qp->sends, 0);
	if (!err && with_slots)
		err = slots_init(qp, &qp->receives, IBV_ACCESS_LOCAL_WRITE);
	if (!err)
		return 0;
	return cause_set(cause, err, "cannot create the queues of a link on %s (%s)%s",
			 qp->domain->device->name, strerror(-err),
			 err == -ENOMEM ? "; if the memlock limit is why, " MEMLOCK_REMEDY : "");
}

/* These calls fail once the device is removed, but then it touches no memory either. */
void qp_destroy(struct qp *qp)
{
	if (!qp->domain)
		return;
	if (qp->verbs) {
		ibv_destroy_qp(qp->verbs);
		qp->domain->device->rdma->queue_pairs--;
	}
	cq_leave(&qp->cq_member);
	slots_fini(qp, &qp->sends);
	slots_fini(qp, &qp->receives);
	qp->domain->device->rdma->memlock.link_bytes -= qp->charged_bytes;
	domain_leave(qp->domain);
}
