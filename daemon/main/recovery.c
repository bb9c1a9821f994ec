#include "main/recovery.h"

#include <errno.h>

#include "core/restore.h"
#include "main/crash_guard.h"
#include "store/descriptor.h"

#define FAILED_RESTORES_MAX 3
#define RESTORE_CPU_LIMIT_S 20

bool recovery_finds_state(const struct store *store)
{
	return store_has_inherited(store, STORED_STATE, 0) ||
	       store_has_inherited(store, STORED_STATE, 1);
}

/*
 * The state is stored under the id 0 or 1. One that has been converted goes under the other id
 * before its source is removed, so a daemon that dies meanwhile leaves both, and the newer holds.
 */
static int claim_state(struct store *store, uint64_t *id)
{
	int fds[] = { store_claim(store, STORED_STATE, 0), store_claim(store, STORED_STATE, 1) };

	*id = fds[0] < 0 ||
	      (fds[1] >= 0 && state_file_version(fds[1]) > state_file_version(fds[0]));
	if (fds[!*id] >= 0) {
		store_remove(store, STORED_STATE, !*id);
		descriptor_close(fds[!*id]);
	}
	return fds[*id];
}

static int store_converted(struct daemon *daemon, uint64_t old_id, struct cause *cause)
{
	int err = store_add(daemon->store, STORED_STATE, !old_id, daemon->state.fd, cause);

	if (err)
		return err;
	store_remove(daemon->store, STORED_STATE, old_id);
	log_info(daemon->log, "state-converted", "the saved state now has version %u",
		 STATE_VERSION);
	return 0;
}

/* Returns -ENOENT if there is none that is worth keeping. */
static int inherit_state(struct daemon *daemon, struct cause *cause)
{
	uint64_t id;
	int fd = claim_state(daemon->store, &id), err;

	if (fd < 0)
		return -ENOENT;
	err = state_file_open(&daemon->state, fd, cause);
	if (err && err != -EBADMSG)
		return err;
	if (!err) {
		if (*state_restore_attempts(&daemon->state.state) < FAILED_RESTORES_MAX)
			return daemon->state.converted ? store_converted(daemon, id, cause) : 0;
		cause_set(cause, 0, "restoring the saved state has failed %d times in a row",
			  FAILED_RESTORES_MAX);
		state_file_close(&daemon->state);
	}
	log_error(daemon->log, "state-dropped", "starting afresh, so apps must connect again: %s",
		  cause->text);
	store_remove(daemon->store, STORED_STATE, id);
	daemon->has_state = false;
	return -ENOENT;
}

static int create_state(struct daemon *daemon, struct cause *cause)
{
	int err = state_file_create(&daemon->state, cause);

	if (!err)
		err = store_add(daemon->store, STORED_STATE, 0, daemon->state.fd, cause);
	return err;
}

int recovery_begin(struct daemon *daemon, struct cause *cause)
{
	int err = inherit_state(daemon, cause);

	if (err)
		return err == -ENOENT ? create_state(daemon, cause) : err;
	daemon->guard = crash_guard_begin(state_restore_attempts(&daemon->state.state),
					  RESTORE_CPU_LIMIT_S);
	return 0;
}

int recovery_restore(struct daemon *daemon, struct cause *cause)
{
	int err = core_restore(daemon->core, cause);
	size_t orphans;

	if (err) {
		++*state_restore_attempts(&daemon->state.state);
		return err;
	}
	orphans = store_drop_unclaimed(daemon->store, STORE_ANY_KIND);
	if (orphans)
		log_info(daemon->log, "orphans-dropped",
			 "closed %zu stored descriptors that nothing refers to", orphans);
	return 0;
}

void recovery_end(struct daemon *daemon)
{
	crash_guard_end(daemon->guard);
	daemon->guard = NULL;
	*state_restore_attempts(&daemon->state.state) = 0;
}
