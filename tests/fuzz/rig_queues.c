/* The apps' side of the queues: see internal/submission.h. */
#include "fuzz/rig.h"
#include "ring/end.h"

void rig_ring(struct rig *rig, unsigned int client)
{
	if (atomic_exchange(&rig->controls[client]->doorbells.asleep, 0) && rig->clients[client])
		client_ring(rig->clients[client]);
}

void rig_push(struct rig *rig, unsigned int client, const struct rp_entry *entry)
{
	expect(rp_queue_push(&rig->submissions[client], entry->bytes, entry->size));
	rig_ring(rig, client);
}

void rig_prepare(struct rig *rig, unsigned int client, struct rp_submission *submission,
		 struct rp_entry *entry)
{
	struct rp_slot *slots = rig->controls[client]->slots;

	submission->number = ++rig->request_count;
	if (submission->slot < RP_SLOT_COUNT && slots[submission->slot].state == RP_SLOT_FREE)
		rp_slot_claim(&slots[submission->slot], submission->number);
	rp_submission_encode(submission, entry);
}

uint32_t rig_submit(struct rig *rig, unsigned int client, struct rp_submission submission)
{
	struct rp_entry entry;

	rig_prepare(rig, client, &submission, &entry);
	rig_push(rig, client, &entry);
	return submission.number;
}

bool rig_take_completion(struct rig *rig, unsigned int client, struct rp_completion *completion)
{
	struct rp_entry entry;
	uint64_t next = 0;
	int size =
		rp_queue_peek(&rig->completions[client], entry.bytes, sizeof(entry.bytes), &next);

	if (!size)
		return false;
	entry.size = (uint32_t)size;
	expect(size > 0 && rp_completion_decode(&entry, completion) == 0);
	expect(completion->result <= 0 && (!completion->result || completion->cause[0]));
	rp_queue_pop(&rig->completions[client], next);
	rig_ring(rig, client);
	return true;
}
