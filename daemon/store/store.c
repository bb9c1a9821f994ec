#include "store/store.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "store/descriptor.h"
#include "store/handover.h"
#include "store/systemd.h"

int store_init(struct store *store, struct cause *cause)
{
	*store = (struct store){ .supervisor = -1 };
	fd_table_init(&store->inherited);
	if (handover_present()) {
		store->manager = MANAGER_SUPERVISOR;
		return handover_import(&store->inherited, &store->supervisor, cause);
	}
	if (systemd_listens())
		store->manager = MANAGER_SYSTEMD;
	return systemd_inherit(&store->inherited, &store->name_bytes, cause);
}

void store_fini(struct store *store)
{
	fd_table_fini(&store->inherited);
	if (store->supervisor >= 0)
		close(store->supervisor);
}

int store_add(struct store *store, enum stored_kind kind, uint64_t id, int fd, struct cause *cause)
{
	int err = 0;

	if (store->manager == MANAGER_SUPERVISOR)
		err = handover_send(store->supervisor, kind, id, fd);
	else if (store->manager == MANAGER_SYSTEMD)
		err = systemd_store(&store->name_bytes, kind, id, fd);

	if (err == -E2BIG)
		return cause_set(
			cause, -EDQUOT,
			"systemd can keep no more descriptors for the daemon; close some local channels or clients, or run ringpostd with --supervise");
	if (err)
		return cause_set(
			cause, err,
			"the daemon cannot hand a descriptor to its supervisor: %s; check the supervisor and its limit on open files",
			strerror(-err));
	return 0;
}

/* What cannot be removed now is an orphan, which a successor drops. */
void store_remove(struct store *store, enum stored_kind kind, uint64_t id)
{
	if (store->manager == MANAGER_SUPERVISOR)
		handover_send(store->supervisor, kind, id, -1);
	else if (store->manager == MANAGER_SYSTEMD)
		systemd_remove(&store->name_bytes, kind, id);
}

int store_claim(struct store *store, enum stored_kind kind, uint64_t id)
{
	return fd_table_take(&store->inherited, kind, id);
}

bool store_has_inherited(const struct store *store, enum stored_kind kind, uint64_t id)
{
	return table_find(&store->inherited.names, kind, id);
}

size_t store_drop_unclaimed(struct store *store, uint32_t kind)
{
	size_t count = 0;

	list_for_each(node, &store->inherited.items) {
		struct fd_table_item item = *container_of(node, struct fd_table_item, node);

		if (kind != STORE_ANY_KIND && item.kind != kind)
			continue;
		/* The manager's copy would hide a close(). */
		shutdown(item.fd, SHUT_RDWR);
		store_remove(store, item.kind, item.id);
		descriptor_close(fd_table_take(&store->inherited, item.kind, item.id));
		count++;
	}
	return count;
}

const char *store_manager_name(const struct store *store)
{
	static const char *const names[] = {
		[MANAGER_NONE] = "none",
		[MANAGER_SUPERVISOR] = "supervise",
		[MANAGER_SYSTEMD] = "systemd",
	};

	return names[store->manager];
}
