/* All the parts of one running daemon. */
#ifndef MAIN_DAEMON_H
#define MAIN_DAEMON_H

#include "control/admin.h"
#include "control/control.h"
#include "control/fabric.h"
#include "core/core.h"
#include "engine/dialler.h"
#include "engine/locals.h"
#include "engine/loop.h"
#include "engine/regions.h"
#include "main/heap.h"
#include "main/invocation.h"
#include "shm/state_file.h"

enum phase {
	PHASE_SERVING,
	PHASE_DRAINING,
	PHASE_FAREWELL,	    /* the core has stopped, and its FAREWELL entries are on their way */
	PHASE_HANDING_OVER, /* for a successor, once the admin has had the answer */
};

struct lifecycle {
	enum phase phase;
	bool final_stop;       /* no successor will come */
	int status;	       /* the exit status */
	uint64_t phase_end_ns; /* at the latest */
	uint64_t signals_seen; /* a bit for each number */
	int signal_fd;
	struct event *signals, *step, *watchdog;
};

struct rdma_start {
	struct event *retry; /* NULL unless the first try found no device */
	unsigned int pause_s;
};

struct daemon {
	const struct invocation *invocation;
	struct log *log;
	struct store *store;
	struct settings settings;
	bool has_state; /* in the store, where a successor would find it */
	bool barrier_reaches_apps;

	struct loop loop;
	struct lifecycle lifecycle;
	struct rdma *rdma;
	struct cause no_rdma;
	struct rdma_start rdma_start;
	int client_listener, peer_listener;
	bool socket_activated;
	struct socket_keeper *socket_keeper;

	struct state_file state;
	struct crash_guard *guard; /* until the restored state has had its first turn */
	struct regions regions;
	struct locals locals;
	struct core *core;
	struct heap heap;
	struct control *control;
	struct dialler *dialler;
	struct admin *admin;
	struct fabric *fabric;

	uint64_t reloads_begun, reload_applied; /* serial numbers */
};

#endif
