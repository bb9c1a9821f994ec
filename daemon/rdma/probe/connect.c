#include "rdma/probe/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "rdma/node.h"
#include "rdma/probe/traffic.h"

#define CONNECT_TIMEOUT_NS (20 * NS_PER_S)
#define RESOLVE_TIMEOUT_MS 4000
#define STOP_CHECK_MS 5
#define BACKLOG 8
/* On iWARP the port that the kernel picks may be taken in TCP. */
#define LISTEN_TRIES 4
/* siw overlooks what arrives while it is still accepting, until more follows. */
#define NOOPS_MAX 4U
#define NOOP_PAUSE_NS (20 * NS_PER_MS)

/* A probe's private data has no sizes, like that of a verify-only request. */
static const struct private_data probe_private_data = { .verify_only = true };

static int create_id(struct probe_endpoint *endpoint, struct rdma_cm_id **id)
{
	if (!endpoint->channel)
		endpoint->channel = rdma_create_event_channel();
	if (!endpoint->channel || fcntl(endpoint->channel->fd, F_SETFL, O_NONBLOCK) ||
	    rdma_create_id(endpoint->channel, id, NULL, RDMA_PS_TCP))
		return endpoint_fail(endpoint, "create an RDMA connection");
	rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &endpoint->tos,
			sizeof(endpoint->tos));
	return 0;
}

static int await_event(struct probe_endpoint *endpoint, enum rdma_cm_event_type wanted,
		       uint64_t end_ns, struct cm_event *copy)
{
	struct pollfd readable = { .fd = endpoint->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;

	*copy = (struct cm_event){ 0 };
	for (;;) {
		if (atomic_load(&endpoint->stopped))
			return -ECANCELED;
		if (traffic_now_ns() >= end_ns)
			return cause_set(
				&endpoint->cause, -ETIMEDOUT,
				"the benchmark's RDMA connection did not come about; check "
				"the fabric and any firewall");
		if (poll(&readable, 1, STOP_CHECK_MS) > 0 &&
		    rdma_get_cm_event(endpoint->channel, &event) == 0)
			break;
	}
	node_take_event(event, copy);
	if (copy->type == wanted)
		return 0;
	return cause_set(&endpoint->cause, -ECONNABORTED,
			 "the benchmark's RDMA connection failed with %s, status %d",
			 rdma_event_str(copy->type), copy->status);
}

static struct rdma_conn_param parameters(const unsigned char private_data[PRIVATE_DATA_BYTES])
{
	return (struct rdma_conn_param){ .private_data = private_data,
					 .private_data_len = PRIVATE_DATA_BYTES,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 6,
					 .rnr_retry_count = 3 };
}

static int create_qp(struct probe_endpoint *endpoint)
{
	int err = endpoint_create_qp(endpoint);

	return err ? err : traffic_post_receives(endpoint);
}

static int send_hello(struct probe_endpoint *endpoint)
{
	const struct message hello = {
		.type = MESSAGE_HELLO,
		.words = { (uintptr_t)endpoint->memory->pattern,
			   (uintptr_t)&endpoint->memory->target,
			   (uint64_t)endpoint->pattern_mr->rkey << 32 | endpoint->target_mr->rkey,
			   endpoint->ud.qp ? (uint64_t)endpoint->ud.qp->qp_num << 32 |
						     endpoint->datagram_key
					   : 0,
			   endpoint->ud.qp ? endpoint->results.mtu_bytes : 0 },
	};

	return traffic_send(endpoint, &hello);
}

static int await_hello(struct probe_endpoint *endpoint, uint64_t timeout_ns)
{
	struct message hello;
	int err = traffic_receive(endpoint, MESSAGE_HELLO, timeout_ns, &hello);

	if (err)
		return err;
	endpoint->peer = (struct peer_info){
		.pattern_address = hello.words[0],
		.target_address = hello.words[1],
		.pattern_key = (uint32_t)(hello.words[2] >> 32),
		.target_key = (uint32_t)hello.words[2],
		.datagram_qp = (uint32_t)(hello.words[3] >> 32),
		.datagram_key = (uint32_t)hello.words[3],
		.datagram_bytes = (uint32_t)hello.words[4],
	};
	return 0;
}

int endpoint_listen(struct probe_endpoint *endpoint)
{
	struct sockaddr_storage local;
	int err = 0;

	address_to_socket(&endpoint->local, &local);
	for (int i = 0; i < LISTEN_TRIES; i++) {
		err = create_id(endpoint, &endpoint->listener);
		if (err)
			return err;
		if (!rdma_bind_addr(endpoint->listener, (struct sockaddr *)&local) &&
		    !rdma_listen(endpoint->listener, BACKLOG)) {
			endpoint->local.port = rdma_get_src_port(endpoint->listener);
			endpoint->results.port = ntohs(endpoint->local.port);
			return 0;
		}
		err = endpoint_fail(endpoint, "listen for the benchmark's RDMA connection");
		rdma_destroy_id(endpoint->listener);
		endpoint->listener = NULL;
	}
	return err;
}

static int admit(struct probe_endpoint *endpoint, uint64_t end_ns)
{
	struct cm_event request;
	struct private_data private_data;
	int err;

	while (!(err = await_event(endpoint, RDMA_CM_EVENT_CONNECT_REQUEST, end_ns, &request))) {
		if (!private_data_decode(request.private_data, &private_data,
					 endpoint->tickets.connector, &endpoint->local)) {
			endpoint->id = request.id;
			rdma_destroy_id(endpoint->listener);
			endpoint->listener = NULL;
			break;
		}
		rdma_reject(request.id, NULL, 0);
		rdma_destroy_id(request.id);
	}
	return err;
}

int endpoint_accept(struct probe_endpoint *endpoint)
{
	uint64_t end_ns = traffic_now_ns() + CONNECT_TIMEOUT_NS;
	unsigned char private_data[PRIVATE_DATA_BYTES];
	struct rdma_conn_param answer = parameters(private_data);
	struct cm_event event;
	int err = admit(endpoint, end_ns);

	if (!err)
		err = create_qp(endpoint);
	if (err)
		return err;
	private_data_encode(private_data, &probe_private_data, endpoint->tickets.acceptor,
			    &endpoint->local);
	if (rdma_accept(endpoint->id, &answer))
		return endpoint_fail(endpoint, "accept the benchmark's RDMA connection");
	err = await_event(endpoint, RDMA_CM_EVENT_ESTABLISHED, end_ns, &event);
	if (!err)
		err = endpoint_open(endpoint);
	/* On iWARP the connector must transmit first. */
	if (!err)
		err = await_hello(endpoint, CONNECT_TIMEOUT_NS);
	return err ? err : send_hello(endpoint);
}

static int resolve(struct probe_endpoint *endpoint, uint64_t end_ns)
{
	struct sockaddr_storage local, remote;
	struct cm_event event;
	int err = create_id(endpoint, &endpoint->id);

	if (err)
		return err;
	address_to_socket(&endpoint->local, &local);
	address_to_socket(&endpoint->remote, &remote);
	if (rdma_resolve_addr(endpoint->id, (struct sockaddr *)&local, (struct sockaddr *)&remote,
			      RESOLVE_TIMEOUT_MS))
		return endpoint_fail(endpoint, "resolve the peer's RDMA address");
	err = await_event(endpoint, RDMA_CM_EVENT_ADDR_RESOLVED, end_ns, &event);
	if (err)
		return err;
	if (rdma_resolve_route(endpoint->id, RESOLVE_TIMEOUT_MS))
		return endpoint_fail(endpoint, "find a route over RDMA");
	return await_event(endpoint, RDMA_CM_EVENT_ROUTE_RESOLVED, end_ns, &event);
}

static int greet(struct probe_endpoint *endpoint)
{
	int err = send_hello(endpoint);

	for (unsigned int i = 0; !err && endpoint->iwarp && i < NOOPS_MAX; i++) {
		err = await_hello(endpoint, NOOP_PAUSE_NS << 2 * i);
		if (err != -ETIMEDOUT)
			return err;
		err = traffic_send_noop(endpoint);
	}
	return err ? err : await_hello(endpoint, CONNECT_TIMEOUT_NS);
}

int endpoint_connect(struct probe_endpoint *endpoint)
{
	uint64_t end_ns = traffic_now_ns() + CONNECT_TIMEOUT_NS;
	unsigned char private_data[PRIVATE_DATA_BYTES];
	struct rdma_conn_param request = parameters(private_data);
	struct cm_event answer;
	struct private_data theirs;
	int err = resolve(endpoint, end_ns);

	if (!err)
		err = create_qp(endpoint);
	if (err)
		return err;
	private_data_encode(private_data, &probe_private_data, endpoint->tickets.connector,
			    &endpoint->remote);
	if (rdma_connect(endpoint->id, &request))
		return endpoint_fail(endpoint, "connect over RDMA");
	err = await_event(endpoint, RDMA_CM_EVENT_ESTABLISHED, end_ns, &answer);
	if (err)
		return err;
	if (private_data_decode(answer.private_data, &theirs, endpoint->tickets.acceptor,
				&endpoint->remote))
		return cause_set(&endpoint->cause, -EACCES,
				 "whoever answered at %s did not show the peer's ticket",
				 address_format(&endpoint->remote).text);
	err = endpoint_open(endpoint);
	return err ? err : greet(endpoint);
}

void endpoint_destroy_ids(struct probe_endpoint *endpoint)
{
	if (endpoint->id)
		rdma_destroy_id(endpoint->id);
	if (endpoint->listener)
		rdma_destroy_id(endpoint->listener);
	if (endpoint->channel)
		rdma_destroy_event_channel(endpoint->channel);
}
