#include "main/recovery.h"

#include <errno.h>

#include "core/restore.h"
#include "main/crash_guard.h"
#include "store/descriptor.h"

#define FAILED_RESTORES_MAX 3
#define RESTORE_CPU_LIMIT_S 20

/*
 * Every release looks for the state under the first id. So that one is in the store at any moment,
 * a converted state stands under the second while it takes the place of its source.
 */
enum {
	STATE_ID,
	SPARE_STATE_ID
};

bool recovery_finds_state(const struct store *store)
{
	return store_has_inherited(store, STORED_STATE, STATE_ID) ||
	       store_has_inherited(store, STORED_STATE, SPARE_STATE_ID);
}

/* If there are two, keeps the spare only if that has the newer version. */
static int claim_state(struct store *store, uint64_t *id)
{
	int usual = store_claim(store, STORED_STATE, STATE_ID);
	int spare = store_claim(store, STORED_STATE, SPARE_STATE_ID);
	bool use_spare =
		usual < 0 || (spare >= 0 && state_file_version(spare) > state_file_version(usual));

	*id = use_spare ? SPARE_STATE_ID : STATE_ID;
	if (usual >= 0 && spare >= 0) {
		store_remove(store, STORED_STATE, use_spare ? STATE_ID : SPARE_STATE_ID);
		descriptor_close(use_spare ? usual : spare);
	}
	return use_spare ? spare : usual;
}

/* Stores the open state under the other id, and removes what stands under *@id. */
static int swap_state(struct daemon *daemon, uint64_t *id, struct cause *cause)
{
	uint64_t other = *id == STATE_ID ? SPARE_STATE_ID : STATE_ID;
	int err = store_add(daemon->store, STORED_STATE, other, daemon->state.fd, cause);

	if (err)
		return err;
	store_remove(daemon->store, STORED_STATE, *id);
	*id = other;
	return 0;
}

/* Sees to it that the open state, which came from @id, stands under STATE_ID. */
static int store_inherited(struct daemon *daemon, uint64_t id, struct cause *cause)
{
	int err = 0;

	if (daemon->state.converted) {
		log_info(daemon->log, "state-converted", "the saved state now has version %u",
			 STATE_VERSION);
		err = swap_state(daemon, &id, cause);
	}
	if (err || id == STATE_ID)
		return err;
	/* systemd ignores a file that it holds already, under whatever name. */
	err = state_file_move(&daemon->state, cause);
	return err ? err : swap_state(daemon, &id, cause);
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
			return store_inherited(daemon, id, cause);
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
		err = store_add(daemon->store, STORED_STATE, STATE_ID, daemon->state.fd, cause);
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
		/* A later release can still use it. */
		if (err != -EPROTONOSUPPORT)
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
