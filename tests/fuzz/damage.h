/* Damages a saved state of any version, and uses a core that has accepted it. */
#ifndef FUZZ_DAMAGE_H
#define FUZZ_DAMAGE_H

#include "fuzz/rig.h"

/* Returns how many of its @bytes are left. Each call must start from the same state. */
size_t damage_state(void *memory, size_t bytes, struct input *input);
void damage_make_seeds(const char *directory);

/* Starts a core, and unless that is refused, runs it on the rest of @input. */
void exercise(struct rig *rig, struct input *input);

#endif
