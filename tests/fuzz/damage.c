#include "fuzz/damage.h"

#include "core/channel/report.h"

#define WORDS_MAX 4096

/* Most of a state is zeroes that nothing reads, so damage goes near the words that are not. */
static size_t find_words(const uint64_t *words, size_t word_count, uint32_t indices[WORDS_MAX])
{
	size_t count = 0;

	for (uint32_t i = 0; i < word_count && count < WORDS_MAX; i++)
		if (words[i])
			indices[count++] = i;
	return count;
}

size_t damage_state(void *memory, size_t bytes, struct input *input)
{
	/* Every input starts from the same state, and looking through it is slow. */
	static uint32_t indices[WORDS_MAX];
	static size_t count;
	uint64_t *words = memory;
	size_t word_count = bytes / sizeof(*words);

	if (!count)
		count = find_words(words, word_count, indices);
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
			bytes = min_u64(bytes, 4096 * (value % 256));
	}
	return bytes;
}

void damage_make_seeds(const char *directory)
{
	static const unsigned char seed[] = { 1, 40, 0, 100, 1, 0, 9, 5, 1, 200, 130 };

	seed_write(directory, "one-bit", seed, sizeof(seed));
}

void exercise(struct rig *rig, struct input *input)
{
	if (!rig_start(rig))
		return;
	rig_resume(rig);
	while (input->left)
		rig_disturb(rig, input);
	list_for_each(node, &rig->core->handles) {
		struct handle_report report;

		handle_report(container_of(node, struct handle, node), &report);
		expect(rp_port_name_valid(report.port));
	}
}
