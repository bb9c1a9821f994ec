/* One fabric benchmark, in what its leader and its follower have in common. */
#ifndef CONTROL_FABRIC_RUN_H
#define CONTROL_FABRIC_RUN_H

#include "control/admin_call.h"
#include "control/fabric_setup.h"
#include "core/link/dial.h"
#include "rdma/probe/probe.h"

struct run;

/* Ends a request that fabric_serve() left in progress. It may call fabric_leave(). */
typedef void fabric_reply(void *caller, int result, struct admin_call *call);

struct run_role {
	/* The run before has let go of everything. False: not yet, or it has ended the run. */
	bool (*begin)(struct run *run);
	/* A task of the probe has ended well. */
	void (*advance)(struct run *run);
};

struct run {
	struct fabric *fabric;
	const struct run_role *role;
	struct link *link;
	uint64_t id;
	struct rdma_tickets tickets;
	uint32_t admin_uid;
	struct probe *probe;
	bool begun;
	bool peer_knows;	   /* of this run, and must hear of its end */
	uint64_t timeout_at_ns;	   /* what it waits for is overdue then; UINT64_MAX for never */
	const char *timeout_cause; /* and this is the cause */
	uint64_t end_ns;

	/* The leader's. */
	void *caller;
	fabric_reply *reply; /* NULL unless a request is in progress */
	uint64_t ping_serial;
	uint32_t echo_uid;
	bool granted, connected;

	/* The follower's. */
	struct job echo_job;
	struct echo_request echo;
	bool echoing;
	struct cause echo_failure;
};

struct fabric {
	struct fabric_setup setup;
	struct event *timer;
	struct run *run;
	struct run *ended; /* its jobs still run, and the next run waits for them */
	bool stopped;

	/* A caller whose run ended between two requests, and why. */
	const void *aborted_caller;
	struct cause aborted_cause;
};

/* Makes it the present run, or says why there can be none. */
int run_new(struct fabric *fabric, const struct run_role *role, struct link *link, struct run **run,
	    struct cause *cause);
/* For fabric->timer: begins the run once it can, and ends it if it is overdue. */
void run_tick(struct run *run);
/* Gives the run its probe, or ends it and returns false. */
bool run_create_probe(struct run *run);
/* Tells the peer and the admin. The run may be freed on return. */
void run_end(struct run *run, const char *cause);
/* Frees a run that has ended, once it has no jobs. */
void run_free_if_done(struct run *run);
/* Ends the run with @cause unless this is called again within @seconds; 0 waits for ever. */
void run_set_timeout(struct run *run, unsigned int seconds, const char *cause);
void run_send_end(struct link *link, uint64_t id, const char *cause);
void run_name_port(const struct run *run, char port[RP_PORT_NAME_BYTES]);

#endif
