/* Builds a link's frames: its own entries, then those of its channels, then data. */
#ifndef CORE_TRANSMIT_H
#define CORE_TRANSMIT_H

#include "core/channel.h"

/* One frame, with the writes that go before it. */
struct batch {
	struct wire_writer writer;
	int writes;	     /* how many more the path takes */
	uint64_t bytes_left; /* the peer sees nothing until the frame comes, so it must come soon */
};

/* Sends what it can, within a bound; with more left, asks for another turn. */
bool transmit(struct link *link);

#endif
