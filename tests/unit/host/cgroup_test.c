/* Finding the cgroup's limit, in made-up trees. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "main/cgroup.h"
#include "unit/unit.h"

#define V2 "mounted / /cg cgroup2 rw; "
#define V1 "mounted / /cg/cpu cgroup rw,cpu; mounted / /cg/mem cgroup rw,blkio,memory; "
#define NO_LIMIT "9223372036854771712"

static const char helpers[] =
	"put() { mkdir -p \"${1%/*}\"; printf '%s\\n' \"$2\" >>\"$1\"; }; "
	"member() { put proc/self/cgroup \"$1\"; }; "
	"mounted() { put proc/self/mountinfo \"30 20 0:26 $1 $2 rw shared:4 - $3 none $4\"; }; ";

static const struct {
	const char *tree;
	uint64_t bytes;
	const char *file;
} trees[] = {
	{ ":", 0, "" },
	{ V2 "member 0::/a; put cg/a/memory.max max; put cg/a/memory.high max", 0, "" },
	{ V2 "member 0::/a; put cg/a/memory.max 100; put cg/b/memory.max 5", 100,
	  "/cg/a/memory.max" },
	{ V2 "member 0::/a/b/c; put cg/a/memory.max 100; put cg/a/b/c/memory.max 300", 100,
	  "/cg/a/memory.max" },
	{ V2 "member 0::/a; put cg/a/memory.max 100; put cg/a/memory.high 80", 80,
	  "/cg/a/memory.high" },
	{ V2 "member '0::/a:b c'; put 'cg/a:b c/memory.max' 100", 100, "/cg/a:b c/memory.max" },
	{ "mounted / '/c\\040g' cgroup2 rw; member 0::/a; put 'c g/a/memory.max' 100", 100,
	  "/c g/a/memory.max" },
	/* A container with a cgroup namespace, and one with only its own group mounted. */
	{ V2 "member 0::/; put cg/memory.max 100; put ./memory.max 5", 100, "/cg/memory.max" },
	{ "mounted /pod/x /cg cgroup2 rw; member 0::/pod/x/a; put cg/memory.max 100", 100,
	  "/cg/memory.max" },
	{ "mounted /pod/x /cg cgroup2 rw; member 0::/pod/xy; put cg/memory.max 100", 0, "" },
	/* A namespace with the host's mount, and a process that has left its namespace. */
	{ "mounted /../.. /cg cgroup2 rw; member 0::/; put cg/a/b/cgroup.procs 0; "
	  "put cg/a/memory.max 5; put cg/c/d/cgroup.procs $PPID; put cg/c/memory.max 100",
	  100, "/cg/c/memory.max" },
	{ V2 "member 0::/../b; put cg/memory.max 100", 0, "" },
	{ V1 "member 3:cpu:/b; member 2:blkio,memory:/a/b; put cg/cpu/b/memory.limit_in_bytes 5; "
	     "put cg/mem/a/b/memory.limit_in_bytes " NO_LIMIT
	     "; put cg/mem/a/memory.limit_in_bytes 100",
	  100, "/cg/mem/a/memory.limit_in_bytes" },
	{ V1 "member 2:memory:/; put cg/mem/memory.limit_in_bytes " NO_LIMIT, 0, "" },
	{ V1
	  "member 2:memory:/; put cg/mem/memory.limit_in_bytes 300; "
	  "put cg/mem/memory.stat 'cache 1'; put cg/mem/memory.stat 'hierarchical_memory_limit 100'",
	  100, "/cg/mem/memory.stat" },
	{ V1 V2 "member 2:memory:/a; member 0::/b; put cg/mem/a/memory.limit_in_bytes 100", 100,
	  "/cg/mem/a/memory.limit_in_bytes" },
	{ V2 "member 0:; member x; put proc/self/mountinfo ' - cgroup2'; "
	     "put proc/self/mountinfo '1 - cgroup'; member 0::/; put cg/memory.max ''",
	  0, "" },
};

static void shell(const char *root, const char *commands)
{
	char *script;

	ck_assert_int_gt(asprintf(&script, "set -e; cd %s; %s%s", root, helpers, commands), 0);
	ck_assert_int_eq(system(script), 0); /* NOLINT(cert-env33-c): the test's own text */
	free(script);
}

START_TEST(the_lowest_limit_that_binds_is_found)
{
	char root[] = "/tmp/ringpost-cgroup.XXXXXX";
	struct cgroup_limit limit;

	ck_assert_ptr_nonnull(mkdtemp(root));
	shell(root, trees[_i].tree);
	cgroup_find_limit(root, &limit);
	shell(root, "rm -r \"$PWD\"");
	ck_assert_uint_eq(limit.bytes, trees[_i].bytes);
	ck_assert_str_eq(*limit.file ? limit.file + strlen(root) : "", trees[_i].file);
}
END_TEST

START_TEST(the_budget_leaves_room_for_the_daemon)
{
	ck_assert_uint_eq(cgroup_budget_bytes(128 * MIB), 56 * MIB);
	ck_assert_uint_eq(cgroup_budget_bytes(16 * MIB), 2 * MIB);
	ck_assert_uint_eq(cgroup_budget_bytes(0), MIB);
}
END_TEST

START_TEST(a_small_limit_lowers_the_counts_and_a_large_one_does_not)
{
	struct tenant_limits limits = { .most = { [RESOURCE_MEMORY] = GIB,
						  [RESOURCE_CHANNELS] = 100000,
						  [RESOURCE_CLIENTS] = 2048 } };

	cgroup_fit_counts(2 * GIB, &limits);
	ck_assert_uint_eq(limits.most[RESOURCE_CHANNELS], 100000);
	ck_assert_uint_eq(limits.most[RESOURCE_CLIENTS], 2048);
	cgroup_fit_counts(128 * MIB, &limits);
	ck_assert_uint_eq(limits.most[RESOURCE_CHANNELS], 7168);
	ck_assert_uint_eq(limits.most[RESOURCE_CLIENTS], 448);
	ck_assert_uint_eq(limits.most[RESOURCE_MEMORY], GIB);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_lowest_limit_that_binds_is_found, 0, array_length(trees));
	tcase_add_test(tests, the_budget_leaves_room_for_the_daemon);
	tcase_add_test(tests, a_small_limit_lowers_the_counts_and_a_large_one_does_not);
}
