#include "system/harness/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system/harness/test.h"

void file_write(const char *path, const void *data, size_t length, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	EXPECT_THAT(fd >= 0, "cannot create %s: %s", path, strerror(errno));
	EXPECT_NUMBER(write(fd, data, length), ==, length);
	close(fd);
}

char *file_read(const char *path, size_t *length)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t used = 0, capacity = 0;
	char *data = NULL;
	ssize_t got;

	if (fd < 0)
		return NULL;
	do {
		if (used == capacity) {
			char *larger;

			capacity = capacity * 2 + 4096;
			larger = realloc(data, capacity + 1);
			EXPECT(larger);
			data = larger;
		}
		got = read(fd, data + used, capacity - used);
		used += got > 0 ? (size_t)got : 0;
	} while (got > 0);
	close(fd);
	data[used] = '\0';
	if (length)
		*length = used;
	return data;
}

size_t file_count(const char *path, const char *part)
{
	char *text = file_read(path, NULL);
	size_t count = 0;

	for (char *at = text; at && (at = strcasestr(at, part)); at++)
		count++;
	free(text);
	return count;
}

static char *process_read(pid_t pid, const char *name)
{
	char path[96];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return file_read(path, NULL);
}

/* Returns the state, as process_state() does. */
static char process_stat(pid_t pid, pid_t *parent)
{
	char *stat = process_read(pid, "stat");
	const char *name_end = stat ? strrchr(stat, ')') : NULL;
	char state = '\0';

	*parent = 0;
	if (name_end) {
		state = name_end[2];
		*parent = (pid_t)strtol(name_end + 3, NULL, 10);
	}
	free(stat);
	return state;
}

char process_state(pid_t pid)
{
	pid_t parent;

	return process_stat(pid, &parent);
}

/* Not every kernel has /proc/PID/task/TID/children. */
pid_t process_child(pid_t pid)
{
	DIR *list = opendir("/proc");
	struct dirent *entry;
	pid_t child = 0;

	while (list && !child && (entry = readdir(list))) {
		pid_t candidate = (pid_t)strtol(entry->d_name, NULL, 10), parent;

		if (candidate > 0 && process_stat(candidate, &parent) && parent == pid)
			child = candidate;
	}
	if (list)
		closedir(list);
	return child;
}

long process_status(pid_t pid, const char *field)
{
	char *status = process_read(pid, "status");
	const char *line = status ? strstr(status, field) : NULL;
	long value;

	EXPECT_THAT(line, "process %d has no %s", pid, field);
	value = strtol(line + strlen(field), NULL, 10);
	free(status);
	return value;
}

size_t process_descriptors(pid_t pid, const char *kind, size_t *bytes)
{
	struct dirent *entry;
	size_t count = 0;
	char path[48];
	DIR *list;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	list = opendir(path);
	EXPECT_THAT(list, "cannot list %s: %s", path, strerror(errno));
	while ((entry = readdir(list))) {
		char target[256] = "";
		struct stat file;

		if (readlinkat(dirfd(list), entry->d_name, target, sizeof(target) - 1) < 0 ||
		    !strstr(target, kind))
			continue;
		count++;
		if (bytes && !fstatat(dirfd(list), entry->d_name, &file, 0))
			*bytes += (size_t)file.st_blocks * 512;
	}
	closedir(list);
	return count;
}

size_t own_mappings(struct mapping *mappings, size_t capacity)
{
	char *maps = file_read("/proc/self/maps", NULL), *rest = maps, *line;
	size_t count = 0;

	EXPECT(maps);
	while ((line = strsep(&rest, "\n"))) {
		void *start, *end;
		char rights[5];

		if (!strstr(line, "/memfd:") ||
		    sscanf(line, "%p-%p %4s", &start, &end, rights) != 3)
			continue;
		EXPECT(count < capacity);
		mappings[count++] = (struct mapping){ start, (size_t)((char *)end - (char *)start),
						      rights[1] == 'w' };
	}
	free(maps);
	return count;
}

void own_pages(void (*visit)(void *context, unsigned char *page, size_t length, bool writable),
	       void *context)
{
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	struct mapping mappings[64];
	size_t count = own_mappings(mappings, array_length(mappings));

	for (const struct mapping *map = mappings; map < mappings + count; map++) {
		size_t pages = map->length / page_bytes;
		unsigned char *present = malloc(pages + 1);

		EXPECT(present);
		EXPECT_SYSCALL(mincore(map->base, map->length, present));
		for (size_t i = 0; i < pages; i++)
			if (present[i] & 1)
				visit(context, map->base + i * page_bytes, page_bytes,
				      map->writable);
		free(present);
	}
}
