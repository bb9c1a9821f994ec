#include "control/closer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/host_event.h"
#include "control/socket.h"
#include "store/descriptor.h"

#define SWEEP_S 1
#define PER_USER_MAX 256
#define CLOSING_MAX 32
#define ASKED_MAX 8

struct ended_sockets {
	struct list node;
	struct tree_entry by_uid;
	struct job job;
	struct closer *closer;
	uint32_t uid;
	int socket, wake;
};

static void close_run(struct job *job)
{
	struct ended_sockets *sockets = container_of(job, struct ended_sockets, job);

	descriptor_close(sockets->wake);
	descriptor_close(sockets->socket);
}

static void close_done(struct job *job)
{
	struct ended_sockets *sockets = container_of(job, struct ended_sockets, job);

	sockets->closer->closing--;
	free(sockets);
}

/* When the lane is behind, the loop does it: descriptors would pile up otherwise. */
static void sockets_close(struct ended_sockets *sockets, bool now)
{
	struct closer *closer = sockets->closer;

	list_remove(&sockets->node);
	tree_remove(&closer->by_uid, &sockets->by_uid);
	if (++closer->closing > CLOSING_MAX || now) {
		close_run(&sockets->job);
		close_done(&sockets->job);
	} else {
		closer->host->submit(closer->host, JOB_MEMORY, &sockets->job);
	}
}

/* Returns whether they stay open. */
static bool close_if_read(struct ended_sockets *sockets)
{
	struct event *sweep = sockets->closer->sweep;

	if (sockets->wake < 0 || !socket_unread(sockets->socket)) {
		sockets_close(sockets, false);
		return false;
	}
	if (!evtimer_pending(sweep, NULL))
		evtimer_add(sweep, &(struct timeval){ .tv_sec = SWEEP_S });
	return true;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
	struct closer *closer = context;

	(void)fd;
	(void)what;
	list_for_each(node, &closer->unread)
		close_if_read(container_of(node, struct ended_sockets, node));
}

int closer_init(struct closer *closer, struct host *host)
{
	closer->host = host;
	list_init(&closer->unread);
	closer->sweep = host_timer_new(host, on_sweep, closer);
	return closer->sweep ? 0 : -ENOMEM;
}

void closer_fini(struct closer *closer)
{
	list_for_each(node, &closer->unread)
		sockets_close(container_of(node, struct ended_sockets, node), true);
	if (closer->sweep)
		host_event_free(closer->sweep);
}

void closer_add(struct closer *closer, uint32_t uid, int socket, int wake)
{
	struct ended_sockets *sockets = malloc(sizeof(*sockets));

	if (!sockets) {
		descriptor_close(wake);
		descriptor_close(socket);
		return;
	}
	*sockets =
		(struct ended_sockets){ .job = { .run = close_run, .done = close_done, .uid = uid },
					.closer = closer,
					.uid = uid,
					.socket = socket,
					.wake = wake };
	list_init(&sockets->node);
	list_append(&closer->unread, &sockets->node);
	tree_insert(&closer->by_uid, &sockets->by_uid, uid, 0);
	close_if_read(sockets);
}

/* Each call asks the kernel about a few of the user's sockets, and the next about others. */
bool closer_has_too_many(struct closer *closer, uint32_t uid)
{
	uint64_t most = min_u64(PER_USER_MAX, descriptor_reserve() / 4), count = 0;
	struct tree_entry *entry = tree_find(&closer->by_uid, uid, 0);

	for (; entry && entry->major == uid; entry = tree_next(entry))
		count++;
	for (uint64_t asks = min_u64(count, ASKED_MAX); asks; asks--) {
		entry = tree_find(&closer->by_uid, uid, 0);
		tree_remove(&closer->by_uid, entry);
		tree_insert(&closer->by_uid, entry, uid, 0);
		count -= !close_if_read(container_of(entry, struct ended_sockets, by_uid));
	}
	return count > most;
}
