/* All that the daemon says to systemd. Built without libsystemd, it finds none. */
#ifndef STORE_SYSTEMD_H
#define STORE_SYSTEMD_H

#include "base/cause.h"
#include "store/fd_table.h"

bool systemd_listens(void);

/*
 * systemd passes all names in one environment variable, and the kernel refuses to start a program
 * if that is too long. These keep count in *@name_bytes; systemd_store() gives -E2BIG.
 */
int systemd_inherit(struct fd_table *fd_table, size_t *name_bytes, struct cause *cause);
int systemd_store(size_t *name_bytes, uint32_t kind, uint64_t id, int fd);
void systemd_remove(size_t *name_bytes, uint32_t kind, uint64_t id);

/* "READY=1" and the like. Harmless without systemd. */
void systemd_notify(const char *state);

/* How soon each "WATCHDOG=1" must follow the last, or 0. */
uint64_t systemd_watchdog_ns(void);

#endif
