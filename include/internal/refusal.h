/*
 * Which limit has made a daemon refuse something. The code travels as the status that goes with
 * EDQUOT: in a FINISH entry, in a saved channel and in a slot. So the numbers never change, and a
 * reader that does not know one, or finds 0, gives a general text.
 */
#ifndef RP_INTERNAL_REFUSAL_H
#define RP_INTERNAL_REFUSAL_H

#include <stddef.h>
#include <stdint.h>

enum rp_limit {
	RP_LIMIT_UNKNOWN,
	RP_LIMIT_USER_MEMORY,
	RP_LIMIT_USER_CHANNELS,
	RP_LIMIT_USER_PORTS,
	RP_LIMIT_USER_CLIENTS,
	RP_LIMIT_NODE_BUDGET,
	RP_LIMIT_MEMLOCK,
	RP_LIMIT_OPEN_FILES,
	RP_LIMIT_DESCRIPTOR_STORE,
	RP_LIMIT_SYSTEM_MEMORY,
	RP_LIMIT_ARENA,
	RP_LIMIT_CHANNEL_TABLE,
	RP_LIMIT_PORT_TABLE,
	RP_LIMIT_CLIENT_TABLE,
	RP_LIMIT_SLAB_TABLE,
	RP_LIMIT_SCOPE_TABLE,
	RP_LIMIT_LINK_TABLE,
	RP_LIMITS,

	/* Added if the limit is on the node of the end that is told. Never sent to a peer. */
	RP_LIMIT_HERE = 1 << 16,
};

/* For a sentence like "NAME is used up on node N; REMEDY". */
struct rp_limit_text {
	const char *name, *remedy;
};

#define RP_RAISE_QUOTA(key) "raise its \"" key "\" under \"limits\" in that node's configuration"

/* NULL for a code that is not known. */
static inline const struct rp_limit_text *rp_limit_text(int32_t code)
{
	static const struct rp_limit_text texts[RP_LIMITS] = {
		[RP_LIMIT_USER_MEMORY] = { "this user's quota of memory",
					   "free some, or " RP_RAISE_QUOTA("memory") },
		[RP_LIMIT_USER_CHANNELS] = { "this user's quota of channels",
					     "close some, also those that wait to be accepted, or " RP_RAISE_QUOTA(
						     "channels") },
		[RP_LIMIT_USER_PORTS] = { "this user's quota of ports",
					  "close some, or " RP_RAISE_QUOTA("ports") },
		[RP_LIMIT_USER_CLIENTS] = { "this user's quota of clients",
					    "disconnect some, or " RP_RAISE_QUOTA("clients") },
		[RP_LIMIT_NODE_BUDGET] = { "the memory budget that all users share",
					   "free some, or raise \"memory: budget\" in that node's configuration" },
		[RP_LIMIT_MEMLOCK] = { "the daemon's memlock limit",
				       "free what is pinned, or raise it (LimitMEMLOCK=, ulimit -l)" },
		[RP_LIMIT_OPEN_FILES] = { "the daemon's limit on open files",
					  "disconnect some clients, or raise it (LimitNOFILE=, ulimit -n)" },
		[RP_LIMIT_DESCRIPTOR_STORE] = { "the room for descriptors in systemd's store",
						"disconnect some clients, or run ringpostd with --supervise" },
		[RP_LIMIT_SYSTEM_MEMORY] = { "the memory that the system gives the daemon",
					     "free some, or raise its limit (MemoryMax=, ulimit -v)" },
		[RP_LIMIT_ARENA] = { "the fixed 64 GiB that one connection has for each direction",
				     "free some, or spread it over several connections" },
		[RP_LIMIT_CHANNEL_TABLE] = { "the daemon's fixed table of channels", "close some" },
		[RP_LIMIT_PORT_TABLE] = { "the daemon's fixed table of ports", "close some" },
		[RP_LIMIT_CLIENT_TABLE] = { "the daemon's fixed table of clients",
					    "disconnect some" },
		[RP_LIMIT_SLAB_TABLE] = { "the daemon's fixed table of slabs",
					  "close channels, or free buffers" },
		[RP_LIMIT_SCOPE_TABLE] = { "this user's share of the daemon's fixed table of ended scopes",
					   "end scopes in order, or close the producers" },
		[RP_LIMIT_LINK_TABLE] = { "the daemon's fixed table of links",
					  "talk to fewer nodes" },
	};
	uint32_t limit = (uint32_t)code & ~(uint32_t)RP_LIMIT_HERE;

	return limit < RP_LIMITS && texts[limit].name ? &texts[limit] : NULL;
}

#endif
