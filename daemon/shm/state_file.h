/* The memfd that holds the saved state. Only the daemon and its supervisor have it. */
#ifndef SHM_STATE_FILE_H
#define SHM_STATE_FILE_H

#include "state/state.h"

/* Must not move while it is open. */
struct state_file {
	int fd;
	char *memory; /* NULL unless it is open */
	size_t bytes;
	struct state state;
	bool converted; /* @fd is a new file, made from one of an older version */
};

/* Makes an empty state, of a new incarnation. */
int state_file_create(struct state_file *file, struct cause *cause);
/* Takes over @fd, even on failure, and leaves an older version as it is. See state_open(). */
int state_file_open(struct state_file *file, int fd, struct cause *cause);
/* Goes on in a new file with the same records, and closes the old one, also on failure. */
int state_file_move(struct state_file *file, struct cause *cause);
/* 0 if @fd holds no state. */
uint32_t state_file_version(int fd);
void state_file_close(struct state_file *file);

#endif
