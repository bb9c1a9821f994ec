#include "control/fabric_run.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host_event.h"

#define BEGIN_TIMEOUT_S 30
/* Beyond the longest run that ringpostctl plans, for setting up and for slow rounds. */
#define OVERTIME_S 120

static void set_timer(struct run *run)
{
	static const struct timeval soon = { .tv_usec = 2000 }, later = { .tv_sec = 1 };

	evtimer_add(run->fabric->timer, run->begun ? &later : &soon);
}

void run_tick(struct run *run)
{
	struct fabric *fabric = run->fabric;
	uint64_t now_ns = fabric->setup.host->now_ns;

	/* First, since each of these may end the run, which stops the timer. */
	set_timer(run);
	if (now_ns >= run->end_ns)
		run_end(run, "the benchmark has run for too long");
	else if (now_ns >= run->timeout_at_ns)
		run_end(run, run->timeout_cause);
	else if (!run->begun && !fabric->ended && run->role->begin(run))
		run->begun = true;
}

void run_set_timeout(struct run *run, unsigned int seconds, const char *cause)
{
	run->timeout_at_ns =
		seconds ? run->fabric->setup.host->now_ns + seconds * NS_PER_S : UINT64_MAX;
	run->timeout_cause = cause;
}

int run_new(struct fabric *fabric, const struct run_role *role, struct link *link, struct run **run,
	    struct cause *cause)
{
	struct run *fresh;

	if (fabric->stopped)
		return cause_set(cause, -ESHUTDOWN, "the daemon is stopping");
	if (fabric->run)
		return cause_set(cause, -EBUSY,
				 "a fabric benchmark with %.64s is running already; try again when "
				 "it has ended",
				 fabric->run->link->saved.node);
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return cause_set(cause, -ENOMEM, "the daemon is out of memory");
	fresh->fabric = fabric;
	fresh->role = role;
	fresh->link = link;
	link_hold(link);
	fresh->end_ns = fabric->setup.host->now_ns + (RP_FABRIC_RUN_MAX_S + OVERTIME_S) * NS_PER_S;
	run_set_timeout(
		fresh, BEGIN_TIMEOUT_S,
		"the benchmark could not begin in time; \"ringpostctl peers\" shows the link");
	set_timer(fresh);
	*run = fabric->run = fresh;
	return 0;
}

static void on_probe_done(void *context, const char *cause)
{
	struct run *run = context;

	if (cause)
		run_end(run, cause);
	else
		run->role->advance(run);
}

static void on_probe_closed(void *context)
{
	struct run *run = context;

	run->probe = NULL;
	run_free_if_done(run);
}

bool run_create_probe(struct run *run)
{
	static const struct probe_events events = { on_probe_done, on_probe_closed };
	const struct link *link = run->link;
	struct cause cause;

	if (link_state(link) != LINK_UP)
		cause_set(&cause, 0, "the link to %.64s has just been lost; try again",
			  link->saved.node);
	else if (link->path->kind != PATH_RDMA)
		cause_set(&cause, 0,
			  "the link to %.64s is on TCP, so there are no verbs to time: %s",
			  link->saved.node, link->path->description);
	else if (probe_new(link->path, &run->tickets, &events, run, &run->probe, &cause) == 0)
		return true;
	run_end(run, cause.text);
	return false;
}

void run_send_end(struct link *link, uint64_t id, const char *cause)
{
	link_post(link, &(struct wire_entry){ .type = WIRE_FABRIC,
					      .flags = WIRE_FABRIC_END,
					      .subject = id,
					      .tail = cause,
					      .tail_length = strlen(cause) });
}

void run_name_port(const struct run *run, char port[RP_PORT_NAME_BYTES])
{
	snprintf(port, RP_PORT_NAME_BYTES, "fabric-%016" PRIx64, run->id);
}

void run_free_if_done(struct run *run)
{
	if (run == run->fabric->run || run->probe || run->echoing)
		return;
	if (run == run->fabric->ended)
		run->fabric->ended = NULL;
	sodium_memzero(&run->tickets, sizeof(run->tickets));
	free(run);
}

void run_end(struct run *run, const char *cause)
{
	struct fabric *fabric = run->fabric;
	struct admin_call call = { 0 };
	fabric_reply *reply = run->reply;
	void *caller = run->caller;

	cause_set(&call.cause, 0, "%s", cause);
	fabric->run = NULL;
	evtimer_del(fabric->timer);
	if (run->peer_knows)
		run_send_end(run->link, run->id, cause);
	if (run->probe) {
		log_info(fabric->setup.host->log, "fabric-ended", "with node %s: %s",
			 run->link->saved.node, cause);
		fabric->ended = run;
		atomic_store(&run->echo.stopped, true);
		probe_close(run->probe);
	}
	link_put(run->link);
	run->link = NULL;
	run_free_if_done(run);

	if (reply) {
		reply(caller, -ECONNABORTED, &call);
	} else if (caller) {
		fabric->aborted_caller = caller;
		fabric->aborted_cause = call.cause;
	}
}
