/* rdma_cm, for QPs that are not attached to their ids, with the habits of both transports. */
#include <errno.h>
#include <string.h>

#include "unit/rdma/fake_parts.h"

#define REQUEST_DATA_BYTES 56
#define ANSWER_DATA_BYTES 196
#define FIRST_PORT 40000

struct fake_event_channel {
	struct rdma_event_channel channel;
	struct mailbox events;
};

struct fake_id {
	struct rdma_cm_id id;
	struct list node;
	struct fake_device *device;
	struct address local;
	struct fake_id *peer, *listener; /* the second until its request has been read */
	uint32_t qp_number;
	bool listening, routed, waiting, has_peer_data;
};

static struct fake_id *id_of(struct rdma_cm_id *id)
{
	return container_of(id, struct fake_id, id);
}

static struct mailbox *events_of(struct rdma_event_channel *channel)
{
	return &container_of(channel, struct fake_event_channel, channel)->events;
}

static bool is_iwarp(const struct fake_id *id)
{
	return id->device->model.transport == IBV_TRANSPORT_IWARP;
}

static void set_waiting(struct fake_id *id, bool waiting)
{
	struct fake_qp *qp = qp_find(id->qp_number);

	id->waiting = waiting;
	if (qp)
		qp->connecting = waiting && is_iwarp(id);
}

static struct letter *tell(struct fake_id *id, enum rdma_cm_event_type type)
{
	struct letter *letter = mailbox_post(events_of(id->id.channel), id);

	letter->cm.id = &id->id;
	letter->cm.event = type;
	if (type != RDMA_CM_EVENT_ADDR_CHANGE)
		set_waiting(id, false);
	return letter;
}

/* InfiniBand pads private data to its full size. */
static void enclose(struct letter *letter, const struct rdma_conn_param *parameters, uint8_t limit)
{
	struct rdma_conn_param *enclosed = &letter->cm.param.conn;

	require(parameters->private_data_len <= limit, "too much private data");
	*enclosed = *parameters;
	memcpy(letter->private_data, parameters->private_data, parameters->private_data_len);
	enclosed->private_data = letter->private_data;
	if (!is_iwarp(id_of(letter->cm.id)))
		enclosed->private_data_len = limit;
}

void ids_raise(const struct fake_device *device, enum rdma_cm_event_type type)
{
	list_for_each(node, &fake.ids) {
		struct fake_id *id = container_of(node, struct fake_id, node);

		if (id->device && !id->listener && (!device || id->device == device))
			tell(id, type);
	}
}

void fake_raise_cm(enum rdma_cm_event_type type)
{
	ids_raise(NULL, type);
}

void fake_time_out_requests(void)
{
	list_for_each(node, &fake.ids) {
		struct fake_id *id = container_of(node, struct fake_id, node);

		if (id->waiting)
			tell(id, RDMA_CM_EVENT_UNREACHABLE)->cm.status = -ETIMEDOUT;
	}
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct fake_event_channel *channel = fake_fails() ? NULL : fake_new(sizeof(*channel));

	if (!channel)
		return NULL;
	mailbox_init(&channel->events);
	channel->channel.fd = channel->events.fd;
	return &channel->channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	list_for_each(node, &fake.ids)
		require(container_of(node, struct fake_id, node)->id.channel != channel,
			"a channel was destroyed under its ids");
	mailbox_fini(events_of(channel));
	fake_free(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct letter *letter = mailbox_take(events_of(channel));

	if (!letter)
		return -1;
	id_of(letter->cm.id)->listener = NULL;
	fake.unacknowledged++;
	*event = &letter->cm;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	struct letter *letter = container_of(event, struct letter, cm);

	explicit_bzero(letter, sizeof(*letter));
	fake.unacknowledged--;
	fake_free(letter);
	return 0;
}

static struct fake_id *id_new(struct rdma_event_channel *channel, void *context)
{
	struct fake_id *id = fake_new(sizeof(*id));

	id->id.channel = channel;
	id->id.context = context;
	list_init(&id->node);
	list_append(&fake.ids, &id->node);
	return id;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	require(ps == RDMA_PS_TCP, "another port space");
	if (fake_fails())
		return -1;
	fake.ids_created++;
	*id = &id_new(channel, context)->id;
	return 0;
}

static void hang_up(struct fake_id *id)
{
	struct fake_id *peer = id->peer;

	if (!peer)
		return;
	id->peer = NULL;
	peer->peer = NULL;
	if (!peer->listener)
		tell(peer, peer->waiting ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_DISCONNECTED);
}

static void id_free(struct fake_id *id)
{
	hang_up(id);
	mailbox_withdraw(events_of(id->id.channel), id);
	list_remove(&id->node);
	fake_free(id);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	struct fake_id *ours = id_of(id);

	require(!fake.unacknowledged, "destroying an id waits for its events");
	require(!qp_find(ours->qp_number), "an id was destroyed before its QP");
	require(!ours->waiting || !is_iwarp(ours), "destroying this id waits for the peer");
	list_for_each(node, &fake.ids)
		if (container_of(node, struct fake_id, node)->listener == ours)
			id_free(container_of(node, struct fake_id, node));
	id_free(ours);
	return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	require(level == RDMA_OPTION_ID && optname == RDMA_OPTION_ID_TOS && optlen == 1,
		"an unknown option");
	require(!id_of(id)->routed, "the TOS is set too late");
	fake.tos = *(uint8_t *)optval;
	return 0;
}

static void attach(struct fake_id *id, struct fake_device *device, const struct address *address)
{
	id->device = device;
	id->id.verbs = &device->cm_context;
	id->id.port_num = 1;
	id->local.host = address->host;
	id->local.port = htons((uint16_t)(FIRST_PORT + ++fake.serial));
}

static bool attach_by_address(struct fake_id *id, const struct sockaddr *socket_address)
{
	struct address address = { 0 };

	require(address_from_socket(&address, socket_address), "an unknown address family");
	for (size_t i = 0; i < fake.device_count; i++)
		for (size_t j = 0; j < FAKE_ADDRESSES && !fake.devices[i].removed; j++)
			if (address_same_host(&fake.devices[i].addresses[j], &address))
				attach(id, &fake.devices[i], &address);
	errno = ENODEV;
	return id->device;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return attach_by_address(id_of(id), addr) ? 0 : -1;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	(void)backlog;
	id_of(id)->listening = !fake_fails();
	return id_of(id)->listening ? 0 : -1;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return id_of(id)->local.port;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	(void)src_addr;
	(void)timeout_ms;
	if (fake_fails())
		return -1;
	memcpy(&id->route.addr.dst_storage, dst_addr, sizeof(struct sockaddr_in6));
	tell(id_of(id), attach_by_address(id_of(id), dst_addr) ? RDMA_CM_EVENT_ADDR_RESOLVED
							       : RDMA_CM_EVENT_ADDR_ERROR);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	(void)timeout_ms;
	if (fake_fails())
		return -1;
	id_of(id)->routed = true;
	tell(id_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED);
	return 0;
}

/* On InfiniBand there are no access rights, and no way past INIT, before the peer has spoken. */
int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	bool known = id_of(id)->has_peer_data || is_iwarp(id_of(id));

	require(known || qp_attr->qp_state == IBV_QPS_INIT, "a QP was opened before the answer");
	*qp_attr_mask =
		IBV_QP_STATE | (qp_attr->qp_state == IBV_QPS_INIT ? IBV_QP_ACCESS_FLAGS : 0);
	qp_attr->qp_access_flags = known ? IBV_ACCESS_REMOTE_WRITE : 0;
	return fake_fails() ? -1 : 0;
}

static struct fake_id *find_listener(struct rdma_cm_id *connector)
{
	struct address wanted = { 0 };

	address_from_socket(&wanted, rdma_get_peer_addr(connector));
	list_for_each(node, &fake.ids) {
		struct fake_id *id = container_of(node, struct fake_id, node);

		if (id->listening && address_same_host(&id->local, &wanted) &&
		    id->local.port == wanted.port)
			return id;
	}
	return NULL;
}

static void deliver_request(struct fake_id *connector, struct fake_id *listener,
			    const struct rdma_conn_param *parameters)
{
	struct fake_id *child = id_new(listener->id.channel, listener->id.context);
	struct letter *letter;

	attach(child, listener->device, &listener->local);
	address_to_socket(&connector->local, &child->id.route.addr.dst_storage);
	child->has_peer_data = true;
	child->listener = listener;
	child->peer = connector;
	connector->peer = child;
	letter = tell(child, RDMA_CM_EVENT_CONNECT_REQUEST);
	letter->cm.listen_id = &listener->id;
	enclose(letter, parameters, REQUEST_DATA_BYTES);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct fake_id *ours = id_of(id), *listener = find_listener(id);

	require(ours->routed, "a request before the route was known");
	require(!is_iwarp(ours) || *fake.in_job, "on iWARP a request can block the loop");
	require(conn_param->retry_count >= 1 && conn_param->retry_count <= 6, "a bad retry_count");
	require(conn_param->responder_resources, "the set-up of iWARP may need a READ");
	if (fake_fails())
		return -1;
	ours->qp_number = conn_param->qp_num;
	qp_find(ours->qp_number)->connector = true;
	set_waiting(ours, true);
	if (!fake.silent && listener)
		deliver_request(ours, listener, conn_param);
	else if (!fake.silent)
		tell(ours, RDMA_CM_EVENT_REJECTED);
	return 0;
}

static void open_by_kernel(struct fake_qp *qp)
{
	if (qp->qp.state == IBV_QPS_ERR)
		return;
	qp_enter(qp, IBV_QPS_RTR);
	qp_enter(qp, IBV_QPS_RTS);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct fake_id *ours = id_of(id), *peer = ours->peer;
	struct fake_qp *qp = qp_find(conn_param->qp_num);
	bool iwarp = is_iwarp(ours);

	errno = ECONNRESET;
	if (!peer || fake_fails())
		return -1;
	ours->qp_number = conn_param->qp_num;
	qp->peer = qp_find(peer->qp_number);
	qp->peer->peer = qp;
	qp->must_wait = iwarp;
	qp->unconfirmed = !iwarp;
	peer->has_peer_data = true;
	if (iwarp) {
		open_by_kernel(qp);
		open_by_kernel(qp->peer);
		tell(ours, RDMA_CM_EVENT_ESTABLISHED);
	}
	enclose(tell(peer, iwarp ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE),
		conn_param, ANSWER_DATA_BYTES);
	return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
	struct fake_id *peer = id_of(id)->peer;

	require(!is_iwarp(id_of(id)), "iWARP has no third message");
	errno = EINVAL;
	if (!peer || fake_fails())
		return -1;
	if (!fake.lose_confirm) {
		qp_find(peer->qp_number)->unconfirmed = false;
		tell(peer, RDMA_CM_EVENT_ESTABLISHED);
	}
	return 0;
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	require(event == IBV_EVENT_COMM_EST, "an unknown notification");
	fake.notifications++;
	tell(id_of(id), RDMA_CM_EVENT_ESTABLISHED);
	return 0;
}

/* The private data of a rejection never arrives. */
int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	(void)private_data;
	(void)private_data_len;
	return rdma_disconnect(id);
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	hang_up(id_of(id));
	return 0;
}
