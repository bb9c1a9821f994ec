#include "main/recovery.h"

#include <errno.h>

#include "main/crash_guard.h"

#define FAILED_RESTORES_MAX 3
#define RESTORE_CPU_LIMIT_S 20

/* Returns -ENOENT if there is none that is worth keeping. */
static int inherit_state(struct daemon *daemon, struct cause *cause)
{
	int fd = store_claim(daemon->store, STORED_STATE, 0);
	int err;

	if (fd < 0)
		return -ENOENT;
	err = state_file_open(&daemon->state, fd, cause);
	if (err && err != -EBADMSG)
		return err;
	if (!err) {
		if (*state_restore_attempts(&daemon->state.state) < FAILED_RESTORES_MAX)
			return 0;
		cause_set(cause, 0, "restoring the saved state has failed %d times in a row",
			  FAILED_RESTORES_MAX);
		state_file_close(&daemon->state);
	}
	log_error(daemon->log, "state-dropped", "starting afresh, so apps must connect again: %s",
		  cause->text);
	store_remove(daemon->store, STORED_STATE, 0);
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
