#include "main/host_check.h"

#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/prctl.h>

#include "engine/dial_address.h"
#include "engine/tcp_listener.h"
#include "main/cgroup.h"
#include "shm/size_limit.h"

#define SHMEM_ENABLED "/sys/kernel/mm/transparent_hugepage/shmem_enabled"
#define LOOPBACK_NAMES_MAX 64
#define BLANKS " \t\r\n"

/* The names that the hosts file gives to loopback addresses. */
struct loopback_names {
	char names[LOOPBACK_NAMES_MAX][RP_NODE_NAME_BYTES];
	size_t count;
};

static void add_loopback_name(struct loopback_names *loopback, const char *name)
{
	if (loopback->count < LOOPBACK_NAMES_MAX)
		snprintf(loopback->names[loopback->count++], RP_NODE_NAME_BYTES, "%s", name);
}

static bool is_loopback_text(const char *text)
{
	struct endpoint endpoint = { 0 };
	struct dial_addresses addresses;

	snprintf(endpoint.host, sizeof(endpoint.host), "%s", text);
	return dial_address_resolve(&endpoint, true, &addresses) == 0 &&
	       dial_address_is_loopback(addresses.list);
}

/* Only the file is read. A name service could hold up a restart, the more so with many peers. */
static void read_loopback_names(struct loopback_names *loopback)
{
	FILE *file = fopen(_PATH_HOSTS, "re");
	char *line = NULL, *rest;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0) {
		const char *word;

		line[strcspn(line, "#")] = '\0';
		word = strtok_r(line, BLANKS, &rest);
		if (!word || !is_loopback_text(word))
			continue;
		while ((word = strtok_r(NULL, BLANKS, &rest)))
			add_loopback_name(loopback, word);
	}
	free(line);
	if (file)
		fclose(file);
}

enum place {
	PLACE_ELSEWHERE,
	PLACE_LOOPBACK,		/* and it says so */
	PLACE_LOOPBACK_BY_NAME, /* which only the hosts file reveals */
};

static enum place place_of(const struct endpoint *endpoint, const struct loopback_names *loopback)
{
	struct dial_addresses addresses;

	if (dial_address_resolve(endpoint, true, &addresses) == 0)
		return dial_address_is_loopback(addresses.list) ? PLACE_LOOPBACK : PLACE_ELSEWHERE;
	if (!dial_address_names_a_host(endpoint))
		return PLACE_LOOPBACK;
	for (size_t i = 0; i < loopback->count; i++)
		if (strcasecmp(loopback->names[i], endpoint->host) == 0)
			return PLACE_LOOPBACK_BY_NAME;
	return PLACE_ELSEWHERE;
}

/* The first other node in @place, on @port unless that is 0; or NULL. */
static const struct peer_setting *find_peer_in(const struct settings *settings, enum place place,
					       uint16_t port, const struct loopback_names *loopback)
{
	for (size_t i = 0; i < settings->peer_count; i++) {
		const struct peer_setting *peer = &settings->peers[i];

		if ((!port || peer->endpoint.port == port) &&
		    !settings_same_node(peer->node, settings->core.node) &&
		    place_of(&peer->endpoint, loopback) == place)
			return peer;
	}
	return NULL;
}

static void check_loopback_listener(struct settings *settings, const struct listening *listening,
				    const struct loopback_names *loopback)
{
	const struct handshake_endpoint bound = dial_address_pack(&listening->bound);
	struct cause *warning = &settings->warnings[WARNING_LISTEN];
	const struct peer_setting *peer;

	if (dial_address_names_a_host(&listening->configured)) {
		cause_set(
			warning, 0,
			"listen names %.64s, which resolves to the loopback address %s, so no other machine can reach this node; set listen to this node's address on the network or to a port alone, or correct /etc/hosts, and restart",
			listening->configured.host, dial_address_text(&bound).text);
		return;
	}
	peer = find_peer_in(settings, PLACE_ELSEWHERE, 0, loopback);
	if (peer)
		cause_set(
			warning, 0,
			"listen is the loopback address %s, which node %.64s cannot reach from %.64s; set listen to this node's address on the network or to a port alone, and restart",
			dial_address_text(&bound).text, peer->node, peer->endpoint.host);
}

static void check_addresses(struct settings *settings, const struct listening *listening)
{
	struct loopback_names loopback = { .count = 0 };
	const struct peer_setting *peer;

	read_loopback_names(&loopback);
	if (dial_address_is_loopback(&listening->bound)) {
		check_loopback_listener(settings, listening, &loopback);
		return;
	}
	/* On another port, it may well be a second daemon on this machine. */
	peer = find_peer_in(settings, PLACE_LOOPBACK_BY_NAME, listening->configured.port,
			    &loopback);
	if (peer)
		cause_set(
			&settings->warnings[WARNING_PEER_LOOPBACK], 0,
			"%.64s resolves to a loopback address, so this node would look for node %.64s on its own machine; correct /etc/hosts, or give that node's address under peers",
			peer->endpoint.host, peer->node);
}

static void check_budget(struct settings *settings)
{
	const struct cgroup_limit *limit = &settings->cgroup;

	if (settings->budget_source != BUDGET_CONFIGURED || !*limit->file ||
	    settings->core.memory_bytes + min_u64(CGROUP_RESERVE_BYTES, limit->bytes / 2) <=
		    limit->bytes)
		return;
	cause_set(&settings->warnings[WARNING_BUDGET], 0,
		  "memory.budget is %" PRIu64 "M, but the cgroup allows the whole daemon %" PRIu64
		  "M, so apps can get it killed; remove the setting, lower it to %" PRIu64
		  "M, or raise %.200s",
		  settings->core.memory_bytes / MIB, limit->bytes / MIB,
		  cgroup_budget_bytes(limit->bytes) / MIB, limit->file);
}

static void check_huge_pages(struct settings *settings)
{
	struct cause *warning = &settings->warnings[WARNING_HUGE_PAGES];
	FILE *file = fopen(SHMEM_ENABLED, "re");
	char modes[128] = "";
	bool known = file && fgets(modes, sizeof(modes), file);

	if (file)
		fclose(file);
	if (!known)
		cause_set(
			warning, 0,
			"memory.huge_pages has no effect, as this kernel shows no transparent huge pages (" SHMEM_ENABLED
			"); remove the setting");
	else if (strstr(modes, "[never]") || strstr(modes, "[deny]"))
		cause_set(
			warning, 0,
			"memory.huge_pages has no effect, as the kernel's shmem_enabled is \"%s\"; write \"advise\" to " SHMEM_ENABLED
			" and reload, or remove the setting",
			strstr(modes, "[never]") ? "never" : "deny");
	else if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1)
		cause_set(
			warning, 0,
			"memory.huge_pages has no effect, as what started the daemon has turned huge pages off for it (PR_SET_THP_DISABLE); start it without that, or remove the setting");
}

struct listening listening_of(const struct settings *settings, int listener)
{
	struct listening listening = { .configured = settings->listen };
	socklen_t length = sizeof(listening.bound);

	if (listener >= 0)
		getsockname(listener, (struct sockaddr *)&listening.bound, &length);
	return listening;
}

void host_check(struct settings *settings, const struct listening *listening)
{
	struct listening planned = { .configured = settings->listen };
	struct dial_addresses addresses;

	if (!listening && *settings->key_files[0] && *settings->listen.host &&
	    tcp_listener_resolve(&settings->listen, &addresses) == 0)
		planned.bound = addresses.list[0];
	if (*settings->key_files[0])
		check_addresses(settings, listening ? listening : &planned);
	check_budget(settings);
	if (settings->huge_pages)
		check_huge_pages(settings);
	size_limit_check(&settings->warnings[WARNING_FILE_SIZE]);
}

unsigned int host_check_log(const struct settings *settings, struct log *log)
{
	unsigned int count = 0;

	for (enum warning warning = 0; warning < WARNINGS; warning++) {
		if (!*settings->warnings[warning].text)
			continue;
		log_write(log, warning == WARNING_FILE_SIZE ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING,
			  warning_name(warning), "%s", settings->warnings[warning].text);
		count++;
	}
	return count;
}
