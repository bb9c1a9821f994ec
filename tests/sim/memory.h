/* Arenas, and the regions that a daemon has mapped and pinned in them. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include "core/channel/client.h"
#include "sim/actor.h"

#define ARENA_AREAS 3

struct node;

/* The control area, and the start of the others. It is mapped once, and wiped between runs. */
struct arena {
	unsigned char *areas[ARENA_AREAS];
	uint64_t used_bytes[ARENA_AREAS];
	uint64_t submission_bytes; /* how much of each bank has been used */
};

struct mapping {
	struct list node, release_node;
	struct node *owner;
	struct app *app;
	struct region *region;
	unsigned char *base;
	uint64_t file_offset, length;

	uint32_t key;
	uint32_t domains; /* a bit for each in which it is pinned, or soon will be */
	uint64_t pinned_ns;

	bool released;
	uint64_t kept_offset, kept_bytes;
};

void arena_init(struct arena *arena);
void arena_wipe(struct arena *arena);
bool memory_is_zero(const unsigned char *bytes, uint64_t length);

/* These serve the core_ops of the same names. */
int memory_region_map(void *context, struct pool *pool, struct region *region, uint64_t file_offset,
		      bool fresh);
void memory_region_release(void *context, struct pool *pool, struct region *region,
			   uint64_t file_offset, uint64_t kept_offset, uint64_t kept_bytes);
/* Ends the oldest release. For node_call(). */
void memory_finish_release(struct node *node, void *unused);
/* The daemon has died. */
void memory_drop(struct node *node);

/* Each fails the run if there is none. */
struct mapping *mapping_of(struct node *node, const struct region *region);
struct mapping *mapping_at(struct node *node, const unsigned char *address);
struct mapping *mapping_by_key(struct node *node, uint32_t domain, uint32_t key);

int mapping_pin(struct mapping *mapping, uint32_t domain, struct region_key *key);
bool mapping_pinned(const struct mapping *mapping, uint32_t domain);
void mapping_check_access(const struct mapping *mapping, uint64_t offset, uint64_t length);

#endif
