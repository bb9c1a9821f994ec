/* The daemon's part in the file of a local channel (internal/local.h). It keeps no mapping. */
#ifndef SHM_LOCAL_H
#define SHM_LOCAL_H

#include "core/context.h"

/* Returns a sealed memfd, or a negative errno. @window_bytes is the opener's floor, or 0. */
int local_file_create(uint64_t window_bytes);

/* Undoes what a predecessor may have left half done. */
void local_file_recover(int fd);

/* These two serve the core_ops of the same names. */
void local_file_wake(int fd);
void local_file_inspect(int fd, struct local_offsets *offsets);

/* Gives back the large rings' unused pages; false if some are left. It may block. */
bool local_file_reclaim(int fd, void (*barrier)(void *context), void *context);

#endif
