/* Takes the place of daemon/rdma/ at link time. */
#include <check.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tcp/tcp.h"
#include "unit/link/cluster.h"

#define FABRIC_PORT 4791

struct rdma_attempt {
	struct list node;
	struct rdma_tickets tickets;
	rdma_attempt_done *done;
	void *context;
	bool due;
	int fd; /* -1 unless it is to succeed */
};

size_t rdma_endpoints(struct rdma *rdma, const struct sockaddr_storage *preferred,
		      struct sockaddr_storage endpoints[RDMA_ENDPOINTS_MAX], struct cause *cause)
{
	if (rdma->mode == FABRIC_NO_ENDPOINTS)
		return (size_t)cause_set(cause, 0, "the fabric is down");
	endpoints[0] = *preferred;
	((struct sockaddr_in *)endpoints)->sin_port = htons(FABRIC_PORT);
	return 1;
}

int rdma_expect(struct rdma *rdma, const char *peer, const struct rdma_tickets *tickets,
		rdma_attempt_done *done, void *context, struct rdma_attempt **attempt,
		struct cause *cause)
{
	struct rdma_attempt *fresh = malloc(sizeof(*fresh));

	(void)peer;
	(void)cause;
	*fresh = (struct rdma_attempt){
		.tickets = *tickets, .done = done, .context = context, .fd = -1
	};
	list_init(&fresh->node);
	list_append(&rdma->attempts, &fresh->node);
	*attempt = fresh;
	return 0;
}

static void join(struct rdma *rdma, struct rdma_attempt *connector, struct rdma_attempt *acceptor)
{
	int fds[2];

	rig_socket_pair(fds);
	connector->fd = fds[0];
	acceptor->due = true;
	if (rdma->mode == FABRIC_ACCEPT_FAILS)
		close(fds[1]);
	else
		acceptor->fd = fds[1];
}

int rdma_dial(struct rdma *rdma, const char *peer, const struct sockaddr_storage *endpoints,
	      size_t count, const struct rdma_tickets *tickets, rdma_attempt_done *done,
	      void *context, struct rdma_attempt **attempt, struct cause *cause)
{
	ck_assert_uint_eq(count, 1);
	ck_assert_uint_eq(ntohs(((const struct sockaddr_in *)endpoints)->sin_port), FABRIC_PORT);
	rdma->dials++;
	rdma_expect(rdma, peer, tickets, done, context, attempt, cause);
	(*attempt)->due = rdma->mode != FABRIC_HANGS;
	if (rdma->mode == FABRIC_HANGS || rdma->mode == FABRIC_DIAL_FAILS)
		return 0;
	list_for_each(node, &rdma->attempts) {
		struct rdma_attempt *other = container_of(node, struct rdma_attempt, node);

		if (other != *attempt && memcmp(&other->tickets, tickets, sizeof(*tickets)) == 0)
			join(rdma, *attempt, other);
	}
	return 0;
}

void rdma_attempt_cancel(struct rdma_attempt *attempt)
{
	list_remove(&attempt->node);
	if (attempt->fd >= 0)
		close(attempt->fd);
	free(attempt);
}

static void finish(struct rdma *rdma, struct rdma_attempt *attempt)
{
	struct rdma_attempt copy = *attempt;
	struct path *path = NULL;

	attempt->fd = -1;
	rdma_attempt_cancel(attempt);
	if (copy.fd >= 0) {
		ck_assert_int_eq(tcp_path_new(rdma->host, copy.fd, &path), 0);
		path->kind = PATH_RDMA;
	}
	copy.done(copy.context, path, "the fabric is down");
}

/* Ends one attempt at most, so that the two sides never end together. */
void fabric_turn(struct rdma *rdma)
{
	list_for_each(node, &rdma->attempts) {
		struct rdma_attempt *attempt = container_of(node, struct rdma_attempt, node);

		if (attempt->due) {
			finish(rdma, attempt);
			return;
		}
	}
}
