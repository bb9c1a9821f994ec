/* Who a process is. The saved state holds this as it stands, so its layout is versioned. */
#ifndef BASE_CREDENTIALS_H
#define BASE_CREDENTIALS_H

#include <stdint.h>

#define GROUPS_MAX 256

struct credentials {
	uint32_t uid, pid;
	uint32_t group_count, reserved;
	uint32_t groups[GROUPS_MAX]; /* the primary group first */
};

#endif
