/* What the daemon's user may open, which is often less than whoever runs the doctor may. */
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ctl/doctor/access.h"

#define GROUPS_MAX 1024

static bool is_member(uid_t uid, gid_t gid)
{
	const struct passwd *user = getpwuid(uid);
	gid_t groups[GROUPS_MAX];
	int count = GROUPS_MAX;

	if (!user)
		return false;
	getgrouplist(user->pw_name, user->pw_gid, groups, &count);
	for (int i = 0; i < count && i < GROUPS_MAX; i++)
		if (groups[i] == gid)
			return true;
	return false;
}

static bool mode_allows(uid_t uid, const char *path, int wanted)
{
	struct stat status;
	int shift = 0;

	if (stat(path, &status) < 0)
		return false;
	/* With an access list, the group's bits are the most that it grants to anyone. */
	if (status.st_uid == uid)
		shift = 6;
	else if (is_member(uid, status.st_gid) ||
		 (((int)status.st_mode & wanted) != wanted &&
		  getxattr(path, "system.posix_acl_access", NULL, 0) > 0))
		shift = 3;
	return ((int)status.st_mode >> shift & wanted) == wanted;
}

bool daemon_may_open(const struct doctor *doctor, const char *path, int wanted)
{
	char real[PATH_MAX], *slash;

	if (doctor->uid == getuid())
		return access(path, wanted) == 0;
	if (doctor->uid == 0)
		return true;
	if (!realpath(path, real) || !mode_allows(doctor->uid, real, wanted))
		return false;
	while ((slash = strrchr(real, '/')) && slash != real) {
		*slash = '\0';
		if (!mode_allows(doctor->uid, real, X_OK))
			return false;
	}
	return true;
}

void daemon_user_name(const struct doctor *doctor, char *name, size_t size)
{
	const struct passwd *user = getpwuid(doctor->uid);

	if (user)
		snprintf(name, size, "%s", user->pw_name);
	else
		snprintf(name, size, "%u", doctor->uid);
}
