#include "calls/set.h"

#include "calls/wire.h"
#include "error.h"

/* So few members never cool, and so need no news from the daemon while the runner is awake. */
#define FEW 2
#define QUICK_LOOKS 7

static struct rp_poller *poller_of(struct rp_set *set)
{
	return &set->handle.client->poller;
}

static uint32_t awaited(struct rp_member *member)
{
	return atomic_load_explicit(&member->handle->events, memory_order_acquire);
}

static bool member_ready(struct rp_member *member)
{
	struct rp_handle *handle = member->handle;

	if (rp_unlikely(atomic_load_explicit(&member->opening, memory_order_relaxed)))
		return atomic_load(&handle->slot->open) || handle->ops->ready(handle, RP_END);
	return handle->ops->ready(handle, awaited(member));
}

static bool any_ready(struct rp_members *members)
{
	for (struct rp_member *member = TAILQ_FIRST(members); member;
	     member = TAILQ_NEXT(member, node))
		if (member_ready(member))
			return true;
	return false;
}

/* Arms those that have been idle for @idle_looks. Returns whether an app rings any of them. */
static bool arm_idle(struct rp_members *members, uint32_t idle_looks)
{
	bool local = false;

	for (struct rp_member *member = TAILQ_FIRST(members); member;
	     member = TAILQ_NEXT(member, node))
		if (!idle_looks || member->idle_looks >= idle_looks)
			local |= member->handle->ops->arm(member->handle, awaited(member));
	return local;
}

/* @list is NULL to take it off all. */
static void move(struct rp_set *set, struct rp_member *member, struct rp_members *list)
{
	if (member->list == &set->hot) {
		set->hot_count--;
		if (set->turn == member)
			set->turn = TAILQ_NEXT(member, node);
	}
	if (member->list)
		TAILQ_REMOVE(member->list, member, node);
	member->list = list;
	if (list)
		TAILQ_INSERT_TAIL(list, member, node);
	if (list == &set->hot) {
		set->hot_count++;
		member->idle_looks = 0;
	}
}

static void heat_list(struct rp_set *set, struct rp_members *members)
{
	while (!TAILQ_EMPTY(members))
		move(set, TAILQ_FIRST(members), &set->hot);
}

static uint32_t set_ready(struct rp_handle *handle, uint32_t events)
{
	struct rp_set *set = (struct rp_set *)handle;
	bool ready = atomic_load(&set->pending) || any_ready(&set->stirred) ||
		     any_ready(&set->hot) || rp_set_due(set);

	return ready ? events & RP_IN : 0;
}

static bool set_arm(struct rp_handle *handle, uint32_t events)
{
	struct rp_set *set = (struct rp_set *)handle;
	bool local = arm_idle(&set->hot, 0);

	(void)events;
	atomic_store(&set->armed, true);
	rp_poller_alarm(handle, atomic_load(&set->due_ns));
	return arm_idle(&set->stirred, 0) || local;
}

static void set_stir(struct rp_handle *handle, struct rp_handle *part)
{
	struct rp_set *set = (struct rp_set *)handle;
	struct rp_member *member = part->context;

	if (member->list == &set->cold)
		move(set, member, &set->stirred);
	atomic_store(&set->news, true);
	if (set->dozer)
		rp_poller_rouse(poller_of(set), set->dozer);
}

static void set_drop(struct rp_handle *handle)
{
	struct rp_set *set = (struct rp_set *)handle;

	set->drop(set);
}

static const struct rp_handle_ops set_ops = {
	.ready = set_ready,
	.arm = set_arm,
	.drop = set_drop,
	.stir = set_stir,
};

int rp_set_init(struct rp_set *set, struct rp_client *client, void (*drop)(struct rp_set *set))
{
	uint32_t index = 0;
	int err = rp_poller_extend(client);

	if (!err)
		err = rp_slots_take(client, &index);
	if (err)
		return err;
	*set = (struct rp_set){ .drop = drop, .due_ns = RP_NEVER };
	TAILQ_INIT(&set->hot);
	TAILQ_INIT(&set->stirred);
	TAILQ_INIT(&set->cold);
	rp_handle_init(&set->handle, &set_ops, client, index);
	return 0;
}

void rp_set_fini(struct rp_set *set)
{
	if (!rp_set_usable(set))
		rp_poller_forget(&set->handle);
	rp_handle_fini(&set->handle);
}

void rp_set_add(struct rp_set *set, struct rp_member *member, struct rp_handle *handle)
{
	pthread_mutex_lock(&poller_of(set)->lock);
	member->handle = handle;
	handle->owner = &set->handle;
	handle->context = member;
	move(set, member, &set->hot);
	set->count++;
	pthread_mutex_unlock(&poller_of(set)->lock);
	rp_member_await(member, member->opening ? RP_IN | RP_OUT : RP_IN);
}

void rp_set_remove(struct rp_set *set, struct rp_member *member)
{
	if (rp_set_usable(set))
		return;
	pthread_mutex_lock(&poller_of(set)->lock);
	atomic_store(&member->handle->events, 0);
	member->handle->owner = NULL;
	move(set, member, NULL);
	set->count--;
	pthread_mutex_unlock(&poller_of(set)->lock);
}

void rp_member_await(struct rp_member *member, uint32_t events)
{
	uint32_t before = awaited(member);

	if (rp_likely(events == before))
		return;
	atomic_store(&member->handle->events, events);
	rp_poller_touch(member->handle, events & ~before);
}

/* Takes in the marks. Hold the lock. */
static void absorb(struct rp_set *set)
{
	rp_poller_collect(set->handle.client);
	atomic_store(&set->news, false);
	heat_list(set, &set->stirred);
}

/* Arms and cools those that have been idle for @idle_looks. Returns whether none is ready. */
static bool cool(struct rp_set *set, uint32_t idle_looks)
{
	struct rp_member *member, *next;
	bool quiet = true;

	rp_client_barrier(set->handle.client, arm_idle(&set->hot, idle_looks));
	for (member = TAILQ_FIRST(&set->hot); member; member = next) {
		next = TAILQ_NEXT(member, node);
		if (member->idle_looks < idle_looks)
			continue;
		if (member_ready(member))
			quiet = false;
		else if (set->count > FEW)
			move(set, member, &set->cold);
	}
	return quiet;
}

uint32_t rp_set_begin(struct rp_set *set)
{
	struct rp_bitmap *marks = &set->handle.client->control->events;
	bool tired =
		set->count > FEW && set->misses >= rp_max(RP_MISSES_PER_COOLING, set->hot_count);

	if (!tired && (set->hot_count == set->count ||
		       (!atomic_load_explicit(&marks->root, memory_order_relaxed) &&
			!atomic_load(&set->news))))
		return set->hot_count;

	pthread_mutex_lock(&poller_of(set)->lock);
	absorb(set);
	if (tired) {
		set->misses = 0;
		cool(set, rp_idle_looks(set->hot_count));
	}
	pthread_mutex_unlock(&poller_of(set)->lock);
	return set->hot_count;
}

/* Whether a receive would progress. It may miss an end, and costs a fraction of member_ready(). */
static bool has_input(struct rp_member *member)
{
	struct rp_reader *reader = member->reader;

	if (!reader || awaited(member) != RP_IN)
		return false;
	/* The next message and the head then cross between the cores at the same time. */
	if (reader->cursor) {
		__builtin_prefetch(reader->cursor);
		__builtin_prefetch(reader->cursor + RP_CACHE_LINE_BYTES);
	}
	return rp_reader_ready(reader);
}

void rp_set_spin(struct rp_set *set, struct rp_waiter *waiter)
{
	if (waiter->yield_until_ns || !waiter->timeout_ms || set->hot_count > FEW)
		return;
	for (int i = 0; i < QUICK_LOOKS; i++, waiter->spun++) {
		for (struct rp_member *member = TAILQ_FIRST(&set->hot); member;
		     member = TAILQ_NEXT(member, node)) {
			if (has_input(member)) {
				set->turn = member;
				return;
			}
		}
		rp_cpu_relax();
	}
}

struct rp_member *rp_set_next(struct rp_set *set, uint32_t *looks)
{
	while (*looks && set->hot_count) {
		struct rp_member *member = set->turn ? set->turn : TAILQ_FIRST(&set->hot);

		--*looks;
		set->turn = TAILQ_NEXT(member, node);
		if (has_input(member) || member_ready(member)) {
			member->idle_looks = 0;
			return member;
		}
		member->idle_looks++;
		set->misses++;
	}
	return NULL;
}

static int doze(struct rp_set *set, uint64_t deadline_ns)
{
	struct rp_dozer dozer = { 0 };
	int err = 0;

	pthread_mutex_lock(&poller_of(set)->lock);
	absorb(set);
	if (cool(set, 0)) {
		set->dozer = &dozer;
		err = rp_poller_doze(set->handle.client, &dozer,
				     rp_min(deadline_ns, atomic_load(&set->due_ns)));
		set->dozer = NULL;
	}
	pthread_mutex_unlock(&poller_of(set)->lock);
	return err;
}

int rp_set_wait(struct rp_set *set, struct rp_waiter *waiter)
{
	bool sleep;
	int err = rp_waiter_linger(waiter, &sleep);

	if (sleep)
		return doze(set, waiter->deadline_ns);
	if (!err)
		rp_set_spin(set, waiter);
	/* A daemon that has gone marks nothing, yet what it delivered comes first. */
	if (!err && waiter->told_gone) {
		pthread_mutex_lock(&poller_of(set)->lock);
		heat_list(set, &set->cold);
		pthread_mutex_unlock(&poller_of(set)->lock);
	}
	return err;
}

void rp_set_republish(struct rp_set *set, bool pending, uint64_t due_ns)
{
	bool was_pending = atomic_load_explicit(&set->pending, memory_order_relaxed);
	uint64_t was_due_ns = atomic_load_explicit(&set->due_ns, memory_order_relaxed);

	atomic_store_explicit(&set->pending, pending, memory_order_relaxed);
	atomic_store_explicit(&set->due_ns, due_ns, memory_order_relaxed);
	if (pending <= was_pending && due_ns >= was_due_ns)
		return;
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&set->armed) && atomic_exchange(&set->armed, false))
		rp_poller_touch(&set->handle, RP_IN);
}

int rp_set_watch(struct rp_set *set, uint32_t events, void *context)
{
	if (events & ~(uint32_t)RP_IN)
		return rp_fail_with(
			-EINVAL, "callers and servers have no events %#x; use RP_IN or 0", events);
	return set ? rp_poller_watch(&set->handle, events, context) : rp_fail(-EINVAL);
}
