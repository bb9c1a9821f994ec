#include "rdma/node.h"

#include <string.h>

#include "base/host_event.h"

struct event *node_watch(struct rdma *rdma, int fd, void (*ready)(int, short, void *),
			 void *context)
{
	struct event *event;

	if (evutil_make_socket_nonblocking(fd))
		return NULL;
	event = host_event_new(rdma->host, fd, EV_READ | EV_PERSIST, ready, context);
	if (event && event_add(event, NULL))
		node_unwatch(&event);
	return event;
}

void node_unwatch(struct event **event)
{
	if (*event)
		host_event_free(*event);
	*event = NULL;
}

void node_take_event(struct rdma_cm_event *event, struct cm_event *copy)
{
	*copy = (struct cm_event){ 0 };
	copy->type = event->event;
	copy->status = event->status;
	copy->id = event->id;
	copy->responder_resources = event->param.conn.responder_resources;
	copy->initiator_depth = event->param.conn.initiator_depth;
	if (event->param.conn.private_data)
		memcpy(copy->private_data, event->param.conn.private_data,
		       min_u64(event->param.conn.private_data_len, sizeof(copy->private_data)));
	rdma_ack_cm_event(event);
}

void node_reap_soon(struct rdma *rdma)
{
	if (rdma->reaper)
		event_active(rdma->reaper, 0, 0);
}

void node_reap_next_turn(struct rdma *rdma)
{
	if (rdma->reaper && event_add(rdma->reaper, &(struct timeval){ 0 }))
		node_reap_soon(rdma);
}

void node_submit(struct rdma *rdma, enum job_lane lane, struct job *job)
{
	rdma->jobs++;
	list_init(&job->node);
	rdma->host->submit(rdma->host, lane, job);
}

void node_job_done(struct rdma *rdma)
{
	if (--rdma->jobs == 0 && !rdma->reaper)
		rdma->events->last_job_done(rdma);
}
