/* A name that a client listens on, and the channels that it has admitted there. */
#ifndef CORE_CHANNEL_PORT_H
#define CORE_CHANNEL_PORT_H

#include "core/channel/client.h"
#include "internal/submission.h"

struct port;

/* Its functions are optional, and do what those of struct handle_ops do. */
struct port_type {
	size_t bytes; /* of its struct, which starts with a struct port */
	bool accepts; /* its app takes its channels with ACCEPT */
	void (*init)(struct port *port);
	int (*open)(struct port *port, const struct rp_submission *submission, struct cause *cause);
	void (*save)(const struct port *port, struct record_writer *writer);
	void (*load)(struct port *port, struct record *record);
	/* It is closing: ends one thing other than a channel. Returns false if none is left. */
	bool (*close_next)(struct port *port);
	/* Its record has been erased, and its channels have been reset. */
	void (*close)(struct port *port);
	void (*fini)(struct port *port);
};

struct port {
	const struct port_type *type;
	struct saved_port saved;
	uint32_t cell;
	bool closing; /* its app has asked for that */
	struct client *client;
	struct list node;
	struct table_entry by_id, by_slot, by_name;
	struct charge charge;
	struct list members;   /* oldest first */
	struct work admission; /* queued while opens that came before it still wait */
	uint32_t backlog;      /* how many of them its app is told of */
};

/* A channel's place at a port: until it is accepted, or for as long as a service needs it. */
struct port_member {
	struct port *port; /* or NULL */
	struct list node;
	bool counted; /* in the port's backlog */
};

/* Whether @saved could be a port's, whatever else there is. */
bool port_is_sound(const struct core *core, const struct saved_port *saved);
/* Makes a port from the sound @saved, which is not saved or shown yet. NULL without memory. */
struct port *port_new(struct client *client, const struct saved_port *saved);
/* Saves a new port; -EDQUOT if there is no room. */
int port_save(struct port *port, struct cause *cause);
/* Binds its slot, and shows its identity and its backlog there. */
void port_show(struct port *port);
/* It has no members. Touches nothing that is saved. */
void port_destroy(struct port *port);

struct port *port_find(struct core *core, uint32_t owner_uid, const char *name);
struct port *port_find_by_id(struct core *core, uint64_t id);
struct port *port_in_slot(struct client *client, uint32_t slot);

/* It admits no more channels, and keeps its name only until those that it has are reset. */
static inline bool port_is_closing(const struct port *port)
{
	return port->closing || port->client->saved.gone;
}

/* Never 0, and another for each listener that has the name, also after a restart without state. */
uint64_t port_identity(const struct port *port);
bool port_allows(const struct port *port, uint32_t uid, const uint32_t *groups,
		 uint32_t group_count);

/* None of these shows the new backlog. @member must be newer than the port's others. */
void port_add_member(struct port *port, struct port_member *member);
void port_count_member(struct port_member *member, bool counted);
/* Harmless if it is no member. */
void port_remove_member(struct port_member *member);

#endif
