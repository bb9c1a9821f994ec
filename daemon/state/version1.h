/* Takes over the saved state of the first release, whose records had fixed sizes. */
#ifndef STATE_VERSION1_H
#define STATE_VERSION1_H

#include "state/state.h"

/*
 * Fills the empty @state from the version 1 state in @memory, which stays as it is. Gives -EBADMSG
 * if that is damaged. Only its tables are checked here; core_restore() checks the records.
 */
int state_convert_version1(struct state *state, const void *memory, size_t length,
			   struct cause *cause);

#endif
