/*
 * Something that the daemon keeps for a client: a channel's end, a publisher, a buffer, an offer.
 * This is what they all have in common: an id, a saved record, a charge, perhaps a slot in which an
 * app holds it, and turns in the loop. The rest is up to its type, whose struct starts with it.
 */
#ifndef CORE_CHANNEL_HANDLE_H
#define CORE_CHANNEL_HANDLE_H

#include "core/channel/client.h"
#include "core/stream/receiver.h"
#include "core/stream/sender.h"
#include "internal/submission.h"

struct handle;
struct handle_report;

/* The handles of a restore, in the order of their ids. */
struct handle_index {
	struct handle **handles;
	size_t count;
};

/* In the order of a handle's life. */
struct handle_ops {
	/* It is zeroed, but for its struct handle. */
	void (*init)(struct handle *handle);
	/* Its client has asked for it. It is not saved yet, and is released if this fails. */
	int (*open)(struct handle *handle, const struct rp_submission *submission,
		    struct cause *cause);
	/* Optional. -EINPROGRESS while its pages may still be refused, and the error if they were.
	 */
	int (*check_memory)(struct handle *handle, struct cause *cause);
	void (*save)(const struct handle *handle, struct record_writer *writer);
	/* In place of open(), in a restore: -EBADMSG or -ENOMEM. */
	int (*load)(struct handle *handle, struct record *record);
	/*
	 * Optional. Finds the handles that its record names, now that all have been loaded. False
	 * without memory.
	 */
	bool (*link_up)(struct handle *handle, const struct handle_index *index);
	/* Optional. It has been saved for the first time, or restored. */
	void (*start)(struct handle *handle);

	/* Calls slot_show(). */
	void (*show)(struct handle *handle);
	/* Optional. Acts on whatever has changed. Returns whether anything had. */
	bool (*serve)(struct handle *handle);
	/* Optional. It has been polled for a while, and nothing has happened. */
	void (*went_quiet)(struct handle *handle);
	/* Optional. Its app has rung. */
	void (*doorbell)(struct handle *handle);
	void (*report)(struct handle *handle, struct handle_report *report);

	/* Fails it with the positive errno value @error. False if it had stopped already. */
	bool (*stop)(struct handle *handle, int error);
	/* Optional. Its app will write no more. Returns whether that is news. */
	bool (*shutdown)(struct handle *handle);
	/* Optional. Its app has let go, or has @died. The caller saves it. */
	void (*close)(struct handle *handle, bool died);
	/* Whether it can be freed, as far as others than an app are concerned. */
	bool (*is_unused)(const struct handle *handle);
	/* Gives back its memory and its holds on others. Its record has been erased. */
	void (*release)(struct handle *handle);
	/* Optional. Takes it off its lists. Touches nothing that is saved, and wakes nothing. */
	void (*fini)(struct handle *handle);
};

struct handle_type {
	enum handle_kind kind;
	const char *name; /* as ringpostctl shows it */
	size_t bytes;	  /* of its struct */
	bool polled;	  /* it has rings, so it is served in each turn until it goes quiet */
	const struct handle_ops *ops;
};

struct handle {
	const struct handle_type *type;
	struct core *core;
	struct saved_handle saved;
	uint32_t cell;	       /* NO_CELL while it has no client */
	uint32_t progress;     /* RP_PROGRESS_* */
	struct client *client; /* NULL for an open that waits for a listener, or was refused */
	struct charge charge;  /* one of its payer's channels */
	bool has_own_slabs;    /* its payer may change, so its rings share no slab with others */

	struct rp_slot *slot;	    /* NULL unless an app holds it */
	struct sender *app_writes;  /* the stream whose head is in the slot, or NULL */
	struct receiver *app_reads; /* the stream whose tail is */
	bool armed;		    /* its bells are set, so it need not be polled */
	uint64_t active_ns;	    /* when anything last happened to it, if it is polled */

	struct list node, client_node, turn_node;
	struct table_entry by_slot;
	struct tree_entry by_id, by_user;
};

/* Makes one that has no client. NULL without memory. */
struct handle *handle_new(struct core *core, const struct handle_type *type, uint64_t id);
void handle_charge(struct handle *handle, struct tenant *payer);

/* Gives it a client and room for its record. The client pays, unless somebody does already. */
int handle_join_client(struct handle *handle, struct client *client, struct cause *cause);
/* The same for a saved one, whose record is in @cell. */
int handle_restore(struct handle *handle, struct client *client, uint32_t cell);
/* Erases its record, and gives back all that it holds. Harmless if it has no client. */
void handle_leave_client(struct handle *handle);

void handle_save(struct handle *handle);

/* Lays @stream in its client's pool, at its payer's expense. The link may be 0. */
void handle_own_stream(struct handle *handle, struct stream *stream, uint64_t link_id);

/* Has it served soon. */
void handle_wake(struct handle *handle);

static inline bool handle_stop(struct handle *handle, int error)
{
	return handle->type->ops->stop(handle, error);
}

/* Only its own turn or its failed open does this, so no list loses a node while it is walked. */
void handle_free(struct handle *handle);
/* Takes it off every list, and leaves what is saved as it is. Then free() it. */
void handle_fini(struct handle *handle);

struct handle *handle_find(struct core *core, uint64_t id);
struct handle *handle_in_slot(struct client *client, uint32_t slot);
/* These give NULL unless there is such a handle, and it is of that @kind. */
struct handle *handle_of_kind(struct client *client, uint32_t slot, enum handle_kind kind);
struct handle *handle_index_find(const struct handle_index *index, uint64_t id,
				 enum handle_kind kind);

/* The size of a floor: at @least that, or what the app has @asked for. */
static inline uint64_t floor_bytes(uint64_t least, uint64_t asked)
{
	return asked > least ? round_up_pow2(asked) : least;
}

/* For saved records. */
static inline bool error_is_sound(uint32_t error)
{
	return error < 4096;
}

#endif
