#include "system/harness/rig.h"

#include <grp.h>
#include <stdarg.h>
#include <sys/mman.h>

struct kept {
	struct kept *next;
	void *memory;
};

void *rig_keep(struct rig *rig, void *memory)
{
	struct kept *kept = malloc(sizeof(*kept));

	EXPECT(memory && kept);
	*kept = (struct kept){ rig->kept, memory };
	rig->kept = kept;
	return memory;
}

void *rig_alloc(struct rig *rig, size_t bytes)
{
	return rig_keep(rig, calloc(1, bytes + 1));
}

char *text(struct rig *rig, const char *format, ...)
{
	va_list arguments;
	char *result;
	int length;

	va_start(arguments, format);
	length = vasprintf(&result, format, arguments);
	va_end(arguments);
	EXPECT(length >= 0);
	return rig_keep(rig, result);
}

size_t sized(const struct rig *rig, size_t full, size_t small)
{
	return rig->route->emulated ? small : full;
}

const char *address_of(struct rig *rig, const struct user *owner, const char *port)
{
	if (owner)
		return text(rig, "%u@%s/%s", owner->uid, rig->b->name, port);
	return text(rig, "%s/%s", rig->b->name, port);
}

struct daemon *rig_add(struct rig *rig, const char *name, const char *host)
{
	EXPECT(rig->daemon_count < RIG_DAEMONS);
	daemon_init(&rig->daemons[rig->daemon_count], rig, name, host);
	return &rig->daemons[rig->daemon_count++];
}

void rig_init(struct rig *rig, const struct route *route, const char *name, const char *directory)
{
	*rig = (struct rig){ .route = route, .name = name, .directory = directory };
	rig->reports = json_array();
	rig->apps = mmap(NULL, RIG_APPS * sizeof(*rig->apps), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EXPECT(rig->reports && rig->apps != MAP_FAILED);
	rig->a = rig_add(rig, "a", route->hosts[0]);
	rig->b = route->place == ON_SHM ? rig->a : rig_add(rig, "b", route->hosts[1]);
}

void rig_start(struct rig *rig, const char *settings)
{
	struct daemon *end = rig->daemons + rig->daemon_count;

	for (struct daemon *daemon = rig->daemons; daemon < end; daemon++) {
		daemon->settings = text(rig, "%s%s", daemon->settings, settings);
		daemon_configure(daemon);
		daemon_spawn(daemon);
	}
	for (struct daemon *daemon = rig->daemons; daemon < end; daemon++)
		daemon_await(daemon);
}

void rig_start_supervised(struct rig *rig, const char *settings)
{
	for (size_t i = 0; i < rig->daemon_count; i++)
		rig->daemons[i].supervised = true;
	rig_start(rig, settings);
}

static struct rp_client **rig_find_client(struct rig *rig, const struct rp_client *client)
{
	for (size_t i = 0; i < RIG_CLIENTS; i++)
		if (rig->clients[i] == client)
			return &rig->clients[i];
	FAIL("the rig has too many clients, or not this one");
}

struct rp_client *rig_connect(const struct daemon *daemon)
{
	struct rp_client **client = rig_find_client(daemon->rig, NULL);

	EXPECT_OK(rp_connect(daemon->socket, client));
	return *client;
}

struct rp_client *rig_connect_as(const struct daemon *daemon, const struct user *user)
{
	struct rp_client *client;

	EXPECT_SYSCALL(setgroups(user->extra_group ? 1 : 0, &user->extra_group));
	EXPECT_SYSCALL(setegid(user->gid));
	EXPECT_SYSCALL(seteuid(user->uid));
	client = rig_connect(daemon);
	EXPECT_SYSCALL(seteuid(0));
	EXPECT_SYSCALL(setegid(getgid()));
	EXPECT_SYSCALL(setgroups(0, NULL));
	become(NULL);
	return client;
}

void rig_disconnect(struct rig *rig, struct rp_client *client)
{
	*rig_find_client(rig, client) = NULL;
	rp_disconnect(client);
}

/* A run that names a transport proves nothing if its links took another. */
static void rig_check_transport(const struct daemon *daemon)
{
	json_t *peer;
	size_t i;

	if (!daemon->pid || !daemon->key || !strcmp(daemon->transport, "auto"))
		return;
	json_t *peers = ctl_json(daemon, NULL, "peers");

	json_array_foreach(peers, i, peer) {
		if (!strcmp(text_field(peer, "state"), "up"))
			EXPECT_TEXT(text_field(peer, "transport"), daemon->transport);
	}
}

void rig_fini(struct rig *rig)
{
	rig_check_transport(rig->a);
	for (size_t i = 0; i < rig->app_count; i++)
		if (rig->apps[i].pid)
			app_kill(&rig->apps[i]);
	for (size_t i = 0; i < RIG_CLIENTS; i++)
		if (rig->clients[i])
			rp_disconnect(rig->clients[i]);
	for (size_t i = 0; i < rig->daemon_count; i++)
		if (rig->daemons[i].pid)
			daemon_stop(&rig->daemons[i]);
	json_decref(rig->reports);
	while (rig->kept) {
		struct kept *kept = rig->kept;

		rig->kept = kept->next;
		free(kept->memory);
		free(kept);
	}
}
