/* A saved state with damage in it, which a daemon must refuse, or else survive. */
#include "fuzz/damage.h"

void fuzz_make_seeds(const char *directory)
{
	damage_make_seeds(directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct rig rig;

	rig_init(&rig);
	rig_populate_services(&rig);
	rig_stop(&rig);
	rig.state_bytes = damage_state(rig.state_memory, rig.state_bytes, &input);
	exercise(&rig, &input);
	rig_fini(&rig);
	return 0;
}
