/* The data path of one connection: struct path as WRITEs, and SENDs that are paid with credits. */
#ifndef RDMA_DATA_PATH_H
#define RDMA_DATA_PATH_H

#include "rdma/connection.h"

struct data_path;

/* Posts the receives of @connection, which has its QP. Puts its sizes in @private_data. */
struct data_path *data_path_new(struct connection *connection, bool connector,
				struct private_data *private_data, struct cause *cause);
/* For one that was never started. The caller closes the connection. */
void data_path_free(struct data_path *data_path);

void data_path_set_peer_limits(struct data_path *data_path, const struct private_data *peer);
/* Takes over the connection, and gives the peer its credits: no frame can come before that. */
struct path *data_path_start(struct data_path *data_path, const struct address *peer);
/* The connection under a path that data_path_start() gave. */
const struct connection *data_path_connection(struct path *path);

#endif
