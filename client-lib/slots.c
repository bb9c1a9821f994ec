#include "slots.h"

#include "client.h"
#include "error.h"

#include <sys/mman.h>

/* How many released slots to try before a new one is touched. */
#define REUSE_ATTEMPTS 8
#define USES_BYTES (RP_SLOT_COUNT * sizeof(struct rp_slot_use))

int rp_slots_init(struct rp_slots *slots)
{
	/* Mapped, so that only the entries in use cost memory. */
	void *uses =
		mmap(NULL, USES_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (uses == MAP_FAILED)
		return -ENOMEM;
	*slots = (struct rp_slots){ .lock = PTHREAD_MUTEX_INITIALIZER, .uses = uses };
	return 0;
}

void rp_slots_fini(struct rp_slots *slots)
{
	munmap(slots->uses, USES_BYTES);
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
	atomic_store(&client->control->slots[note].state, RP_SLOT_FREE);
	enqueue(&client->slots, &client->slots.notes, note);
}

static bool reuse(struct rp_client *client, uint32_t *index)
{
	struct rp_slots *slots = &client->slots;
	uint32_t attempts = rp_min(slots->used < RP_SLOT_COUNT ? REUSE_ATTEMPTS : RP_SLOT_COUNT,
				   slots->released.count);
	uint32_t oldest;

	for (; attempts && dequeue(slots, &slots->released, &oldest); attempts--) {
		if (atomic_load(&client->control->slots[oldest].state) == RP_SLOT_FREE) {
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

static bool take_untouched(struct rp_slots *slots, uint32_t *index)
{
	if (slots->used == RP_SLOT_COUNT)
		return false;
	*index = slots->used++;
	return true;
}

static int take(struct rp_client *client, bool note, uint32_t *index)
{
	struct rp_slots *slots = &client->slots;
	bool found;

	pthread_mutex_lock(&slots->lock);
	if (note)
		found = dequeue(slots, &slots->notes, index) || take_untouched(slots, index) ||
			reuse(client, index);
	else
		found = reuse(client, index) || take_untouched(slots, index) ||
			dequeue(slots, &slots->notes, index);
	pthread_mutex_unlock(&slots->lock);
	if (found)
		return 0;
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
	pthread_mutex_lock(&client->slots.lock);
	enqueue(&client->slots, &client->slots.released, index);
	pthread_mutex_unlock(&client->slots.lock);
}

void rp_slots_release_note(struct rp_client *client, uint32_t note)
{
	pthread_mutex_lock(&client->slots.lock);
	enqueue_note(client, note);
	pthread_mutex_unlock(&client->slots.lock);
}

void rp_slots_attach(struct rp_client *client, uint32_t index, uint32_t note)
{
	client->slots.uses[index].note = note + 1;
}

void rp_handle_announce(struct rp_handle *handle, uint32_t flags)
{
	atomic_fetch_or(&handle->slot->app_flags, flags);
	rp_client_doorbell(handle->client, handle->index);
}

void rp_handle_init(struct rp_handle *handle, const struct rp_handle_ops *ops,
		    struct rp_client *client, uint32_t index)
{
	*handle = (struct rp_handle){
		.ops = ops, .client = client, .slot = &client->control->slots[index], .index = index
	};
	atomic_store(&client->slots.uses[index].handle, handle);
}

void rp_handle_fini(struct rp_handle *handle)
{
	struct rp_client *client = handle->client;

	if (rp_client_inherited(client))
		atomic_store(&client->slots.uses[handle->index].handle, NULL);
	else
		rp_slots_release(client, handle->index);
}
