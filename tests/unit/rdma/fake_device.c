/* Devices, contexts, domains and registrations, and what the system says about them. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "unit/rdma/fake_parts.h"

/* The header wraps these in macros. */
#undef ibv_query_port
#undef ibv_reg_mr

struct fake fake;

struct fake_mr {
	struct ibv_mr mr;
	struct list node;
	unsigned int access;
};

void fake_init(void)
{
	fake = (struct fake){ .memlock = { RLIM_INFINITY, RLIM_INFINITY } };
	list_init(&fake.contexts);
	list_init(&fake.mrs);
	list_init(&fake.qps);
	list_init(&fake.ids);
}

void *fake_new(size_t bytes)
{
	void *object = calloc(1, bytes);

	if (!object)
		abort();
	fake.objects++;
	return object;
}

void fake_free(void *object)
{
	fake.objects--;
	free(object);
}

bool fake_fails(void)
{
	if (!fake.fail_call || --fake.fail_call)
		return false;
	errno = ENOMEM;
	return true;
}

void mailbox_init(struct mailbox *mailbox)
{
	mailbox->fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
	list_init(&mailbox->letters);
}

void mailbox_fini(struct mailbox *mailbox)
{
	list_for_each(node, &mailbox->letters)
		fake_free(container_of(node, struct letter, node));
	close(mailbox->fd);
}

struct letter *mailbox_post(struct mailbox *mailbox, const void *subject)
{
	struct letter *letter = fake_new(sizeof(*letter));

	letter->subject = subject;
	list_init(&letter->node);
	list_append(&mailbox->letters, &letter->node);
	eventfd_write(mailbox->fd, 1);
	return letter;
}

static struct letter *unlink_letter(struct mailbox *mailbox, struct list *node)
{
	eventfd_t one;

	eventfd_read(mailbox->fd, &one);
	list_remove(node);
	return container_of(node, struct letter, node);
}

struct letter *mailbox_take(struct mailbox *mailbox)
{
	require(fcntl(mailbox->fd, F_GETFL) & O_NONBLOCK, "reading events could block");
	errno = EAGAIN;
	return list_empty(&mailbox->letters) ? NULL : unlink_letter(mailbox, mailbox->letters.next);
}

void mailbox_withdraw(struct mailbox *mailbox, const void *subject)
{
	list_for_each(node, &mailbox->letters)
		if (container_of(node, struct letter, node)->subject == subject)
			fake_free(unlink_letter(mailbox, node));
}

struct fake_device *fake_add_device(const struct fake_model *model)
{
	size_t index = fake.device_count++;
	struct fake_device *device = &fake.devices[index];

	snprintf(device->device.name, sizeof(device->device.name), "fake%zu", index);
	device->device.transport_type = model->transport;
	device->cm_context.device = &device->device;
	device->model = *model;
	inet_pton(AF_INET6, "::ffff:198.51.100.0", &device->addresses[0].host);
	inet_pton(AF_INET6, "2001:db8::", &device->addresses[1].host);
	for (size_t i = 0; i < FAKE_ADDRESSES; i++)
		device->addresses[i].host.s6_addr[15] = (uint8_t)(index + 1);
	return device;
}

void fake_remove_device(struct fake_device *device)
{
	device->removed = true;
	ids_raise(device, RDMA_CM_EVENT_DEVICE_REMOVAL);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = fake_new((FAKE_DEVICES_MAX + 1) * sizeof(struct ibv_device *));
	int count = 0;

	for (size_t i = 0; i < fake.device_count; i++)
		if (!fake.devices[i].removed)
			list[count++] = &fake.devices[i].device;
	if (num_devices)
		*num_devices = count;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	fake_free(list);
}

struct fake_context *context_of(struct ibv_context *context)
{
	return container_of(context, struct fake_context, context);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct fake_device *model = container_of(device, struct fake_device, device);
	struct fake_context *context;

	errno = ENODEV;
	if (model->removed || fake_fails())
		return NULL;
	context = fake_new(sizeof(*context));
	context->device = model;
	mailbox_init(&context->events);
	context->context.device = device;
	context->context.async_fd = context->events.fd;
	context->context.ops = (struct ibv_context_ops){ .poll_cq = cq_poll,
							 .req_notify_cq = cq_notify,
							 .post_send = qp_post_send,
							 .post_recv = qp_post_receive };
	list_init(&context->node);
	list_append(&fake.contexts, &context->node);
	return &context->context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct fake_context *ours = context_of(context);

	require(!ours->children, "a device was closed under its objects");
	mailbox_fini(&ours->events);
	list_remove(&ours->node);
	fake_free(ours);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const struct fake_model *model = &context_of(context)->device->model;

	*device_attr = (struct ibv_device_attr){ .max_qp_wr = model->max_qp_wr,
						 .max_cqe = model->max_cqe,
						 .max_sge = 1 };
	return fake_fails() ? errno : 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	const struct fake_device *device = context_of(context)->device;
	struct ibv_port_attr *port = (struct ibv_port_attr *)port_attr;

	require(port_num == 1, "there is no such port");
	port->state = device->port_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
	port->max_msg_sz = device->model.max_message_bytes;
	return fake_fails() ? errno : 0;
}

struct ibv_async_event *context_raise(struct ibv_context *context, enum ibv_event_type type,
				      const void *subject)
{
	struct letter *letter = mailbox_post(&context_of(context)->events, subject);

	letter->async.event_type = type;
	return &letter->async;
}

void fake_raise(enum ibv_event_type type)
{
	if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_DEVICE_FATAL) {
		list_for_each(node, &fake.contexts)
			context_raise(&container_of(node, struct fake_context, node)->context, type,
				      NULL)
				->element.port_num = 1;
		return;
	}
	list_for_each(node, &fake.qps) {
		struct ibv_qp *qp = &container_of(node, struct fake_qp, node)->qp;

		if (type == IBV_EVENT_CQ_ERR)
			cq_raise_error(qp->send_cq);
		else
			context_raise(qp->context, type, qp)->element.qp = qp;
	}
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct letter *letter = mailbox_take(&context_of(context)->events);

	if (!letter)
		return -1;
	*event = letter->async;
	fake.unacknowledged++;
	fake_free(letter);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	(void)event;
	fake.unacknowledged--;
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
	(void)event;
	return "an event";
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct fake_pd *pd = fake_fails() ? NULL : fake_new(sizeof(*pd));

	if (!pd)
		return NULL;
	pd->pd.context = context;
	context_of(context)->children++;
	return &pd->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct fake_pd *ours = container_of(pd, struct fake_pd, pd);
	struct fake_context *context = context_of(pd->context);

	require(!ours->mrs && !ours->qps, "a domain was freed while in use");
	context->children--;
	fake_free(ours);
	return context->device->removed ? EIO : 0;
}

static uint64_t whole_pages(uint64_t length)
{
	return (length + 4095) / 4096 * 4096;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct fake_context *context = context_of(pd->context);
	struct fake_mr *mr;

	require(iova == (uintptr_t)addr, "siw ignores the iova");
	require(!(access & ~(unsigned int)(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)),
		"needless access rights");
	require(length <= 256 * KIB || *fake.in_job, "a large registration blocks the loop");
	fake.registrations_tried++;
	errno = context->device->removed ? EIO : ENOMEM;
	if (context->device->removed || fake_fails() ||
	    (!fake.memlock_waived &&
	     context->pinned_bytes + whole_pages(length) > fake.memlock.rlim_cur))
		return NULL;
	mr = fake_new(sizeof(*mr));
	mr->mr =
		(struct ibv_mr){ .context = pd->context, .pd = pd, .addr = addr, .length = length };
	mr->mr.lkey = ++fake.serial;
	mr->mr.rkey = ++fake.serial;
	mr->access = access;
	list_init(&mr->node);
	list_append(&fake.mrs, &mr->node);
	context->pinned_bytes += whole_pages(length);
	container_of(pd, struct fake_pd, pd)->mrs++;
	return &mr->mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct fake_mr *ours = container_of(mr, struct fake_mr, mr);
	struct fake_context *context = context_of(mr->context);

	context->pinned_bytes -= whole_pages(mr->length);
	container_of(mr->pd, struct fake_pd, pd)->mrs--;
	list_remove(&ours->node);
	fake_free(ours);
	return context->device->removed ? EIO : 0;
}

bool pd_allows(const struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
	       unsigned int access)
{
	list_for_each(node, &fake.mrs) {
		const struct fake_mr *ours = container_of(node, struct fake_mr, node);
		const struct ibv_mr *mr = &ours->mr;

		if (key == (access & IBV_ACCESS_REMOTE_WRITE ? mr->rkey : mr->lkey))
			return mr->pd == pd && (ours->access & access) == access &&
			       address >= (uintptr_t)mr->addr &&
			       address + length <= (uintptr_t)mr->addr + mr->length;
	}
	return false;
}

/* The linker sends the calls of these four here. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __wrap_getrlimit(int resource, struct rlimit *limit);
int __wrap_setrlimit(int resource, const struct rlimit *limit);
int __wrap_getifaddrs(struct ifaddrs **interfaces);
void __wrap_freeifaddrs(struct ifaddrs *interfaces);

int __wrap_getrlimit(int resource, struct rlimit *limit)
{
	require(resource == RLIMIT_MEMLOCK, "an unknown limit");
	*limit = fake.memlock;
	return 0;
}

int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
	require(resource == RLIMIT_MEMLOCK && limit->rlim_max == fake.memlock.rlim_max,
		"the hard limit was changed");
	fake.memlock = *limit;
	return 0;
}

/* Loopback first, then the addresses of every device, removed or not. */
int __wrap_getifaddrs(struct ifaddrs **interfaces)
{
	size_t count = 1 + fake.device_count * FAKE_ADDRESSES;
	struct {
		struct ifaddrs interface;
		struct sockaddr_storage address;
	} *all = fake_new(count * sizeof(*all));

	for (size_t i = 0; i < count; i++) {
		struct address address = { .host = IN6ADDR_LOOPBACK_INIT };

		if (i)
			address = fake.devices[(i - 1) / FAKE_ADDRESSES]
					  .addresses[(i - 1) % FAKE_ADDRESSES];
		address_to_socket(&address, &all[i].address);
		all[i].interface.ifa_addr = (struct sockaddr *)&all[i].address;
		all[i].interface.ifa_flags = IFF_UP;
		all[i].interface.ifa_next = i + 1 < count ? &all[i + 1].interface : NULL;
	}
	*interfaces = &all->interface;
	return 0;
}

void __wrap_freeifaddrs(struct ifaddrs *interfaces)
{
	fake_free(interfaces);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
