/* Page faults in bulk, taken ahead of time, or avoided. */
#ifndef SHM_PAGES_H
#define SHM_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Makes a range present and writable, in short steps: each holds the lock of the address space, for
 * which the loop's next mmap() would wait. It takes no lock that a client can hold for long.
 * Gives -ENOMEM where a store would raise SIGBUS.
 */
int pages_fault_in(void *base, uint64_t bytes);

/* Whether the mapped file has a page in memory at @address. This makes none. */
bool page_exists(const void *address);

#endif
