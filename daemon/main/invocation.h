/* How ringpostd was started, and how it ends. */
#ifndef MAIN_INVOCATION_H
#define MAIN_INVOCATION_H

#include <signal.h>
#include <sysexits.h>

#include "engine/settings.h"

/* Exit statuses, besides 0. Supervisors and unit files of other releases act on them. */
enum {
	EXIT_FOR_SUCCESSOR = EX_TEMPFAIL, /* the state is intact: start another */
	EXIT_CANNOT_START = EX_CONFIG,	  /* nothing was saved, and another would fail too */
};

/* From `ringpostd --supervise` to its child: no successor will come. */
#define SIGNAL_FINAL_STOP SIGUSR1

struct invocation {
	const char *program;	 /* the installed path, under which an upgrade puts a new file */
	const char *config_path; /* NULL if none was given */
	bool skips_keys;
};

/* Reads the given file, else the default one, else takes the defaults. May block; any thread. */
int invocation_load(const struct invocation *invocation, struct settings *settings,
		    struct cause *cause);

/* Those that the daemon and its supervisor act on, and keep blocked. */
void invocation_signals(sigset_t *signals);

#endif
