#include "rdma/cq.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "rdma/sizes.h"

#define MEMBERS_MAX 32U
#define BATCH 32
#define INDEX_SHIFT 32
#define GENERATION_SHIFT 40

struct cq {
	struct list node;
	struct poller poller;
	struct device *device;
	struct ibv_cq *queue;
	bool broken;
	uint32_t generation;
	/*
	 * A bit for each member. Some providers keep the completions of a destroyed QP, so its
	 * index is not reused until the queue has been seen empty.
	 */
	uint32_t free, free_once_empty;
	unsigned int taken;
	struct cq_member *members[MEMBERS_MAX];
};

static unsigned int member_index(uint64_t wr_id)
{
	return (wr_id >> INDEX_SHIFT) % MEMBERS_MAX;
}

void cq_break(struct cq *cq)
{
	cq->broken = true;
	for (size_t i = 0; i < MEMBERS_MAX; i++)
		if (cq->members[i])
			cq->members[i]->broken(cq->members[i]);
}

static int poll_batch(struct cq *cq)
{
	struct ibv_wc completions[BATCH];
	uint32_t touched = 0;
	int count;

	if (cq->broken || cq->device->lost)
		return 0;
	count = ibv_poll_cq(cq->queue, BATCH, completions);
	if (count < 0) {
		cq_break(cq);
		return 0;
	}
	if (count < BATCH) {
		cq->free |= cq->free_once_empty;
		cq->free_once_empty = 0;
	}
	for (int i = 0; i < count; i++) {
		uint64_t wr_id = completions[i].wr_id;
		struct cq_member *member = cq->members[member_index(wr_id)];

		if (!member || !member->ops || (member->wr_id ^ wr_id) >> INDEX_SHIFT)
			continue;
		member->ops->completed(member->owner, &completions[i]);
		touched |= 1U << member_index(wr_id);
	}
	for (; touched; touched &= touched - 1) {
		struct cq_member *member = cq->members[__builtin_ctz(touched)];

		if (member && member->ops)
			member->ops->batch_done(member->owner);
	}
	return count;
}

static bool cq_poll(struct poller *poller)
{
	return poll_batch(container_of(poller, struct cq, poller)) > 0;
}

static bool cq_arm(struct poller *poller)
{
	struct cq *cq = container_of(poller, struct cq, poller);

	if (!cq->broken && !cq->device->lost && ibv_req_notify_cq(cq->queue, 0))
		cq_break(cq);
	/* Arming misses what came before it. */
	return poll_batch(cq) == 0;
}

void cq_wake(struct cq *cq)
{
	if (!list_linked(&cq->poller.node))
		list_append(&cq->device->rdma->host->pollers, &cq->poller.node);
}

void cq_drain(struct cq *cq)
{
	for (uint32_t seen = 0; seen <= cq->device->cq_entries; seen += BATCH)
		if (poll_batch(cq) < BATCH)
			break;
}

static void cq_free(struct cq *cq)
{
	list_remove(&cq->node);
	list_remove(&cq->poller.node);
	if (cq->queue)
		ibv_destroy_cq(cq->queue);
	cq->device->rdma->memlock.link_bytes -= CQ_PINNED_BYTES;
	free(cq);
}

static int create_queue(struct cq *cq)
{
	struct device *device = cq->device;
	uint32_t member_entries = device->send_depth + device->slots;

	for (uint32_t entries = device->cq_entries; entries >= member_entries; entries /= 2) {
		cq->queue = ibv_create_cq(device->context, (int)entries, cq, device->channel, 0);
		if (cq->queue) {
			uint64_t members = min_u64(entries / member_entries, MEMBERS_MAX);

			cq->free = (uint32_t)((UINT64_C(1) << members) - 1);
			return -ibv_req_notify_cq(cq->queue, 0);
		}
	}
	return errno ? -errno : -ENOMEM;
}

static struct cq *cq_new(struct device *device, struct cause *cause)
{
	struct cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq) {
		cause_set(cause, 0, "out of memory for an RDMA link");
		return NULL;
	}
	if (memlock_charge_link(&device->rdma->memlock, CQ_PINNED_BYTES, cause)) {
		free(cq);
		return NULL;
	}
	cq->device = device;
	cq->poller = (struct poller){ .poll = cq_poll, .arm = cq_arm };
	list_init(&cq->poller.node);
	list_init(&cq->node);
	err = create_queue(cq);
	if (err) {
		cause_set(cause, 0, "cannot create a completion queue on %s: %s", device->name,
			  strerror(-err));
		cq_free(cq);
		return NULL;
	}
	list_append(&device->cqs, &cq->node);
	return cq;
}

static struct cq *find_room(struct device *device)
{
	list_for_each(node, &device->cqs) {
		struct cq *cq = container_of(node, struct cq, node);

		if (cq->free && !cq->broken)
			return cq;
	}
	return NULL;
}

int cq_join(struct cq_member *member, struct device *device, struct cause *cause)
{
	struct cq *cq = find_room(device);
	uint64_t index;

	if (!cq)
		cq = cq_new(device, cause);
	if (!cq)
		return -ENOMEM;
	index = (uint64_t)__builtin_ctz(cq->free);
	cq->free &= cq->free - 1;
	cq->members[index] = member;
	cq->taken++;
	member->cq = cq;
	member->queue = cq->queue;
	member->wr_id = (uint64_t)++cq->generation << GENERATION_SHIFT | index << INDEX_SHIFT;
	return 0;
}

void cq_leave(struct cq_member *member)
{
	struct cq *cq = member->cq;

	if (!cq)
		return;
	cq->members[member_index(member->wr_id)] = NULL;
	cq->free_once_empty |= 1U << member_index(member->wr_id);
	cq->taken--;
	member->cq = NULL;
	node_reap_soon(cq->device->rdma);
}

void cqs_reap(struct device *device)
{
	list_for_each(node, &device->cqs) {
		struct cq *cq = container_of(node, struct cq, node);

		if (!cq->taken)
			cq_free(cq);
		else if (cq->free_once_empty)
			cq_wake(cq);
	}
}

void cqs_stop_polling(struct device *device)
{
	list_for_each(node, &device->cqs)
		list_remove(&container_of(node, struct cq, node)->poller.node);
}
