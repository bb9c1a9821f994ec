/* Values whose every byte is checked. A value's number is its type, and decides its bytes. */
#ifndef SYSTEM_VALUES_H
#define SYSTEM_VALUES_H

#include "system/harness/stream.h"

#define SIZED(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })
#define VALUE(...) SIZED(rp_value, __VA_ARGS__)
#define OFFER_OPTIONS(...) SIZED(rp_offer_options, __VA_ARGS__)
#define FETCH_OPTIONS(...) SIZED(rp_fetch_options, __VA_ARGS__)

/* A producer on node b at the port "values", and a consumer on node a; each has one buffer. */
struct market {
	struct rp_client *seller, *buyer;
	struct rp_producer *producer;
	const char *address;
	unsigned char *source, *sink;
	size_t capacity; /* of each */
};

struct market market_open(struct rig *rig, size_t capacity);
/* Starts the rig with no further settings first. */
struct market market_start(struct rig *rig, size_t capacity);
/* One side only. The port admits everyone. */
void market_open_seller(struct rig *rig, struct market *market);
void market_open_buyer(struct rig *rig, struct market *market);

/* These use the key "key", and the whole buffer. @options may be NULL. */
struct rp_transfer *market_offer(struct market *market, uint64_t scope, size_t length,
				 const struct rp_offer_options *options);
struct rp_transfer *market_ask(struct market *market, uint64_t scope);
/* Fetches the value that market_offer() made of @scope and @length, and checks it. */
void market_take(struct market *market, uint64_t scope, size_t length);
/* A fetch without room, which has learnt the metadata of its value. */
struct rp_transfer *market_claim(struct market *market, uint64_t scope);

void *must_alloc(struct rp_client *client, size_t length);
void value_check(const struct rp_value *value, uint64_t scope, size_t length);
/* Waits for the outcome, and closes the transfer. */
int outcome_of(struct rp_transfer *transfer);
/* Waits until a fetch has reached its producer. */
void await_producer(struct rp_transfer *fetch);

/*
 * Two apps that pass values of all sizes, step after step, while the test does something else.
 * Each is offered for two fetches, so one that counts twice, or not at all, hangs them.
 */
struct steps {
	struct app *producer, *consumer; /* NULL where the node is another guest */
};

void steps_start(struct rig *rig, struct steps *steps);
void steps_await_progress(struct steps *steps);
void steps_finish(struct steps *steps);
/* All three, with @fault done to one node or the other, at arbitrary moments. */
void steps_through(struct rig *rig, uint64_t faults, void (*fault)(struct daemon *daemon));

#endif
