/* Connects two stations, which show each other their tickets and then say where their memory is. */
#ifndef RDMA_PROBE_MEETING_H
#define RDMA_PROBE_MEETING_H

#include "rdma/probe/station.h"

int meeting_listen(struct station *station);
/* Admits the first request that shows the ticket, and then listens no more. */
int meeting_accept(struct station *station);
int meeting_connect(struct station *station);
/* After station_fini(). */
void meeting_fini(struct station *station);

#endif
