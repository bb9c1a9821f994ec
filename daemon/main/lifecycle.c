#include "main/lifecycle.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/host_event.h"
#include "control/socket.h"
#include "main/reload.h"
#include "store/systemd.h"

#define STEP_NS (2 * NS_PER_MS)
#define FAREWELL_NS (250 * NS_PER_MS)
#define ANSWER_NS (10 * NS_PER_MS)

static int period_start(struct event *timer, uint64_t period_ns)
{
	const struct timeval period = { (time_t)(period_ns / NS_PER_S),
					(suseconds_t)(period_ns % NS_PER_S / NS_PER_US) };

	return event_add(timer, &period);
}

static void phase_enter(struct daemon *daemon, enum phase phase, uint64_t most_ns)
{
	fabric_stop(daemon->fabric);
	daemon->lifecycle.phase = phase;
	daemon->lifecycle.phase_end_ns = daemon->loop.host.now_ns + most_ns;
	if (period_start(daemon->lifecycle.step, STEP_NS))
		loop_leave(&daemon->loop);
}

static void begin_farewell(struct daemon *daemon)
{
	control_pause(daemon->control);
	if (!daemon->socket_activated)
		socket_withdraw(daemon->client_listener, daemon->settings.socket);
	core_stop(daemon->core);
	control_hang_up_all(daemon->control);
	phase_enter(daemon, PHASE_FAREWELL, FAREWELL_NS);
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
	struct daemon *daemon = context;
	struct lifecycle *lifecycle = &daemon->lifecycle;
	bool late = daemon->loop.host.now_ns >= lifecycle->phase_end_ns;
	bool drained = lifecycle->phase != PHASE_HANDING_OVER && core_drained(daemon->core);

	(void)fd;
	(void)what;
	if (!late && !drained)
		return;
	if (lifecycle->phase == PHASE_DRAINING && !drained)
		log_warning(
			daemon->log, "drain-cut-short",
			"some messages have not reached their nodes; to wait longer, raise drain_timeout_s");
	if (lifecycle->phase != PHASE_FAREWELL && lifecycle->final_stop) {
		begin_farewell(daemon);
		return;
	}
	/* To systemd, a stop and a restart look the same from here, and it knows which it wants. */
	if (!lifecycle->final_stop && (lifecycle->phase == PHASE_HANDING_OVER ||
				       daemon->store->manager == MANAGER_SUPERVISOR))
		lifecycle->status = EXIT_FOR_SUCCESSOR;
	loop_leave(&daemon->loop);
}

static void on_stop_signal(struct daemon *daemon, uint32_t number)
{
	struct lifecycle *lifecycle = &daemon->lifecycle;
	uint64_t bit = UINT64_C(1) << number;

	if (number == SIGNAL_FINAL_STOP || daemon->store->manager == MANAGER_NONE)
		lifecycle->final_stop = true;
	if (lifecycle->phase == PHASE_SERVING) {
		log_info(daemon->log, "stopping", "delivering what apps have sent");
		systemd_notify("STOPPING=1");
		phase_enter(daemon, PHASE_DRAINING, daemon->settings.drain_timeout_ns);
	} else if (lifecycle->phase == PHASE_DRAINING && (lifecycle->signals_seen & bit)) {
		lifecycle->phase_end_ns = 0;
	}
	lifecycle->signals_seen |= bit;
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
	struct signalfd_siginfo signal;

	(void)what;
	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGHUP)
		reload_begin(context, NULL, NULL);
	else
		on_stop_signal(context, signal.ssi_signo);
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	(void)what;
	(void)context;
	systemd_notify("WATCHDOG=1");
}

int lifecycle_init(struct daemon *daemon)
{
	struct lifecycle *lifecycle = &daemon->lifecycle;
	struct host *host = &daemon->loop.host;
	uint64_t watchdog_ns = systemd_watchdog_ns();
	sigset_t signals;

	invocation_signals(&signals);
	lifecycle->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (lifecycle->signal_fd < 0)
		return -errno;
	lifecycle->signals =
		host_event_new(host, lifecycle->signal_fd, EV_READ | EV_PERSIST, on_signal, daemon);
	lifecycle->step = host_event_new(host, -1, EV_PERSIST, on_step, daemon);
	lifecycle->watchdog = host_event_new(host, -1, EV_PERSIST, on_watchdog, NULL);
	if (!lifecycle->signals || !lifecycle->step || !lifecycle->watchdog ||
	    event_add(lifecycle->signals, NULL) ||
	    (watchdog_ns && period_start(lifecycle->watchdog, watchdog_ns / 2)))
		return -ENOMEM;
	return 0;
}

void lifecycle_fini(struct lifecycle *lifecycle)
{
	struct event *events[] = { lifecycle->signals, lifecycle->step, lifecycle->watchdog };

	for (size_t i = 0; i < array_length(events); i++)
		if (events[i])
			host_event_free(events[i]);
	if (lifecycle->signal_fd >= 0)
		close(lifecycle->signal_fd);
}

void lifecycle_hand_over(struct daemon *daemon)
{
	/* Whoever connects from now on is answered by the successor. */
	control_pause(daemon->control);
	phase_enter(daemon, PHASE_HANDING_OVER, ANSWER_NS);
}
