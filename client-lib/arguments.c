#include "arguments.h"

#include "error.h"
#include "ring/end.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

#define OPTIONS_MAX_BYTES 4096
#define NAME_BYTES 256
/* For one entry of the user database; a group's holds all its members. */
#define ENTRY_MIN_BYTES 4096
#define ENTRY_MAX_BYTES (16 << 20)

int rp_options_read(const void *options, void *known, size_t size)
{
	const unsigned char *bytes = options;
	uint32_t given;

	if (!options)
		return 0;
	memcpy(&given, options, sizeof(given));
	if (given % sizeof(given) || given > OPTIONS_MAX_BYTES)
		return rp_fail_with(-EINVAL,
				    "the options give their size as %u; set it with sizeof", given);
	for (size_t i = size; i < given; i++)
		if (bytes[i])
			return rp_fail_with(
				-EINVAL,
				"an option is set that this libringpost does not know; upgrade it, or leave the option zero");
	memcpy(known, options, given ? rp_min(given, size) : size);
	return 0;
}

int rp_limits_read(uint64_t window_bytes, uint64_t max_message_bytes,
		   struct rp_submission *submission)
{
	if (window_bytes > RP_CHUNK_MAX_BYTES)
		return rp_fail_with(
			-EINVAL,
			"window_bytes is more than %u MiB; ask for less, since larger messages pass through any window",
			(unsigned int)(RP_CHUNK_MAX_BYTES >> 20));
	submission->window_bytes = window_bytes;
	submission->max_message_bytes = max_message_bytes;
	return 0;
}

int rp_port_read(const char *port, struct rp_submission *submission)
{
	if (!rp_port_name_valid(port))
		return rp_fail_with(
			-EINVAL,
			"\"%.80s\" is not a port name; use 1 to 63 letters, digits, dots, hyphens and underscores",
			port);
	memcpy(submission->port, port, strlen(port) + 1);
	return 0;
}

/* Returns 0, ENOENT or another positive errno. */
static int entry_find(const char *name, bool group, char *buffer, size_t size, uint32_t *id)
{
	struct passwd user_entry, *user_found = NULL;
	struct group group_entry, *group_found = NULL;
	int error = group ? getgrnam_r(name, &group_entry, buffer, size, &group_found)
			  : getpwnam_r(name, &user_entry, buffer, size, &user_found);

	if (!user_found && !group_found)
		return error ? error : ENOENT;
	*id = group_found ? group_found->gr_gid : user_found->pw_uid;
	return 0;
}

static int id_find(const char *name, bool group, uint32_t *id)
{
	int error = ERANGE;

	if (!name[strspn(name, "0123456789")]) {
		unsigned long long number = strtoull(name, NULL, 10);

		*id = (uint32_t)number;
		return *name && number < UINT32_MAX ? 0 : ENOENT;
	}
	for (size_t size = ENTRY_MIN_BYTES; size <= ENTRY_MAX_BYTES && error == ERANGE; size *= 4) {
		char *buffer = malloc(size);

		/* A user database on the network may pass a signal on. */
		do
			error = buffer ? entry_find(name, group, buffer, size, id) : ENOMEM;
		while (error == EINTR);
		free(buffer);
	}
	return error;
}

/* The first @length bytes of @text are a name or a number. */
static int id_read(const char *text, size_t length, bool group, uint32_t *id)
{
	char name[NAME_BYTES] = "";
	int error;

	memcpy(name, text, rp_min(length, sizeof(name) - 1));
	error = length < sizeof(name) ? id_find(name, group, id) : ENOENT;
	if (error == ENOMEM || error == EMFILE)
		return rp_fail(-error);
	if (error)
		return rp_fail_with(
			-EINVAL, "there is no %s \"%s\" here; check the name, or give its number",
			group ? "group" : "user", name);
	return 0;
}

static bool node_name_valid(const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (name[i] <= ' ' || name[i] > '~' || name[i] == '@')
			return false;
	return length > 0 && length < RP_NODE_NAME_BYTES;
}

int rp_address_read(const char *address, struct rp_submission *submission)
{
	const char *slash = strchr(address, '/');
	const char *at = slash ? memrchr(address, '@', (size_t)(slash - address)) : NULL;
	const char *node = at ? at + 1 : address;
	int err;

	if (!slash || !node_name_valid(node, (size_t)(slash - node)))
		return rp_fail_with(
			-EINVAL,
			"\"%.400s\" is not an address; write [user@]node/port, with . for this node",
			address);
	memcpy(submission->node, node, (size_t)(slash - node));
	submission->owner_uid = RP_OWN_UID;
	err = rp_port_read(slash + 1, submission);
	if (!err && at)
		err = id_read(address, (size_t)(at - address), false, &submission->owner_uid);
	return err;
}

static int allow_add(struct rp_allow *allow, const char *entry, size_t length)
{
	unsigned int count = allow->user_count + allow->group_count;
	bool group = *entry == '@';
	uint32_t id = 0;
	int err;

	if (length == 1 && *entry == '*') {
		allow->everyone = 1;
		return 0;
	}
	if (count == RP_ALLOW_MAX)
		return rp_fail_with(-EINVAL,
				    "`allow` has more than %d entries; put the users in a group",
				    RP_ALLOW_MAX);
	err = id_read(entry + group, length - group, group, &id);
	if (err)
		return err;
	if (group) {
		allow->ids[count] = id;
		allow->group_count++;
	} else {
		allow->ids[count] = allow->ids[allow->user_count];
		allow->ids[allow->user_count++] = id;
	}
	return 0;
}

int rp_allow_read(const char *text, struct rp_allow *allow)
{
	const char *next = text && *text ? text : NULL;
	int err = 0;

	while (next && !err) {
		const char *entry = next + strspn(next, " ");
		size_t length = strcspn(entry, ",");

		next = entry[length] ? entry + length + 1 : NULL;
		while (length && entry[length - 1] == ' ')
			length--;
		err = allow_add(allow, entry, length);
	}
	return err;
}
