#include "poll/nested.h"

#include "error.h"
#include "operation.h"

#define QUICK_LOOKS 7

static uint32_t nested_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_nested_set *nested = (struct rp_nested_set *)handle;
	struct rp_handle *port = nested->port;
	uint32_t ready = events & RP_OPENED && port ? port->ops->ready(port, RP_OPENED) : 0;

	if (events & RP_IN && (atomic_load(&nested->pending) || rp_set_any_ready(&nested->set) ||
			       rp_set_due(&nested->set)))
		ready |= RP_IN;
	return ready;
}

static bool nested_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_nested_set *nested = (struct rp_nested_set *)handle;

	atomic_store(&nested->armed, true);
	rp_poller_set_alarm(&nested->alarm,
			    events & RP_IN ? atomic_load(&nested->set.due_ns) : RP_NEVER);
	return rp_set_arm(&nested->set);
}

static void nested_drop(struct rp_handle *handle)
{
	struct rp_nested_set *nested = (struct rp_nested_set *)handle;

	nested->drop(nested);
}

static const struct rp_handle_ops nested_ops = {
	.ready = nested_ready,
	.arm = nested_arm,
	.drop = nested_drop,
};

int rp_nested_init(struct rp_nested_set *nested, struct rp_client *client,
		   void (*drop)(struct rp_nested_set *nested))
{
	int err = rp_poller_enter(client);

	if (err)
		return err;
	*nested = (struct rp_nested_set){ .drop = drop, .alarm.handle = &nested->set.handle };
	rp_set_init(&nested->set);
	rp_poller_unlock(client);
	return rp_handle_init(&nested->set.handle, &nested_ops, client);
}

void rp_nested_fini(struct rp_nested_set *nested)
{
	struct rp_client *client = rp_nested_client(nested);

	rp_poller_forget(&nested->set.handle);
	if (!rp_client_inherited(client)) {
		rp_poller_lock(client);
		rp_poller_set_alarm(&nested->alarm, RP_NEVER);
		rp_poller_unlock(client);
	}
	rp_handle_fini(&nested->set.handle);
}

void rp_nested_add(struct rp_nested_set *nested, struct rp_handle *member, uint32_t events,
		   void *context)
{
	rp_poller_lock(member->client);
	member->context = context;
	rp_set_add(&nested->set, member);
	rp_set_mark(member);
	rp_set_refresh(&nested->set);
	rp_poller_unlock(member->client);
	rp_poller_set_events(member, events);
}

uint32_t rp_nested_begin(struct rp_nested_set *nested)
{
	struct rp_set *set = &nested->set;
	struct rp_client *client = rp_nested_client(nested);
	bool news = set->hot_count != set->count &&
		    (atomic_load_explicit(&client->control->events.root, memory_order_relaxed) ||
		     atomic_load(&set->has_marked) || rp_completions_waiting(client));

	if (news || (set->count > RP_SET_FEW && rp_set_needs_cooling(set))) {
		rp_poller_lock(client);
		rp_poller_collect(client);
		rp_set_refresh(set);
		rp_poller_unlock(client);
	}
	return set->hot_count;
}

void rp_nested_spin(struct rp_nested_set *nested, struct rp_waiter *waiter)
{
	if (waiter->yield_until_ns || !waiter->timeout_ms || nested->set.hot_count > RP_SET_FEW)
		return;
	for (int i = 0; i < QUICK_LOOKS && !rp_set_find_input(&nested->set); i++, waiter->spun++)
		rp_cpu_relax();
}

int rp_nested_wait(struct rp_nested_set *nested, struct rp_waiter *waiter)
{
	int err = rp_poller_wait(&nested->set, waiter);

	if (!err)
		rp_nested_spin(nested, waiter);
	return err;
}

void rp_nested_republish(struct rp_nested_set *nested, bool pending, uint64_t due_ns)
{
	bool was_pending = atomic_load_explicit(&nested->pending, memory_order_relaxed);
	uint64_t was_due_ns = atomic_load_explicit(&nested->set.due_ns, memory_order_relaxed);

	atomic_store_explicit(&nested->pending, pending, memory_order_relaxed);
	atomic_store_explicit(&nested->set.due_ns, due_ns, memory_order_relaxed);
	if (pending <= was_pending && due_ns >= was_due_ns)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&nested->armed) && atomic_exchange(&nested->armed, false))
		rp_poller_notify(&nested->set.handle, RP_IN);
}

int rp_nested_watch(struct rp_nested_set *nested, uint32_t events, void *context)
{
	if (!nested)
		return rp_fail(-EINVAL);
	if (events & ~(uint32_t)(nested->port ? RP_IN | RP_OPENED : RP_IN))
		return rp_fail_with(
			-EINVAL,
			"callers and servers have no events %#x; use RP_IN, or RP_OPENED for a server",
			events);
	return rp_poller_watch(&nested->set.handle, events, context);
}
