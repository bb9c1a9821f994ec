/* Two nodes in one process, on a loop that the test turns. It suits the fake and real devices. */
#ifndef TESTS_RDMA_RIG_H
#define TESTS_RDMA_RIG_H

#include "rdma/rdma.h"
#include "unit/unit.h"

/* One end of a link. Its frames are numbered, and checked as they arrive. */
struct end {
	struct rdma_attempt *attempt;
	struct path *path;
	bool attempt_over, failed, writable;
	struct cause cause;
	uint32_t sent, received;
	/* If set, these must be equal whenever a frame arrives. */
	const struct region *expected, *actual;
};

struct pair {
	struct end connector, acceptor;
};

struct rig {
	struct host host;
	struct log log;
	struct list jobs;
	bool jobs_held, in_job;
	struct rdma *dialling, *accepting;
	struct rdma_tickets tickets;
	struct sockaddr_storage endpoints[RDMA_ENDPOINTS_MAX];
	size_t endpoint_count;
	struct pair pair;
};

/* Each program defines these. The second returns whether anything happened. */
void fabric_start(struct rig *rig, int variant);
bool fabric_step(void);

void rig_init(struct rig *rig);
void rig_add_nodes(struct rig *rig, const struct rdma_settings *settings);
/* All of the above with default settings; rig_start_linked() links rig->pair too. */
void rig_start(struct rig *rig, int variant);
void rig_start_linked(struct rig *rig, int variant);
/* Closes rig->pair, checks that nothing stays pinned, and frees both nodes. */
void rig_stop(struct rig *rig);

bool rig_turn(struct rig *rig);
/* Turns the loop until nothing more happens. */
void rig_settle(struct rig *rig);
#define rig_until(rig, condition)                                                                  \
	while (!(condition))                                                                       \
	rig_turn(rig)

/* Starts each side with its own idea of the tickets. */
void rig_expect(struct rig *rig, struct end *end, const char *peer,
		const struct rdma_tickets *tickets);
void rig_dial(struct rig *rig, struct end *end, const char *peer,
	      const struct rdma_tickets *tickets);
/* Waits until both attempts have given paths with room. */
void rig_await(struct rig *rig, struct pair *pair);
void rig_link(struct rig *rig, struct pair *pair, const char *peer);
void pair_close(struct pair *pair);

int end_room(struct end *end);
void end_send(struct end *end, size_t length);
void end_flush(struct end *end);
/* Sends one frame each way, and waits for both. */
void rig_exchange(struct rig *rig, struct pair *pair);

void region_init(struct region *region, enum region_use use, uint64_t length);
void region_fini(struct rig *rig, struct rdma *rdma, struct region *region);
int end_pin(struct end *end, struct region *region);
/* Waits for the registration, which must succeed. */
struct region_key rig_pin(struct rig *rig, struct end *end, struct region *region);
/* Queues a write to the same offset behind @target. */
void end_write(struct end *end, struct region *source, struct region_key target, uint64_t offset,
	       uint32_t length);

struct rdma_report report_of(const struct rdma *rdma);
void assert_says(const struct cause *cause, const char *words);

/* The tests that need no control over the fabric. */
void add_path_tests(TCase *tests, int variants);

#endif
