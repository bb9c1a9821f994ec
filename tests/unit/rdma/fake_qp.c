/* QPs that read sources late, place writes backwards and free send slots only when polled. */
#include <errno.h>
#include <string.h>

#include "unit/rdma/fake_parts.h"

struct work {
	struct list node;
	struct ibv_send_wr wr; /* of a receive, only wr_id */
	struct ibv_sge sge;
	unsigned char inlined[];
};

static struct fake_qp *qp_of(struct ibv_qp *qp)
{
	return container_of(qp, struct fake_qp, qp);
}

static const struct fake_device *device_of(const struct fake_qp *qp)
{
	return context_of(qp->qp.context)->device;
}

static unsigned char *memory_at(uint64_t address)
{
	return (unsigned char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

struct fake_qp *qp_find(uint32_t number)
{
	list_for_each(node, &fake.qps)
		if (container_of(node, struct fake_qp, node)->qp.qp_num == number)
			return container_of(node, struct fake_qp, node);
	return NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	const struct fake_model *model = &context_of(pd->context)->device->model;
	const struct ibv_qp_cap *cap = &qp_init_attr->cap;
	struct fake_qp *qp;

	require(cap->max_send_sge == 1 && cap->max_recv_sge == 1, "more than one SGE");
	require((int)max_u64(cap->max_send_wr, cap->max_recv_wr) <= model->max_qp_wr,
		"more requests than max_qp_wr");
	errno = EINVAL;
	if (cap->max_inline_data > model->max_inline ||
	    (model->real_max_qp_wr && cap->max_send_wr > model->real_max_qp_wr) || fake_fails())
		return NULL;
	qp = fake_new(sizeof(*qp));
	qp->cap = *cap;
	qp->qp.context = pd->context;
	qp->qp.qp_context = qp_init_attr->qp_context;
	qp->qp.pd = pd;
	qp->qp.send_cq = qp_init_attr->send_cq;
	qp->qp.recv_cq = qp_init_attr->recv_cq;
	qp->qp.qp_num = ++fake.serial;
	list_init(&qp->sends);
	list_init(&qp->receives);
	list_init(&qp->node);
	list_append(&fake.qps, &qp->node);
	cq_attach(qp->qp.send_cq, (int)cap->max_send_wr);
	cq_attach(qp->qp.recv_cq, (int)cap->max_recv_wr);
	container_of(pd, struct fake_pd, pd)->qps++;
	return &qp->qp;
}

/* The opcode is never set, since a failed completion has none. */
static void finish_work(struct fake_qp *qp, struct list *queue, enum ibv_wc_status status,
			uint32_t length)
{
	struct work *work = list_first(queue, struct work, node);
	struct ibv_wc completion = { .wr_id = work->wr.wr_id,
				     .status = status,
				     .byte_len = length,
				     .qp_num = qp->qp.qp_num };

	if (queue == &qp->receives) {
		cq_add(qp->qp.recv_cq, &completion, 0);
	} else {
		qp->carried++;
		if (status != IBV_WC_SUCCESS || (work->wr.send_flags & IBV_SEND_SIGNALED))
			cq_add(qp->qp.send_cq, &completion, qp->carried);
	}
	list_remove(&work->node);
	fake_free(work);
}

void qp_enter(struct fake_qp *qp, enum ibv_qp_state state)
{
	qp->qp.state = state;
	if (state == IBV_QPS_RTR && qp->connector)
		fake.exposures += container_of(qp->qp.pd, struct fake_pd, pd)->mrs > 0;
	while (state == IBV_QPS_ERR && !list_empty(&qp->sends))
		finish_work(qp, &qp->sends, IBV_WC_WR_FLUSH_ERR, 0);
	while (state == IBV_QPS_ERR && !list_empty(&qp->receives))
		finish_work(qp, &qp->receives, IBV_WC_WR_FLUSH_ERR, 0);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (attr->qp_state != IBV_QPS_ERR) {
		if (qp->state == IBV_QPS_ERR || fake_fails())
			return EINVAL;
		require(attr->qp_state == qp->state + 1 ||
				(attr->qp_state == IBV_QPS_INIT && qp->state == IBV_QPS_INIT),
			"a QP skipped a state");
	}
	if (attr_mask & IBV_QP_ACCESS_FLAGS)
		qp_of(qp)->access = attr->qp_access_flags;
	qp_enter(qp_of(qp), attr->qp_state);
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct fake_qp *ours = qp_of(qp);
	bool removed = device_of(ours)->removed;

	require(qp->state == IBV_QPS_ERR, "a QP was destroyed without being stopped");
	require(!ours->connecting, "destroying this QP waits for the peer");
	require(!fake.unacknowledged, "destroying a QP waits for its events");
	if (ours->peer)
		ours->peer->peer = NULL;
	mailbox_withdraw(&context_of(qp->context)->events, qp);
	cq_attach(qp->send_cq, -(int)ours->cap.max_send_wr);
	cq_attach(qp->recv_cq, -(int)ours->cap.max_recv_wr);
	container_of(qp->pd, struct fake_pd, pd)->qps--;
	list_remove(&ours->node);
	fake_free(ours);
	return removed ? EIO : 0;
}

static struct work *add_work(struct list *queue, const struct ibv_sge *sge, size_t inline_bytes)
{
	struct work *work = fake_new(sizeof(*work) + inline_bytes);

	work->sge = *sge;
	memcpy(work->inlined, memory_at(sge->addr), inline_bytes);
	list_init(&work->node);
	list_append(queue, &work->node);
	return work;
}

int qp_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct fake_qp *ours = qp_of(qp);

	for (; wr; wr = wr->next) {
		uint32_t inline_bytes = wr->send_flags & IBV_SEND_INLINE ? wr->sg_list->length : 0;

		*bad = wr;
		if (qp->state == IBV_QPS_ERR || fake_fails())
			return EINVAL;
		require(qp->state == IBV_QPS_RTS, "a send before the QP was ready");
		require(!ours->must_wait, "on iWARP the connector transmits first");
		require(wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE,
			"an operation that some devices lack");
		require(wr->num_sge == 1, "more than one SGE");
		require(inline_bytes <= ours->cap.max_inline_data, "too much inline data");
		require(wr->sg_list->length <= device_of(ours)->model.max_message_bytes,
			"longer than max_msg_sz");
		require(ours->posted++ - ours->freed < ours->cap.max_send_wr,
			"the send queue is full until a completion is polled");
		add_work(&ours->sends, wr->sg_list, inline_bytes)->wr = *wr;
	}
	return 0;
}

int qp_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct fake_qp *ours = qp_of(qp);
	uint32_t posted = 0;

	*bad = wr;
	if (qp->state == IBV_QPS_ERR || fake_fails())
		return EINVAL;
	require(qp->state != IBV_QPS_RESET, "a receive before INIT");
	list_for_each(node, &ours->receives)
		posted++;
	for (; wr; wr = wr->next) {
		require(wr->num_sge == 1, "more than one SGE");
		require(posted++ < ours->cap.max_recv_wr, "the receive queue is full");
		add_work(&ours->receives, wr->sg_list, 0)->wr.wr_id = wr->wr_id;
	}
	return 0;
}

static const unsigned char *source_of(const struct fake_qp *qp, const struct work *work)
{
	if (work->wr.send_flags & IBV_SEND_INLINE)
		return work->inlined;
	require(pd_allows(qp->qp.pd, work->sge.lkey, work->sge.addr, work->sge.length, 0),
		"a source is not registered, or no longer");
	return memory_at(work->sge.addr);
}

static bool may_write(const struct fake_qp *peer, const struct work *work)
{
	return (peer->access & IBV_ACCESS_REMOTE_WRITE) &&
	       pd_allows(peer->qp.pd, work->wr.wr.rdma.rkey, work->wr.wr.rdma.remote_addr,
			 work->sge.length, IBV_ACCESS_REMOTE_WRITE);
}

/* Places the leading writes, the last one first. */
static void carry_writes(struct fake_qp *qp)
{
	struct list *end = qp->sends.next;

	while (end != &qp->sends &&
	       container_of(end, struct work, node)->wr.opcode == IBV_WR_RDMA_WRITE &&
	       may_write(qp->peer, container_of(end, struct work, node)))
		end = end->next;
	for (struct list *node = end->previous; node != &qp->sends; node = node->previous) {
		const struct work *work = container_of(node, struct work, node);
		const unsigned char *source = source_of(qp, work);

		for (uint32_t i = work->sge.length; i--;)
			memory_at(work->wr.wr.rdma.remote_addr)[i] = source[i];
	}
	while (qp->sends.next != end)
		finish_work(qp, &qp->sends, IBV_WC_SUCCESS, 0);
}

static void carry_send(struct fake_qp *qp, const struct work *work)
{
	struct fake_qp *peer = qp->peer;
	const struct ibv_sge *buffer;

	require(!list_empty(&peer->receives), "a SEND found no receive");
	buffer = &list_first(&peer->receives, struct work, node)->sge;
	require(work->sge.length <= buffer->length, "a SEND is longer than its receive");
	require(pd_allows(peer->qp.pd, buffer->lkey, buffer->addr, buffer->length,
			  IBV_ACCESS_LOCAL_WRITE),
		"a receive buffer is not writable");
	memcpy(memory_at(buffer->addr), source_of(qp, work), work->sge.length);
	if (fake.corrupt_byte)
		memory_at(buffer->addr)[fake.corrupt_byte - 1] ^= 0x80;
	if (peer->unconfirmed)
		context_raise(peer->qp.context, IBV_EVENT_COMM_EST, peer)->element.qp = &peer->qp;
	peer->unconfirmed = false;
	peer->must_wait = false;
	finish_work(peer, &peer->receives, IBV_WC_SUCCESS, work->sge.length);
	finish_work(qp, &qp->sends, IBV_WC_SUCCESS, 0);
}

static void break_connection(struct fake_qp *qp, enum ibv_wc_status status)
{
	finish_work(qp, &qp->sends, status, 0);
	qp_enter(qp, IBV_QPS_ERR);
}

static void carry(struct fake_qp *qp)
{
	struct fake_qp *peer = qp->peer;
	struct work *work;

	if (!peer || (peer->qp.state != IBV_QPS_RTR && peer->qp.state != IBV_QPS_RTS)) {
		break_connection(qp, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	carry_writes(qp);
	if (list_empty(&qp->sends))
		return;
	work = list_first(&qp->sends, struct work, node);
	if (work->wr.opcode == IBV_WR_SEND) {
		carry_send(qp, work);
		return;
	}
	break_connection(qp, IBV_WC_REM_ACCESS_ERR);
	qp_enter(peer, IBV_QPS_ERR);
	context_raise(peer->qp.context, IBV_EVENT_QP_ACCESS_ERR, peer)->element.qp = &peer->qp;
}

static bool is_stranded(const struct fake_qp *qp)
{
	return fake.strand_first && qp->posted == 1 && qp->peer && qp->peer->must_wait;
}

bool fake_step(void)
{
	bool busy = false;

	list_for_each(node, &fake.qps) {
		struct fake_qp *qp = container_of(node, struct fake_qp, node);

		if (list_empty(&qp->sends) || device_of(qp)->removed || is_stranded(qp))
			continue;
		carry(qp);
		busy = true;
	}
	return busy;
}
