#include "main/run.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/app.h"
#include "control/unbacked.h"
#include "engine/bell.h"
#include "main/crash_guard.h"
#include "main/daemon.h"
#include "main/echo.h"
#include "main/host_check.h"
#include "main/lifecycle.h"
#include "main/listeners.h"
#include "main/ops.h"
#include "main/rdma_start.h"
#include "main/recovery.h"
#include "main/reload.h"
#include "main/socket_keeper.h"
#include "main/upgrade.h"
#include "store/descriptor.h"
#include "store/systemd.h"

/* Between attempts to start that leave clients waiting for an admin's remedy. */
#define RETRY_PAUSE_S 1
/* Each waits briefly for the threads of a fabric benchmark: a second in all. */
#define FABRIC_WAITS_MAX 20

static void adopt_admin(void *context, int fd, const struct credentials *credentials)
{
	struct daemon *daemon = context;

	admin_adopt(daemon->admin, fd, credentials);
}

static void drop_client(void *context, struct client *client)
{
	(void)context;
	app_drop(client->host);
}

static struct hole_cover *find_hole(void *context, const void *address)
{
	struct daemon *daemon = context;

	return daemon->control ? unbacked_find(daemon->control, address) : NULL;
}

static int start_fabric(struct daemon *daemon)
{
	const struct fabric_setup setup = { .host = &daemon->loop.host,
					    .core = daemon->core,
					    .echo = echo_serve,
					    .listener = daemon->client_listener };

	return fabric_new(&setup, &daemon->fabric);
}

static int start_control(struct daemon *daemon)
{
	const struct control_setup control = { .host = &daemon->loop.host,
					       .core = daemon->core,
					       .settings = &daemon->settings,
					       .store = daemon->store,
					       .listener = daemon->client_listener,
					       .fenced = !daemon->barrier_reaches_apps,
					       .adopt_admin = adopt_admin,
					       .context = daemon };
	const struct admin_setup admin = { .host = &daemon->loop.host,
					   .core = daemon->core,
					   .settings = &daemon->settings,
					   .rdma = daemon->rdma,
					   .no_rdma = daemon->no_rdma.text,
					   .fabric = daemon->fabric,
					   .uses_membarrier = daemon->barrier_reaches_apps,
					   .supervisor = store_manager_name(daemon->store),
					   .context = daemon,
					   .drop_client = drop_client,
					   .reload = reload_begin,
					   .upgrade = upgrade_begin };
	int err = control_new(&control, &daemon->control);

	return err ? err : admin_new(&admin, &daemon->admin);
}

static int short_of_resources(int err, struct cause *cause)
{
	return cause_set(cause, err, "%s; check the daemon's limits on memory and open files",
			 strerror(-err));
}

static int start_core(struct daemon *daemon, struct cause *cause)
{
	struct host *host = &daemon->loop.host;
	int err;

	daemon->barrier_reaches_apps = daemon->settings.membarrier && bell_barrier_reaches_apps();
	regions_init(&daemon->regions, host, daemon->rdma, daemon->settings.huge_pages,
		     pool_region_released);
	randombytes_buf(&daemon->settings.core.hash_seed, sizeof(daemon->settings.core.hash_seed));
	loop_update_time(&daemon->loop);

	err = core_new(&daemon->settings.core, &daemon_core_ops, daemon, &daemon->state.state,
		       daemon->log, host->now_ns, &daemon->core);
	if (!err)
		err = dialler_new(host, daemon->core, &daemon->settings, daemon->peer_listener,
				  daemon->rdma, daemon->no_rdma.text, &daemon->dialler);
	if (!err)
		err = start_fabric(daemon);
	if (!err)
		err = start_control(daemon);
	if (!err)
		err = lifecycle_init(daemon);
	if (err)
		return short_of_resources(err, cause);

	err = recovery_restore(daemon, cause);
	if (err)
		return err;
	admin_configure(daemon->admin);
	err = control_start(daemon->control);
	if (!err)
		err = socket_keeper_start(daemon);
	return err ? short_of_resources(err, cause) : 0;
}

static int daemon_start(struct daemon *daemon, struct cause *cause)
{
	int err = loop_init(&daemon->loop, daemon->log, &daemon_loop_ops, daemon, cause);

	if (!err)
		heap_init(&daemon->heap, &daemon->loop.host);
	daemon->loop.busy_poll = daemon->settings.core.busy_poll;
	if (!err && daemon->settings.cpu >= 0)
		err = loop_pin(&daemon->loop, daemon->settings.cpu, cause);
	if (!err)
		err = rdma_start_init(daemon, cause);
	if (!err)
		err = listeners_open(daemon, cause);
	/* Before the crash guard, which puts back the handlers that it has found. */
	if (!err && holes_init(find_hole, daemon))
		err = short_of_resources(-ENOMEM, cause);
	if (!err)
		err = recovery_begin(daemon, cause);
	return err ? err : start_core(daemon, cause);
}

static void unpin(void *context, struct region *region)
{
	rdma_unpin(context, region);
}

static void wait_for_workers(struct daemon *daemon)
{
	if (daemon->loop.workers)
		workers_drain(daemon->loop.workers);
}

static void end_fabric(struct daemon *daemon)
{
	fabric_stop(daemon->fabric);
	for (int i = 0; i < FABRIC_WAITS_MAX && fabric_is_busy(daemon->fabric); i++)
		wait_for_workers(daemon);
	fabric_free(daemon->fabric);
}

/* Changes nothing that a successor needs. */
static void daemon_free_parts(struct daemon *daemon)
{
	crash_guard_end(daemon->guard);
	socket_keeper_stop(daemon);
	rdma_start_fini(&daemon->rdma_start);
	if (daemon->admin)
		admin_free(daemon->admin);
	daemon->admin = NULL;
	if (daemon->dialler)
		dialler_free(daemon->dialler);
	if (daemon->fabric)
		end_fabric(daemon);
	wait_for_workers(daemon);
	if (daemon->core) {
		if (daemon->rdma)
			core_for_each_region(daemon->core, unpin, daemon->rdma);
		core_free(daemon->core);
	}
	daemon->core = NULL;
	wait_for_workers(daemon);

	if (daemon->rdma)
		rdma_free(daemon->rdma);
	holes_fini();
	if (daemon->control)
		control_free(daemon->control);
	locals_fini(&daemon->locals);
	state_file_close(&daemon->state);
	descriptor_close(daemon->client_listener);
	descriptor_close(daemon->peer_listener);
	lifecycle_fini(&daemon->lifecycle);
	heap_fini(&daemon->heap);
	loop_fini(&daemon->loop);
}

static void daemon_announce(struct daemon *daemon)
{
	const struct settings *settings = &daemon->settings;
	const char *reach = daemon->rdma ? "its peers over RDMA" : "its peers over TCP";

	log_info(daemon->log, "ready", "ringpostd %s, pid %d, is node %s on %s, and reaches %s%s",
		 PACKAGE_VERSION, getpid(), settings->core.node,
		 daemon->socket_activated ? "the socket from systemd" : settings->socket,
		 settings->key_count ? reach : "no other node, as it has no key_file",
		 daemon->has_state ? "; it carries on from the saved state" : "");
	systemd_notify("READY=1");
}

static int start_failed(struct daemon *daemon, const struct cause *cause)
{
	log_error(daemon->log, "cannot-start", "%s", cause->text);
	if (!daemon->has_state)
		return EXIT_CANNOT_START;
	log_error(
		daemon->log, "state-kept",
		"apps wait, with their channels intact; correct that, or stop the service to let them go");
	sleep(RETRY_PAUSE_S);
	return EXIT_FAILURE;
}

int daemon_run(const struct invocation *invocation, struct store *store, struct log *log)
{
	struct daemon daemon = { .invocation = invocation,
				 .log = log,
				 .store = store,
				 .has_state = recovery_finds_state(store),
				 .lifecycle.signal_fd = -1,
				 .client_listener = -1,
				 .peer_listener = -1 };
	struct cause cause = { 0 };
	int err = invocation_load(invocation, &daemon.settings, &cause);

	if (err)
		return start_failed(&daemon, &cause);
	log->level = daemon.settings.log_level;
	locals_init(&daemon.locals, &daemon.loop.host, store);

	err = daemon_start(&daemon, &cause);
	if (!err) {
		const struct listening listening =
			listening_of(&daemon.settings, daemon.peer_listener);

		host_check(&daemon.settings, &listening);
		host_check_log(&daemon.settings, log);
		daemon_announce(&daemon);
		loop_run(&daemon.loop);
	}
	daemon_free_parts(&daemon);
	settings_fini(&daemon.settings);
	return err ? start_failed(&daemon, &cause) : daemon.lifecycle.status;
}
