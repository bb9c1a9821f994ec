/* What keeps valid settings from working as meant on this host. The daemon runs nevertheless. */
#ifndef ENGINE_WARNINGS_H
#define ENGINE_WARNINGS_H

#include "base/cause.h"

enum warning {
	WARNING_PEER_ADDRESS,  /* an address stands where a peer's name belongs */
	WARNING_PEER_LOOPBACK, /* a peer's name leads back to this node */
	WARNING_LISTEN,	       /* no other machine can reach the listener */
	WARNING_BUDGET,	       /* it is more than the cgroup allows */
	WARNING_HUGE_PAGES,    /* the kernel will give none */
	WARNING_FILE_SIZE,     /* no client's memory can be made */
	WARNINGS
};

/* A stable name, for the log and for the doctor. */
static inline const char *warning_name(enum warning warning)
{
	static const char *const names[WARNINGS] = {
		[WARNING_PEER_ADDRESS] = "peer-unnamed", [WARNING_PEER_LOOPBACK] = "peer-loopback",
		[WARNING_LISTEN] = "listen-loopback",	 [WARNING_BUDGET] = "budget-too-large",
		[WARNING_HUGE_PAGES] = "no-huge-pages",	 [WARNING_FILE_SIZE] = "file-size-limit",
	};

	return names[warning];
}

#endif
