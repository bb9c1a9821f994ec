/* The key files, judged from outside, so that it takes no right to read them. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/doctor/access.h"
#include "ctl/doctor/checks.h"

#define KEY_MIN_BYTES 32
#define KEY_MAX_BYTES (1 << 20)
#define REMAKE "make one with \"ringpostctl keygen FILE\", or copy it from another node"

static void check_key(struct doctor *doctor, const char *path)
{
	/* A running daemon has its keys, and needs the files only for a reload or a restart. */
	enum level unusable = doctor->status ? LEVEL_WARNING : LEVEL_FAILURE;
	char user[64], remedy[256];
	struct stat status;

	daemon_user_name(doctor, user, sizeof(user));
	snprintf(
		remedy, sizeof(remedy),
		"give it to the daemon's user with \"chown %s\", and let that user into its directory",
		user);
	if (stat(path, &status) < 0) {
		bool hidden = errno == EACCES && doctor->uid != getuid();

		doctor_find(doctor, hidden ? LEVEL_NOTE : unusable, "key",
			    hidden	      ? "run this as root"
			    : errno == EACCES ? remedy
					      : REMAKE,
			    "cannot look at %s: %s", path, strerror(errno));
	} else if (!S_ISREG(status.st_mode) || status.st_size < KEY_MIN_BYTES ||
		   status.st_size > KEY_MAX_BYTES) {
		doctor_find(doctor, unusable, "key", REMAKE,
			    "%s is not a regular file of 32 bytes to 1 MiB", path);
	} else if (status.st_mode & (S_IRWXO | S_IWGRP)) {
		doctor_find(
			doctor, LEVEL_FAILURE, "key",
			"close it with \"chmod 600\", and change the key if others may have read it",
			"%s is open to others (mode %04o)", path, status.st_mode & ALLPERMS);
	} else if (!daemon_may_open(doctor, path, R_OK)) {
		doctor_find(doctor, unusable, "key", remedy, "user %s cannot read %s", user, path);
	} else {
		doctor_find(doctor, LEVEL_OK, "key", NULL,
			    "%s is closed to others, and user %s can read it", path, user);
	}
}

void check_keys(struct doctor *doctor)
{
	const char *key = doctor_text(doctor->settings, "key_file");
	const char *previous = doctor_text(doctor->settings, "previous_key_file");

	if (*key)
		check_key(doctor, key);
	else if (doctor->settings)
		doctor_find(doctor,
			    doctor_number(doctor->settings, "peers") ? LEVEL_FAILURE : LEVEL_NOTE,
			    "key", "to reach other nodes, set key_file; " REMAKE,
			    "there is no key_file, so the daemon serves this node only");
	if (*previous)
		check_key(doctor, previous);
}
