/* Peers and their links. */
#ifndef CONTROL_ADMIN_PEERS_H
#define CONTROL_ADMIN_PEERS_H

#include "control/admin_page.h"

int admin_peers(struct admin_call *call);

/* The link that the request's node stands for, made if need be; or NULL, and @cause. */
struct link *admin_link_named(struct admin_call *call);
json_t *admin_describe_ping(const struct link *link);

/* For the metrics: the links by their ids, each described as a peer is. */
extern const struct admin_listing admin_link_listing;

#endif
