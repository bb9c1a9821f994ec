/*
 * A channel within one node keeps its streams in a file of its own, which only its two apps touch.
 * This is one end's hold on that file. The daemon only wakes sleepers, and punches idle rings.
 */
#ifndef CORE_CHANNEL_LOCAL_H
#define CORE_CHANNEL_LOCAL_H

#include "core/channel/handle.h"

struct local_end {
	struct handle *handle;
	struct local_file *shared; /* NULL if a restart has lost the file */
	struct charge charge;	   /* its part of the pages that an idle channel touches */
	struct timer look;	   /* runs while its rings may be large */
	uint64_t mark;		   /* how far the streams had come at the last look */
};

enum local_arrival {
	LOCAL_OPENS,
	LOCAL_ANSWERS,
	LOCAL_RESTORED,
};

/* Joins the file named @id, which the opener makes. The handle's payer pays. */
int local_end_new(struct handle *handle, uint64_t id, uint64_t window_bytes,
		  enum local_arrival arrival, struct local_end **end, struct cause *cause);
/* The last end also removes the file if it is to @release it. Harmless for NULL. */
void local_end_free(struct local_end *end, bool release);

/* The owner's name for the file, or NULL. */
void *local_end_file(const struct local_end *end);
/* Rings the futexes in the file, because its slot has news. */
void local_end_wake(struct local_end *end);
/* Returns false if there is no file named @id. */
bool local_inspect(struct core *core, uint64_t id, struct local_offsets *offsets);

/* Has its rings looked at from time to time, until they are small again. */
void local_end_watch(struct local_end *end);

#endif
