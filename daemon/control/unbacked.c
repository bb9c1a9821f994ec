#include "control/unbacked.h"

#include <errno.h>

#include "base/host_event.h"
#include "control/app.h"
#include "core/channel/channel_handle.h"

static void end_app(struct app *app)
{
	app_log_drop(
		app,
		"the kernel has no memory for a page that it shares with the daemon; free some, or raise the commit limit (vm.overcommit_ratio)");
	/* What it has sent can no longer be read as it was written. */
	list_for_each(node, &app->client->handles)
		handle_reset(container_of(node, struct handle, client_node));
	app_drop(app);
	app->unbacked = false;
}

static void on_unbacked(evutil_socket_t fd, short what, void *context)
{
	struct control *control = context;

	(void)fd;
	(void)what;
	list_for_each(node, &control->known) {
		struct app *app = container_of(node, struct app, node);

		if (app->unbacked)
			end_app(app);
	}
}

int unbacked_init(struct control *control)
{
	control->unbacked = host_timer_new(control->setup.host, on_unbacked, control);
	return control->unbacked ? 0 : -ENOMEM;
}

static struct app *find_among(struct list *apps, const void *address)
{
	list_for_each(node, apps) {
		struct app *app = container_of(node, struct app, node);

		if (arena_holds(&app->arena, address))
			return app;
	}
	return NULL;
}

/* The signal cannot have interrupted libevent, or a change to a list: neither touches an arena. */
struct hole_cover *unbacked_find(struct control *control, const void *address)
{
	struct app *app = find_among(&control->known, address);

	if (!app)
		app = find_among(&control->silent, address);
	if (!app)
		return NULL;
	app->unbacked = true;
	event_active(control->unbacked, EV_TIMEOUT, 0);
	return &app->arena.cover;
}
