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

static void enqueue(struct rp_slots *slots, uint32_t index)
{
	if (slots->released++)
		slots->uses[slots->last].next = index;
	else
		slots->first = index;
	slots->last = index;
}

/* A note's bytes lie over the slot's state. */
static void enqueue_note(struct rp_client *client, uint32_t note)
{
	atomic_store(&client->control->slots[note].state, RP_SLOT_FREE);
	enqueue(&client->slots, note);
}

static bool reuse(struct rp_client *client, uint32_t attempts, uint32_t *index)
{
	struct rp_slots *slots = &client->slots;

	for (attempts = rp_min(attempts, slots->released); attempts; attempts--) {
		uint32_t oldest = slots->first;

		slots->first = slots->uses[oldest].next;
		slots->released--;
		if (atomic_load(&client->control->slots[oldest].state) == RP_SLOT_FREE) {
			if (slots->uses[oldest].note)
				enqueue_note(client, slots->uses[oldest].note - 1);
			slots->uses[oldest].note = 0;
			*index = oldest;
			return true;
		}
		enqueue(slots, oldest);
	}
	return false;
}

int rp_slots_take(struct rp_client *client, uint32_t *index)
{
	struct rp_slots *slots = &client->slots;
	bool found;

	pthread_mutex_lock(&slots->lock);
	found = reuse(client, slots->used < RP_SLOT_COUNT ? REUSE_ATTEMPTS : RP_SLOT_COUNT, index);
	if (!found && slots->used < RP_SLOT_COUNT) {
		*index = slots->used++;
		found = true;
	}
	pthread_mutex_unlock(&slots->lock);
	if (found)
		return 0;
	return rp_fail_with(
		-EDQUOT,
		"one connection holds %u channels and ports at most; close some, or call rp_connect() again",
		RP_SLOT_COUNT);
}

void rp_slots_release(struct rp_client *client, uint32_t index)
{
	pthread_mutex_lock(&client->slots.lock);
	enqueue(&client->slots, index);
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
