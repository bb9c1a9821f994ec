#include "release/compat/versions.h"

#include <sys/stat.h>

char *version_file(enum version version, const char *file)
{
	char relative[64], *path;

	snprintf(relative, sizeof(relative), "../%s/%s", version == NEW ? "new" : "released", file);
	path = realpath(relative, NULL);
	EXPECT_THAT(path, "no %s: start this suite through tests/release/compat/run", relative);
	return path;
}

struct daemon *daemon_with_library(const struct daemon *daemon, enum version version)
{
	struct daemon *alias = rig_alloc(daemon->rig, sizeof(*alias));

	*alias = *daemon;
	alias->socket = text(daemon->rig, "%s.%s", daemon->socket, version == NEW ? "new" : "old");
	EXPECT(!symlink(daemon->socket, alias->socket) || errno == EEXIST);
	library_assign(alias->socket, version);
	return alias;
}

void daemon_install(struct daemon *daemon, enum version version)
{
	struct rig *rig = daemon->rig;

	daemon->program = text(rig, "%s/%s/ringpostd", rig->directory, daemon->name);
	EXPECT_SYSCALL(link(rig_keep(rig, version_file(version, "ringpostd")), "unpacked"));
	EXPECT_SYSCALL(rename("unpacked", daemon->program));
}

void daemon_expect_version(struct daemon *daemon, enum version version)
{
	struct rig *rig = daemon->rig;
	long long pid = ctl_number(daemon, "status", "pid");
	struct stat running, wanted;

	EXPECT_SYSCALL(stat(text(rig, "/proc/%lld/exe", pid), &running));
	EXPECT_SYSCALL(stat(rig_keep(rig, version_file(version, "ringpostd")), &wanted));
	EXPECT_THAT(running.st_dev == wanted.st_dev && running.st_ino == wanted.st_ino,
		    "node %s runs the wrong version", daemon->name);
}

void nodes_start(struct rig *rig, enum version a, enum version b, const char *settings)
{
	tool_choose(rig, RELEASED);
	daemon_install(rig->a, a);
	daemon_install(rig->b, b);
	library_assign(rig->a->socket, a);
	library_assign(rig->b->socket, b);
	rig_start_supervised(rig, settings);
	daemon_expect_version(rig->a, a);
	daemon_expect_version(rig->b, b);
}

const char *incarnation(const struct daemon *daemon)
{
	return text_field(ctl_json(daemon, NULL, "status"), "incarnation");
}

void expect_successor(struct daemon *daemon, const char *before)
{
	daemon_expect_version(daemon, NEW);
	EXPECT_THAT(!strcmp(incarnation(daemon), before), "node %s has lost its state",
		    daemon->name);
}

void expect_no_violation(const struct daemon *daemon)
{
	EXPECT_THAT(!ctl_number(daemon, "status", "counters.violations"),
		    "node %s has refused what a peer or a client sent", daemon->name);
}

void daemon_upgrade(struct daemon *daemon)
{
	const char *before = incarnation(daemon);

	daemon_expect_version(daemon, RELEASED);
	expect_no_violation(daemon);
	daemon_install(daemon, NEW);
	ctl(daemon, "upgrade");
	expect_successor(daemon, before);
}

void daemon_restart(struct daemon *daemon)
{
	const char *before = incarnation(daemon);

	expect_no_violation(daemon);
	daemon_kill(daemon);
	expect_successor(daemon, before);
}

void tool_choose(struct rig *rig, enum version version)
{
	char *path = rig_keep(rig, version_file(version, "ringpostctl"));

	*strrchr(path, '/') = '\0';
	EXPECT_SYSCALL(setenv("PATH", text(rig, "%s:%s", path, getenv("PATH")), 1));
}
