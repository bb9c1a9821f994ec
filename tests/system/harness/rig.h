/*
 * All that one test owns: a directory, which is its working directory, two nodes joined by the
 * route under test, and apps. When the test returns, the rig checks and stops them all.
 */
#ifndef SYSTEM_RIG_H
#define SYSTEM_RIG_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "system/harness/command.h"
#include "system/harness/files.h"
#include "system/harness/test.h"

#define RIG_APPS 2048
#define RIG_DAEMONS 4
#define RIG_CLIENTS 16

struct route {
	unsigned int place; /* one ON_ flag */
	const char *transport;
	const char *hosts[2];
	bool emulated; /* in a lab guest, and so far slower */

	/* On a wire. */
	int side;		/* 0 or 1: which of the nodes is this machine */
	const char *shared;	/* a directory that both see, even while the wire is cut */
	const char *cut, *mend; /* commands, or NULL */
};

struct rig {
	const struct route *route;
	const char *name, *directory;
	struct daemon *a, *b; /* on shared memory, one and the same */

	struct daemon daemons[RIG_DAEMONS];
	size_t daemon_count;
	struct app *apps;
	size_t app_count;
	struct rp_client *clients[RIG_CLIENTS];
	unsigned int command_count;
	json_t *reports;
	struct kept *kept;
};

void rig_init(struct rig *rig, const struct route *route, const char *name, const char *directory);
void rig_fini(struct rig *rig);

/* One more node, not yet started. */
struct daemon *rig_add(struct rig *rig, const char *name, const char *host);
/* Starts every node. @settings is YAML, added to the configuration of each. */
void rig_start(struct rig *rig, const char *settings);
void rig_start_supervised(struct rig *rig, const char *settings);

/* The rig disconnects these in the end, unless the test does so here. */
struct rp_client *rig_connect(const struct daemon *daemon);
/* The daemon takes this process for @user on that connection. */
struct rp_client *rig_connect_as(const struct daemon *daemon, const struct user *user);
void rig_disconnect(struct rig *rig, struct rp_client *client);

/* The address of @port on node b; @owner may be NULL. */
const char *address_of(struct rig *rig, const struct user *owner, const char *port);
/* @full, or @small in a guest. */
size_t sized(const struct rig *rig, size_t full, size_t small);

/* These belong to the rig, and so does @memory afterwards. One thread only. */
char *text(struct rig *rig, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *rig_alloc(struct rig *rig, size_t bytes);
void *rig_keep(struct rig *rig, void *memory);

#endif
