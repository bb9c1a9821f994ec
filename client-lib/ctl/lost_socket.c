#include "ctl/lost_socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The columns Flags, Type and St of a socket that listens for sequenced packets. */
#define LISTENING " 00010000 0005 01 "

/* The kernel keeps the name that a socket was bound to, whatever becomes of the file. */
static bool has_listener(const char *path)
{
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[PATH_MAX];
	bool found = false;

	while (sockets && !found && fgets(line, sizeof(line), sockets)) {
		char *rest = strstr(line, LISTENING);

		if (!rest)
			continue;
		rest += strlen(LISTENING);
		rest += strspn(rest, " ");
		rest += strspn(rest, "0123456789");
		rest[strcspn(rest, "\n")] = '\0';
		found = *rest && strcmp(rest + 1, path) == 0;
	}
	if (sockets)
		fclose(sockets);
	return found;
}

bool socket_is_lost(const char *path)
{
	char *directory, *full = NULL;
	bool lost;

	if (access(path, F_OK) == 0 || errno != ENOENT)
		return false;
	if (*path == '/')
		return has_listener(path);
	directory = getcwd(NULL, 0);
	if (!directory || asprintf(&full, "%s/%s", directory, path) < 0)
		full = NULL;
	lost = has_listener(path) || (full && has_listener(full));
	free(full);
	free(directory);
	return lost;
}
