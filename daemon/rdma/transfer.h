/* The data path of one connection: struct path as WRITEs, and SENDs that are paid with credits. */
#ifndef RDMA_TRANSFER_H
#define RDMA_TRANSFER_H

#include "rdma/connection.h"

struct transfer;

/* Posts the receives of @connection, which is equipped. Fills @offer with what it can take. */
struct transfer *transfer_new(struct connection *connection, bool connector, struct offer *offer,
			      struct cause *cause);
/* For one that was never started. The caller closes the connection. */
void transfer_free(struct transfer *transfer);

void transfer_agree(struct transfer *transfer, const struct offer *peer);
/* Takes over the connection, and gives the peer its credits: no frame can come before that. */
struct path *transfer_start(struct transfer *transfer, const struct address *peer);
/* The connection under a path that transfer_start() gave. */
const struct connection *transfer_connection(struct path *path);

#endif
