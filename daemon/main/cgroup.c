#include "main/cgroup.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Version 1 writes "no limit" as the largest number of whole pages. */
#define UNLIMITED_FROM_BYTES (UINT64_C(1) << 62)

struct search {
	const char *root;
	char groups[2][PATH_MAX]; /* this process's, in versions 1 and 2; "" for none */
	struct cgroup_limit *limit;
};

/* Calls @visit for each line of @directory/@name, until that returns true. */
static bool find_line(const char *directory, const char *name,
		      bool (*visit)(void *context, char *line), void *context)
{
	char path[PATH_MAX], *line = NULL;
	bool found = false;
	size_t room = 0;
	FILE *file;

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return false;
	file = fopen(path, "re");
	if (!file)
		return false;
	while (!found && getline(&line, &room, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		found = visit(context, line);
	}
	free(line);
	fclose(file);
	return found;
}

static bool lists_memory(char *controllers)
{
	while (controllers)
		if (strcmp(strsep(&controllers, ","), "memory") == 0)
			return true;
	return false;
}

/* A line of /proc/self/cgroup: "4:cpu,memory:/job" in version 1, and "0::/job" in version 2. */
static bool note_group(void *context, char *line)
{
	struct search *search = context;
	char *controllers;
	bool unified;

	strsep(&line, ":");
	controllers = strsep(&line, ":");
	if (!line || *line != '/')
		return false;
	unified = !*controllers;
	if (unified || lists_memory(controllers))
		snprintf(search->groups[unified], PATH_MAX, "%s", line);
	return false;
}

struct number {
	const char *prefix;
	uint64_t value;
};

static bool take_number(void *context, char *line)
{
	struct number *number = context;
	size_t length = strlen(number->prefix);

	if (strncmp(line, number->prefix, length) != 0 || !isdigit((unsigned char)line[length]))
		return false;
	number->value = strtoull(line + length, NULL, 10);
	return true;
}

static void lower_limit(struct cgroup_limit *limit, const char *directory, const char *name,
			const char *prefix)
{
	struct number number = { .prefix = prefix };

	if (!find_line(directory, name, take_number, &number) ||
	    number.value >= UNLIMITED_FROM_BYTES || (*limit->file && number.value >= limit->bytes))
		return;
	limit->bytes = number.value;
	snprintf(limit->file, sizeof(limit->file), "%.*s/%s", PATH_MAX - NAME_MAX, directory, name);
}

/* Goes up from @directory, which it cuts short, as far as its first @top_length characters. */
static void read_limits(struct cgroup_limit *limit, bool unified, char *directory,
			size_t top_length)
{
	for (;;) {
		char *slash = strrchr(directory + top_length, '/');

		lower_limit(limit, directory, unified ? "memory.max" : "memory.limit_in_bytes", "");
		if (unified)
			lower_limit(limit, directory, "memory.high", "");
		if (!slash)
			break;
		*slash = '\0';
	}
	/* Version 1 also tells of the ancestors that a container does not see. */
	if (!unified)
		lower_limit(limit, directory, "memory.stat", "hierarchical_memory_limit ");
}

static bool is_own_pid(void *context, char *line)
{
	(void)context;
	return strtol(line, NULL, 10) == getpid();
}

/*
 * A mount from outside this cgroup namespace has a root like "/../..", which tells how far down the
 * namespace begins, but not under which names. The group is then found by its members.
 */
static bool find_by_members(const char *top, const char *mounted, const char *group,
			    char directory[PATH_MAX])
{
	size_t used = (size_t)snprintf(directory, PATH_MAX, "%s", top);
	bool found = false;
	glob_t matches;

	for (; strncmp(mounted, "/..", 3) == 0 && used < PATH_MAX; mounted += 3)
		used += (size_t)snprintf(directory + used, PATH_MAX - used, "/*");
	if (*mounted || used >= PATH_MAX ||
	    glob(directory, GLOB_NOSORT | GLOB_ONLYDIR, NULL, &matches))
		return false;
	for (size_t i = 0; i < matches.gl_pathc && !found; i++)
		found = snprintf(directory, PATH_MAX, "%s%s", matches.gl_pathv[i], group) <
				PATH_MAX &&
			find_line(directory, "cgroup.procs", is_own_pid, NULL);
	globfree(&matches);
	return found;
}

/* The directory of @group, if the group @mounted is at @top. */
static bool find_directory(const char *top, const char *mounted, const char *group,
			   char directory[PATH_MAX])
{
	size_t length = strcmp(mounted, "/") == 0 ? 0 : strlen(mounted);

	if (strcmp(group, "/") == 0)
		group = "";
	if (strncmp(group, mounted, length) != 0 || (group[length] && group[length] != '/'))
		return strncmp(mounted, "/..", 3) == 0 &&
		       find_by_members(top, mounted, group, directory);
	/* A group outside the namespace lies beside the mount, not under it. */
	return strncmp(group + length, "/../", 4) != 0 && strcmp(group + length, "/..") != 0 &&
	       snprintf(directory, PATH_MAX, "%s%s", top, group + length) < PATH_MAX;
}

/* The kernel writes blanks and backslashes in a path as three octal digits. */
static char *unescape(char *path)
{
	char *out = path;

	for (const char *c = path; *c; c++) {
		if (*c == '\\' && strspn(c + 1, "01234567") >= 3) {
			*out++ = (char)((c[1] - '0') << 6 | (c[2] - '0') << 3 | (c[3] - '0'));
			c += 3;
		} else {
			*out++ = *c;
		}
	}
	*out = '\0';
	return path;
}

/* A line of mountinfo: "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". */
static bool read_mount(void *context, char *line)
{
	struct search *search = context;
	char *rest = strstr(line, " - "), *mounted = NULL, *point, *type;
	char top[PATH_MAX], directory[PATH_MAX];
	bool unified;

	if (!rest)
		return false;
	*rest = '\0';
	rest += strlen(" - ");
	type = strsep(&rest, " ");
	strsep(&rest, " ");
	unified = strcmp(type, "cgroup2") == 0;
	if (!unified && (strcmp(type, "cgroup") != 0 || !lists_memory(rest)))
		return false;

	for (int i = 0; i < 4; i++)
		mounted = strsep(&line, " ");
	point = strsep(&line, " ");
	if (point && *search->groups[unified] &&
	    snprintf(top, sizeof(top), "%s%s", search->root, unescape(point)) < (int)sizeof(top) &&
	    find_directory(top, unescape(mounted), search->groups[unified], directory) &&
	    strlen(directory) >= strlen(top))
		read_limits(search->limit, unified, directory, strlen(top));
	return false;
}

void cgroup_find_limit(const char *root, struct cgroup_limit *limit)
{
	struct search search = { .root = root, .limit = limit };

	*limit = (struct cgroup_limit){ 0 };
	find_line(root, "proc/self/cgroup", note_group, &search);
	find_line(root, "proc/self/mountinfo", read_mount, &search);
}

/*
 * The group also pays for what the budget leaves out: the records of handles, control areas, socket
 * buffers and page tables. Those grow with the load, so they get the other half.
 */
uint64_t cgroup_budget_bytes(uint64_t limit_bytes)
{
	uint64_t spare_bytes = limit_bytes - min_u64(limit_bytes, CGROUP_RESERVE_BYTES);

	return max_u64(max_u64(spare_bytes / 2, limit_bytes / 8), MIB);
}

/* As with memory, one user may have half. The costs are generous, and include the kernel's part. */
void cgroup_fit_counts(uint64_t limit_bytes, struct tenant_limits *limits)
{
	static const uint64_t cost_bytes[RESOURCES] = { [RESOURCE_CHANNELS] = 4 * KIB,
							[RESOURCE_PORTS] = 16 * KIB,
							[RESOURCE_CLIENTS] = 64 * KIB };
	uint64_t share_bytes = cgroup_budget_bytes(limit_bytes) / 2;

	for (size_t i = 0; i < RESOURCES; i++)
		if (cost_bytes[i])
			limits->most[i] = min_u64(limits->most[i], share_bytes / cost_bytes[i]);
}
