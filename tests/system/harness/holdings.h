/* What the daemons hold, by their own account and by the kernel's. */
#ifndef SYSTEM_HOLDINGS_H
#define SYSTEM_HOLDINGS_H

#include "system/harness/rig.h"

enum holding {
	HELD_CLIENTS,
	HELD_CHANNELS,
	HELD_PORTS,
	HELD_BYTES,
	HELD_SLABS,
	HELD_REGIONS,
	HELD_PINNED_KIB,
	HELD_DESCRIPTORS,
	HELD_MEMFDS,
	HELD_MAPPINGS,
	HOLDINGS
};

struct holdings {
	long long amounts[2][HOLDINGS]; /* on a and b */
};

/* Call it before any client connects. Brings the link up first, so that its share is counted. */
struct holdings holdings_at_start(struct rig *rig);
/* Waits until neither node holds more of anything than it did at the @start. */
void holdings_await(struct rig *rig, const struct holdings *start);

/* The memory that the kernel has put behind the daemon's memfds. */
size_t resident_bytes(struct daemon *daemon);

#endif
