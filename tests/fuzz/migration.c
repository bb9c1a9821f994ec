/* The first release's saved state with damage in it, which is converted and then restored. */
#include <stdlib.h>

#include "fuzz/damage.h"
#include "release/sample.h"

static unsigned char sample[STATE_1_SAMPLE_BYTES], controls[RIG_CLIENTS][CONTROL_SAMPLE_BYTES];

static void read_samples(void)
{
	sample_read("state-1-services", sample, sizeof(sample));
	sample_read("state-1-services-listener", controls[0], sizeof(controls[0]));
	sample_read("state-1-services-opener", controls[1], sizeof(controls[1]));
}

void fuzz_make_seeds(const char *directory)
{
	damage_make_seeds(directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	void *released = malloc(sizeof(sample));
	struct rig rig;
	size_t bytes;

	if (!sample[0])
		read_samples();
	expect(released);
	memcpy(released, sample, sizeof(sample));
	bytes = damage_state(released, sizeof(sample), &input);
	/* So that reading beyond a state that has been cut short shows. */
	released = realloc(released, max_u64(bytes, 1));
	expect(released);

	rig_init(&rig);
	for (int i = 0; i < RIG_CLIENTS; i++)
		memcpy(rig.controls[i], controls[i], sizeof(controls[i]));
	if (rig_convert(&rig, released, bytes))
		exercise(&rig, &input);
	rig_fini(&rig);
	free(released);
	return 0;
}
