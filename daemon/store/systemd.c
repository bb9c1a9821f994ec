#include "store/systemd.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define SD_LISTEN_FDS_START 3
#endif

#define NAME_BYTES 24
#define NAME_PREFIX '@'
/* The kernel's MAX_ARG_STRLEN, less the variable's name and those of socket units. */
#define ALL_NAMES_MAX_BYTES (128 * KIB - KIB)

#ifdef HAVE_SYSTEMD

bool systemd_listens(void)
{
	return getenv("NOTIFY_SOCKET");
}

static int notify(const char *state, const int *fd)
{
	return sd_pid_notify_with_fds(0, false, state, fd, fd ? 1 : 0);
}

static int passed_descriptors(char ***names)
{
	return sd_listen_fds_with_names(true, names);
}

uint64_t systemd_watchdog_ns(void)
{
	uint64_t interval_us;

	return sd_watchdog_enabled(false, &interval_us) > 0 ? interval_us * NS_PER_US : 0;
}

#else

bool systemd_listens(void)
{
	return false;
}

static int notify(const char *state, const int *fd)
{
	(void)state;
	(void)fd;
	return 0;
}

static int passed_descriptors(char ***names)
{
	*names = NULL;
	return 0;
}

uint64_t systemd_watchdog_ns(void)
{
	return 0;
}

#endif

/* Returns the room that it takes in the list. */
static size_t name_format(char name[NAME_BYTES], uint32_t kind, uint64_t id)
{
	return (size_t)snprintf(name, NAME_BYTES, "%c%c%" PRIx64, NAME_PREFIX, (int)kind, id) + 1;
}

/* A name that is not ours comes from a socket unit. */
static int inherit_one(struct fd_table *fd_table, size_t *name_bytes, const char *name, int fd)
{
	if (name[0] != NAME_PREFIX || !name[1])
		return fd_table_put(fd_table, STORED_ACTIVATED, 0, fd);
	*name_bytes += strlen(name) + 1;
	return fd_table_put(fd_table, (unsigned char)name[1], strtoull(name + 2, NULL, 16), fd);
}

int systemd_inherit(struct fd_table *fd_table, size_t *name_bytes, struct cause *cause)
{
	char **names = NULL;
	int count = passed_descriptors(&names);
	int err = count < 0 ? count : 0;

	for (int i = 0; i < count; i++) {
		if (!err)
			err = inherit_one(fd_table, name_bytes, names[i], SD_LISTEN_FDS_START + i);
		free(names[i]);
	}
	free((void *)names);
	if (err)
		return cause_set(
			cause, err,
			"cannot take over the descriptors from systemd: %s; stop the service, then start it",
			strerror(-err));
	return 0;
}

int systemd_store(size_t *name_bytes, uint32_t kind, uint64_t id, int fd)
{
	char name[NAME_BYTES], state[NAME_BYTES + 64];
	size_t bytes = name_format(name, kind, id);
	int err;

	if (*name_bytes + bytes > ALL_NAMES_MAX_BYTES)
		return -E2BIG;
	/* Without FDPOLL=0, systemd discards a socket by itself once the other end hangs up. */
	snprintf(state, sizeof(state), "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
	err = notify(state, &fd);
	if (err < 0)
		return err;
	*name_bytes += bytes;
	return 0;
}

void systemd_remove(size_t *name_bytes, uint32_t kind, uint64_t id)
{
	char name[NAME_BYTES], state[NAME_BYTES + 64];
	size_t bytes = name_format(name, kind, id);

	snprintf(state, sizeof(state), "FDSTOREREMOVE=1\nFDNAME=%s", name);
	if (notify(state, NULL) >= 0)
		*name_bytes -= min_u64(bytes, *name_bytes);
}

void systemd_notify(const char *state)
{
	notify(state, NULL);
}
