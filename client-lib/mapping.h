/*
 * How shared memory gets into the process. The arena and the files of local channels are vast and
 * sparse, so only the parts in use are mapped. No child inherits a mapping, and no core dump has
 * one.
 */
#ifndef RP_MAPPING_H
#define RP_MAPPING_H

#include "client.h"
#include "internal/local.h"

/* Hold the fork lock. NULL, with errno, on failure. */
void *rp_map_shared(int fd, uint64_t offset, uint64_t bytes, bool writable);

/* Maps any range of the control area. NULL if there is no room. */
void *rp_control_map(struct rp_client *client, uint64_t offset, uint64_t bytes);
/* Does nothing for NULL, or in a child. */
void rp_control_unmap(struct rp_client *client, void *start, uint64_t bytes);

/* Maps the ring at @chunk_id in the arena. Returns 0, -EPROTO or -ENOMEM. */
int rp_arena_map_ring(struct rp_client *client, uint64_t chunk_id, bool writable,
		      unsigned char **base);
void rp_arena_unmap_ring(struct rp_client *client, uint64_t chunk_id);
/* Unmaps whatever is left. */
void rp_arena_unmap_rings(struct rp_client *client);

/*
 * Whether one mapping of a file can be made from another, with no descriptor. Valgrind and some
 * sandboxes refuse that, and a local channel's file must then be mapped whole.
 */
bool rp_can_copy_mappings(struct rp_client *client);

/* Maps the header and the small rings. Hold the fork lock. Returns 0, -EPROTO or -ENOMEM. */
int rp_local_map_file(struct rp_client *client, int fd, struct rp_local_file **file);
void rp_local_unmap_file(struct rp_client *client, struct rp_local_file *file);

/* Maps the large ring at the valid @chunk_id. Returns 0 or -ENOMEM. Undo it with munmap(). */
int rp_local_map_ring(struct rp_local_file *file, uint64_t chunk_id, unsigned char **base);

#endif
