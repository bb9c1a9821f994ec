/* The opens from other ends that wait: for a listener, by the port that they ask for, or for
 * refunds. */
#ifndef CORE_CHANNEL_PENDING_OPEN_H
#define CORE_CHANNEL_PENDING_OPEN_H

#include "core/context.h"

struct channel;
struct tenant;

struct pending_open {
	struct channel *channel;
	const char *port; /* lies in @channel */
	struct tree_entry by_name;
	struct tenant *payer; /* holds a reference; NULL unless it is listed as put off */
	uint32_t owner_uid, group_count;
	uint32_t groups[]; /* the opener's */
};

/* NULL without memory. It is not listed yet. */
struct pending_open *pending_open_new(struct channel *channel, uint32_t owner_uid, const char *port,
				      const struct credentials *opener);
/* Lets pending_open_first() find it. */
void pending_open_list(struct core *core, struct pending_open *open);
/* Instead, lets pending_open_first_put_off() find it. */
void pending_open_list_put_off(struct tenant *payer, struct pending_open *open);
/* Sets *@open to NULL. Harmless if it is. */
void pending_open_free(struct core *core, struct pending_open **open);

/* The oldest that waits for that port, or NULL. */
struct pending_open *pending_open_first(struct core *core, uint32_t owner_uid, const char *port);
/* Likewise among those that wait for refunds to @payer. */
struct pending_open *pending_open_first_put_off(struct tenant *payer, uint32_t owner_uid,
						const char *port);

#endif
