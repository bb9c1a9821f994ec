/* The private data of a request and of its answer. docs/rdma.md gives the layout. */
#ifndef RDMA_OFFER_H
#define RDMA_OFFER_H

#include "rdma/address.h"
#include "rdma/rdma.h"

#define OFFER_BYTES 32U

struct offer {
	bool knock; /* only proves who listens here; the other fields are 0 */
	uint16_t slots, slot_bytes;
	uint32_t write_max_bytes;
};

/*
 * @ticket is shown as a keyed hash of the offer and of @endpoint, the listener's address, so that
 * a stranger who is dialled by mistake learns nothing that works at another endpoint.
 */
void offer_encode(unsigned char bytes[OFFER_BYTES], const struct offer *offer,
		  const unsigned char ticket[RDMA_TICKET_BYTES], const struct address *endpoint);

/* -EPROTO if this is no offer of our version or makes no sense, -EACCES for another ticket. */
int offer_decode(const unsigned char bytes[OFFER_BYTES], struct offer *offer,
		 const unsigned char ticket[RDMA_TICKET_BYTES], const struct address *endpoint);

#endif
