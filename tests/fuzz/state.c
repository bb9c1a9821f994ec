/* A saved state with damage in it, which a daemon must refuse, or else survive. */
#include "fuzz/rig.h"

#define WORDS_MAX 4096

/* Most of a state is zeroes that nothing reads, so damage goes near the words that are not. */
static size_t find_words(const struct rig *rig, uint32_t indices[WORDS_MAX])
{
	const uint64_t *words = (const uint64_t *)(const void *)rig->state_memory;
	size_t count = 0;

	for (uint32_t i = 0; i < rig->state_bytes / sizeof(*words) && count < WORDS_MAX; i++)
		if (words[i])
			indices[count++] = i;
	return count;
}

static void damage(struct rig *rig, struct input *input)
{
	/* Every input starts from the same state, and looking through it is slow. */
	static uint32_t indices[WORDS_MAX];
	static size_t count;
	uint64_t *words = (uint64_t *)(void *)rig->state_memory;
	size_t word_count = rig->state_bytes / sizeof(*words);

	if (!count)
		count = find_words(rig, indices);
	expect(count);
	for (uint64_t changes = take_integer(input, 1) % 16; changes; changes--) {
		size_t near = indices[take_integer(input, 2) % count];
		uint64_t how = take_integer(input, 1), value = take_value(input);
		size_t at = (near + how % 8) % word_count;

		if (how < 96)
			words[at] = value;
		else if (how < 160)
			words[at] ^= value;
		else if (how < 192)
			words[at] ^= value << 32;
		else if (how < 240)
			words[at] = words[indices[value % count]];
		else if (how < 255)
			memset(&words[at], 'x', 8 * min_u64(value % 40, word_count - at));
		else
			rig->state_bytes = min_u64(rig->state_bytes, 4096 * (value % 256));
	}
}

void fuzz_make_seeds(const char *directory)
{
	static const unsigned char seed[] = { 1, 40, 0, 100, 1, 0, 9, 5, 1, 200, 130 };

	seed_write(directory, "one-bit", seed, sizeof(seed));
}

static void exercise(struct rig *rig, struct input *input)
{
	rig_attach(rig, PATH_RDMA, 0);
	for (uint64_t name = 0; name < 48; name++)
		if (rig->attached && rig_channel_on_wire(rig, name))
			rig_receive_entry(rig,
					  &(struct wire_entry){ .type = WIRE_LISTING,
								.channel = name,
								.delivered = RP_STREAM_ORIGIN,
								.consumed = RP_STREAM_ORIGIN });
	rig_receive_entry(rig, &(struct wire_entry){ .type = WIRE_LISTED });
	rig_poll(rig);
	while (input->left)
		rig_disturb(rig, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	rig_populate(&rig);
	rig_stop(&rig);
	damage(&rig, &input);
	if (rig_start(&rig))
		exercise(&rig, &input);
	rig_fini(&rig);
	return 0;
}
