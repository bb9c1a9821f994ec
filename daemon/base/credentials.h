/* Who a process is. The saved state holds this as it stands, so its layout is versioned. */
#ifndef BASE_CREDENTIALS_H
#define BASE_CREDENTIALS_H

#include <stdint.h>
#include <stdio.h>

#define GROUPS_MAX 256

struct credentials {
	uint32_t uid;
	uint32_t pid; /* 0 for a process outside the daemon's pid namespace, or for none */
	uint32_t group_count, reserved;
	uint32_t groups[GROUPS_MAX]; /* the primary group first */
};

struct process_name {
	char text[64];
};

/* For messages. */
static inline struct process_name process_name(const struct credentials *credentials)
{
	struct process_name name = { "a process outside the daemon's pid namespace" };

	if (credentials->pid)
		snprintf(name.text, sizeof(name.text), "process %u", credentials->pid);
	return name;
}

#endif
