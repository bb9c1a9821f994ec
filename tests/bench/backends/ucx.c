/* UCX's tagged messages, polled. $UCX_TLS and $UCX_NET_DEVICES choose the route. */
#include <ucp/api/ucp.h>

#include "bench/harness.h"

#define ADDRESS_BYTES 4096

struct backend {
	const struct job *job;
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h endpoint;
	void *received;
};

static void check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		die(what, ucs_status_string(status));
}

static void complete(struct backend *backend, ucs_status_ptr_t request, const char *what)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request), what);
		return;
	}
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
		ucp_worker_progress(backend->worker);
	ucp_request_free(request);
	check(status, what);
}

struct backend *backend_open(const struct job *job)
{
	const ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
					.features = UCP_FEATURE_TAG };
	const ucp_worker_params_t threads = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
					      .thread_mode = UCS_THREAD_MODE_SINGLE };
	char theirs[ADDRESS_BYTES];
	const ucp_ep_params_t target = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					 .address = (ucp_address_t *)theirs };
	struct backend *backend = allocate(sizeof(*backend));
	ucp_address_t *ours;
	size_t length;

	backend->job = job;
	backend->received = allocate(job->message_bytes);
	check(ucp_init(&features, NULL, &backend->context), "starting");
	check(ucp_worker_create(backend->context, &threads, &backend->worker), "making a worker");
	check(ucp_worker_get_address(backend->worker, &ours, &length), "finding the address");
	rendezvous_put(job, ours, length);
	ucp_worker_release_address(backend->worker, ours);
	rendezvous_get(job, theirs, sizeof(theirs));
	check(ucp_ep_create(backend->worker, &target, &backend->endpoint), "connecting");
	return backend;
}

void backend_send(struct backend *backend, const void *message)
{
	const ucp_request_param_t defaults = { 0 };
	size_t bytes = backend->job->message_bytes;

	complete(backend, ucp_tag_send_nbx(backend->endpoint, message, bytes, 0, &defaults),
		 "sending");
}

const void *backend_receive(struct backend *backend)
{
	const ucp_request_param_t defaults = { 0 };
	size_t bytes = backend->job->message_bytes;

	complete(backend,
		 ucp_tag_recv_nbx(backend->worker, backend->received, bytes, 0, 0, &defaults),
		 "receiving");
	return backend->received;
}

void backend_finish(struct backend *backend)
{
	while (!rendezvous_leave(backend->job))
		ucp_worker_progress(backend->worker);
}
