#include "main/invocation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "main/config_file.h"

int invocation_load(const struct invocation *invocation, struct settings *settings,
		    struct cause *cause)
{
	const char *socket = getenv("RINGPOST_SOCKET");
	const char *path = invocation->config_path;
	typeof(config_load) *load = invocation->skips_keys ? config_survey : config_load;
	int err;

	if (!path && (!access(CONFIG_DEFAULT_PATH, F_OK) || errno != ENOENT))
		path = CONFIG_DEFAULT_PATH;
	if (path || !socket || !*socket)
		return load(path, settings, cause);

	if (strlen(socket) >= sizeof(settings->socket))
		return cause_set(cause, -ENAMETOOLONG,
				 "RINGPOST_SOCKET is longer than %zu bytes; choose a shorter path",
				 sizeof(settings->socket) - 1);
	err = load(NULL, settings, cause);
	if (!err)
		snprintf(settings->socket, sizeof(settings->socket), "%s", socket);
	return err;
}

void invocation_signals(sigset_t *signals)
{
	sigemptyset(signals);
	sigaddset(signals, SIGTERM);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGHUP);
	sigaddset(signals, SIGNAL_FINAL_STOP);
}
