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
	shelf_init(&store->inherited);
	if (handover_offered()) {
		store->keeper = KEEPER_SUPERVISOR;
		return handover_accept(&store->inherited, &store->supervisor, cause);
	}
	if (systemd_listens())
		store->keeper = KEEPER_SYSTEMD;
	return systemd_inherit(&store->inherited, &store->name_bytes, cause);
}

void store_fini(struct store *store)
{
	shelf_fini(&store->inherited);
	if (store->supervisor >= 0)
		close(store->supervisor);
}

int store_add(struct store *store, enum stored_kind kind, uint64_t id, int fd, struct cause *cause)
{
	int err = 0;

	if (store->keeper == KEEPER_SUPERVISOR)
		err = handover_tell(store->supervisor, kind, id, fd);
	else if (store->keeper == KEEPER_SYSTEMD)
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
	if (store->keeper == KEEPER_SUPERVISOR)
		handover_tell(store->supervisor, kind, id, -1);
	else if (store->keeper == KEEPER_SYSTEMD)
		systemd_remove(&store->name_bytes, kind, id);
}

int store_claim(struct store *store, enum stored_kind kind, uint64_t id)
{
	return shelf_take(&store->inherited, kind, id);
}

bool store_offers(const struct store *store, enum stored_kind kind, uint64_t id)
{
	return table_find(&store->inherited.names, kind, id);
}

size_t store_drop_unclaimed(struct store *store, uint32_t kind)
{
	size_t count = 0;

	list_for_each(node, &store->inherited.items) {
		struct shelf_item item = *container_of(node, struct shelf_item, node);

		if (kind != STORE_ANY_KIND && item.kind != kind)
			continue;
		/* The keeper's copy would hide a close(). */
		shutdown(item.fd, SHUT_RDWR);
		store_remove(store, item.kind, item.id);
		descriptor_close(shelf_take(&store->inherited, item.kind, item.id));
		count++;
	}
	return count;
}

const char *store_keeper_name(const struct store *store)
{
	static const char *const names[] = {
		[KEEPER_NONE] = "none",
		[KEEPER_SUPERVISOR] = "supervise",
		[KEEPER_SYSTEMD] = "systemd",
	};

	return names[store->keeper];
}
