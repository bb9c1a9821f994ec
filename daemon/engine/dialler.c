#include "engine/dialler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "engine/dial_connect.h"
#include "engine/dial_listen.h"
#include "engine/dial_negotiate.h"
#include "engine/tcp_listener.h"

#define UPGRADE_FIRST_NS (2 * NS_PER_S)
#define UPGRADE_LONGEST_NS (60 * NS_PER_S)
/* An RDMA path that dies younger than this counts as one more failure to get RDMA. */
#define RDMA_PROVEN_NS (20 * NS_PER_S)

#define NO_MEMORY "there is no memory to dial; free some on this node"

static bool has_path(const struct link *link)
{
	return link->path && !link->broken;
}

static bool is_on_tcp(const struct link *link)
{
	return has_path(link) && link->path->kind == PATH_TCP;
}

static void report_dial_failure(struct dial_peer *peer, bool refused, const char *cause)
{
	peer->dial_requested = false;
	link_dial_failed(peer->link, refused, cause);
}

static void start_attempt(struct dial_peer *peer, bool upgrade)
{
	struct attempt *attempt = attempt_new(peer->dialler, HANDSHAKE_CONNECTOR);

	if (!attempt) {
		if (!upgrade)
			report_dial_failure(peer, false, NO_MEMORY);
		return;
	}
	attempt_set_peer(attempt, peer);
	attempt->upgrade = upgrade;
	peer->current = attempt;
	dial_connect_start(attempt);
}

static void advance_soon(struct dial_peer *peer)
{
	event_active(&peer->advance.event, EV_TIMEOUT, 0);
}

static void on_advance(evutil_socket_t fd, short what, void *context)
{
	struct dial_peer *peer = context;
	struct attempt *current = peer->current;

	(void)fd;
	(void)what;
	/*
	 * The TCP path has gone from under an upgrade. Once our result is out, that may be because
	 * the peer has moved to RDMA; before that, waiting would only delay a new TCP path.
	 */
	if (peer->dial_requested && current && current->upgrade &&
	    current->stage != ATTEMPT_RDMA_RESULT_SENT)
		attempt_free(current);
	if (peer->current)
		return;
	if (peer->parked) {
		peer->current = peer->parked;
		peer->parked = NULL;
		dial_negotiate_offer(peer->current);
	} else if (peer->dial_requested) {
		start_attempt(peer, false);
	}
}

/* Called as an upgrade begins, on either side. If it succeeds, the timer finds nothing to do. */
static void postpone_upgrade(struct dial_peer *peer)
{
	peer->upgrade_delay_ns = min_u64(2 * peer->upgrade_delay_ns, UPGRADE_LONGEST_NS);
	dial_timer_set(&peer->upgrade.event, peer->upgrade_delay_ns);
}

static void on_upgrade(evutil_socket_t fd, short what, void *context)
{
	struct dial_peer *peer = context;
	const struct link *link = peer->link;

	(void)fd;
	(void)what;
	if (!is_on_tcp(link) || !settings_find_peer(peer->dialler->settings, link->saved.node))
		return;
	if (peer->current || peer->parked || !link->channel_count) {
		dial_timer_set(&peer->upgrade.event, peer->upgrade_delay_ns);
		return;
	}
	postpone_upgrade(peer);
	start_attempt(peer, true);
}

static struct dial_peer *peer_find(const struct dialler *dialler, const struct link *link)
{
	struct table_entry *entry = table_find(&dialler->peers_by_link, (uintptr_t)link, 0);

	return entry ? container_of(entry, struct dial_peer, by_link) : NULL;
}

/* NULL without memory, also if that is why @link is NULL. */
static struct dial_peer *peer_get(struct dialler *dialler, struct link *link)
{
	struct dial_peer *peer = peer_find(dialler, link);

	if (peer || !link)
		return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->dialler = dialler;
	peer->link = link;
	peer->upgrade_delay_ns = UPGRADE_FIRST_NS;
	host_timer_init(&peer->advance, dialler->host, on_advance, peer);
	host_timer_init(&peer->upgrade, dialler->host, on_upgrade, peer);
	list_init(&peer->node);
	list_append(&dialler->peers, &peer->node);
	table_insert(&dialler->peers_by_link, &peer->by_link, (uintptr_t)link, 0);
	return peer;
}

/* The peer that an accepted connection names. Only one that has proved the key can add a name. */
static struct dial_peer *peer_named_by(const struct attempt *attempt)
{
	struct dialler *dialler = attempt->dialler;
	const char *name = attempt->handshake.peer.node;
	const struct peer_setting *setting;

	if (!name[0] || settings_same_node(name, dialler->core->settings.node))
		return NULL;
	setting = settings_find_peer(dialler->settings, name);
	if (!setting && attempt->handshake.stage != HANDSHAKE_SEALED)
		return NULL;
	return peer_get(dialler, link_get(dialler->core, setting ? setting->node : name));
}

static void peer_free(struct dial_peer *peer)
{
	if (peer->current)
		attempt_free(peer->current);
	if (peer->parked)
		attempt_free(peer->parked);
	dial_connect_abandon_lookup(peer);
	event_del(&peer->advance.event);
	event_del(&peer->upgrade.event);
	table_remove(&peer->dialler->peers_by_link, &peer->by_link);
	list_remove(&peer->node);
	free(peer);
}

/*
 * The tie-break. Our own attempt counts only once it has sent its proof: until then the peer cannot
 * have acted on it, and it may be stuck where the peer's is not.
 */
static bool wins_tie_break(const struct attempt *own, const struct attempt *incoming)
{
	const struct handshake *handshake = &own->handshake;

	if (own->role != HANDSHAKE_CONNECTOR || handshake->stage == HANDSHAKE_AWAIT_HELLO ||
	    handshake->peer.incarnation != incoming->handshake.peer.incarnation ||
	    own->upgrade != incoming->upgrade)
		return false;
	return strcmp(handshake->self.node, incoming->handshake.peer.node) < 0;
}

/* An accepted connection has proved the key, and nothing speaks against it. */
static bool admit(struct attempt *attempt)
{
	struct dial_peer *peer = peer_named_by(attempt);

	attempt->upgrade = attempt->handshake.peer.flags & HANDSHAKE_UPGRADE;
	if (!peer) {
		dial_negotiate_decline(attempt,
				       "the accepting daemon has no memory for another link");
		return false;
	}
	if (attempt->upgrade &&
	    (!is_on_tcp(peer->link) || (peer->current && !peer->current->upgrade))) {
		dial_negotiate_decline(attempt, "the TCP path has changed meanwhile");
		return false;
	}
	if (attempt->upgrade && !peer->current)
		postpone_upgrade(peer);

	attempt_set_peer(attempt, peer);
	if (peer->parked)
		attempt_free(peer->parked);
	if (peer->current && wins_tie_break(peer->current, attempt)) {
		peer->parked = attempt;
		attempt_enter(attempt, ATTEMPT_PARKED, DIAL_STAGE_NS);
		return false;
	}
	if (peer->current)
		attempt_free(peer->current);
	peer->current = attempt;
	return true;
}

static void on_authenticated(struct attempt *attempt)
{
	if (!dial_negotiate_check(attempt))
		return;
	if (attempt->role == HANDSHAKE_CONNECTOR)
		attempt_enter(attempt, ATTEMPT_AWAIT_CHOICE, DIAL_STAGE_NS);
	else if (admit(attempt))
		dial_negotiate_offer(attempt);
}

/*
 * A peer that lacks RDMA tries an upgrade itself when it gains it. If this node has gained it since
 * its greeting, so may the peer have, and only an upgrade can tell.
 */
static bool upgrade_may_work(const struct attempt *attempt)
{
	return attempt->dialler->rdma && ((attempt->handshake.peer.flags & HANDSHAKE_HAS_RDMA) ||
					  !(attempt->handshake.self.flags & HANDSHAKE_HAS_RDMA));
}

static void plan_upgrade(struct dial_peer *peer, const struct attempt *attempt, bool on_rdma)
{
	uint64_t now_ns = peer->dialler->host->now_ns;
	bool flapping = peer->had_rdma && now_ns - peer->attached_ns < RDMA_PROVEN_NS;

	if (!on_rdma && !flapping)
		peer->upgrade_delay_ns = UPGRADE_FIRST_NS;
	peer->had_rdma = on_rdma;
	peer->attached_ns = now_ns;
	if (!on_rdma && upgrade_may_work(attempt))
		dial_timer_set(&peer->upgrade.event, peer->upgrade_delay_ns);
	else
		event_del(&peer->upgrade.event);
}

static void on_succeeded(struct attempt *attempt, struct path *path)
{
	const struct link_terms terms = { .incarnation = attempt->handshake.peer.incarnation,
					  .version = handshake_version(&attempt->handshake),
					  .features = handshake_features(&attempt->handshake) };
	struct dial_peer *peer = attempt->peer;

	peer->dial_requested = false;
	plan_upgrade(peer, attempt, path->kind == PATH_RDMA);
	link_attach(peer->link, path, &terms);
	if (attempt->pending.path)
		pending_path_replay(&attempt->pending);
	attempt_free(attempt);
	advance_soon(peer);
}

/* Whether the link neither has a path nor is after one, so that a report cannot get in its way. */
static bool is_idle(const struct dial_peer *peer)
{
	return !peer->link->path && peer->link->redial_ns == UINT64_MAX && !peer->dial_requested &&
	       !peer->current && !peer->parked;
}

/* What an accepted connection says may be recorded, but only a key holder may fail opens. */
static void unadmitted_failed(struct attempt *attempt, enum attempt_failure failure,
			      const char *cause)
{
	struct dial_peer *peer = failure == FAILURE_TRANSIENT ? NULL : peer_named_by(attempt);
	bool trusted = attempt->handshake.stage == HANDSHAKE_SEALED;
	struct log *log = attempt->dialler->host->log;

	attempt_free(attempt);
	if (failure == FAILURE_TRANSIENT)
		log_debug(log, "handshake-failed", "%s", cause);
	else if (peer && is_idle(peer))
		report_dial_failure(peer, trusted && failure == FAILURE_REFUSED, cause);
	else
		log_warning(log, "handshake-refused", "%s", cause);
}

static void current_failed(struct attempt *attempt, bool refused, const char *cause)
{
	struct dial_peer *peer = attempt->peer;
	bool upgrade = attempt->upgrade;

	if (upgrade && attempt->handshake.stage == HANDSHAKE_SEALED && !upgrade_may_work(attempt))
		event_del(&peer->upgrade.event);
	attempt_free(attempt);
	if (upgrade)
		log_info(peer->dialler->host->log, "rdma-retry-failed", "node %s stays on TCP: %s",
			 peer->link->saved.node, cause);
	if (upgrade || peer->parked)
		advance_soon(peer);
	else if (peer->dial_requested || !peer->link->path)
		report_dial_failure(peer, refused, cause);
}

static void on_failed(struct attempt *attempt, enum attempt_failure failure, const char *text)
{
	struct cause cause;

	cause_set(&cause, 0, "%s", text);
	if (!attempt->peer) {
		unadmitted_failed(attempt, failure, cause.text);
		return;
	}
	if (attempt == attempt->peer->parked) {
		attempt_free(attempt);
		return;
	}
	if (attempt->stage <= ATTEMPT_HANDSHAKING) {
		/* A refusal by one address says more than the silence of the next. */
		if (failure != FAILURE_TRANSIENT)
			attempt->refusal = cause;
		if (attempt->addresses_tried < attempt->addresses.count) {
			dial_connect_next(attempt);
			return;
		}
		if (attempt->refusal.text[0]) {
			cause = attempt->refusal;
			failure = FAILURE_REFUSED;
		}
	}
	current_failed(attempt, failure != FAILURE_TRANSIENT, cause.text);
}

static const struct attempt_events attempt_events = {
	.connect_ended = dial_connect_finish,
	.authenticated = on_authenticated,
	.note_received = dial_negotiate_receive,
	.rdma_timed_out = dial_negotiate_give_up_rdma,
	.succeeded = on_succeeded,
	.failed = on_failed,
};

static void on_no_memory(evutil_socket_t fd, short what, void *context)
{
	struct dialler *dialler = context;

	(void)fd;
	(void)what;
	list_for_each(node, &dialler->core->links) {
		struct link *link = container_of(node, struct link, node);
		const struct dial_peer *peer = peer_find(dialler, link);

		if (link->dialling && !(peer && peer->dial_requested))
			link_dial_failed(link, false, NO_MEMORY);
	}
}

void dialler_dial(struct dialler *dialler, struct link *link)
{
	struct dial_peer *peer = peer_get(dialler, link);

	if (!peer) {
		event_active(&dialler->no_memory.event, EV_TIMEOUT, 0);
		return;
	}
	peer->dial_requested = true;
	advance_soon(peer);
}

void dialler_forget(struct dialler *dialler, const struct link *link)
{
	struct dial_peer *peer = dialler ? peer_find(dialler, link) : NULL;

	if (peer)
		peer_free(peer);
}

void dialler_gain_rdma(struct dialler *dialler, struct rdma *rdma)
{
	dialler->rdma = rdma;
	list_for_each(node, &dialler->peers) {
		struct dial_peer *peer = container_of(node, struct dial_peer, node);

		peer->upgrade_delay_ns = UPGRADE_FIRST_NS;
		dial_timer_set(&peer->upgrade.event, peer->upgrade_delay_ns);
	}
}

int dialler_listen(const struct settings *settings, struct cause *cause)
{
	return tcp_listener_open(&settings->listen, "listen", cause);
}

int dialler_new(struct host *host, struct core *core, const struct settings *settings, int listener,
		struct rdma *rdma, const char *no_rdma, struct dialler **dialler)
{
	struct dialler *fresh;
	int err;

	if (sodium_init() < 0)
		return -EIO;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return -ENOMEM;
	fresh->events = &attempt_events;
	fresh->host = host;
	fresh->core = core;
	fresh->settings = settings;
	fresh->listener = listener;
	fresh->rdma = rdma;
	fresh->no_rdma = no_rdma;
	list_init(&fresh->peers);
	host_timer_init(&fresh->no_memory, host, on_no_memory, fresh);
	err = dial_listen_start(fresh);
	if (err) {
		free(fresh);
		return err;
	}
	*dialler = fresh;
	return 0;
}

void dialler_free(struct dialler *dialler)
{
	if (!dialler)
		return;
	dial_listen_stop(dialler);
	list_for_each(node, &dialler->peers)
		peer_free(container_of(node, struct dial_peer, node));
	event_del(&dialler->no_memory.event);
	free(dialler);
}
