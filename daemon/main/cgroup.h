/* The memory that this process's control group allows. May block; any thread. */
#ifndef MAIN_CGROUP_H
#define MAIN_CGROUP_H

#include "engine/settings.h"

/* What the daemon needs for itself before it holds anything for an app. */
#define CGROUP_RESERVE_BYTES (16 * MIB)

/*
 * Finds the lowest limit of the group and of all its ancestors that are visible, in either version
 * of cgroups. @root is "", or a directory that stands for /.
 */
void cgroup_find_limit(const char *root, struct cgroup_limit *limit);

/* The default budget under a limit of @limit_bytes. */
uint64_t cgroup_budget_bytes(uint64_t limit_bytes);

/* Lowers the counts in a user's default @limits to what the daemon could keep under that limit. */
void cgroup_fit_counts(uint64_t limit_bytes, struct tenant_limits *limits);

#endif
