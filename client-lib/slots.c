#include "slots.h"

#include "error.h"
#include "mapping.h"
#include "ring/end.h"

#include <stdlib.h>
#include <sys/mman.h>

/* How many released slots to try before a new one is touched. */
#define REUSE_ATTEMPTS 8
#define BLOCK_BYTES (RP_BLOCK_SLOTS * sizeof(struct rp_slot))
#define USES_BYTES (RP_SLOT_COUNT * sizeof(struct rp_slot_use))

struct rp_slots *rp_slots_new(void)
{
	struct rp_slots *slots = malloc(sizeof(*slots));
	void *uses;

	if (!slots)
		return NULL;
	/* Mapped, so that only the entries in use cost memory. */
	uses = mmap(NULL, USES_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (uses == MAP_FAILED) {
		free(slots);
		return NULL;
	}
	*slots = (struct rp_slots){ .lock = PTHREAD_MUTEX_INITIALIZER, .uses = uses };
	return slots;
}

void rp_slots_free(struct rp_slots *slots)
{
	if (slots)
		munmap(slots->uses, USES_BYTES);
	free(slots);
}

void rp_slots_unmap(struct rp_client *client)
{
	for (uint32_t block = 0; block < RP_SLOT_COUNT / RP_BLOCK_SLOTS; block++)
		rp_control_unmap(client, client->slot_blocks[block], BLOCK_BYTES);
}

static void enqueue(struct rp_slots *slots, struct rp_slot_queue *queue, uint32_t index)
{
	if (queue->count++)
		slots->uses[queue->last].next = index;
	else
		queue->first = index;
	queue->last = index;
}

static bool dequeue(struct rp_slots *slots, struct rp_slot_queue *queue, uint32_t *index)
{
	if (!queue->count)
		return false;
	*index = queue->first;
	queue->first = slots->uses[*index].next;
	queue->count--;
	return true;
}

/* A note's bytes lie over the slot's state. */
static void enqueue_note(struct rp_client *client, uint32_t note)
{
	atomic_store(&rp_client_slot(client, note)->state, RP_SLOT_FREE);
	enqueue(client->slots, &client->slots->notes, note);
}

static bool reuse(struct rp_client *client, uint32_t *index)
{
	struct rp_slots *slots = client->slots;
	uint32_t attempts = rp_min(slots->used < RP_SLOT_COUNT ? REUSE_ATTEMPTS : RP_SLOT_COUNT,
				   slots->released.count);
	uint32_t oldest;

	for (; attempts && dequeue(slots, &slots->released, &oldest); attempts--) {
		if (atomic_load(&rp_client_slot(client, oldest)->state) == RP_SLOT_FREE) {
			if (slots->uses[oldest].note)
				enqueue_note(client, slots->uses[oldest].note - 1);
			slots->uses[oldest].note = 0;
			*index = oldest;
			return true;
		}
		enqueue(slots, &slots->released, oldest);
	}
	return false;
}

static bool take_untouched(struct rp_client *client, uint32_t *index)
{
	struct rp_slots *slots = client->slots;
	uint32_t block = slots->used / RP_BLOCK_SLOTS;

	if (slots->used == RP_SLOT_COUNT)
		return false;
	if (!client->slot_blocks[block])
		client->slot_blocks[block] = rp_control_map(
			client, offsetof(struct rp_control_area, slots) + block * BLOCK_BYTES,
			BLOCK_BYTES);
	if (!client->slot_blocks[block])
		return false;
	*index = slots->used++;
	return true;
}

static int take(struct rp_client *client, bool note, uint32_t *index)
{
	struct rp_slots *slots = client->slots;
	int err = rp_fail(rp_client_status(client));
	bool found, all_used;

	if (err)
		return err;
	pthread_mutex_lock(&slots->lock);
	if (note)
		found = dequeue(slots, &slots->notes, index) || take_untouched(client, index) ||
			reuse(client, index);
	else
		found = reuse(client, index) || take_untouched(client, index) ||
			dequeue(slots, &slots->notes, index);
	all_used = slots->used == RP_SLOT_COUNT;
	pthread_mutex_unlock(&slots->lock);
	if (found)
		return 0;
	if (!all_used)
		return rp_fail(-ENOMEM);
	if (atomic_load(&client->control->submissions.head) !=
	    atomic_load(&client->control->submissions.tail))
		return rp_fail_with(
			-EDQUOT,
			"one connection holds %u channels and ports at most, and closed ones count until ringpostd has taken their requests; check that it runs, and wait for RP_OUT with rp_client_watch()",
			RP_SLOT_COUNT);
	return rp_fail_with(
		-EDQUOT,
		"one connection holds %u channels and ports at most; close some, or call rp_connect() again",
		RP_SLOT_COUNT);
}

int rp_slots_take(struct rp_client *client, uint32_t *index)
{
	return take(client, false, index);
}

int rp_slots_take_note(struct rp_client *client, uint32_t *note)
{
	return take(client, true, note);
}

void rp_slots_release(struct rp_client *client, uint32_t index)
{
	pthread_mutex_lock(&client->slots->lock);
	enqueue(client->slots, &client->slots->released, index);
	pthread_mutex_unlock(&client->slots->lock);
}

void rp_slots_attach(struct rp_client *client, uint32_t index, uint32_t note)
{
	client->slots->uses[index].note = note + 1;
}

bool rp_slot_withdraw(struct rp_slot *slot)
{
	uint32_t claimed = RP_SLOT_CLAIMED;

	return atomic_compare_exchange_strong(&slot->state, &claimed, RP_SLOT_WITHDRAWN);
}

void rp_slots_abandon(struct rp_client *client, uint32_t index)
{
	struct rp_slot *slot = rp_client_slot(client, index);

	if (!rp_slot_withdraw(slot) && atomic_load(&slot->state) != RP_SLOT_FREE) {
		atomic_fetch_or(&slot->app_flags, RP_APP_ABORTED | RP_APP_CLOSED);
		rp_client_doorbell(client, index);
	}
	rp_slots_release(client, index);
}
