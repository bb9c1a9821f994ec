/*
 * Makes paths: listens for peers, dials them, authenticates, chooses between RDMA and TCP, and
 * hands the result to the link. The core decides when to dial.
 */
#ifndef ENGINE_DIALLER_H
#define ENGINE_DIALLER_H

#include "base/host.h"
#include "core/link/dial.h"
#include "engine/settings.h"
#include "rdma/rdma.h"

struct dialler;

/* Returns a listening, non-blocking TCP socket for settings->listen, or a negative errno. */
int dialler_listen(const struct settings *settings, struct cause *cause);

/*
 * @settings and @no_rdma are borrowed, and may change between turns of the loop. @listener is
 * borrowed too, and is -1 without a key. @rdma is NULL if this node has none; @no_rdma says why.
 */
int dialler_new(struct host *host, struct core *core, const struct settings *settings, int listener,
		struct rdma *rdma, const char *no_rdma, struct dialler **dialler);

/* Call it before core_free(). Look-ups that are still running free themselves. */
void dialler_free(struct dialler *dialler);

/* For a node that had no RDMA at first. Its links on TCP try an upgrade. */
void dialler_gain_rdma(struct dialler *dialler, struct rdma *rdma);

/* core_ops.dial */
void dialler_dial(struct dialler *dialler, struct link *link);
/* core_ops.link_forget. @dialler may be NULL. */
void dialler_forget(struct dialler *dialler, const struct link *link);

#endif
