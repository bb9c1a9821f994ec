/* A producer's port, with the offers, fetches and verdicts that meet there. */
#ifndef SIM_MARKET_H
#define SIM_MARKET_H

#include "sim/job.h"

#define MARKETS_MAX 2
#define OFFERS_MAX 3
#define FETCHES_MAX 5
#define VERDICTS_MAX 2
#define SCOPES 3
#define EXTRA_SCOPES (2 * SCOPE_RANGES_MAX + 9)

/* What offers and fetches have in common. */
struct deal {
	struct job job;
	struct market *market;
	uint32_t scope, key;
	uint32_t deadline_ms;
	uint64_t patience_ns; /* it is cancelled after so long, unless this is 0 */
	bool hasty;	      /* it closes without waiting for its buffer to be quiet */

	uint64_t asked_ns;
	bool doomed;	/* its scope was known to have ended when it was asked for */
	bool cancelled; /* by its app */
	bool decided;	/* it has its outcome, and waits for its buffer */

	/* Its buffer: @room bytes at @offset are lent, and the rest must stay as they are. */
	uint32_t buffer_slot;
	unsigned char *buffer; /* NULL if it has none */
	uint64_t offset, room, buffer_bytes;
	bool reclaimed; /* the app has written over it */
};

struct offerer {
	struct deal deal;
	uint32_t index, count, note_bytes;
	uint64_t length;
	bool eager; /* does not wait for earlier offers of its key to end */
	uint32_t consumed;
};

struct fetcher {
	struct deal deal;
	uint64_t capacity; /* of the buffer that it starts with; 0 to learn the length first */
	bool described, landed;
};

struct verdict {
	struct job job;
	struct market *market;
	uint32_t scope;
	int32_t status;
	/* Further scopes that it ends: first every other one, and then those between, which merge.
	 */
	uint32_t extras;
	uint32_t index;
	uint32_t given;
};

struct market {
	struct job job;
	struct venue venue;
	uint32_t index;
	uint64_t lifetime_ns; /* its port closes after so long, unless this is 0 */
	uint64_t identity;

	/* For each scope: whether some app has been told of its end; and its status + 1, or 0. */
	bool ended[SCOPES];
	int32_t statuses[SCOPES];

	uint32_t offer_count, fetch_count, verdict_count;
	struct offerer offers[OFFERS_MAX];
	struct fetcher fetches[FETCHES_MAX];
	struct verdict verdicts[VERDICTS_MAX];
};

extern const struct job_ops producer_ops, verdict_ops, offer_ops, fetch_ops;

/* Fails the run unless @scope may have ended with @status, as all others have been told. */
void market_judge_scope(struct market *market, const struct job *job, uint32_t scope,
			int32_t status);

/* Fails the run unless the producers on @node hold the extra scopes that have ended, and no others.
 */
void markets_check_scopes(struct node *node);

/* The note begins with the offer's index. */
void offer_note(const struct offerer *offer, unsigned char *bytes);
const unsigned char *offer_value(const struct offerer *offer);

bool deals_match(const struct deal *one, const struct deal *other);
void deal_ask_for_buffer(struct deal *deal, uint64_t room);
void deal_take_buffer(struct deal *deal, const struct call *call);
/* Fills in the buffer's part of @request. */
void deal_lend(const struct deal *deal, struct rp_request *request);
void deal_open(struct deal *deal, struct rp_request *request);
struct rp_note *deal_note(const struct deal *deal, uint32_t slot);
bool deal_is_quiet(const struct deal *deal);
/* Waits for news, or cancels it once its patience is spent. */
void deal_wait(struct deal *deal);
void deal_cancel(struct deal *deal);
/* Judges the positive @error, which is @justified or has a cause that any deal may meet. */
void deal_fail(struct deal *deal, int error, bool justified);
/* The steps after the outcome, the last of which ends the job. */
void deal_wind_up(struct deal *deal);

#endif
