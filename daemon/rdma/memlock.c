#include "rdma/memlock.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "path.h"
#include "rdma/sizes.h"

/* One link, its completion queue, and the rings of some channels. */
#define LIMIT_MIN_BYTES MIB
#define HELD_BACK_MAX_BYTES (64 * LINK_PINNED_BYTES)

void memlock_init(struct memlock *memlock)
{
	struct rlimit limit = { 0 }, raised;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	raised = (struct rlimit){ .rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max };
	if (limit.rlim_cur != limit.rlim_max && setrlimit(RLIMIT_MEMLOCK, &raised) == 0)
		limit = raised;
	*memlock = (struct memlock){
		.limit_bytes = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur,
	};
}

int memlock_check(const struct memlock *memlock, struct cause *cause)
{
	if (memlock->limit_bytes >= LIMIT_MIN_BYTES)
		return 0;
	return cause_set(cause, -ENOMEM,
			 "the memlock limit is %" PRIu64 " KiB and one RDMA link needs %" PRIu64
			 " KiB; " MEMLOCK_REMEDY,
			 memlock->limit_bytes / KIB, LIMIT_MIN_BYTES / KIB);
}

/*
 * Holding CAP_IPC_LOCK proves nothing: it is void in a user namespace, and some versions of siw
 * ignore it. So this registers a byte under a limit of one byte, which is less than a page.
 */
bool memlock_is_exempt(struct ibv_context *context)
{
	struct rlimit saved, tiny;
	struct ibv_mr *mr = NULL;
	struct ibv_pd *pd;
	char byte = 0;

	if (getrlimit(RLIMIT_MEMLOCK, &saved))
		return false;
	pd = ibv_alloc_pd(context);
	if (!pd)
		return false;
	tiny = (struct rlimit){ .rlim_cur = saved.rlim_cur ? 1 : 0, .rlim_max = saved.rlim_max };
	if (setrlimit(RLIMIT_MEMLOCK, &tiny) == 0) {
		mr = ibv_reg_mr(pd, &byte, sizeof(byte), 0);
		setrlimit(RLIMIT_MEMLOCK, &saved);
	}
	if (mr)
		ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	return mr != NULL;
}

/* A link is of no use without regions, so they keep a quarter. */
static uint64_t link_limit(const struct memlock *memlock)
{
	return memlock->limit_bytes - max_u64(memlock->limit_bytes / 4, memlock->region_bytes);
}

uint64_t memlock_region_limit(const struct memlock *memlock)
{
	uint64_t held_back = min_u64(memlock->limit_bytes / 8, HELD_BACK_MAX_BYTES);

	if (memlock->limit_bytes == UINT64_MAX)
		return UINT64_MAX;
	return memlock->limit_bytes - min_u64(memlock->link_bytes + held_back, link_limit(memlock));
}

bool memlock_charge_region(struct memlock *memlock, uint64_t bytes, bool optional)
{
	uint64_t limit = memlock_region_limit(memlock);

	if (memlock->region_bytes + bytes > (optional ? pin_limit_for_optional(limit) : limit))
		return false;
	memlock->region_bytes += bytes;
	return true;
}

int memlock_charge_link(struct memlock *memlock, uint64_t bytes, struct cause *cause)
{
	if (memlock->link_bytes + bytes > link_limit(memlock))
		return cause_set(cause, -ENOMEM,
				 "the memlock limit of %" PRIu64
				 " KiB has no room for another RDMA link; " MEMLOCK_REMEDY,
				 memlock->limit_bytes / KIB);
	memlock->link_bytes += bytes;
	return 0;
}

uint64_t memlock_cost(const void *base, uint64_t length)
{
	uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

	return ((uintptr_t)base % page_bytes + length + page_bytes - 1) / page_bytes * page_bytes;
}
