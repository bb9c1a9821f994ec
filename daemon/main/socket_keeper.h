/*
 * Puts the clients' socket back when its file has gone, as after a sweep of /tmp. A worker looks
 * once a second, since the file system may be slow.
 */
#ifndef MAIN_SOCKET_KEEPER_H
#define MAIN_SOCKET_KEEPER_H

#include "main/daemon.h"

int socket_keeper_start(struct daemon *daemon);
void socket_keeper_stop(struct daemon *daemon);

#endif
