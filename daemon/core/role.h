/*
 * What an end is for. A plain channel needs nothing beyond the core. The layers above channels, in
 * core/layers/, are ends too, so they are opened, charged, saved, resumed and closed by the same
 * code; a role says which memory one has, and adds behaviour at a few points.
 */
#ifndef CORE_ROLE_H
#define CORE_ROLE_H

#include "base/cause.h"
#include "wire/frame.h"

struct channel;
struct client;
struct port;

/* The roles that no app holds. They are saved, and ROLE_RELAY is on the wire: only add to them. */
enum {
	ROLE_MEMBER = 16, /* answers a subscription */
	ROLE_RELAY,	  /* brings a topic to a node, once for all its subscribers there */
	ROLE_FEED,	  /* answers a relay */
	ROLE_SUPPLY,	  /* answers a fetch */
	ROLE_JUDGE,	  /* answers a verdict */
	ROLES,
};

struct role {
	const char *name;
	bool plain;			   /* two apps, and two streams between them */
	bool wireless;			   /* it has no other end */
	bool sends;			   /* its data takes turns on the link */
	bool tapped;			   /* the daemon fills its ring, and the link does not */
	bool settles_itself;		   /* serve() finishes it when the other end has let go */
	bool hears_success;		   /* the other end may finish it with ESHUTDOWN */
	uint64_t source_bytes, sink_bytes; /* its least rings, or 0 if it owns none */
	bool asks; /* it may arrive as an open, which an end in @answered_by answers */
	uint32_t answered_by;
	uint32_t port_role;    /* what a port must serve to admit it */
	uint32_t parent_roles; /* a bit for each role that it may be tied to */
	int evicted_error;     /* when its port closes */

	/* All of these are optional. */

	/* Reads what the request says beyond a plain open. The end is not saved yet. */
	int (*start)(struct channel *channel, const struct rp_request *request,
		     struct cause *cause);
	/* Answers an open, in place of a port. */
	void (*knock)(struct channel *channel, uint32_t owner_uid,
		      const struct credentials *opener);
	/* Returns 0, or the positive errno value with which the open ends. */
	int (*admit)(struct port *port, struct channel *channel);
	/* Claims the chunks that it holds apart from rings; false if its record is damaged. */
	bool (*restore)(struct channel *channel);
	/* It has been saved for the first time, or restored. */
	void (*enter)(struct channel *channel);
	/* Acts on whatever has changed, in each turn while it is warm. Returns whether anything
	 * had. */
	bool (*serve)(struct channel *channel);
	/* Whether its deadline has been met. A role that has deadlines needs this. */
	bool (*is_done)(const struct channel *channel);
	/* The error that the other end hears when this one finishes, in place of its own. */
	uint32_t (*last_word)(const struct channel *channel);
	void (*release)(struct channel *channel);
	/* False if the frame is full. */
	bool (*put_note)(struct channel *channel, struct wire_writer *writer);
	/* False if the entry cannot be true. */
	bool (*take_note)(struct channel *channel, const struct wire_entry *entry);
};

/* NULL if there is no such role. */
const struct role *role_get(uint64_t role);
/* Finds the role that answers an open from @opener. If there is none, gives a plain one. */
bool role_answering(uint64_t opener, uint32_t *answering);
/* Whether a port can serve @role. */
bool role_has_ports(uint32_t role);
/* The end in that slot, if it has that role. */
struct channel *role_in_slot(struct client *client, uint32_t slot, uint32_t role);
void role_enter(struct channel *channel);

#endif
