#include "rdma/probe/endpoint.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define CQ_ENTRIES (2 * (ENDPOINT_SEND_DEPTH + ENDPOINT_RECEIVE_DEPTH))
/* Keys with the top bit are privileged. */
#define DATAGRAM_KEYS (UINT32_C(1) << 31)

int endpoint_fail(struct probe_endpoint *endpoint, const char *what)
{
	int error = errno ? errno : EIO;

	return cause_set(&endpoint->cause, -error, "cannot %s: %s", what, strerror(error));
}

/* Asks for the same inline sizes as a link does, so that the figures compare with Ringpost's. */
static bool create_qp(struct probe_endpoint *endpoint, struct queue_pair *pair,
		      enum ibv_qp_type type)
{
	static const uint32_t inline_sizes[] = { INLINE_SIZES };

	for (size_t i = 0; i < array_length(inline_sizes) && !pair->qp; i++) {
		struct ibv_qp_init_attr wanted = {
			.send_cq = endpoint->cq,
			.recv_cq = endpoint->cq,
			.qp_type = type,
			.cap = { .max_send_wr = ENDPOINT_SEND_DEPTH,
				 .max_recv_wr = ENDPOINT_RECEIVE_DEPTH,
				 .max_send_sge = 1,
				 .max_recv_sge = 1,
				 .max_inline_data = inline_sizes[i] },
		};

		if (type == IBV_QPT_UD)
			pair->qp = ibv_create_qp(endpoint->pd, &wanted);
		else if (rdma_create_qp(endpoint->id, endpoint->pd, &wanted) == 0)
			pair->qp = endpoint->id->qp;
		pair->inline_bytes = wanted.cap.max_inline_data;
	}
	return pair->qp;
}

static int describe_device(struct probe_endpoint *endpoint)
{
	struct probe_results *results = &endpoint->results;
	struct ibv_context *context = endpoint->id->verbs;
	struct ibv_port_attr port;

	errno = ibv_query_port(context, endpoint->id->port_num, &port);
	if (errno)
		return endpoint_fail(endpoint, "query the RDMA port");
	endpoint->iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
	snprintf(results->device, sizeof(results->device), "%s", context->device->name);
	if (endpoint->iwarp)
		results->transport = "iWARP";
	else if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		results->transport = "RoCE";
	else
		results->transport = "InfiniBand";
	results->mtu_bytes = (uint32_t)min_u64(128U << port.active_mtu, DATAGRAM_MAX_BYTES);
	return 0;
}

int endpoint_create_qp(struct probe_endpoint *endpoint)
{
	struct endpoint_memory *memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return endpoint_fail(endpoint, "map the benchmark's buffers");
	endpoint->memory = memory;
	rp_pattern_fill(memory->pattern);
	endpoint->pd = ibv_alloc_pd(endpoint->id->verbs);
	if (!endpoint->pd)
		return endpoint_fail(endpoint, "create a protection domain");
	endpoint->cq = ibv_create_cq(endpoint->id->verbs, CQ_ENTRIES, NULL, NULL, 0);
	if (!endpoint->cq)
		return endpoint_fail(endpoint, "create a completion queue");
	endpoint->own_mr =
		ibv_reg_mr(endpoint->pd, &memory->own, sizeof(memory->own), IBV_ACCESS_LOCAL_WRITE);
	if (!endpoint->own_mr)
		return endpoint_fail(endpoint, "register the benchmark's buffers");
	if (!create_qp(endpoint, &endpoint->rc, IBV_QPT_RC))
		return endpoint_fail(endpoint, "create a queue pair");
	endpoint->results.inline_bytes = endpoint->rc.inline_bytes;
	return describe_device(endpoint);
}

/* Datagrams take the partition and the route of the connection. Returns an errno. */
static int open_datagrams(struct probe_endpoint *endpoint)
{
	struct ibv_qp_attr connected, init = { .qp_state = IBV_QPS_INIT };
	struct ibv_qp_init_attr unused;
	int error =
		ibv_query_qp(endpoint->rc.qp, &connected, IBV_QP_AV | IBV_QP_PKEY_INDEX, &unused);

	if (error)
		return error;
	connected.ah_attr.port_num = endpoint->id->port_num;
	endpoint->route = ibv_create_ah(endpoint->pd, &connected.ah_attr);
	if (!endpoint->route || !create_qp(endpoint, &endpoint->ud, IBV_QPT_UD))
		return errno ? errno : EOPNOTSUPP;
	endpoint->datagram_key = randombytes_uniform(DATAGRAM_KEYS);
	init.pkey_index = connected.pkey_index;
	init.port_num = endpoint->id->port_num;
	init.qkey = endpoint->datagram_key;
	error = ibv_modify_qp(endpoint->ud.qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (!error)
		error = ibv_modify_qp(endpoint->ud.qp,
				      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR },
				      IBV_QP_STATE);
	if (!error)
		error = ibv_modify_qp(endpoint->ud.qp,
				      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				      IBV_QP_STATE | IBV_QP_SQ_PSN);
	return error;
}

static void close_datagrams(struct probe_endpoint *endpoint)
{
	if (endpoint->ud.qp)
		ibv_destroy_qp(endpoint->ud.qp);
	endpoint->ud.qp = NULL;
}

int endpoint_open(struct probe_endpoint *endpoint)
{
	struct endpoint_memory *memory = endpoint->memory;
	int error;

	endpoint->pattern_mr = ibv_reg_mr(endpoint->pd, memory->pattern, sizeof(memory->pattern),
					  IBV_ACCESS_REMOTE_READ);
	if (endpoint->pattern_mr)
		endpoint->target_mr =
			ibv_reg_mr(endpoint->pd, &memory->target, sizeof(memory->target),
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!endpoint->target_mr)
		return endpoint_fail(endpoint, "register the benchmark's buffers");

	if (endpoint->iwarp)
		return cause_set(&endpoint->no_datagrams, 0, "iWARP has no UD");
	error = open_datagrams(endpoint);
	if (error) {
		close_datagrams(endpoint);
		cause_set(&endpoint->no_datagrams, 0, "%s gives no UD queue pair (%s)",
			  endpoint->results.device, strerror(abs(error)));
	}
	return 0;
}

/* These calls fail once the device is removed, but then it touches no memory either. */
void endpoint_fini(struct probe_endpoint *endpoint)
{
	struct ibv_mr *regions[] = { endpoint->pattern_mr, endpoint->target_mr, endpoint->own_mr };

	if (endpoint->rc.qp) {
		rdma_disconnect(endpoint->id);
		rdma_destroy_qp(endpoint->id);
	}
	close_datagrams(endpoint);
	if (endpoint->route)
		ibv_destroy_ah(endpoint->route);
	for (size_t i = 0; i < array_length(regions); i++)
		if (regions[i])
			ibv_dereg_mr(regions[i]);
	if (endpoint->cq)
		ibv_destroy_cq(endpoint->cq);
	if (endpoint->pd)
		ibv_dealloc_pd(endpoint->pd);
	if (endpoint->memory)
		munmap(endpoint->memory, sizeof(*endpoint->memory));
}
