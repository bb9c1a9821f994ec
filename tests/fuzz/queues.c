/*
 * Submissions from two clients that hold every kind of handle. The first also writes what it likes
 * in both of its queues. The second keeps to their rules, and must never be dropped.
 */
#include <stdlib.h>

#include "fuzz/rig.h"

#define UNRULY 0
#define ORDERLY 1

enum action {
	ACTION_SUBMIT,
	ACTION_TAKE,
	ACTION_CHANGE_ENTRY,
	ACTION_WRITE_BYTES,
	ACTION_MOVE_OFFSET,
	ACTION_WITHDRAW,
	ACTION_FILL_SOCKET,
	ACTION_DISTURB,
	ACTIONS
};

static void take_name(struct input *input, char *name, size_t capacity)
{
	size_t length;
	void *bytes = take_block(input, &length);

	memset(name, 0, capacity);
	memcpy(name, bytes, min_u64(length, capacity - 1));
	free(bytes);
}

static void take_fields(struct input *input, struct rp_submission *submission)
{
	uint32_t *narrow[] = { &submission->flags,
			       &submission->formats,
			       &submission->port_slot,
			       &submission->owner_uid,
			       &submission->buffer_slot,
			       &submission->note_slot,
			       (uint32_t *)&submission->status,
			       &submission->deadline_ms,
			       &submission->allow.everyone };
	uint64_t *wide[] = { &submission->window_bytes, &submission->max_message_bytes,
			     &submission->scope,	&submission->offset,
			     &submission->length,	&submission->count };
	uint64_t present = take_integer(input, 3);

	for (size_t i = 0; i < array_length(narrow); i++, present >>= 1)
		if (present & 1)
			*narrow[i] = (uint32_t)take_value(input);
	for (size_t i = 0; i < array_length(wide); i++, present >>= 1)
		if (present & 1)
			*wide[i] = take_value(input);
	if (present & 1) {
		submission->allow.user_count = (uint16_t)take_value(input);
		submission->allow.group_count = (uint16_t)take_value(input);
	}
	if (present & 2)
		take_name(input, submission->port, sizeof(submission->port));
	if (present & 4)
		take_name(input, submission->node, sizeof(submission->node));
	if (present & 8)
		take_name(input, submission->key, sizeof(submission->key));
}

/* Starts from one that is likely to find what the rig has open. */
static void prepare(struct rig *rig, unsigned int client, struct input *input,
		    struct rp_entry *entry)
{
	uint64_t kind = take_integer(input, 1), names = take_integer(input, 1);
	struct rp_submission submission = {
		.type = kind % 16,
		.role = kind / 16,
		.slot = (uint32_t)take_value(input),
		.port_slot = kind % 16 == RP_REQUEST_ACCEPT ? RIG_PORT : RIG_PRODUCER,
		.owner_uid = RIG_UID,
		.buffer_slot = client == UNRULY ? RIG_BUFFER : RP_NO_SLOT,
		.note_slot = RIG_NOTE_SLOT + 2,
		.length = RIG_VALUE_BYTES,
		.count = 1,
		.port = { "ptvq"[names % 4] },
		.node = { ".b"[names / 4 % 2] },
		.key = { "kw"[names / 8 % 2] },
	};

	take_fields(input, &submission);
	rig_prepare(rig, client, &submission, entry);
}

/* A client that has moved the tail may find its own queue full. */
static void push(struct rig *rig, unsigned int client, const struct rp_entry *entry)
{
	expect(rp_queue_push(&rig->submissions[client], entry->bytes, entry->size) ||
	       client == UNRULY);
	rig_ring(rig, client);
}

static void submit(struct rig *rig, unsigned int client, struct input *input)
{
	struct rp_entry entry;

	prepare(rig, client, input, &entry);
	push(rig, client, &entry);
}

static void take(struct rig *rig, unsigned int client, struct input *input)
{
	struct rp_queue *queue = &rig->controls[client]->completions;
	struct rp_completion completion;

	queue->bell = take_integer(input, 1) % 2;
	if (client == UNRULY)
		queue->tail = queue->head;
	else
		while (rig_take_completion(rig, client, &completion))
			expect(completion.number <= rig->request_count);
	rig_ring(rig, client);
}

static void overwrite(unsigned char *memory, size_t bytes, struct input *input)
{
	size_t length, at = take_integer(input, 2) % bytes;
	void *block = take_block(input, &length);

	memcpy(memory + at, block, min_u64(length, bytes - at));
	free(block);
}

static void change_entry(struct rig *rig, struct input *input)
{
	struct rp_entry entry;

	prepare(rig, UNRULY, input, &entry);
	overwrite(entry.bytes, entry.size, input);
	push(rig, UNRULY, &entry);
}

/* Where an offset of a queue may be: near the start or the end of a bank, or anywhere. */
static uint64_t take_offset(struct input *input, uint64_t bank_bytes)
{
	uint64_t how = take_integer(input, 1), value = take_integer(input, how < 224 ? 1 : 8);

	return how % 4 * bank_bytes + (how & 4 ? -value : value) * (how & 8 ? 1 : RP_QUEUE_ALIGN);
}

static void write_bytes(struct rig *rig, struct input *input)
{
	struct rp_control_area *control = rig->controls[UNRULY];
	uint64_t at =
		take_offset(input, RP_SUBMISSION_BANK_BYTES) % sizeof(control->submission_banks);

	overwrite(control->submission_banks + at,
		  min_u64(sizeof(control->submission_banks) - at, RP_ENTRY_MAX_BYTES), input);
	overwrite(control->completion_banks, sizeof(control->completion_banks), input);
}

/* A daemon reads the offsets that are its own only when it starts. */
static void move_offset(struct rig *rig, struct input *input)
{
	struct rp_control_area *control = rig->controls[UNRULY];
	uint64_t which = take_integer(input, 1);
	struct rp_queue *queue = which & 1 ? &control->completions : &control->submissions;
	uint64_t offset =
		take_offset(input, which & 1 ? RP_COMPLETION_BANK_BYTES : RP_SUBMISSION_BANK_BYTES);

	if (which & 2)
		queue->head = offset;
	if (which & 4)
		queue->tail = offset;
	if (which & 8)
		rig->submissions[UNRULY] = rp_submissions_end(control, control->submissions.head);
	rig_ring(rig, UNRULY);
}

static void withdraw(struct rig *rig, unsigned int client, struct input *input)
{
	struct rp_slot *slot = &rig->controls[client]->slots[take_integer(input, 1) % RIG_SLOTS];

	if (slot->state == RP_SLOT_CLAIMED)
		slot->state = RP_SLOT_WITHDRAWN;
}

static void fill_or_empty_socket(struct rig *rig)
{
	rig->socket_is_full = !rig->socket_is_full;
	for (int i = 0; i < RIG_CLIENTS; i++)
		if (!rig->socket_is_full && rig->clients[i])
			client_ring(rig->clients[i]);
}

static void act(struct rig *rig, enum action action, unsigned int client, struct input *input)
{
	if (action == ACTION_SUBMIT)
		submit(rig, client, input);
	else if (action == ACTION_TAKE)
		take(rig, client, input);
	else if (action == ACTION_CHANGE_ENTRY)
		change_entry(rig, input);
	else if (action == ACTION_WRITE_BYTES)
		write_bytes(rig, input);
	else if (action == ACTION_MOVE_OFFSET)
		move_offset(rig, input);
	else if (action == ACTION_WITHDRAW)
		withdraw(rig, client, input);
	else if (action == ACTION_FILL_SOCKET)
		fill_or_empty_socket(rig);
	else
		rig_disturb(rig, input);
}

/* Each request in each role, on this node and on the other. */
void fuzz_make_seeds(const char *directory)
{
	static const unsigned char ports[RP_ROLES] = { [RP_ROLE_SUBSCRIPTION] = 1,
						       [RP_ROLE_OFFER] = 10,
						       [RP_ROLE_FETCH] = 2,
						       [RP_ROLE_SCOPE_END] = 2 };

	for (unsigned int type = RP_REQUEST_LISTEN; type <= RP_REQUEST_LAND; type++) {
		for (unsigned int role = 0; role < RP_ROLES; role++) {
			unsigned char kind = (unsigned char)(16 * role + type);
			unsigned char slot = type == RP_REQUEST_LAND ? RIG_FETCH : RIG_FREE_SLOT;
			const unsigned char seed[] = {
				ACTION_SUBMIT, kind, ports[role],     slot,	0, 0, 0,
				ACTION_SUBMIT, kind, ports[role] + 4, slot + 1, 0, 0, 0,
			};
			char name[] = { (char)('a' + type), (char)('a' + role), 0 };

			seed_write(directory, name, seed, sizeof(seed));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	rig_populate_services(&rig);
	while (input.left) {
		uint64_t choice = take_integer(&input, 1);

		act(&rig, choice % ACTIONS, choice / 128, &input);
		if (choice % 128 < 96)
			rig_poll(&rig);
	}
	rig_poll(&rig);
	expect(!rig.hang_ups[ORDERLY]);
	rig_fini(&rig);
	return 0;
}
