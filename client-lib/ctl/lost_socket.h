/* Tells a daemon that has lost its socket's file from one that is not running. */
#ifndef CTL_LOST_SOCKET_H
#define CTL_LOST_SOCKET_H

#include <stdbool.h>

/* Whether the file @path is missing while a process still listens on a socket of that name. */
bool socket_is_lost(const char *path);

#endif
