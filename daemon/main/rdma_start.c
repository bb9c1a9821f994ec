#include "main/rdma_start.h"

#include <errno.h>

#include "base/host_event.h"

#define PAUSE_FIRST_S 1
#define PAUSE_LONGEST_S 60

static int try_devices(struct daemon *daemon, struct cause *cause)
{
	const struct settings *settings = &daemon->settings;
	const struct rdma_settings wanted = { .device = settings->rdma_device,
					      .tos = settings->rdma_tos,
					      .domain_per_peer = settings->core.domain_per_peer };

	return rdma_new(&daemon->loop.host, &wanted, &daemon->rdma, cause);
}

static void fall_back_to_tcp(struct daemon *daemon, const struct cause *why)
{
	if (strcmp(daemon->no_rdma.text, why->text) != 0)
		log_warning(daemon->log, "no-rdma", "links will use TCP: %s", why->text);
	daemon->no_rdma = *why;
}

static void retry_later(struct rdma_start *start)
{
	evtimer_add(start->retry, &(struct timeval){ .tv_sec = start->pause_s });
	start->pause_s = (unsigned int)min_u64(UINT64_C(2) * start->pause_s, PAUSE_LONGEST_S);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
	struct daemon *daemon = context;
	struct cause why;
	int err = try_devices(daemon, &why);

	(void)fd;
	(void)what;
	if (err) {
		fall_back_to_tcp(daemon, &why);
		if (err == -ENODEV)
			retry_later(&daemon->rdma_start);
		return;
	}
	log_info(daemon->log, "rdma-found", "an RDMA device has appeared, and links will use it");
	regions_gain_rdma(&daemon->regions, daemon->rdma);
	admin_gain_rdma(daemon->admin, daemon->rdma);
	dialler_gain_rdma(daemon->dialler, daemon->rdma);
}

int rdma_start_init(struct daemon *daemon, struct cause *cause)
{
	const struct settings *settings = &daemon->settings;
	struct rdma_start *start = &daemon->rdma_start;
	struct cause why;
	int err;

	if (settings->transport == TRANSPORT_RDMA)
		return try_devices(daemon, cause);
	if (settings->transport == TRANSPORT_TCP)
		return cause_set(&daemon->no_rdma, 0, "the configuration says transport: tcp");
	if (!settings->key_count)
		return cause_set(&daemon->no_rdma, 0, "without key_file, there are no peers");

	err = try_devices(daemon, &why);
	if (err)
		fall_back_to_tcp(daemon, &why);
	if (err != -ENODEV)
		return 0;
	/* At boot, a driver or the modes of its device files may come after the daemon. */
	start->retry = host_timer_new(&daemon->loop.host, on_retry, daemon);
	if (!start->retry)
		return cause_set(cause, -ENOMEM, "out of memory while starting RDMA");
	start->pause_s = PAUSE_FIRST_S;
	retry_later(start);
	return 0;
}

void rdma_start_fini(struct rdma_start *start)
{
	if (start->retry)
		host_event_free(start->retry);
}
