/*
 * A verified stream between two apps of its own, which runs while the test does something else.
 * The receiver fails the test if a message is lost, repeated, reordered or changed.
 */
#ifndef SYSTEM_FLOW_H
#define SYSTEM_FLOW_H

#include "system/harness/stream.h"

struct flow {
	/* Set by the test; a zero field means the default. */
	const char *port;	   /* "flow" */
	struct daemon *from, *to;  /* a, b */
	const struct user *user;   /* of both apps */
	uint32_t count;		   /* until flow_finish() */
	size_t length, max_length; /* one length, or all magnitudes up to a limit (64 KiB) */
	uint32_t per_channel;	   /* closes the channel and opens another after so many */
	unsigned int pause_us;	   /* after each message */

	struct app *sender, *receiver; /* each counts its messages */
};

/* Starts the ends whose daemons run on this machine. */
void flow_start(struct rig *rig, struct flow *flow);
/* Waits until a message has arrived that was sent after this call. */
void flow_await_progress(struct flow *flow);
/* Ends the stream, and waits until all of it has arrived. */
void flow_finish(struct flow *flow);
/* Kills both ends, so that neither sees the other die. */
void flow_abandon(struct flow *flow);

/* A light flow that shows others to be unharmed; it has begun when this returns. */
struct flow bystander_start(struct rig *rig, const struct user *user);
void bystander_finish(struct flow *flow);

#endif
