/*
 * Who pays for a relay or a feed, each of which serves all the subscribers of one node.
 *
 * Each of those subscribers has a seat in its audience: its subscription in the relay's, and its
 * member in the feed's. One user with a seat pays. The cost moves on when that user has no seat
 * left, or is so near its quota that it would keep the ring small for the others.
 *
 * None of this is saved. A successor finds the seats, and settles the cost anew.
 */
#ifndef CORE_SERVICES_TOPICS_AUDIENCE_H
#define CORE_SERVICES_TOPICS_AUDIENCE_H

#include "core/services/topics/topics.h"
#include "core/stream/stream.h"

struct handle;

struct audience_name {
	uint64_t input_id; /* of the relay, or of the feed's publisher */
	uint32_t place;	   /* tells the feeds of one publisher apart */
};

/* Starts zeroed, and empty. */
struct seat {
	struct tree_entry entry;
	struct handle *handle; /* whose payer sits here; NULL while it is empty */
};

/* Lives in the relay or the feed. */
struct audience {
	struct audience_name name;
	struct handle *handle;
	struct stream *stream;
	bool changed;	   /* seats may have come or gone since the cost was last settled */
	uint32_t next_uid; /* where the search for a better payer goes on */
};

void seat_take(struct seat *seat, struct audience_name name, struct handle *handle);
/* Harmless if it is empty. */
void seat_leave(struct seat *seat);

/* A seat has been taken or left, so the handle gets a turn. */
void audience_change(struct audience *audience);
/* The handle in one of the seats of the user @uid, or NULL. */
struct handle *audience_find(const struct audience *audience, uint32_t uid);
bool audience_has_several_users(const struct audience *audience);

/* Whether audience_choose() may have something to say. Cheap enough for every turn. */
bool audience_needs_review(const struct audience *audience);
/* The handle in a seat of whoever should pay from now on; NULL if all the seats are empty. */
struct handle *audience_choose(struct audience *audience);
/* Whether @tenant could take over the cost within its quotas. */
bool audience_can_afford(const struct audience *audience, const struct tenant *tenant);
/* Charges the handle and its rings to @payer. Returns whether another paid before. */
bool audience_settle(struct audience *audience, struct tenant *payer);

#endif
