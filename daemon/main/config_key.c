#include "main/config_key.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "main/config_value.h"

#define KEY_FILE_MAX_BYTES ((off_t)1 << 20)
#define KEYGEN_REMEDY "make one with \"ringpostctl keygen FILE\" and copy it to every node"

struct key_file {
	struct config_reader *reader;
	size_t line;
	char *path;
};

static void refuse_unreadable(const struct key_file *file, int error)
{
	config_fail(file->reader, file->line, "cannot read the key file %.120s: %s; %s", file->path,
		    strerror(error),
		    error == EACCES ? "give it to the daemon's user with chown" : KEYGEN_REMEDY);
}

static void check_status(const struct key_file *file, const struct stat *status)
{
	if (!S_ISREG(status->st_mode) || status->st_size > KEY_FILE_MAX_BYTES)
		config_fail(
			file->reader, file->line,
			"the key file %.120s is not a regular file of up to 1 MiB; " KEYGEN_REMEDY,
			file->path);
	else if (status->st_mode & (S_IRWXO | S_IWGRP))
		config_fail(
			file->reader, file->line,
			"the key file %.120s is open to others (mode %04o); close it with chmod 600",
			file->path, status->st_mode & ALLPERMS);
	else if (status->st_size < KEY_BYTES)
		config_fail(
			file->reader, file->line,
			"the key file %.120s is too short, with %d of at least %d bytes; " KEYGEN_REMEDY,
			file->path, (int)status->st_size, KEY_BYTES);
}

static void hash_contents(const struct key_file *file, int fd, size_t size, struct cluster_key *key)
{
	unsigned char *bytes = config_allocate(file->reader, size, 1);
	ssize_t length;

	if (!bytes)
		return;
	length = read(fd, bytes, size);
	if (length != (ssize_t)size)
		refuse_unreadable(file, length < 0 ? errno : EIO);
	/* Editors and secret stores add and remove line endings. */
	while (length > KEY_BYTES && (bytes[length - 1] == '\n' || bytes[length - 1] == '\r'))
		length--;
	if (sodium_init() < 0)
		config_fail(file->reader, 0, "libsodium cannot start, so no key can be used");
	if (!file->reader->err)
		crypto_generichash(key->bytes, sizeof(key->bytes), bytes, (size_t)length, NULL, 0);
	sodium_memzero(bytes, size);
	free(bytes);
}

static void add_key(struct config_reader *reader, const struct config_node *node,
		    char path[PATH_MAX], struct settings *settings)
{
	struct key_file file = { .reader = reader, .path = path };
	struct stat status;
	int fd;

	if (!node || !config_path(reader, node, path, PATH_MAX) || reader->offline ||
	    reader->skips_keys)
		return;
	file.line = node->line;
	/* Opening a pipe must not hang. */
	fd = open(file.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status) < 0) {
		refuse_unreadable(&file, errno);
	} else {
		check_status(&file, &status);
		if (!reader->err)
			hash_contents(&file, fd, (size_t)status.st_size,
				      &settings->keys[settings->key_count++]);
	}
	if (fd >= 0)
		close(fd);
}

void config_read_keys(struct config_reader *reader, const struct config_node *top,
		      struct settings *settings)
{
	const struct config_node *key = config_child(top, "key_file");
	const struct config_node *previous = config_child(top, "previous_key_file");

	if (previous && !key)
		config_fail(reader, previous->line, "previous_key_file needs a key_file beside it");
	add_key(reader, key, settings->key_files[0], settings);
	add_key(reader, previous, settings->key_files[1], settings);
}
