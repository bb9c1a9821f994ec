/* Peers and their links. */
#ifndef CONTROL_ADMIN_PEERS_H
#define CONTROL_ADMIN_PEERS_H

#include "control/admin_call.h"

int admin_peers(struct admin_call *call);

/* The link that the request's node stands for, made if need be; or NULL, and @cause. */
struct link *admin_link_named(struct admin_call *call);
json_t *admin_describe_ping(const struct link *link);
/* An item of the listing, which the metrics repeat. A queue costs a look at each channel. */
json_t *admin_describe_link(const struct link *link, bool with_queue);

#endif
