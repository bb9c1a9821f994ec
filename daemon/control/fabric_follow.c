#include "control/fabric_follow.h"

#include <unistd.h>

static void echo_run(struct job *job)
{
	struct run *run = container_of(job, struct run, echo_job);
	const struct fabric_setup *setup = &run->fabric->setup;

	setup->echo(setup->listener, &run->echo, &run->echo_failure);
}

static void echo_done(struct job *job)
{
	struct run *run = container_of(job, struct run, echo_job);

	run->echoing = false;
	if (run == run->fabric->run && *run->echo_failure.text)
		run_end(run, run->echo_failure.text);
	else
		run_free_if_done(run);
}

static bool follow_begin(struct run *run)
{
	if (!run_create_probe(run))
		return false;
	log_info(run->fabric->setup.host->log, "fabric-begun", "with node %s, for its uid %u",
		 run->link->saved.node, run->admin_uid);
	run_set_timeout(run, 0, NULL);
	probe_listen(run->probe);
	return true;
}

/* The probe listens. Its next task lasts as long as the run. */
static void follow_advance(struct run *run)
{
	struct host *host = run->fabric->setup.host;

	link_post(run->link, &(struct wire_entry){ .type = WIRE_FABRIC,
						   .flags = WIRE_FABRIC_GRANT,
						   .subject = run->id,
						   .uid = geteuid(),
						   .address = probe_results(run->probe)->port });
	probe_follow(run->probe);

	run_name_port(run, run->echo.port);
	run->echo.uid = run->admin_uid;
	run->echo_job = (struct job){ .run = echo_run, .done = echo_done };
	run->echoing = true;
	host->submit(host, JOB_LOOKUP, &run->echo_job);
}

void follow_take_request(struct fabric *fabric, struct link *link, const struct wire_entry *entry)
{
	static const struct run_role role = { follow_begin, follow_advance };
	struct run *run = fabric->run;
	struct cause cause;

	if (entry->tail_length != sizeof(run->tickets)) {
		run_send_end(link, entry->subject, "the request makes no sense; compare versions");
		return;
	}
	/* The peer leads one run at a time, so it has left any earlier one. */
	if (run && run->link == link && run->role == &role)
		run_end(run, "the other daemon has begun anew");
	if (run_new(fabric, &role, link, &run, &cause)) {
		run_send_end(link, entry->subject, cause.text);
		return;
	}
	run->id = entry->subject;
	run->admin_uid = (uint32_t)entry->uid;
	run->peer_knows = true;
	memcpy(&run->tickets, entry->tail, sizeof(run->tickets));
}
