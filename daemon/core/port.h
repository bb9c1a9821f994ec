/* Names that clients listen on, and the opens that wait for them. */
#ifndef CORE_PORT_H
#define CORE_PORT_H

#include "core/client.h"

struct channel;
struct scopes;

struct port {
	struct saved_port saved;
	uint32_t cell;
	struct client *client;
	struct list node;
	struct table_entry by_slot, by_name;
	struct charge charge;
	/* Oldest first: channels that wait to be accepted, or the ends of a layer that it serves.
	 */
	struct list backlog;
	uint32_t backlog_count; /* those that its app is told of */
	struct scopes *scopes;	/* NULL until one has ended */
};

/* An open from another end that has found no listener yet. */
struct knock {
	struct channel *channel;
	struct table_entry by_name;
	uint32_t owner_uid, group_count;
	uint32_t groups[];
};

/* With NO_CELL, makes and saves a new port, and admits the opens that wait for it. */
int port_new(struct client *client, uint32_t cell, const struct saved_port *saved,
	     struct cause *cause);
/* Resets the channels in its backlog, and frees it. */
void port_close(struct port *port);
void port_destroy(struct port *port);
bool port_is_sound(const struct saved_port *saved);

struct port *port_find(struct core *core, uint32_t owner_uid, const char *name);
struct port *port_in_slot(struct client *client, uint32_t slot);

/* Admits @channel, refuses it, or leaves it waiting for a listener. */
void port_knock(struct channel *channel, uint32_t owner_uid, const struct credentials *opener);
/* @channel must be newer than all that are in the backlog. */
void port_enqueue(struct port *port, struct channel *channel);
/* Says whether @channel, which is in a backlog, is one that the app is told of. */
void port_count(struct channel *channel, bool counted);
/* Takes @channel out of a backlog, or stops it waiting. Harmless if it does neither. */
void port_withdraw(struct channel *channel);
/* Never 0, and another for each listener that has the name, also after a restart without state. */
uint64_t port_identity(const struct port *port);
void port_publish(struct port *port);

#endif
