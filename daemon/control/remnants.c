#include "control/remnants.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#include "control/socket.h"
#include "store/descriptor.h"

#define SWEEP_S 1
#define PER_USER_MAX 256

struct remnant {
	struct list node;
	struct job job;
	uint32_t uid;
	int socket, wake;
	bool closing;
};

static void close_run(struct job *job)
{
	struct remnant *remnant = container_of(job, struct remnant, job);

	descriptor_close(remnant->wake);
	descriptor_close(remnant->socket);
}

static void close_done(struct job *job)
{
	struct remnant *remnant = container_of(job, struct remnant, job);

	list_remove(&remnant->node);
	free(remnant);
}

static void remnant_review(struct remnants *remnants, struct remnant *remnant)
{
	if (remnant->closing)
		return;
	if (remnant->wake < 0 || !socket_unread(remnant->socket)) {
		remnant->closing = true;
		remnants->host->submit(remnants->host, JOB_MEMORY, &remnant->job);
	} else if (!evtimer_pending(remnants->sweep, NULL)) {
		evtimer_add(remnants->sweep, &(struct timeval){ .tv_sec = SWEEP_S });
	}
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
	struct remnants *remnants = context;

	(void)fd;
	(void)what;
	list_for_each(node, &remnants->all)
		remnant_review(remnants, container_of(node, struct remnant, node));
}

int remnants_init(struct remnants *remnants, struct host *host)
{
	remnants->host = host;
	list_init(&remnants->all);
	remnants->sweep = evtimer_new(host->events, on_sweep, remnants);
	return remnants->sweep ? 0 : -ENOMEM;
}

void remnants_fini(struct remnants *remnants)
{
	list_for_each(node, &remnants->all) {
		struct job *job = &container_of(node, struct remnant, node)->job;

		close_run(job);
		close_done(job);
	}
	if (remnants->sweep)
		event_free(remnants->sweep);
}

void remnants_add(struct remnants *remnants, uint32_t uid, int socket, int wake)
{
	struct remnant *remnant = malloc(sizeof(*remnant));

	if (!remnant) {
		descriptor_close(wake);
		descriptor_close(socket);
		return;
	}
	*remnant = (struct remnant){ .job = { .run = close_run, .done = close_done },
				     .uid = uid,
				     .socket = socket,
				     .wake = wake };
	list_init(&remnant->node);
	list_append(&remnants->all, &remnant->node);
	remnant_review(remnants, remnant);
}

bool remnants_excessive(struct remnants *remnants, uint32_t uid)
{
	uint64_t most = min_u64(PER_USER_MAX, descriptor_reserve() / 4), count = 0;

	list_for_each(node, &remnants->all)
		if (container_of(node, struct remnant, node)->uid == uid && ++count > most)
			return true;
	return false;
}
