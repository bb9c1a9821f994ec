#include "rdma/probe/probe.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#include "rdma/probe/meeting.h"
#include "rdma/probe/rounds.h"
#include "rdma/transfer.h"

struct probe {
	struct rdma *rdma;
	const struct probe_events *events;
	void *context;

	struct job job;
	int (*task)(struct station *station); /* NULL while no job runs */
	int err;
	struct station station; /* the job's while there is one, but for @stopped */
};

static int dismantle(struct station *station)
{
	station_fini(station);
	meeting_fini(station);
	return 0;
}

static int follow(struct station *station)
{
	int err = meeting_accept(station);

	return err ? err : rounds_follow(station);
}

static void task_run(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);

	probe->err = probe->task(&probe->station);
}

static void task_start(struct probe *probe, int (*task)(struct station *station))
{
	probe->task = task;
	node_submit(probe->rdma, JOB_LOOKUP, &probe->job);
}

static void probe_free(struct probe *probe)
{
	const struct probe_events *events = probe->events;
	void *context = probe->context;

	probe->rdma->memlock.link_bytes -= STATION_PINNED_BYTES;
	sodium_memzero(&probe->station.tickets, sizeof(probe->station.tickets));
	free(probe);
	events->closed(context);
}

static void task_done(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	struct cause cause = probe->station.cause;
	bool dismantled = probe->task == dismantle;
	struct rdma *rdma = probe->rdma;

	probe->task = NULL;
	if (dismantled)
		probe_free(probe);
	else if (atomic_load(&probe->station.stopped))
		task_start(probe, dismantle);
	else
		probe->events->done(probe->context, probe->err ? cause.text : NULL);
	node_job_done(rdma);
}

int probe_new(struct path *path, const struct rdma_tickets *tickets,
	      const struct probe_events *events, void *context, struct probe **probe,
	      struct cause *cause)
{
	const struct connection *link = transfer_connection(path);
	struct rdma *rdma = link->rdma;
	struct probe *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return cause_set(cause, -ENOMEM, "the daemon is out of memory");
	if (memlock_charge_link(&rdma->memlock, STATION_PINNED_BYTES, NULL)) {
		free(fresh);
		return cause_set(cause, -ENOMEM,
				 "the memlock limit has no room for the %u KiB that a fabric "
				 "benchmark pins; " MEMLOCK_REMEDY,
				 (unsigned int)(STATION_PINNED_BYTES / KIB));
	}
	fresh->rdma = rdma;
	fresh->events = events;
	fresh->context = context;
	fresh->job = (struct job){ .run = task_run, .done = task_done };
	fresh->station.tickets = *tickets;
	fresh->station.tos = rdma->tos;
	address_from_socket(&fresh->station.local, rdma_get_local_addr(link->id));
	address_from_socket(&fresh->station.remote, rdma_get_peer_addr(link->id));
	fresh->station.local.port = 0;
	*probe = fresh;
	return 0;
}

void probe_close(struct probe *probe)
{
	atomic_store(&probe->station.stopped, true);
	if (!probe->task)
		task_start(probe, dismantle);
}

void probe_listen(struct probe *probe)
{
	task_start(probe, meeting_listen);
}

void probe_follow(struct probe *probe)
{
	task_start(probe, follow);
}

void probe_connect(struct probe *probe, uint16_t port)
{
	probe->station.remote.port = htons(port);
	task_start(probe, meeting_connect);
}

void probe_measure(struct probe *probe, struct rp_fabric_step step)
{
	probe->station.step = step;
	task_start(probe, rounds_lead);
}

const struct probe_findings *probe_findings(const struct probe *probe)
{
	return &probe->station.findings;
}
