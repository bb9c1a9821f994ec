#include "rdma/probe/meeting.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "rdma/node.h"
#include "rdma/probe/traffic.h"

#define MEETING_NS (20 * NS_PER_S)
#define RESOLVE_TIMEOUT_MS 4000
#define STOP_CHECK_MS 5
#define BACKLOG 8
/* On iWARP the port that the kernel picks may be taken in TCP. */
#define LISTEN_TRIES 4
/* siw overlooks what arrives while it is still accepting, until more follows. */
#define NUDGES 4U
#define NUDGE_PAUSE_NS (20 * NS_PER_MS)

/* A probe's offer has no sizes, like a knock. */
static const struct offer bare_offer = { .knock = true };

static int create_id(struct station *station, struct rdma_cm_id **id)
{
	if (!station->channel)
		station->channel = rdma_create_event_channel();
	if (!station->channel || fcntl(station->channel->fd, F_SETFL, O_NONBLOCK) ||
	    rdma_create_id(station->channel, id, NULL, RDMA_PS_TCP))
		return station_fail(station, "create an RDMA connection");
	rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &station->tos,
			sizeof(station->tos));
	return 0;
}

static int await_event(struct station *station, enum rdma_cm_event_type wanted, uint64_t end_ns,
		       struct cm_event *copy)
{
	struct pollfd readable = { .fd = station->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;

	*copy = (struct cm_event){ 0 };
	for (;;) {
		if (atomic_load(&station->stopped))
			return -ECANCELED;
		if (traffic_now_ns() >= end_ns)
			return cause_set(
				&station->cause, -ETIMEDOUT,
				"the benchmark's RDMA connection did not come about; check "
				"the fabric and any firewall");
		if (poll(&readable, 1, STOP_CHECK_MS) > 0 &&
		    rdma_get_cm_event(station->channel, &event) == 0)
			break;
	}
	node_take_event(event, copy);
	if (copy->type == wanted)
		return 0;
	return cause_set(&station->cause, -ECONNABORTED,
			 "the benchmark's RDMA connection failed with %s, status %d",
			 rdma_event_str(copy->type), copy->status);
}

static struct rdma_conn_param parameters(const unsigned char offer[OFFER_BYTES])
{
	return (struct rdma_conn_param){ .private_data = offer,
					 .private_data_len = OFFER_BYTES,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 6,
					 .rnr_retry_count = 3 };
}

static int equip(struct station *station)
{
	int err = station_equip(station);

	return err ? err : traffic_post_receives(station);
}

static int send_hello(struct station *station)
{
	const struct message hello = {
		.type = MESSAGE_HELLO,
		.words = { (uintptr_t)station->memory->pattern, (uintptr_t)&station->memory->target,
			   (uint64_t)station->pattern_mr->rkey << 32 | station->target_mr->rkey,
			   station->ud.qp
				   ? (uint64_t)station->ud.qp->qp_num << 32 | station->datagram_key
				   : 0,
			   station->ud.qp ? station->findings.mtu_bytes : 0 },
	};

	return traffic_tell(station, &hello);
}

static int await_hello(struct station *station, uint64_t patience_ns)
{
	struct message hello;
	int err = traffic_hear(station, MESSAGE_HELLO, patience_ns, &hello);

	if (err)
		return err;
	station->peer = (struct counterpart){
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

int meeting_listen(struct station *station)
{
	struct sockaddr_storage local;
	int err = 0;

	address_to_socket(&station->local, &local);
	for (int i = 0; i < LISTEN_TRIES; i++) {
		err = create_id(station, &station->listener);
		if (err)
			return err;
		if (!rdma_bind_addr(station->listener, (struct sockaddr *)&local) &&
		    !rdma_listen(station->listener, BACKLOG)) {
			station->local.port = rdma_get_src_port(station->listener);
			station->findings.port = ntohs(station->local.port);
			return 0;
		}
		err = station_fail(station, "listen for the benchmark's RDMA connection");
		rdma_destroy_id(station->listener);
		station->listener = NULL;
	}
	return err;
}

static int admit(struct station *station, uint64_t end_ns)
{
	struct cm_event request;
	struct offer offer;
	int err;

	while (!(err = await_event(station, RDMA_CM_EVENT_CONNECT_REQUEST, end_ns, &request))) {
		if (!offer_decode(request.offer, &offer, station->tickets.connector,
				  &station->local)) {
			station->id = request.id;
			rdma_destroy_id(station->listener);
			station->listener = NULL;
			break;
		}
		rdma_reject(request.id, NULL, 0);
		rdma_destroy_id(request.id);
	}
	return err;
}

int meeting_accept(struct station *station)
{
	uint64_t end_ns = traffic_now_ns() + MEETING_NS;
	unsigned char offer[OFFER_BYTES];
	struct rdma_conn_param answer = parameters(offer);
	struct cm_event event;
	int err = admit(station, end_ns);

	if (!err)
		err = equip(station);
	if (err)
		return err;
	offer_encode(offer, &bare_offer, station->tickets.acceptor, &station->local);
	if (rdma_accept(station->id, &answer))
		return station_fail(station, "accept the benchmark's RDMA connection");
	err = await_event(station, RDMA_CM_EVENT_ESTABLISHED, end_ns, &event);
	if (!err)
		err = station_open(station);
	/* On iWARP the connector must transmit first. */
	if (!err)
		err = await_hello(station, MEETING_NS);
	return err ? err : send_hello(station);
}

static int resolve(struct station *station, uint64_t end_ns)
{
	struct sockaddr_storage local, remote;
	struct cm_event event;
	int err = create_id(station, &station->id);

	if (err)
		return err;
	address_to_socket(&station->local, &local);
	address_to_socket(&station->remote, &remote);
	if (rdma_resolve_addr(station->id, (struct sockaddr *)&local, (struct sockaddr *)&remote,
			      RESOLVE_TIMEOUT_MS))
		return station_fail(station, "resolve the peer's RDMA address");
	err = await_event(station, RDMA_CM_EVENT_ADDR_RESOLVED, end_ns, &event);
	if (err)
		return err;
	if (rdma_resolve_route(station->id, RESOLVE_TIMEOUT_MS))
		return station_fail(station, "find a route over RDMA");
	return await_event(station, RDMA_CM_EVENT_ROUTE_RESOLVED, end_ns, &event);
}

static int greet(struct station *station)
{
	int err = send_hello(station);

	for (unsigned int i = 0; !err && station->iwarp && i < NUDGES; i++) {
		err = await_hello(station, NUDGE_PAUSE_NS << 2 * i);
		if (err != -ETIMEDOUT)
			return err;
		err = traffic_nudge(station);
	}
	return err ? err : await_hello(station, MEETING_NS);
}

int meeting_connect(struct station *station)
{
	uint64_t end_ns = traffic_now_ns() + MEETING_NS;
	unsigned char offer[OFFER_BYTES];
	struct rdma_conn_param request = parameters(offer);
	struct cm_event answer;
	struct offer theirs;
	int err = resolve(station, end_ns);

	if (!err)
		err = equip(station);
	if (err)
		return err;
	offer_encode(offer, &bare_offer, station->tickets.connector, &station->remote);
	if (rdma_connect(station->id, &request))
		return station_fail(station, "connect over RDMA");
	err = await_event(station, RDMA_CM_EVENT_ESTABLISHED, end_ns, &answer);
	if (err)
		return err;
	if (offer_decode(answer.offer, &theirs, station->tickets.acceptor, &station->remote))
		return cause_set(&station->cause, -EACCES,
				 "whoever answered at %s did not show the peer's ticket",
				 address_format(&station->remote).text);
	err = station_open(station);
	return err ? err : greet(station);
}

void meeting_fini(struct station *station)
{
	if (station->id)
		rdma_destroy_id(station->id);
	if (station->listener)
		rdma_destroy_id(station->listener);
	if (station->channel)
		rdma_destroy_event_channel(station->channel);
}
