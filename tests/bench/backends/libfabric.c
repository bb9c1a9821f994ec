/* One reliable datagram endpoint of libfabric, polled, with receives posted ahead. */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "bench/harness.h"

#define RECEIVES 16
#define ADDRESS_BYTES 256

struct backend {
	const struct job *job;
	struct fi_info *info;
	struct fid_ep *endpoint;
	struct fid_cq *queue;
	fi_addr_t peer;

	/* An operation's context is its flag here. */
	bool sent, filled[RECEIVES];
	char *buffers;
	uint64_t received;
};

static void check(ssize_t result, const char *what)
{
	if (result < 0)
		die(what, fi_strerror((int)-result));
}

static void progress(struct backend *backend)
{
	struct fi_cq_entry entries[RECEIVES];
	ssize_t count = fi_cq_read(backend->queue, entries, RECEIVES);

	if (count != -FI_EAGAIN)
		check(count, "completing");
	for (ssize_t i = 0; i < count; i++)
		*(bool *)entries[i].op_context = true;
}

static bool must_retry(struct backend *backend, ssize_t result)
{
	if (result != -FI_EAGAIN) {
		check(result, "posting");
		return false;
	}
	progress(backend);
	return true;
}

static void post_receive(struct backend *backend, size_t index)
{
	size_t bytes = backend->job->message_bytes;

	backend->filled[index] = false;
	while (must_retry(backend, fi_recv(backend->endpoint, backend->buffers + index * bytes,
					   bytes, NULL, FI_ADDR_UNSPEC, &backend->filled[index])))
		;
}

static struct fi_info *find_provider(enum route route)
{
	static const char *const providers[] = {
		[ROUTE_SHM] = "shm", [ROUTE_TCP] = "tcp;ofi_rxm", [ROUTE_RDMA] = "verbs;ofi_rxm"
	};
	const char *source = route == ROUTE_TCP ? "127.0.0.1" : NULL;
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		die("starting", "out of memory");
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(providers[route]);
	check(fi_getinfo(FI_VERSION(1, 9), source, NULL, source ? FI_SOURCE : 0, hints, &info),
	      providers[route]);
	fi_freeinfo(hints);
	return info;
}

static void meet(struct backend *backend, struct fid_av *addresses)
{
	char address[ADDRESS_BYTES];
	size_t length = sizeof(address);

	check(fi_getname(&backend->endpoint->fid, address, &length), "finding the address");
	rendezvous_put(backend->job, address, length);
	rendezvous_get(backend->job, address, sizeof(address));
	if (fi_av_insert(addresses, address, 1, &backend->peer, 0, NULL) != 1)
		die("connecting", "the other side's address was refused");
}

struct backend *backend_open(const struct job *job)
{
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_CONTEXT };
	struct backend *backend = allocate(sizeof(*backend));
	struct fi_av_attr table = { .type = FI_AV_TABLE };
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;

	backend->job = job;
	backend->buffers = allocate(RECEIVES * job->message_bytes);
	backend->info = find_provider(job->route);
	check(fi_fabric(backend->info->fabric_attr, &fabric, NULL), "opening the fabric");
	check(fi_domain(fabric, backend->info, &domain, NULL), "opening the domain");
	check(fi_av_open(domain, &table, &addresses, NULL), "making an address table");
	check(fi_cq_open(domain, &queue, &backend->queue, NULL), "making a queue");
	check(fi_endpoint(domain, backend->info, &backend->endpoint, NULL), "making an endpoint");
	check(fi_ep_bind(backend->endpoint, &addresses->fid, 0), "binding the table");
	check(fi_ep_bind(backend->endpoint, &backend->queue->fid, FI_SEND | FI_RECV), "binding");
	check(fi_enable(backend->endpoint), "enabling");
	for (size_t i = 0; i < RECEIVES - 1; i++)
		post_receive(backend, i);
	meet(backend, addresses);
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	size_t bytes = backend->job->message_bytes;

	if (bytes <= backend->info->tx_attr->inject_size) {
		while (must_retry(backend,
				  fi_inject(backend->endpoint, message, bytes, backend->peer)))
			;
		return;
	}
	backend->sent = false;
	while (must_retry(backend, fi_send(backend->endpoint, message, bytes, NULL, backend->peer,
					   &backend->sent)))
		;
	while (!backend->sent)
		progress(backend);
}

const void *backend_receive(struct backend *backend)
{
	size_t index = backend->received++ % RECEIVES;

	post_receive(backend, (index + RECEIVES - 1) % RECEIVES);
	while (!backend->filled[index])
		progress(backend);
	return backend->buffers + index * backend->job->message_bytes;
}

void backend_finish(struct backend *backend)
{
	while (!rendezvous_leave(backend->job))
		progress(backend);
	fi_close(&backend->endpoint->fid);
}
