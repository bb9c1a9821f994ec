/* Frames from an authenticated peer, into a core that has open channels. */
#include <stdlib.h>

#include "fuzz/rig.h"

enum action {
	ACTION_RAW_FRAME,
	ACTION_ENTRY,
	ACTION_PLACE,
	ACTION_DISTURB,
	ACTIONS
};

static void send_raw_frame(struct rig *rig, struct input *input)
{
	size_t length;
	void *frame = take_block(input, &length);

	rig_receive(rig, frame, length);
	free(frame);
}

/* A frame that parses, so that the fuzzer spends its time on what the values mean. */
static void send_entry(struct rig *rig, struct input *input)
{
	struct wire_entry entry = { .type = 1 + take_integer(input, 1) % (WIRE_TYPES - 1) };
	uint64_t *fields[] = {
		&entry.offset, &entry.waiting,	 &entry.delivered,    &entry.consumed,
		&entry.length, &entry.address,	 &entry.window_bytes, &entry.max_message_bytes,
		&entry.uid,    &entry.owner_uid, &entry.read_error,   &entry.write_error,
		&entry.role,   &entry.subject,	 &entry.status
	};
	uint64_t present = take_integer(input, 3);
	void *tail = NULL;

	entry.flags = present >> 21;
	entry.channel = take_value(input);
	for (size_t i = 0; i < array_length(fields); i++)
		if (present & (1U << i))
			*fields[i] = take_value(input);
	if (present & (1U << 20) && (entry.type == WIRE_DATA || entry.type == WIRE_OPEN ||
				     entry.type == WIRE_NOTE || entry.type == WIRE_FABRIC))
		entry.tail = tail = take_block(input, &entry.tail_length);
	if (entry.tail_length < PATH_FRAME_MAX_BYTES / 2)
		rig_receive_entry(rig, &entry);
	free(tail);
}

static void place(struct rig *rig, struct input *input)
{
	uint64_t channel = take_value(input), offset = take_value(input),
		 length = take_value(input);
	void *target = rig->attached
			       ? rig->path.events->place(rig->path.owner, channel, offset, length)
			       : NULL;

	if (target)
		memset(target, 0xa5, length);
}

/* One raw frame with each type of entry, for the channel that the peer opened. */
void fuzz_make_seeds(const char *directory)
{
	for (int type = 1; type < WIRE_TYPES; type++) {
		unsigned char seed[256] = { ACTION_RAW_FRAME };
		char name[] = { (char)('a' + type), 0 };
		struct wire_entry entry = { .type = type,
					    .channel = wire_channel_name(20, true),
					    .offset = RP_STREAM_ORIGIN,
					    .waiting = RP_STREAM_ORIGIN + 64 * KIB,
					    .delivered = RP_STREAM_ORIGIN,
					    .consumed = RP_STREAM_ORIGIN,
					    .length = 4096 };
		struct wire_writer writer;

		wire_begin(&writer, seed + 3, sizeof(seed) - 3);
		expect(wire_put(&writer, &entry));
		wire_finish(&writer, &(struct wire_header){ 0 });
		seed[1] = (unsigned char)writer.length;
		seed_write(directory, name, seed, 3 + writer.length);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const actions[ACTIONS])(
		struct rig *, struct input *) = { send_raw_frame, send_entry, place, rig_disturb };
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	rig_populate(&rig);
	while (input.left) {
		uint64_t choice = take_integer(&input, 1);

		actions[choice % ACTIONS](&rig, &input);
		if (choice < 128)
			rig_poll(&rig);
	}
	rig_fini(&rig);
	return 0;
}
