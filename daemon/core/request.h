/*
 * The requests that bind and free slots. Each checks all of @request, may be repeated after a
 * restart, and fills @cause when it fails.
 */
#ifndef CORE_REQUEST_H
#define CORE_REQUEST_H

#include "core/channel.h"

/* A flag of requests that came through the queue, whose server frees a refused slot itself. */
#define RP_REQUEST_QUEUED (1U << 31)

/* On -EADDRINUSE, see request_port_holder(). */
int request_listen(struct client *client, const struct rp_request *request, struct cause *cause);

/* Who holds the port that @request names, or NULL. Ask first: the holder may just have died. */
struct client *request_port_holder(struct client *client, const struct rp_request *request);

int request_unlisten(struct client *client, const struct rp_request *request, struct cause *cause);

/* @node is the name that request->node stands for, or NULL if it names no node: -ENXIO. */
int request_open(struct client *client, const struct rp_request *request, const char *node,
		 struct channel **channel, struct cause *cause);

int request_accept(struct client *client, const struct rp_request *request,
		   struct channel **channel, struct cause *cause);

int request_land(struct client *client, const struct rp_request *request, struct cause *cause);

#endif
