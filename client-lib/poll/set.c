#include "poll/set.h"

#include "ring/reader.h"

/* Cooling may cost a barrier on every core, so it is done for many handles at a time. */
#define MISSES_PER_COOLING 1024
/* A member cools after so many looks in vain; sooner if it is one of a crowd. */
#define IDLE_LOOKS 4096
#define IDLE_LOOKS_IN_A_CROWD 32
#define CROWD 16

#define CACHE_LINE_BYTES 64

void rp_set_init(struct rp_set *set)
{
	*set = (struct rp_set){ .handle = set->handle, .due_ns = RP_NEVER };
	TAILQ_INIT(&set->hot);
	TAILQ_INIT(&set->marked);
	TAILQ_INIT(&set->cold);
}

static uint32_t watched(struct rp_handle *member)
{
	return atomic_load_explicit(&member->events, memory_order_acquire);
}

static uint32_t ready(struct rp_handle *member)
{
	return member->ops->ready(member, watched(member));
}

/* @list is NULL to take it off all. */
static void move(struct rp_set *set, struct rp_handle *member, struct rp_handle_list *list)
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
		/* In a crowd it has one look in which to prove busy. */
		member->idle_looks = IDLE_LOOKS_IN_A_CROWD - 1;
	}
}

void rp_set_add(struct rp_set *set, struct rp_handle *member)
{
	member->set = set;
	move(set, member, &set->cold);
	set->count++;
}

void rp_set_remove(struct rp_handle *member)
{
	move(member->set, member, NULL);
	member->set->count--;
	member->set = NULL;
}

void rp_set_mark(struct rp_handle *member)
{
	struct rp_set *set = member->set;

	set->quiet = false;
	if (member->list != &set->cold)
		return;
	move(set, member, &set->marked);
	atomic_store(&set->has_marked, true);
}

static void heat_marked(struct rp_set *set)
{
	if (TAILQ_EMPTY(&set->marked))
		return;
	atomic_store(&set->has_marked, false);
	while (!TAILQ_EMPTY(&set->marked))
		move(set, TAILQ_FIRST(&set->marked), &set->hot);
}

/* Arms the hot members that have been idle for @idle_looks, and cools those still not ready. */
static bool cool(struct rp_set *set, uint32_t idle_looks)
{
	struct rp_handle *member, *next;
	bool any = false, local = false, quiet = true;

	for (member = TAILQ_FIRST(&set->hot); member; member = TAILQ_NEXT(member, node)) {
		if (member->idle_looks >= idle_looks) {
			local |= member->ops->arm(member, watched(member));
			any = true;
		}
	}
	if (!any)
		return true;
	rp_client_barrier(set->handle.client, local);
	for (member = TAILQ_FIRST(&set->hot); member; member = next) {
		next = TAILQ_NEXT(member, node);
		if (member->idle_looks < idle_looks)
			continue;
		if (ready(member))
			quiet = false;
		else if (set->count > RP_SET_FEW)
			move(set, member, &set->cold);
	}
	return quiet;
}

bool rp_set_needs_cooling(const struct rp_set *set)
{
	/* Counted so that a walk of the list costs no more than the misses that it ends. */
	return set->count > RP_SET_FEW && set->misses >= rp_max(MISSES_PER_COOLING, set->hot_count);
}

void rp_set_refresh(struct rp_set *set)
{
	heat_marked(set);
	if (!rp_set_needs_cooling(set))
		return;
	set->misses = 0;
	cool(set, set->hot_count > CROWD ? IDLE_LOOKS_IN_A_CROWD : IDLE_LOOKS);
}

bool rp_set_cool(struct rp_set *set)
{
	heat_marked(set);
	set->quiet = cool(set, 0);
	return set->quiet;
}

static bool any_ready(struct rp_handle_list *members)
{
	for (struct rp_handle *member = TAILQ_FIRST(members); member;
	     member = TAILQ_NEXT(member, node))
		if (ready(member))
			return true;
	return false;
}

static bool arm_all(struct rp_handle_list *members)
{
	bool local = false;

	for (struct rp_handle *member = TAILQ_FIRST(members); member;
	     member = TAILQ_NEXT(member, node))
		local |= member->ops->arm(member, watched(member));
	return local;
}

/* Any news will come as a mark. A few members are looked at all the same, which is quicker. */
static bool is_quiet_crowd(const struct rp_set *set)
{
	return set->quiet && set->count > CROWD;
}

bool rp_set_arm(struct rp_set *set)
{
	bool local;

	if (is_quiet_crowd(set))
		return false;
	local = arm_all(&set->hot);
	return arm_all(&set->marked) || local;
}

static bool none_ready(struct rp_set *set)
{
	return !any_ready(&set->marked) && !any_ready(&set->hot);
}

bool rp_set_any_ready(struct rp_set *set)
{
	if (is_quiet_crowd(set))
		return false;
	if (!none_ready(set)) {
		set->vain_checks = 0;
		return true;
	}
	if (set->count <= CROWD || ++set->vain_checks < IDLE_LOOKS_IN_A_CROWD)
		return false;
	set->vain_checks = 0;
	rp_client_barrier(set->handle.client, rp_set_arm(set));
	set->quiet = none_ready(set);
	return !set->quiet;
}

/* Whether a receive would progress. It may miss an end, and costs a fraction of ready(). */
static bool has_input(struct rp_handle *member)
{
	struct rp_reader *reader = member->reader;

	if (!reader || watched(member) != RP_IN)
		return false;
	/* The next message and the head then cross between the cores at the same time. */
	if (reader->cursor) {
		__builtin_prefetch(reader->cursor);
		__builtin_prefetch(reader->cursor + CACHE_LINE_BYTES);
	}
	return rp_reader_ready(reader);
}

bool rp_set_find_input(struct rp_set *set)
{
	for (struct rp_handle *member = TAILQ_FIRST(&set->hot); member;
	     member = TAILQ_NEXT(member, node)) {
		if (has_input(member)) {
			set->turn = member;
			return true;
		}
	}
	return false;
}

struct rp_handle *rp_set_next(struct rp_set *set, uint32_t *looks, uint32_t *events)
{
	while (*looks && set->hot_count) {
		struct rp_handle *member = set->turn ? set->turn : TAILQ_FIRST(&set->hot);

		--*looks;
		set->turn = TAILQ_NEXT(member, node);
		*events = has_input(member) ? RP_IN : ready(member);
		if (*events) {
			member->idle_looks = 0;
			return member;
		}
		member->idle_looks++;
		set->misses++;
	}
	return NULL;
}
