#include "shm/size_limit.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/util.h"
#include "internal/layout.h"

void size_limit_raise(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_FSIZE, &limit);
}

int size_limit_check(struct cause *cause)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_max >= RP_ARENA_BYTES)
		return 0;
	return cause_set(
		cause, -EFBIG,
		"the daemon can admit no client, as its limit on file size (ulimit -f) is %llu KiB and each needs a sparse file of %llu GiB in memory; start ringpostd under \"ulimit -f unlimited\", or with LimitFSIZE=infinity",
		(unsigned long long)(limit.rlim_max / KIB),
		(unsigned long long)(RP_ARENA_BYTES / GIB));
}
