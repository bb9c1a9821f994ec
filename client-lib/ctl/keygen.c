#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/io.h"

#define SECRET_BYTES ((size_t)32)

/* Text, so that the key survives any way of copying it. */
static int write_key(int fd)
{
	unsigned char secret[SECRET_BYTES];
	char text[2 * SECRET_BYTES + 1];
	struct stat status;
	int err;

	if (fstat(fd, &status) < 0 || (S_ISREG(status.st_mode) && fchmod(fd, 0600) < 0) ||
	    getentropy(secret, sizeof(secret)) < 0)
		return -errno;
	for (size_t i = 0; i < SECRET_BYTES; i++)
		snprintf(text + 2 * i, 3, "%02x", secret[i]);
	err = write_all(fd, text, 2 * SECRET_BYTES, "\n");
	if (!err && S_ISREG(status.st_mode) && fsync(fd) < 0)
		err = -errno;
	explicit_bzero(secret, sizeof(secret));
	explicit_bzero(text, sizeof(text));
	return err;
}

static int write_key_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int err;

	if (fd < 0 && errno == EEXIST)
		return fail("%s exists, and a key is never overwritten; choose another name", path);
	if (fd < 0)
		return fail("cannot create %s: %s; choose a directory that you may write to", path,
			    strerror(errno));
	err = write_key(fd);
	close(fd);
	if (!err)
		return EXIT_SUCCESS;
	unlink(path);
	return fail("cannot write %s: %s", path, strerror(-err));
}

static int run_keygen(const struct invocation *invocation)
{
	int err;

	if (invocation->operand && strcmp(invocation->operand, "-") != 0)
		return write_key_file(invocation->operand);
	if (isatty(STDOUT_FILENO))
		return fail_usage(invocation->command,
				  "a key is not shown on a terminal, so name a file for it");
	err = write_key(STDOUT_FILENO);
	return err ? fail("cannot write the key: %s", strerror(-err)) : EXIT_SUCCESS;
}

const struct command command_keygen = {
	.name = "keygen",
	.operand = "[FILE]",
	.summary = "Make a cluster key",
	.details =
		"FILE gets mode 0600, and must not exist. Without it the key goes to standard output,\n"
		"unless that is a terminal. Copy the key to every node, give it to the daemon's user,\n"
		"and name it as key_file.",
	.run = run_keygen,
};
