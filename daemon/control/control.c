#include "control/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/host_event.h"
#include "control/app.h"
#include "control/serve.h"
#include "control/socket.h"
#include "control/unbacked.h"
#include "engine/bell.h"
#include "store/descriptor.h"

#define SILENT_MAX 512
#define SILENT_USER_SHARE 8
#define PAUSE_US 100000

/*
 * Silent connections are charged to no quota, so their number is bounded: the oldest makes room.
 * It gets one last look first, and a library that is hung up on connects again.
 */
static void make_room(struct control *control, uint32_t uid)
{
	uint64_t most = min_u64(SILENT_MAX, descriptor_reserve() / 2), all = 0, own = 0;
	struct app *oldest = NULL;

	list_for_each(node, &control->silent) {
		struct app *app = container_of(node, struct app, node);

		all++;
		if (app->credentials.uid == uid && !own++)
			oldest = app;
	}
	if (!all || (all < most && own <= most / SILENT_USER_SHARE))
		return;
	if (!oldest)
		oldest = list_first(&control->silent, struct app, node);
	if (serve_next(oldest) == -EAGAIN)
		app_drop(oldest);
}

static void admit(struct control *control, int fd)
{
	struct credentials credentials;

	if (socket_credentials(fd, &credentials)) {
		descriptor_close(fd);
	} else if (closer_has_too_many(&control->closer, credentials.uid)) {
		log_warning(
			control->setup.host->log, "connection-refused",
			"uid %u has abandoned too many connections; it can connect again once its processes close them",
			credentials.uid);
		descriptor_close(fd);
	} else {
		make_room(control, credentials.uid);
		app_accept(control, fd, &credentials);
	}
}

static void on_listener(evutil_socket_t listener, short what, void *context)
{
	struct control *control = context;

	(void)what;
	do {
		int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			core_spend(control->setup.core, 5 * COST_SYSTEM_CALL);
			admit(control, fd);
			continue;
		}
		if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR)
			return;
		/* The listener stays readable, so the loop would spin. */
		log_warning(control->setup.host->log, "accept-failed",
			    "cannot admit a client: %s; raise the daemon's limit on open files",
			    strerror(errno));
		event_del(control->accepting);
		evtimer_add(control->pause, &(struct timeval){ .tv_usec = PAUSE_US });
		return;
	} while (!core_turn_is_over(control->setup.core));
}

static void on_pause_end(evutil_socket_t fd, short what, void *context)
{
	struct control *control = context;

	(void)fd;
	(void)what;
	event_add(control->accepting, NULL);
}

int control_new(const struct control_setup *setup, struct control **result)
{
	struct control *control = calloc(1, sizeof(*control));

	if (!control)
		return -ENOMEM;
	control->setup = *setup;
	control->serve_next = serve_next;
	control->watch_groups.host = setup->host;
	list_init(&control->silent);
	list_init(&control->known);
	control->accepting = host_event_new(setup->host, setup->listener, EV_READ | EV_PERSIST,
					    on_listener, control);
	control->pause = host_timer_new(setup->host, on_pause_end, control);
	if (closer_init(&control->closer, setup->host) || !control->accepting || !control->pause ||
	    unbacked_init(control)) {
		control_free(control);
		return -ENOMEM;
	}
	*result = control;
	return 0;
}

/*
 * The restored apps have been told to fence. If a predecessor's had not, one of them may be past
 * that test with a store still unseen. One last barrier covers it, and then nobody needs any.
 */
static void retire_membarrier(struct control *control)
{
	bool covered = false;

	list_for_each(node, &control->known) {
		_Atomic uint32_t *fenced =
			&container_of(node, struct app, node)->arena.control->fenced;

		if (!covered && !(atomic_load(fenced) & RP_FENCED_ALL)) {
			bell_barrier(true);
			covered = true;
		}
		atomic_fetch_or(fenced, RP_FENCED_ALL);
	}
}

int control_start(struct control *control)
{
	if (control->setup.fenced)
		retire_membarrier(control);
	list_for_each(node, &control->known) {
		struct app *app = container_of(node, struct app, node);

		if (app->socket < 0 || app_watch(app))
			app_drop(app);
	}
	return event_add(control->accepting, NULL) ? -ENOMEM : 0;
}

void control_pause(struct control *control)
{
	event_del(control->accepting);
	event_del(control->pause);
}

void control_resume(struct control *control)
{
	if (event_add(control->accepting, NULL))
		evtimer_add(control->pause, &(struct timeval){ .tv_usec = PAUSE_US });
}

static void for_each_app(struct control *control, void (*visit)(struct app *))
{
	list_for_each(node, &control->silent)
		visit(container_of(node, struct app, node));
	list_for_each(node, &control->known)
		visit(container_of(node, struct app, node));
}

void control_hang_up_all(struct control *control)
{
	for_each_app(control, app_hang_up);
}

void control_free(struct control *control)
{
	for_each_app(control, app_free);
	closer_fini(&control->closer);
	if (control->accepting)
		host_event_free(control->accepting);
	if (control->pause)
		host_event_free(control->pause);
	if (control->unbacked)
		host_event_free(control->unbacked);
	free(control);
}
