/*
 * The private data of a request and of its answer. docs/rdma.md gives the layout. The handshake
 * comes first, so another layout needs an agreed feature bit: see docs/handshake.md.
 */
#ifndef RDMA_PRIVATE_DATA_H
#define RDMA_PRIVATE_DATA_H

#include "rdma/address.h"
#include "rdma/rdma.h"

#define PRIVATE_DATA_BYTES 32U

struct private_data {
	bool verify_only; /* only proves who listens here; the other fields are 0 */
	uint16_t slots, slot_bytes;
	uint32_t write_max_bytes;
};

/*
 * @ticket is shown as a keyed hash of the fields and of @endpoint, the listener's address, so that
 * a stranger who is dialled by mistake learns nothing that works at another endpoint.
 */
void private_data_encode(unsigned char bytes[PRIVATE_DATA_BYTES],
			 const struct private_data *private_data,
			 const unsigned char ticket[RDMA_TICKET_BYTES],
			 const struct address *endpoint);

/* -EPROTO if this is not of our version or makes no sense, -EACCES for another ticket. */
int private_data_decode(const unsigned char bytes[PRIVATE_DATA_BYTES],
			struct private_data *private_data,
			const unsigned char ticket[RDMA_TICKET_BYTES],
			const struct address *endpoint);

#endif
