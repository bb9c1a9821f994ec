/* All that the configuration file says, as plain data. main/ fills it. */
#ifndef ENGINE_SETTINGS_H
#define ENGINE_SETTINGS_H

#include <limits.h>

#include "core/memory/quota.h"
#include "engine/warnings.h"

#define DEFAULT_PORT 7471
#define DEFAULT_METRICS_PORT 9471
#define KEY_BYTES 32

enum transport {
	TRANSPORT_AUTO,
	TRANSPORT_RDMA,
	TRANSPORT_TCP
};

struct endpoint {
	char host[RP_NODE_NAME_BYTES]; /* a name or an address, without brackets; "" for any */
	uint16_t port;
};

struct peer_setting {
	char node[RP_NODE_NAME_BYTES];
	struct endpoint endpoint;
};

/* A key file's contents, hashed to a fixed size. */
struct cluster_key {
	unsigned char bytes[KEY_BYTES];
};

struct limit_override {
	struct tree_entry by_id; /* (whether it is a group, the uid or gid) */
	size_t line;
	struct tenant_limits limits; /* complete: what the entry leaves out is the default */
};

struct cgroup_limit {
	uint64_t bytes;
	char file[PATH_MAX]; /* the one that sets it; "" if there is no limit */
};

enum budget_source {
	BUDGET_FROM_RAM,
	BUDGET_FROM_CGROUP,
	BUDGET_CONFIGURED
};

struct settings {
	struct core_settings core;
	char file[PATH_MAX]; /* where these came from, as an absolute path; "" for the defaults */
	char socket[108];
	struct endpoint listen;
	enum transport transport;
	enum log_level log_level;

	/* With none, the daemon serves this node only. Nodes link if they share any key. */
	struct cluster_key keys[2];
	unsigned int key_count;
	char key_files[2][PATH_MAX];

	struct peer_setting *peers; /* in strcasecmp() order; may include this node */
	size_t peer_count;

	char rdma_device[64]; /* "" for any */
	uint8_t rdma_tos;
	bool huge_pages;
	bool membarrier; /* it may be used, if the kernel has one that works */

	struct cgroup_limit cgroup; /* on the daemon's memory, when these were read */
	enum budget_source budget_source;
	struct cause warnings[WARNINGS]; /* "" for those that do not apply */

	int cpu; /* the loop's, or -1 */
	uint64_t drain_timeout_ns;

	struct endpoint metrics_listen; /* never a host name; port 0 for none */
	bool metrics_per_user;

	bool has_admin_group;
	uint32_t admin_gid;
	struct tenant_limits default_limits;
	struct limit_override *overrides; /* in the order of the file */
	size_t override_count;
	struct tree overrides_by_id;
};

/* Finds a peer by its short or full name, in any letter case; NULL if there is none. */
const struct peer_setting *settings_find_peer(const struct settings *settings, const char *name);

/* From the place @from on, the first peer that @name may mean; NULL if there is none. */
const struct peer_setting *settings_next_peer(const struct settings *settings, const char *name,
					      size_t from);

uint64_t settings_count_other_nodes(const struct settings *settings);
const char *settings_transport_name(const struct settings *settings);

/* Whether two names, each short or full, mean the same node. */
bool settings_same_node(const char *a, const char *b);

bool settings_in_admin_group(const struct settings *settings,
			     const struct credentials *credentials);

const struct limit_override *settings_find_override(const struct settings *settings, bool is_group,
						    uint32_t id);

/* The user's own entry, or else the first for one of its groups, or else the default. */
void settings_limits_for(const struct settings *settings, const struct credentials *credentials,
			 struct tenant_limits *limits);

void settings_fini(struct settings *settings);

#endif
