#include "rdma/probe/probe.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#include "rdma/data_path.h"
#include "rdma/probe/connect.h"
#include "rdma/probe/rounds.h"

struct probe {
	struct rdma *rdma;
	const struct probe_events *events;
	void *context;

	struct job job;
	int (*task)(struct probe_endpoint *endpoint); /* NULL while no job runs */
	int err;
	struct probe_endpoint endpoint; /* the job's while there is one, but for @stopped */
};

static int tear_down(struct probe_endpoint *endpoint)
{
	endpoint_fini(endpoint);
	endpoint_destroy_ids(endpoint);
	return 0;
}

static int follow(struct probe_endpoint *endpoint)
{
	int err = endpoint_accept(endpoint);

	return err ? err : rounds_follow(endpoint);
}

static void task_run(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);

	probe->err = probe->task(&probe->endpoint);
}

static void task_start(struct probe *probe, int (*task)(struct probe_endpoint *endpoint))
{
	probe->task = task;
	node_submit(probe->rdma, JOB_LOOKUP, &probe->job);
}

static void probe_free(struct probe *probe)
{
	const struct probe_events *events = probe->events;
	void *context = probe->context;

	probe->rdma->memlock.link_bytes -= ENDPOINT_PINNED_BYTES;
	sodium_memzero(&probe->endpoint.tickets, sizeof(probe->endpoint.tickets));
	free(probe);
	events->closed(context);
}

static void task_done(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	struct cause cause = probe->endpoint.cause;
	bool torn_down = probe->task == tear_down;
	struct rdma *rdma = probe->rdma;

	probe->task = NULL;
	if (torn_down)
		probe_free(probe);
	else if (atomic_load(&probe->endpoint.stopped))
		task_start(probe, tear_down);
	else
		probe->events->done(probe->context, probe->err ? cause.text : NULL);
	node_job_done(rdma);
}

int probe_new(struct path *path, const struct rdma_tickets *tickets,
	      const struct probe_events *events, void *context, struct probe **probe,
	      struct cause *cause)
{
	const struct connection *link = data_path_connection(path);
	struct rdma *rdma = link->rdma;
	struct probe *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return cause_set(cause, -ENOMEM, "the daemon is out of memory");
	if (memlock_charge_link(&rdma->memlock, ENDPOINT_PINNED_BYTES, NULL)) {
		free(fresh);
		return cause_set(cause, -ENOMEM,
				 "the memlock limit has no room for the %u KiB that a fabric "
				 "benchmark pins; " MEMLOCK_REMEDY,
				 (unsigned int)(ENDPOINT_PINNED_BYTES / KIB));
	}
	fresh->rdma = rdma;
	fresh->events = events;
	fresh->context = context;
	fresh->job = (struct job){ .run = task_run, .done = task_done };
	fresh->endpoint.tickets = *tickets;
	fresh->endpoint.tos = rdma->tos;
	address_from_socket(&fresh->endpoint.local, rdma_get_local_addr(link->id));
	address_from_socket(&fresh->endpoint.remote, rdma_get_peer_addr(link->id));
	fresh->endpoint.local.port = 0;
	*probe = fresh;
	return 0;
}

void probe_close(struct probe *probe)
{
	atomic_store(&probe->endpoint.stopped, true);
	if (!probe->task)
		task_start(probe, tear_down);
}

void probe_listen(struct probe *probe)
{
	task_start(probe, endpoint_listen);
}

void probe_follow(struct probe *probe)
{
	task_start(probe, follow);
}

void probe_connect(struct probe *probe, uint16_t port)
{
	probe->endpoint.remote.port = htons(port);
	task_start(probe, endpoint_connect);
}

void probe_measure(struct probe *probe, struct rp_fabric_step step)
{
	probe->endpoint.step = step;
	task_start(probe, rounds_lead);
}

const struct probe_results *probe_results(const struct probe *probe)
{
	return &probe->endpoint.results;
}
