/*
 * A scene leaves something unfinished between two clients, and later finishes it and checks every
 * byte. In between, a test may replace the daemons.
 */
#ifndef COMPAT_SCENE_H
#define COMPAT_SCENE_H

#include "release/compat/versions.h"

/* Where a scene plays. The far client has the port, and the near one opens it. */
struct site {
	struct rig *rig;
	struct daemon *near, *far;
	struct rp_client *near_client, *far_client;
	const char *port, *address;
};

struct scene {
	const char *name;
	const char *kinds; /* that "ringpostctl channels" lists meanwhile, with spaces between */
	/* Returns what end() needs, which belongs to the rig. */
	void *(*begin)(const struct site *site);
	void (*end)(const struct site *site, void *state);
};

/* Each list ends with an empty scene. */
extern const struct scene channel_scenes[], call_scenes[], topic_scenes[], value_scenes[];

/* Small windows, which scenes can fill and overrun quickly. */
#define SCENE_SETTINGS "memory: {max_window: 256K}\n"
#define CAST_SCENES 64

/* Scenes that have begun between one pair of clients. */
struct cast {
	struct site site;
	size_t count;
	struct {
		const struct scene *scene;
		struct site site;
		void *state;
	} playing[CAST_SCENES];
};

/* @scenes is one of the lists, or NULL for all of them. */
struct cast *cast_begin(struct daemon *near, struct daemon *far, const struct scene *scenes);
/* Also disconnects both clients. */
void cast_end(struct cast *cast);
/* Fails the test unless @daemon lists each of the kinds that the scenes name. */
void cast_expect_kinds(const struct cast *cast, const struct daemon *daemon);

/* The same scenes from a to b, from b to a, and within a. */
struct ways {
	struct cast *casts[3];
};

struct ways ways_begin(struct daemon *a, struct daemon *b, const struct scene *scenes);
void ways_end(const struct ways *ways);

/* Waits until @daemon holds nothing for any client. */
void await_empty(const struct daemon *daemon);

#endif
