/* The two listening sockets. They are stored, so that nobody is refused during a restart. */
#ifndef MAIN_LISTENERS_H
#define MAIN_LISTENERS_H

#include "main/daemon.h"

/* Sets daemon->client_listener and, if there is a key, daemon->peer_listener. */
int listeners_open(struct daemon *daemon, struct cause *cause);

/* For when daemon->client_listener has become another socket. */
void listeners_store_again(struct daemon *daemon);

#endif
