#include "rdma/probe/station.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define CQ_ENTRIES (2 * (STATION_SEND_DEPTH + STATION_RECEIVE_DEPTH))
/* Keys with the top bit are privileged. */
#define DATAGRAM_KEYS (UINT32_C(1) << 31)

int station_fail(struct station *station, const char *what)
{
	int error = errno ? errno : EIO;

	return cause_set(&station->cause, -error, "cannot %s: %s", what, strerror(error));
}

/* Asks for the same inline sizes as a link does, so that the figures compare with Ringpost's. */
static bool create_qp(struct station *station, struct queue_pair *pair, enum ibv_qp_type type)
{
	static const uint32_t inline_sizes[] = { INLINE_SIZES };

	for (size_t i = 0; i < array_length(inline_sizes) && !pair->qp; i++) {
		struct ibv_qp_init_attr wanted = {
			.send_cq = station->cq,
			.recv_cq = station->cq,
			.qp_type = type,
			.cap = { .max_send_wr = STATION_SEND_DEPTH,
				 .max_recv_wr = STATION_RECEIVE_DEPTH,
				 .max_send_sge = 1,
				 .max_recv_sge = 1,
				 .max_inline_data = inline_sizes[i] },
		};

		if (type == IBV_QPT_UD)
			pair->qp = ibv_create_qp(station->pd, &wanted);
		else if (rdma_create_qp(station->id, station->pd, &wanted) == 0)
			pair->qp = station->id->qp;
		pair->inline_bytes = wanted.cap.max_inline_data;
	}
	return pair->qp;
}

static int describe_device(struct station *station)
{
	struct probe_findings *findings = &station->findings;
	struct ibv_context *context = station->id->verbs;
	struct ibv_port_attr port;

	errno = ibv_query_port(context, station->id->port_num, &port);
	if (errno)
		return station_fail(station, "query the RDMA port");
	station->iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
	snprintf(findings->device, sizeof(findings->device), "%s", context->device->name);
	if (station->iwarp)
		findings->transport = "iWARP";
	else if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		findings->transport = "RoCE";
	else
		findings->transport = "InfiniBand";
	findings->mtu_bytes = (uint32_t)min_u64(128U << port.active_mtu, DATAGRAM_MAX_BYTES);
	return 0;
}

int station_equip(struct station *station)
{
	struct station_memory *memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return station_fail(station, "map the benchmark's buffers");
	station->memory = memory;
	rp_pattern_fill(memory->pattern);
	station->pd = ibv_alloc_pd(station->id->verbs);
	if (!station->pd)
		return station_fail(station, "create a protection domain");
	station->cq = ibv_create_cq(station->id->verbs, CQ_ENTRIES, NULL, NULL, 0);
	if (!station->cq)
		return station_fail(station, "create a completion queue");
	station->own_mr =
		ibv_reg_mr(station->pd, &memory->own, sizeof(memory->own), IBV_ACCESS_LOCAL_WRITE);
	if (!station->own_mr)
		return station_fail(station, "register the benchmark's buffers");
	if (!create_qp(station, &station->rc, IBV_QPT_RC))
		return station_fail(station, "create a queue pair");
	station->findings.inline_bytes = station->rc.inline_bytes;
	return describe_device(station);
}

/* Datagrams take the partition and the route of the connection. Returns an errno. */
static int open_datagrams(struct station *station)
{
	struct ibv_qp_attr connected, init = { .qp_state = IBV_QPS_INIT };
	struct ibv_qp_init_attr unused;
	int error =
		ibv_query_qp(station->rc.qp, &connected, IBV_QP_AV | IBV_QP_PKEY_INDEX, &unused);

	if (error)
		return error;
	connected.ah_attr.port_num = station->id->port_num;
	station->route = ibv_create_ah(station->pd, &connected.ah_attr);
	if (!station->route || !create_qp(station, &station->ud, IBV_QPT_UD))
		return errno ? errno : EOPNOTSUPP;
	station->datagram_key = randombytes_uniform(DATAGRAM_KEYS);
	init.pkey_index = connected.pkey_index;
	init.port_num = station->id->port_num;
	init.qkey = station->datagram_key;
	error = ibv_modify_qp(station->ud.qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (!error)
		error = ibv_modify_qp(station->ud.qp,
				      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR },
				      IBV_QP_STATE);
	if (!error)
		error = ibv_modify_qp(station->ud.qp,
				      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				      IBV_QP_STATE | IBV_QP_SQ_PSN);
	return error;
}

static void close_datagrams(struct station *station)
{
	if (station->ud.qp)
		ibv_destroy_qp(station->ud.qp);
	station->ud.qp = NULL;
}

int station_open(struct station *station)
{
	struct station_memory *memory = station->memory;
	int error;

	station->pattern_mr = ibv_reg_mr(station->pd, memory->pattern, sizeof(memory->pattern),
					 IBV_ACCESS_REMOTE_READ);
	if (station->pattern_mr)
		station->target_mr =
			ibv_reg_mr(station->pd, &memory->target, sizeof(memory->target),
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!station->target_mr)
		return station_fail(station, "register the benchmark's buffers");

	if (station->iwarp)
		return cause_set(&station->no_datagrams, 0, "iWARP has no UD");
	error = open_datagrams(station);
	if (error) {
		close_datagrams(station);
		cause_set(&station->no_datagrams, 0, "%s gives no UD queue pair (%s)",
			  station->findings.device, strerror(abs(error)));
	}
	return 0;
}

/* These calls fail once the device is removed, but then it touches no memory either. */
void station_fini(struct station *station)
{
	struct ibv_mr *regions[] = { station->pattern_mr, station->target_mr, station->own_mr };

	if (station->rc.qp) {
		rdma_disconnect(station->id);
		rdma_destroy_qp(station->id);
	}
	close_datagrams(station);
	if (station->route)
		ibv_destroy_ah(station->route);
	for (size_t i = 0; i < array_length(regions); i++)
		if (regions[i])
			ibv_dereg_mr(regions[i]);
	if (station->cq)
		ibv_destroy_cq(station->cq);
	if (station->pd)
		ibv_dealloc_pd(station->pd);
	if (station->memory)
		munmap(station->memory, sizeof(*station->memory));
}
