/* /proc/self/cgroup and, after a zero byte, /proc/self/mountinfo, in a small tree of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "main/cgroup.h"

#define ROOT "cgroup-tree"

void fuzz_make_seeds(const char *directory)
{
	static const char second[] = "0::/a\n\0"
				     "30 20 0:26 / /c\\147 rw shared:4 - cgroup2 none rw\n";
	static const char first[] = "3:cpu,memory:/pod/a\n\0"
				    "30 20 0:26 /pod /cg rw - cgroup none rw,cpu,memory\n";
	static const char unshared[] = "0::/\n\0"
				       "30 20 0:26 /.. /cg rw - cgroup2 none rw\n";

	seed_write(directory, "second", second, sizeof(second) - 1);
	seed_write(directory, "first", first, sizeof(first) - 1);
	seed_write(directory, "unshared", unshared, sizeof(unshared) - 1);
}

static void put(const char *path, const void *data, size_t length)
{
	FILE *file = fopen(path, "we");

	expect(file && fwrite(data, 1, length, file) == length && !fclose(file));
}

static void make_tree(void)
{
	static const char *const directories[] = { ROOT, ROOT "/proc", ROOT "/proc/self",
						   ROOT "/cg", ROOT "/cg/a" };
	char pid[16];

	for (size_t i = 0; i < array_length(directories); i++)
		mkdir(directories[i], 0755);
	put(ROOT "/cg/a/cgroup.procs", pid, (size_t)snprintf(pid, sizeof(pid), "%d", getpid()));
	put(ROOT "/cg/a/memory.max", "7", 1);
	put(ROOT "/cg/memory.limit_in_bytes", "7", 1);
}

/* A path with ".." could lead out of the tree, so that is allowed only before the mount point. */
static bool stays_inside(const char *text, size_t size)
{
	static const char allowed[] = ".. /cg ";

	for (size_t i = 0; i + 1 < size; i++)
		if (!memcmp(text + i, "..", 2) &&
		    (size - i < strlen(allowed) || memcmp(text + i, allowed, strlen(allowed)) != 0))
			return false;
	return !memmem(text, size, "56", 2); /* a dot, in octal */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	size_t first = strnlen(text, size), skipped = first + (first < size);
	struct cgroup_limit limit;
	static bool made;

	if (!made)
		make_tree();
	made = true;
	if (!stays_inside(text, size))
		return 0;
	put(ROOT "/proc/self/cgroup", text, first);
	put(ROOT "/proc/self/mountinfo", text + skipped, size - skipped);
	cgroup_find_limit(ROOT, &limit);
	expect(*limit.file ? limit.bytes == 7 && !access(limit.file, R_OK) : !limit.bytes);
	return 0;
}
