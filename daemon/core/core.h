/*
 * The protocol logic of one node. It does no I/O and reads no clock: its owner feeds it events and
 * the time, and it acts through core_ops and through paths. One thread only.
 *
 * This file wires the rows together. docs/architecture.md has a map of them.
 */
#ifndef CORE_CORE_H
#define CORE_CORE_H

#include "core/context.h"

/* Call core_restore() next. */
int core_new(const struct core_settings *settings, const struct core_ops *ops, void *context,
	     struct state *state, struct log *log, uint64_t now_ns, struct core **core);

/*
 * Closes the paths and frees the memory of the core, but changes nothing that was saved and tells
 * nobody: a successor can carry on. No region_release() may be outstanding.
 */
void core_free(struct core *core);

/* Calls @visit for each region that is mapped, so that the owner can unpin them before that. */
void core_for_each_region(struct core *core, void (*visit)(void *context, struct region *region),
			  void *context);

/* One bounded turn of work, timers included. Returns whether anything moved. */
bool core_poll(struct core *core);

/* Arms every doorbell. Returns false if work came meanwhile, and the owner must not sleep. */
bool core_arm(struct core *core);

/* When core_poll() is next due without an event; UINT64_MAX for never. */
uint64_t core_deadline_ns(const struct core *core);

/* Whether all that apps have committed has reached the peers that are up, with every FINISH. */
bool core_drained(struct core *core);

/* For a real stop: fails every channel, with -ENOTCONN here and -ECONNRESET at the other end. */
void core_stop(struct core *core);

/* Asks tenant_limits() again for each tenant that has a client. */
void core_reload_limits(struct core *core);

#endif
