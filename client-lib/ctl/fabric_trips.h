/* The last row of "bench fabric": round trips between this process and an echo, on a channel. */
#ifndef CTL_FABRIC_TRIPS_H
#define CTL_FABRIC_TRIPS_H

#include <jansson.h>

#include "internal/fabric.h"

struct trips;

/* Both print the cause of a failure, and then return NULL. */
struct trips *trips_open(const char *socket, const char *address);
/* Gives the same fields as the daemon does for a primitive. */
json_t *trips_measure(struct trips *trips, struct rp_fabric_step step);

/* @trips may be NULL. */
void trips_close(struct trips *trips);

#endif
