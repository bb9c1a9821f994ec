#include "control/watch_group.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_PER_STEP 8

/* Lives while it has a watch. */
struct watch_group {
	struct watch_groups *groups;
	struct tenant *tenant;
	struct tree_entry by_uid;
	int epoll;
	uint64_t watches;
	struct host_event readable;
	struct work work;
};

static void report_some(struct work *work)
{
	struct watch_group *group = container_of(work, struct watch_group, work);
	struct epoll_event events[EVENTS_PER_STEP];
	int count = epoll_wait(group->epoll, events, EVENTS_PER_STEP, 0);

	core_spend(group->tenant->core, COST_SYSTEM_CALL);
	for (int i = 0; i < count; i++) {
		const struct grouped_watch *watch = events[i].data.ptr;

		core_spend(group->tenant->core, COST_CHANGE);
		watch->callback(watch->fd, EV_READ, watch->context);
	}
	if (count == EVENTS_PER_STEP)
		work_queue_add(&group->tenant->work, work);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct watch_group *group = context;

	(void)fd;
	(void)what;
	work_queue_add(&group->tenant->work, &group->work);
}

static void group_put(struct watch_group *group)
{
	if (--group->watches)
		return;
	work_cancel(&group->work);
	tree_remove(&group->groups->by_uid, &group->by_uid);
	event_del(&group->readable.event);
	close(group->epoll);
	free(group);
}

/* Counts one more watch. NULL for lack of memory or of a descriptor. */
static struct watch_group *group_get(struct watch_groups *groups, struct tenant *tenant)
{
	struct tree_entry *entry = tree_find(&groups->by_uid, tenant->uid, 0);
	struct watch_group *group;

	if (entry) {
		group = container_of(entry, struct watch_group, by_uid);
		group->watches++;
		return group;
	}
	group = malloc(sizeof(*group));
	if (!group)
		return NULL;
	*group = (struct watch_group){ .groups = groups,
				       .tenant = tenant,
				       .epoll = epoll_create1(EPOLL_CLOEXEC),
				       .watches = 1 };
	if (group->epoll < 0) {
		free(group);
		return NULL;
	}
	work_init(&group->work, report_some);
	tree_insert(&groups->by_uid, &group->by_uid, tenant->uid, 0);
	host_event_init(&group->readable, groups->host, group->epoll, EV_READ | EV_PERSIST,
			on_readable, group);
	if (!event_add(&group->readable.event, NULL))
		return group;
	group_put(group);
	return NULL;
}

int grouped_watch_start(struct grouped_watch *watch, struct watch_groups *groups,
			struct tenant *tenant, int fd, event_callback_fn callback, void *context)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.ptr = watch };
	struct watch_group *group = group_get(groups, tenant);

	if (!group)
		return -ENOMEM;
	if (epoll_ctl(group->epoll, EPOLL_CTL_ADD, fd, &event)) {
		int err = -errno;

		group_put(group);
		return err;
	}
	*watch = (struct grouped_watch){ group, fd, callback, context };
	return 0;
}

void grouped_watch_stop(struct grouped_watch *watch)
{
	if (!watch->group)
		return;
	/* The store holds a copy of the descriptor, so closing it would not remove it. */
	epoll_ctl(watch->group->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	group_put(watch->group);
	watch->group = NULL;
}
