/* Sparse files in memory whose size cannot change. Any thread. */
#ifndef SHM_MEMFD_H
#define SHM_MEMFD_H

#include <stdint.h>

/* Returns the descriptor, or a negative errno. */
int memfd_new(const char *name, uint64_t bytes);

/* Maps a range, in small pages and out of core dumps. Returns NULL, with errno set, on failure. */
void *memfd_map(int fd, uint64_t offset, uint64_t bytes);

/* Takes a range's memory away, so that it reads as zeroes. */
void memfd_punch(int fd, uint64_t offset, uint64_t bytes);

#endif
