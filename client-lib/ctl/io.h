/* Whole writes, also to descriptors that another process has made non-blocking. */
#ifndef CTL_IO_H
#define CTL_IO_H

#include <stddef.h>

/* Writes @data and then @ending, a string. Returns 0 or a negative errno. */
int write_all(int fd, const void *data, size_t length, const char *ending);

#endif
