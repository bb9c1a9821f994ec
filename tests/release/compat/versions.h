/*
 * Chooses between the released and the new daemon, ringpostctl and library. The suite links neither
 * library. It loads both, and each handle goes back to the one that made it.
 */
#ifndef COMPAT_VERSIONS_H
#define COMPAT_VERSIONS_H

#include "system/harness/rig.h"

enum version {
	RELEASED,
	NEW,
	VERSIONS
};

/* The path of one version's @file, which the caller frees. */
char *version_file(enum version version, const char *file);

/* Clients of this socket path get that library from now on, also in apps that start later. */
void library_assign(const char *socket, enum version version);
enum version library_of(const void *handle);
/* The same node under another path of its socket, through which clients get that library. */
struct daemon *daemon_with_library(const struct daemon *daemon, enum version version);

/* Starts both nodes under supervisors. Clients of each get the library of its version. */
void nodes_start(struct rig *rig, enum version a, enum version b, const char *settings);
/* Fails the test unless the process that serves runs that version's binary. */
void daemon_expect_version(struct daemon *daemon, enum version version);
/* As a package manager does: a new file takes the name of the daemon's program. */
void daemon_install(struct daemon *daemon, enum version version);
const char *incarnation(const struct daemon *daemon);
/* The new daemon must serve, and still have the incarnation @before. */
void expect_successor(struct daemon *daemon, const char *before);
/* A link that breaks is mended unseen, so a frame that one side refuses could pass unnoticed. */
void expect_no_violation(const struct daemon *daemon);
/* Installs the new binary over the released one, and has ringpostctl hand over to it. */
void daemon_upgrade(struct daemon *daemon);
/* Kills the daemon, and waits until a new one has taken up the state. */
void daemon_restart(struct daemon *daemon);

/* Decides which ringpostctl the harness runs from now on. */
void tool_choose(struct rig *rig, enum version version);

#endif
