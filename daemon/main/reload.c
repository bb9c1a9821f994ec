#include "main/reload.h"

#include <errno.h>
#include <stdlib.h>

#include "main/daemon.h"
#include "main/host_check.h"

struct reload {
	struct job job;
	struct daemon *daemon;
	struct invocation invocation; /* a copy, because a hung job outlives the daemon */
	struct listening listening;
	uint64_t serial;
	void (*done)(void *caller, int err, const char *cause);
	void *caller;

	int err;
	struct settings settings;
	struct cause cause;
};

static void note_if_changed(struct cause *kept, const char *key, bool differs)
{
	if (differs)
		cause_set(kept, 0, "%s%s%s", kept->text, kept->text[0] ? ", " : "", key);
}

void reload_keep_fixed(const struct settings *running, struct settings *fresh, struct cause *kept)
{
	*kept = (struct cause){ 0 };
	note_if_changed(kept, "node", strcmp(fresh->core.node, running->core.node) != 0);
	note_if_changed(kept, "socket", strcmp(fresh->socket, running->socket) != 0);
	note_if_changed(kept, "listen",
			strcmp(fresh->listen.host, running->listen.host) != 0 ||
				fresh->listen.port != running->listen.port);
	note_if_changed(kept, "transport", fresh->transport != running->transport);
	note_if_changed(kept, "key_file", !fresh->key_count != !running->key_count);
	note_if_changed(kept, "membarrier", fresh->membarrier != running->membarrier);
	note_if_changed(kept, "rdma.device", strcmp(fresh->rdma_device, running->rdma_device) != 0);
	note_if_changed(kept, "rdma.tos", fresh->rdma_tos != running->rdma_tos);
	note_if_changed(kept, "memory.protection_domain",
			fresh->core.domain_per_peer != running->core.domain_per_peer);
	note_if_changed(kept, "memory.regions",
			fresh->core.region_per_channel != running->core.region_per_channel);

	memcpy(fresh->core.node, running->core.node, sizeof(fresh->core.node));
	memcpy(fresh->socket, running->socket, sizeof(fresh->socket));
	fresh->listen = running->listen;
	fresh->transport = running->transport;
	if (!fresh->key_count != !running->key_count) {
		memcpy(fresh->keys, running->keys, sizeof(fresh->keys));
		fresh->key_count = running->key_count;
	}
	memcpy(fresh->rdma_device, running->rdma_device, sizeof(fresh->rdma_device));
	fresh->membarrier = running->membarrier;
	fresh->rdma_tos = running->rdma_tos;
	fresh->core.domain_per_peer = running->core.domain_per_peer;
	fresh->core.region_per_channel = running->core.region_per_channel;
	fresh->core.hash_seed = running->core.hash_seed;
}

/* Leaves in reload->settings whichever are no longer needed. */
static int reload_apply(struct reload *reload)
{
	struct daemon *daemon = reload->daemon;
	struct settings old = daemon->settings;
	const char *metrics_error;
	struct cause kept;
	int err = 0;

	if (reload->settings.cpu != old.cpu)
		err = loop_pin(&daemon->loop, reload->settings.cpu, &reload->cause);
	if (err)
		return err;
	reload_keep_fixed(&old, &reload->settings, &kept);
	daemon->settings = reload->settings;
	reload->settings = old;
	daemon->reload_applied = reload->serial;

	daemon->log->level = daemon->settings.log_level;
	daemon->loop.busy_poll = daemon->settings.core.busy_poll;
	daemon->regions.placement.huge_pages = daemon->settings.huge_pages;
	daemon->core->settings = daemon->settings.core;
	core_reload_limits(daemon->core);
	links_review(daemon->core);
	metrics_error = admin_configure(daemon->admin);

	log_info(daemon->log, "reloaded", "the configuration has been read again");
	reload->cause = (struct cause){ 0 };
	if (kept.text[0]) {
		cause_set(&reload->cause, 0, "these keep their old values until a restart: %s",
			  kept.text);
		log_warning(daemon->log, "restart-needed", "%s", reload->cause.text);
	}
	if (*metrics_error)
		cause_set(&reload->cause, 0, "%s%sno metrics: %s", reload->cause.text,
			  kept.text[0] ? "; " : "", metrics_error);
	if (host_check_log(&daemon->settings, daemon->log))
		cause_set(&reload->cause, 0, "%s%s\"ringpostctl status\" has warnings",
			  reload->cause.text, *reload->cause.text ? "; " : "");
	return 0;
}

static void reload_run(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);

	reload->err = invocation_load(&reload->invocation, &reload->settings, &reload->cause);
	if (!reload->err)
		host_check(&reload->settings, &reload->listening);
}

static void reload_done(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	struct daemon *daemon = reload->daemon;
	int err = reload->err;

	/* A later reading may have finished first. Without an admin, the daemon is being freed. */
	if (!err && daemon->admin && reload->serial > daemon->reload_applied)
		err = reload_apply(reload);
	if (!reload->err)
		settings_fini(&reload->settings);
	if (err)
		log_error(daemon->log, "reload-failed", "the old settings stay in force: %s",
			  reload->cause.text);
	if (reload->done)
		reload->done(reload->caller, err, reload->cause.text);
	free(reload);
}

void reload_begin(void *context, void (*done)(void *caller, int err, const char *cause),
		  void *caller)
{
	struct reload *reload = malloc(sizeof(*reload));
	struct daemon *daemon = context;

	if (!reload) {
		log_error(daemon->log, "reload-failed", "out of memory; try again later");
		if (done)
			done(caller, -ENOMEM, "the daemon is out of memory; try again later");
		return;
	}
	*reload = (struct reload){ .job = { .run = reload_run, .done = reload_done },
				   .daemon = daemon,
				   .invocation = *daemon->invocation,
				   .listening =
					   listening_of(&daemon->settings, daemon->peer_listener),
				   .serial = ++daemon->reloads_begun,
				   .done = done,
				   .caller = caller };
	daemon->loop.host.submit(&daemon->loop.host, JOB_LOOKUP, &reload->job);
}
