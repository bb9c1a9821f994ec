#include "rdma/domain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AT_ONCE_MAX_BYTES (256 * KIB)
#define EVICTIONS_PER_TURN 32
#define RETRY_AFTER_NS (5 * NS_PER_S)

enum pin_state {
	PIN_NEW,
	PIN_OVER_LIMIT,
	PIN_FAILED,
	PIN_REGISTERING,
	PIN_READY,
	PIN_DETACHED /* taken from its domain */
};

/*
 * One region in one domain. It lives while the region lists it or a job has it. Only a call that
 * is given the region touches the region, so a domain that goes first leaves a pin detached
 * if that is its region's first.
 */
struct pin {
	struct pin *next, *previous; /* of the region */
	struct table_entry by_region;
	struct list node; /* in the domain's pins, or in the node's detached ones */
	struct rdma *rdma;
	struct domain *domain;
	enum pin_state state;
	unsigned int references;
	uint64_t charged_bytes, retry_ns;

	void *base;
	uint64_t length;
	enum region_use use;
	struct job add, remove;
	struct ibv_mr *mr; /* these two belong to the jobs while there are any */
	int err;
};

struct domain *domain_join(struct device *device, const char *peer)
{
	enum domain_scope scope = device->rdma->domain_per_peer ? DOMAIN_PEER : DOMAIN_DEVICE;
	struct table *domains = &device->domains_by_peer;
	struct domain *domain;
	uint64_t key;

	if (!peer)
		scope = DOMAIN_EMPTY;
	key = scope == DOMAIN_PEER ? table_hash_text(domains, peer) : 0;
	for (struct table_entry *entry = table_find(domains, scope, key); entry;
	     entry = table_find_next(entry)) {
		domain = container_of(entry, struct domain, by_peer);
		if (scope != DOMAIN_PEER || strcmp(domain->peer, peer) == 0) {
			domain->connections++;
			list_append(&device->domains, &domain->node);
			return domain;
		}
	}
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return NULL;
	domain->pd = ibv_alloc_pd(device->context);
	if (!domain->pd) {
		free(domain);
		return NULL;
	}
	domain->device = device;
	domain->scope = scope;
	domain->connections = 1;
	if (scope == DOMAIN_PEER)
		snprintf(domain->peer, sizeof(domain->peer), "%s", peer);
	list_init(&domain->pins);
	list_init(&domain->node);
	list_append(&device->domains, &domain->node);
	table_insert(domains, &domain->by_peer, scope, key);
	return domain;
}

void domain_leave(struct domain *domain)
{
	if (--domain->connections)
		return;
	list_prepend(&domain->device->domains, &domain->node);
	node_reap_soon(domain->device->rdma);
}

static void pin_release(struct pin *pin)
{
	if (--pin->references)
		return;
	list_remove(&pin->node);
	free(pin);
}

static void refund(struct pin *pin)
{
	if (!pin->charged_bytes)
		return;
	pin->rdma->memlock.region_bytes -= pin->charged_bytes;
	pin->rdma->registrations--;
	pin->charged_bytes = 0;
}

static void submit(struct pin *pin, struct job *job)
{
	pin->references++;
	node_submit(pin->rdma, JOB_MEMORY, job);
}

static void end_job(struct pin *pin)
{
	struct rdma *rdma = pin->rdma;

	pin_release(pin);
	node_job_done(rdma);
}

static void add_run(struct job *job)
{
	struct pin *pin = container_of(job, struct pin, add);
	unsigned int access =
		pin->use == REGION_RECEIVE ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;

	/* A registration cannot be split, but then it finds its pages without any lock. */
	if (pin->length > AT_ONCE_MAX_BYTES && pin->rdma->host->fault_in)
		pin->rdma->host->fault_in(pin->base, pin->length);
	pin->mr = ibv_reg_mr(pin->domain->pd, pin->base, pin->length, access);
	/* No failure may pass for success, or for "ask again". */
	if (!pin->mr)
		pin->err = errno && errno != EINPROGRESS ? -errno : -EIO;
}

static void note_outcome(struct pin *pin)
{
	struct host *host = pin->rdma->host;

	if (pin->mr) {
		pin->state = PIN_READY;
		return;
	}
	refund(pin);
	pin->state = PIN_FAILED;
	pin->retry_ns = host->now_ns + RETRY_AFTER_NS;
	log_warning(host->log, "rdma-register",
		    "cannot register %" PRIu64 " KiB on %s (%s), so that data is copied%s",
		    pin->length / KIB, pin->domain->device->name, strerror(-pin->err),
		    pin->err == -ENOMEM ? "; if the memlock limit is why, " MEMLOCK_REMEDY : "");
}

static void add_done(struct job *job)
{
	struct pin *pin = container_of(job, struct pin, add);

	if (pin->state == PIN_REGISTERING)
		note_outcome(pin);
	end_job(pin);
}

static void remove_run(struct job *job)
{
	struct pin *pin = container_of(job, struct pin, remove);

	/* This fails once the device is removed, but then the kernel has dropped the pages. */
	if (pin->mr)
		ibv_dereg_mr(pin->mr);
}

static void leave_domain(struct pin *pin)
{
	refund(pin);
	if (--pin->domain->pin_count == 0 && !pin->domain->connections)
		node_reap_soon(pin->rdma);
	pin->domain = NULL;
}

static void remove_done(struct job *job)
{
	struct pin *pin = container_of(job, struct pin, remove);

	leave_domain(pin);
	end_job(pin);
}

/* A user's jobs keep order, so the removal may be queued behind a registration that has not run. */
static void pin_detach(struct pin *pin)
{
	enum pin_state state = pin->state;

	if (state != PIN_DETACHED)
		table_remove(&pin->domain->pins_by_region, &pin->by_region);
	pin->state = PIN_DETACHED;
	list_append(&pin->rdma->detached_pins, &pin->node);
	if (state == PIN_READY || state == PIN_REGISTERING)
		submit(pin, &pin->remove);
	else if (state != PIN_DETACHED)
		leave_domain(pin);
}

/* For a domain that goes before the region. */
static void pin_evict(struct pin *pin)
{
	pin_detach(pin);
	if (!pin->previous)
		return;
	pin->previous->next = pin->next;
	if (pin->next)
		pin->next->previous = pin->previous;
	pin_release(pin);
}

static struct pin *take_first_pin(struct region *region)
{
	struct pin *pin = region->pins;

	region->pins = pin->next;
	if (pin->next)
		pin->next->previous = NULL;
	return pin;
}

static struct pin *find_pin(const struct domain *domain, struct region *region)
{
	struct pin *first = region->pins;
	struct table_entry *entry;

	if (!first || (first->domain == domain && first->state != PIN_DETACHED))
		return first;
	entry = table_find(&domain->pins_by_region, (uintptr_t)region, 0);
	return entry ? container_of(entry, struct pin, by_region) : NULL;
}

static struct pin *pin_new(struct domain *domain, struct region *region)
{
	struct pin *pin = malloc(sizeof(*pin));
	const struct pin *first = region->pins;

	if (!pin)
		return NULL;
	if (first && first->state == PIN_DETACHED)
		pin_release(take_first_pin(region));
	*pin = (struct pin){
		.next = region->pins,
		.rdma = domain->device->rdma,
		.domain = domain,
		.references = 1,
		.base = region->base,
		.length = region->length,
		.use = region->use,
		.add = { .run = add_run, .done = add_done, .uid = region->uid },
		.remove = { .run = remove_run, .done = remove_done, .uid = region->uid },
	};
	list_init(&pin->node);
	list_append(&domain->pins, &pin->node);
	domain->pin_count++;
	table_insert(&domain->pins_by_region, &pin->by_region, (uintptr_t)region, 0);
	if (pin->next)
		pin->next->previous = pin;
	region->pins = pin;
	return pin;
}

static void start(struct pin *pin, bool optional)
{
	struct rdma *rdma = pin->rdma;
	uint64_t bytes = memlock_cost(pin->base, pin->length);

	if (!memlock_charge_region(&rdma->memlock, bytes, optional)) {
		if (pin->state != PIN_OVER_LIMIT)
			log_warning(rdma->host->log, "rdma-memlock",
				    "%" PRIu64 " KiB more do not fit the memlock limit of %" PRIu64
				    " KiB, so that data is copied; " MEMLOCK_REMEDY,
				    bytes / KIB, rdma->memlock.limit_bytes / KIB);
		pin->state = PIN_OVER_LIMIT;
		pin->err = -ENOMEM;
		return;
	}
	pin->charged_bytes = bytes;
	rdma->registrations++;
	pin->state = PIN_REGISTERING;
	if (pin->length > AT_ONCE_MAX_BYTES) {
		submit(pin, &pin->add);
		return;
	}
	add_run(&pin->add);
	note_outcome(pin);
}

int domain_pin(struct domain *domain, struct region *region, struct region_key *key)
{
	struct pin *pin = find_pin(domain, region);

	if (!pin)
		pin = pin_new(domain, region);
	if (!pin)
		return -ENOMEM;
	if (pin->state == PIN_NEW || pin->state == PIN_OVER_LIMIT ||
	    (pin->state == PIN_FAILED && pin->rdma->host->now_ns >= pin->retry_ns))
		start(pin, region->optional);
	if (pin->state != PIN_READY)
		return pin->state == PIN_REGISTERING ? -EINPROGRESS : pin->err;
	*key = (struct region_key){ .address = (uintptr_t)pin->base, .key = pin->mr->rkey };
	return 0;
}

const struct ibv_mr *domain_find(const struct domain *domain, struct region *region)
{
	const struct pin *pin = find_pin(domain, region);

	return pin && pin->state == PIN_READY ? pin->mr : NULL;
}

void rdma_unpin(struct rdma *rdma, struct region *region)
{
	(void)rdma;
	while (region->pins) {
		struct pin *pin = take_first_pin(region);

		pin_detach(pin);
		pin_release(pin);
	}
}

static void domain_free(struct domain *domain)
{
	list_remove(&domain->node);
	table_remove(&domain->device->domains_by_peer, &domain->by_peer);
	ibv_dealloc_pd(domain->pd);
	free(domain);
}

void domains_reap(struct device *device)
{
	unsigned int evictions = 0;

	list_for_each(node, &device->domains) {
		struct domain *domain = container_of(node, struct domain, node);

		if (domain->connections)
			break;
		if (domain->scope == DOMAIN_DEVICE && !device->lost)
			continue;
		list_for_each(pin, &domain->pins) {
			if (evictions++ == EVICTIONS_PER_TURN) {
				node_reap_next_turn(device->rdma);
				return;
			}
			pin_evict(container_of(pin, struct pin, node));
		}
		if (!domain->pin_count)
			domain_free(domain);
	}
}

void domains_destroy(struct device *device)
{
	list_for_each(node, &device->domains) {
		struct domain *domain = container_of(node, struct domain, node);

		list_for_each(entry, &domain->pins) {
			struct pin *pin = container_of(entry, struct pin, node);

			table_remove(&domain->pins_by_region, &pin->by_region);
			remove_run(&pin->remove);
			pin_release(pin);
		}
		domain_free(domain);
	}
}

void pins_free_detached(struct rdma *rdma)
{
	list_for_each(node, &rdma->detached_pins)
		pin_release(container_of(node, struct pin, node));
}
