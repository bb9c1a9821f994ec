/* Completion queues with no slack, which keep the completions of a destroyed QP. */
#include <errno.h>

#include "unit/rdma/fake_parts.h"

struct fake_channel {
	struct ibv_comp_channel channel;
	struct mailbox events;
};

struct entry {
	struct ibv_wc completion;
	uint64_t frees;
};

struct fake_cq {
	struct ibv_cq cq;
	bool armed, dead;
	int slots, first, count;
	struct entry entries[];
};

static struct fake_cq *cq_of(struct ibv_cq *cq)
{
	return container_of(cq, struct fake_cq, cq);
}

static struct mailbox *events_of(struct ibv_comp_channel *channel)
{
	return &container_of(channel, struct fake_channel, channel)->events;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct fake_channel *channel = fake_fails() ? NULL : fake_new(sizeof(*channel));

	if (!channel)
		return NULL;
	mailbox_init(&channel->events);
	channel->channel =
		(struct ibv_comp_channel){ .context = context, .fd = channel->events.fd };
	context_of(context)->children++;
	return &channel->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	require(!channel->refcnt, "a channel was destroyed under its queues");
	context_of(channel->context)->children--;
	mailbox_fini(events_of(channel));
	fake_free(channel);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct fake_cq *cq;

	(void)comp_vector;
	require(cqe <= context_of(context)->device->model.max_cqe, "more entries than max_cqe");
	if (fake_fails())
		return NULL;
	cq = fake_new(sizeof(*cq) + (size_t)cqe * sizeof(struct entry));
	cq->cq.context = context;
	cq->cq.channel = channel;
	cq->cq.cq_context = cq_context;
	cq->cq.cqe = cqe;
	channel->refcnt++;
	return &cq->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	require(!cq_of(cq)->slots, "a completion queue was destroyed before its QPs");
	require(!fake.unacknowledged, "destroying a queue waits for its events");
	mailbox_withdraw(events_of(cq->channel), cq);
	mailbox_withdraw(&context_of(cq->context)->events, cq);
	cq->channel->refcnt--;
	fake_free(cq);
	return 0;
}

void cq_attach(struct ibv_cq *cq, int slots)
{
	cq_of(cq)->slots += slots;
	require(cq_of(cq)->slots <= cq->cqe, "more slots than their completion queue holds");
}

void cq_raise_error(struct ibv_cq *cq)
{
	cq_of(cq)->dead = true;
	context_raise(cq->context, IBV_EVENT_CQ_ERR, cq)->element.cq = cq;
}

void cq_add(struct ibv_cq *cq, const struct ibv_wc *completion, uint64_t frees)
{
	struct fake_cq *ours = cq_of(cq);

	if (ours->dead)
		return;
	require(ours->count < cq->cqe, "a completion queue overran");
	ours->entries[(ours->first + ours->count++) % cq->cqe] =
		(struct entry){ .completion = *completion, .frees = frees };
	if (ours->armed)
		mailbox_post(events_of(cq->channel), cq)->cq = cq;
	ours->armed = false;
}

int cq_poll(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
	struct fake_cq *ours = cq_of(cq);
	int taken = 0;

	fake.polls++;
	if (ours->dead)
		return -1;
	for (; taken < count && ours->count; taken++, ours->count--) {
		const struct entry *entry = &ours->entries[ours->first];
		struct fake_qp *qp = qp_find(entry->completion.qp_num);

		completions[taken] = entry->completion;
		if (qp && entry->frees)
			qp->freed = entry->frees;
		ours->first = (ours->first + 1) % cq->cqe;
	}
	return taken;
}

int cq_notify(struct ibv_cq *cq, int solicited_only)
{
	require(!solicited_only, "nothing here is solicited");
	/* What completes just before the arming raises no event. */
	if (fake.race_arming)
		fake_step();
	cq_of(cq)->armed = true;
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct letter *letter = mailbox_take(events_of(channel));

	if (!letter)
		return -1;
	*cq = letter->cq;
	*cq_context = letter->cq->cq_context;
	fake.unacknowledged++;
	fake_free(letter);
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	(void)cq;
	fake.unacknowledged -= nevents;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR ? "remote access error" : "transport error";
}
