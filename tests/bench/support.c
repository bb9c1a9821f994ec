/* What the harness and its back-ends share. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/harness.h"

#define RENDEZVOUS_TRIES 30000
#define RENDEZVOUS_PAUSE_US 2000

void die(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, why);
	_exit(1);
}

void *allocate(size_t bytes)
{
	void *memory;

	if (posix_memalign(&memory, 4096, bytes) != 0)
		die("allocating", strerror(ENOMEM));
	return memset(memory, 0, bytes);
}

void expect_length(const struct job *job, size_t length)
{
	if (length != job->message_bytes)
		die("receiving", "a message has the wrong length");
}

static void address_path(const struct job *job, bool of_server, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", job->directory, of_server ? "server" : "driver");
}

void rendezvous_put(const struct job *job, const void *address, size_t length)
{
	char path[PATH_MAX], draft[PATH_MAX + 8];
	FILE *file;

	address_path(job, job->serves, path);
	snprintf(draft, sizeof(draft), "%s.draft", path);
	file = fopen(draft, "w");
	if (!file || fwrite(address, length, 1, file) != 1 || fclose(file) || rename(draft, path))
		die(path, strerror(errno));
}

void rendezvous_get(const struct job *job, void *address, size_t capacity)
{
	char path[PATH_MAX];
	FILE *file;

	address_path(job, !job->serves, path);
	for (int tries = 0; !(file = fopen(path, "r")); tries++) {
		if (tries == RENDEZVOUS_TRIES)
			die(path, "the other side did not start");
		usleep(RENDEZVOUS_PAUSE_US);
	}
	if (fread(address, 1, capacity, file) == 0 || fgetc(file) != EOF)
		die(path, "the address is empty or too long");
	fclose(file);
}

bool rendezvous_leave(const struct job *job)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/left", job->directory);
	if (job->serves)
		return access(path, F_OK) == 0;
	if (mkdir(path, 0700) != 0)
		die(path, strerror(errno));
	return true;
}
