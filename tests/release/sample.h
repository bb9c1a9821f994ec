/* A sample lists the words that are not zero: an offset, then the 8 bytes there, both in hex. */
#ifndef RELEASE_SAMPLE_H
#define RELEASE_SAMPLE_H

#include <stddef.h>

#include "internal/layout.h"

/* What the samples of saved state were made with. */
#define SAMPLE_INCARNATION 42
#define STATE_1_SAMPLE_BYTES ((size_t)9 << 16)
#define CONTROL_SAMPLE_BYTES offsetof(struct rp_control_area, slots[32])

/* Both end the program if they fail. */

/* Leaves a sample that exists as it is. */
void sample_write(const char *directory, const char *name, const void *memory, size_t bytes);
/* Looks in the source tree that the variable srcdir names, as it does under make check. */
void sample_read(const char *name, void *memory, size_t bytes);

#endif
