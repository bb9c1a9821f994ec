/* Frames from an authenticated peer, into a core that has open channels. */
#include <errno.h>
#include <stdlib.h>

#include "fuzz/rig.h"

enum action {
	ACTION_RAW_FRAME,
	ACTION_ENTRY,
	ACTION_PLACE,
	ACTION_DISTURB,
	ACTION_APT_ENTRY,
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
		&entry.role,   &entry.subject,	 &entry.status,	      &entry.formats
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

/* The channel of the link that @input picks, or NULL. */
static const struct link_channel *pick_channel(struct rig *rig, struct input *input)
{
	const struct link *link = link_find(rig->core, "b");
	uint64_t skipped = take_integer(input, 1) % 16;

	list_for_each(node, &link->channels)
		if (!skipped--)
			return container_of(node, struct link_channel, node);
	return NULL;
}

/* An entry that is about right for one of the channels, so that their streams get somewhere. */
static void send_apt_entry(struct rig *rig, struct input *input)
{
	static const uint64_t errors[] = { 0, ESHUTDOWN, ECONNRESET, ECONNABORTED };
	const struct link_channel *end = pick_channel(rig, input);
	uint64_t type = take_integer(input, 1), how = take_integer(input, 1);
	uint64_t bytes = RP_STREAM_ALIGN << how % 16;
	struct wire_entry entry = { .type = 1 + type % 32 % (WIRE_TYPES - 1), .flags = type / 32 };

	if (!end)
		return;
	entry.channel = wire_other_name(end->name);
	entry.offset = entry.type == WIRE_TOKEN ? end->sender.sent : end->receiver.stream.head;
	if (entry.type == WIRE_DATA)
		entry.offset += bytes;
	entry.length = bytes;
	entry.waiting = entry.offset + bytes;
	entry.delivered = entry.consumed = end->sender.sent;
	entry.read_error = errors[how / 16 % 4];
	entry.write_error = errors[how / 64];
	rig_receive_entry(rig, &entry);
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

/* Raw frames with each type of entry, for a channel that the peer opened. */
static void make_raw_seeds(const char *directory)
{
	/* An optional entry that nobody knows comes first. */
	static const unsigned char optional[] = { WIRE_OPTIONAL | 0x55, 0, 2, 0, 'x', 'y' };

	for (int type = 1; type < WIRE_TYPES; type++) {
		unsigned char seed[256] = { 0, ACTION_RAW_FRAME };
		char name[] = { (char)('a' + type), 0 };
		struct wire_entry entry = { .type = type,
					    .channel = wire_channel_name(RIG_PEER_ACCEPTED, true),
					    .offset = RP_STREAM_ORIGIN,
					    .waiting = RP_STREAM_ORIGIN + 64 * KIB,
					    .delivered = RP_STREAM_ORIGIN,
					    .consumed = RP_STREAM_ORIGIN,
					    .length = 4096 };
		struct wire_writer writer;

		if (type == WIRE_OPEN) {
			entry.channel = wire_channel_name(RIG_PEER_FREE_ID, true);
			entry.owner_uid = RIG_UID;
			entry.role = KIND_FETCH;
			entry.tail = "v\0k";
			entry.tail_length = sizeof("v\0k");
		}
		wire_begin(&writer, seed + 4, sizeof(seed) - 4);
		writer.features = WIRE_FEATURES;
		memcpy(writer.frame + writer.length, optional, sizeof(optional));
		writer.length += sizeof(optional);
		expect(wire_put(&writer, &entry));
		wire_finish(&writer, &(struct wire_header){ 0 });
		seed[2] = (unsigned char)writer.length;
		seed_write(directory, name, seed, 4 + writer.length);
	}
}

void fuzz_make_seeds(const char *directory)
{
	make_raw_seeds(directory);
	for (unsigned char channel = 0; channel < 16; channel++) {
		const unsigned char seed[] = {
			0,  ACTION_APT_ENTRY, channel, WIRE_TOKEN - 1,
			7,  ACTION_APT_ENTRY, channel, WIRE_DATA - 1,
			7,  ACTION_APT_ENTRY, channel, WIRE_END - 1,
			16, ACTION_APT_ENTRY, channel, WIRE_FINISH - 1,
			0,
		};
		char name[] = { (char)('A' + channel), 0 };

		seed_write(directory, name, seed, sizeof(seed));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const actions[ACTIONS])(struct rig *,
					      struct input *) = { send_raw_frame, send_entry, place,
								  rig_disturb, send_apt_entry };
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	if (take_integer(&input, 1) % 4 == 3)
		rig.features = 0;
	rig_populate_services(&rig);
	while (input.left) {
		uint64_t choice = take_integer(&input, 1);

		actions[choice % ACTIONS](&rig, &input);
		if (choice < 128)
			rig_poll(&rig);
	}
	rig_fini(&rig);
	return 0;
}
