#include "control/remnants.h"

#include <errno.h>
#include <stdlib.h>

#include "base/host_event.h"
#include "control/socket.h"
#include "store/descriptor.h"

#define SWEEP_S 1
#define PER_USER_MAX 256
#define CLOSING_MAX 32

struct remnant {
	struct list node;
	struct job job;
	struct remnants *remnants;
	uint32_t uid;
	int socket, wake;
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

	remnant->remnants->closing--;
	free(remnant);
}

/* When the lane is behind, the loop does it: descriptors would pile up otherwise. */
static void remnant_close(struct remnant *remnant, bool now)
{
	struct remnants *remnants = remnant->remnants;

	list_remove(&remnant->node);
	if (++remnants->closing > CLOSING_MAX || now) {
		close_run(&remnant->job);
		close_done(&remnant->job);
	} else {
		remnants->host->submit(remnants->host, JOB_MEMORY, &remnant->job);
	}
}

/* Returns whether it is still kept. */
static bool remnant_review(struct remnant *remnant)
{
	struct event *sweep = remnant->remnants->sweep;

	if (remnant->wake < 0 || !socket_unread(remnant->socket)) {
		remnant_close(remnant, false);
		return false;
	}
	if (!evtimer_pending(sweep, NULL))
		evtimer_add(sweep, &(struct timeval){ .tv_sec = SWEEP_S });
	return true;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
	struct remnants *remnants = context;

	(void)fd;
	(void)what;
	list_for_each(node, &remnants->kept)
		remnant_review(container_of(node, struct remnant, node));
}

int remnants_init(struct remnants *remnants, struct host *host)
{
	remnants->host = host;
	list_init(&remnants->kept);
	remnants->sweep = host_timer_new(host, on_sweep, remnants);
	return remnants->sweep ? 0 : -ENOMEM;
}

void remnants_fini(struct remnants *remnants)
{
	list_for_each(node, &remnants->kept)
		remnant_close(container_of(node, struct remnant, node), true);
	if (remnants->sweep)
		host_event_free(remnants->sweep);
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
				     .remnants = remnants,
				     .uid = uid,
				     .socket = socket,
				     .wake = wake };
	list_init(&remnant->node);
	list_append(&remnants->kept, &remnant->node);
	remnant_review(remnant);
}

bool remnants_excessive(struct remnants *remnants, uint32_t uid)
{
	uint64_t most = min_u64(PER_USER_MAX, descriptor_reserve() / 4), count = 0;

	list_for_each(node, &remnants->kept) {
		struct remnant *remnant = container_of(node, struct remnant, node);

		if (remnant->uid == uid && remnant_review(remnant) && ++count > most)
			return true;
	}
	return false;
}
