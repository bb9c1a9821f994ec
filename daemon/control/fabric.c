#include "control/fabric.h"

#include <errno.h>
#include <stdlib.h>

#include "base/host_event.h"
#include "control/fabric_follow.h"
#include "control/fabric_lead.h"

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct fabric *fabric = context;

	(void)fd;
	(void)what;
	run_tick(fabric->run);
}

static void take_end(struct run *run, const struct wire_entry *entry)
{
	struct cause cause;

	run->peer_knows = false;
	cause_set(&cause, 0, "on node %.64s, %.*s", run->link->saved.node, (int)entry->tail_length,
		  (const char *)entry->tail);
	run_end(run, cause.text);
}

void fabric_take(struct fabric *fabric, struct link *link, const struct wire_entry *entry)
{
	struct run *run = fabric->run;

	if (entry->flags == WIRE_FABRIC_ASK)
		follow_take_request(fabric, link, entry);
	else if (!run || run->link != link || run->id != entry->subject || !run->peer_knows)
		return;
	else if (entry->flags == WIRE_FABRIC_END)
		take_end(run, entry);
	else if (entry->flags == WIRE_FABRIC_GRANT && run->caller)
		lead_take_grant(run, entry);
}

int fabric_new(const struct fabric_setup *setup, struct fabric **fabric)
{
	struct fabric *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->timer = host_timer_new(setup->host, on_timer, fresh);
	if (!fresh->timer) {
		free(fresh);
		return -ENOMEM;
	}
	fresh->setup = *setup;
	*fabric = fresh;
	return 0;
}

void fabric_stop(struct fabric *fabric)
{
	fabric->stopped = true;
	if (fabric->run)
		run_end(fabric->run, "the daemon is stopping");
}

bool fabric_is_busy(const struct fabric *fabric)
{
	return fabric->ended;
}

void fabric_free(struct fabric *fabric)
{
	host_event_free(fabric->timer);
	if (!fabric_is_busy(fabric))
		free(fabric);
}
