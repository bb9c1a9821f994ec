/*
 * Survives the SIGBUS of touching a hole in a client's arena when the kernel has no memory to
 * promise, as under vm.overcommit_memory=2. Filling holes beforehand cannot rule that out, since
 * the app may punch new ones.
 *
 * A spare page, promised in advance, takes the hole's place in this process, and the access goes
 * ahead. The app does not see that page, and all of one arena's holes get the same, so its client
 * must be ended. That is no worse than an app that scribbles over its own memory.
 */
#ifndef SHM_HOLES_H
#define SHM_HOLES_H

#include <stdint.h>

/* Part of each arena. */
struct hole_cover {
	uint32_t spare; /* 0, or 1 + the number of its page */
};

/*
 * Returns the cover of the arena that holds @address, and arranges for its client's end; or NULL.
 * It runs in the middle of the access, on the thread that called holes_init().
 */
typedef struct hole_cover *hole_finder(void *context, const void *address);

/* Once in a process. Any other SIGBUS is left to whatever would have had it. */
int holes_init(hole_finder *find, void *context);
void holes_fini(void);

/* For when the arena is unmapped. Any thread. */
void hole_cover_fini(struct hole_cover *cover);

#endif
