/*
 * One end of a channel: two streams to an end on another node, or on this one. This file moves it
 * through its life cycle (life_cycle.h). A channel_type says what it carries.
 */
#ifndef CORE_CHANNEL_CHANNEL_H
#define CORE_CHANNEL_CHANNEL_H

#include "core/channel/life_cycle.h"
#include "core/channel/local.h"
#include "core/channel/port.h"
#include "core/channel/slot.h"
#include "core/link/link_channel.h"

struct channel;

/* What an OPEN or an OPENED says for a service. */
struct channel_terms {
	uint64_t subject;
	int32_t status;	 /* OPEN */
	const char *key; /* OPEN */
	bool skips;	 /* OPENED */
};

struct channel_type {
	struct handle_type handle; /* with channel_handle_ops */
	bool between_apps;	   /* an app writes and reads each end, and accepts the second */
	bool sends;		   /* its data takes turns on the link */
	uint64_t send_floor_bytes, receive_floor_bytes; /* its least rings; 0 for none */
	uint32_t port_role;				/* what a port must serve to admit it */
	int evicted_error;     /* it stops with this when its port closes */
	bool stops_itself;     /* serve() stops it when the other end has let go */
	bool hears_success;    /* the other end may stop it with ESHUTDOWN */
	bool names_peer_state; /* its OPEN means nothing to a peer that has lost its state */

	/* All of these are optional. The first group extends those of struct handle_ops. */
	void (*init)(struct channel *channel);
	int (*open)(struct channel *channel, const struct rp_submission *submission,
		    struct cause *cause);
	void (*save)(const struct channel *channel, struct record_writer *writer);
	/* False if its record is damaged. */
	bool (*load)(struct channel *channel, struct record *record);
	bool (*link_up)(struct channel *channel, const struct handle_index *index);
	void (*start)(struct channel *channel);
	bool (*serve)(struct channel *channel);
	void (*report)(struct channel *channel, struct handle_report *report);
	bool (*is_in_use)(const struct channel *channel);
	void (*release)(struct channel *channel);
	void (*fini)(struct channel *channel);

	void (*get_terms)(const struct channel *channel, struct channel_terms *terms);
	void (*take_terms)(struct channel *channel, const struct channel_terms *terms);
	/* Answers an open in place of a port: calls channel_admit(), or stops it. */
	void (*answer)(struct channel *channel, uint32_t owner_uid);
	/*
	 * Returns 0, or the positive errno value with which the open ends. After EINPROGRESS it
	 * goes on waiting, until its type stops it.
	 */
	int (*admit)(struct channel *channel, struct port *port);
	/* It has opened or stopped, or the other end's stream has ended or has all arrived. */
	void (*changed)(struct channel *channel);
	/* Amends what its app is told. */
	void (*get_status)(const struct channel *channel, struct slot_status *status);
	/* The client under which its bytes on the link are counted, in place of its own. */
	struct client *(*works_for)(struct channel *channel);
	/* Whether data is on its way to its sender. */
	bool (*has_more_to_send)(struct channel *channel);
	/* The error in its FINISH, in place of its own. */
	uint32_t (*finish_error)(const struct channel *channel);
	/* False if the frame is full. */
	bool (*put_note)(struct channel *channel, struct wire_writer *writer);
	/* False if the entry cannot be true. */
	bool (*take_note)(struct channel *channel, const struct wire_entry *entry);
};

struct channel {
	struct handle handle;
	struct saved_channel saved;
	struct link_channel on_link;
	struct port_member at_port;
	struct pending_open *pending_open; /* while it waits for a listener, or for refunds */
	struct refund_wait refund_wait;	   /* for what it needs to be admitted, or later */
	struct local_end *local;	   /* NULL unless it is local, and has a client */
};

/* Puts a new end on @link. Its state, its opener's id and which end it is have been set. */
void channel_set_link(struct channel *channel, struct link *link);

/* Saves it, and lets its streams know what has changed. */
void channel_save(struct channel *channel);
/* The second half of that. */
void channel_update_streams(struct channel *channel);
/* Tells its type and its app of a change: see channel_type.changed. */
void channel_announce(struct channel *channel);
/* Notes entries (enum pending_entry) to send, as far as its state allows them. */
void channel_owe(struct channel *channel, uint32_t entries);

/* Moves it to the next state, which must exist. */
void channel_step(struct channel *channel, enum channel_event event);

/* Stops both streams, and says so to the other end. False if they had stopped already. */
bool channel_stop(struct channel *channel, int error);
/* Stops it with EDQUOT, and tells the other end that @limit is why. */
void channel_refuse(struct channel *channel, enum rp_limit limit);
/* Stops it cleanly if the other end has let go, and nothing remains to be delivered. */
void channel_stop_if_drained(struct channel *channel);
/* Stops it, and takes it from its port. The caller shows the port's backlog. */
void channel_evict(struct channel *channel);
/*
 * Its opener has given it up. If it waits to be accepted, and has neither a message nor a clean end
 * to show, it is taken from its port, so the listener never sees it.
 */
void channel_withdraw(struct channel *channel);
/* For a stopped end that the other daemon will touch no more. */
void channel_detach(struct channel *channel);
/* Detaches a stopped end if the other daemon can do without its FINISH, and else owes that. */
void channel_say_finish(struct channel *channel);

/* Ends its own stream at the head. False if it had ended, or has failed. */
bool channel_shutdown(struct channel *channel);
/* Nobody will write or read at this end any more. The caller saves it. */
void channel_close(struct channel *channel, bool cleanly);

static inline struct channel *channel_of(struct handle *handle)
{
	return container_of(handle, struct channel, handle);
}

static inline const struct channel_type *channel_type_of(const struct channel *channel)
{
	return container_of(channel->handle.type, struct channel_type, handle);
}

static inline struct link *channel_link(const struct channel *channel)
{
	return channel->on_link.link;
}

static inline bool channel_is_stopped(const struct channel *channel)
{
	return channel_state_is_stopped(channel->saved.state);
}

/* Whether its streams lie in a file of its own: see local.h. */
static inline bool channel_is_local(const struct channel *channel)
{
	return channel_type_of(channel)->between_apps && link_is_self(channel_link(channel));
}

/* Whether the other end's stream has ended, and all of it has arrived. */
static inline bool channel_has_received_all(const struct channel *channel)
{
	return channel->on_link.receiver.stream.head == channel->on_link.receiver.end;
}

#endif
