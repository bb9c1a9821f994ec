/* Memory follows the traffic, within budgets. */
#include "system/harness/flow.h"
#include "system/harness/holdings.h"

/* Well above what an idle channel and two clients hold, and well below a grown ring. */
#define SLACK_BYTES (128 * KIB)
#define GROWN_BYTES (2 * SLACK_BYTES)

struct idle {
	size_t resident_bytes[2];
	long pinned_kib[2];
};

static struct idle idle_measure(struct rig *rig)
{
	return (struct idle){ { resident_bytes(rig->a), resident_bytes(rig->b) },
			      { process_status(rig->a->pid, "VmPin:"),
				process_status(rig->b->pid, "VmPin:") } };
}

static bool has_grown(struct rig *rig, const struct idle *idle)
{
	return resident_bytes(rig->a) >= idle->resident_bytes[0] + GROWN_BYTES &&
	       resident_bytes(rig->b) >= idle->resident_bytes[1] + GROWN_BYTES;
}

static void await_shrinking(struct rig *rig, const struct idle *idle)
{
	struct daemon *nodes[] = { rig->a, rig->b };

	for (size_t i = 0; i < 2; i++) {
		WAIT_UNTIL(resident_bytes(nodes[i]) < idle->resident_bytes[i] + SLACK_BYTES);
		WAIT_UNTIL(process_status(nodes[i]->pid, "VmPin:") <
			   idle->pinned_kib[i] + (long)(SLACK_BYTES / KIB));
	}
}

static struct idle grow(struct rig *rig, const struct pair *pair)
{
	struct idle idle;

	pair_exchange(pair);
	idle = idle_measure(rig);
	WAIT_UNTIL((pair_pump(pair, sized(rig, 32 * MIB, 4 * MIB)), has_grown(rig, &idle)));
	return idle;
}

TEST(rings_grow_under_load_and_shrink_when_idle, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct idle idle = grow(rig, &pair);

	await_shrinking(rig, &idle);
	grow(rig, &pair);
}

TEST(rings_shrink_around_a_held_message, ON_ALL)
{
	struct pair pair = pair_start(rig);
	struct idle idle = grow(rig, &pair);
	struct rp_message held;

	send_series(pair.near, 3, 1000);
	EXPECT_OK(rp_recv(pair.far, &held, PATIENCE_MS));
	await_shrinking(rig, &idle);
	pattern_check(&held, 0, 1000);
	expect_numbered(pair.far, 1, 1000);
	expect_numbered(pair.far, 2, 1000);
	pair_pump(&pair, MIB);
}

/* Grows its rings and stops itself; goes on when it is continued. */
static void grow_and_stop(struct rig *rig, struct app *app)
{
	struct pair pair = pair_open(rig);
	struct idle idle = grow(rig, &pair);
	struct app *watcher;

	IN_APP(watcher, rig, NULL) {
		app_announce(app, 1);
		app_await(app, 2);
		await_shrinking(rig, &idle);
		app_announce(app, 3);
	}
	app_join(watcher);
	pair_pump(&pair, MIB);
}

TEST(rings_shrink_while_the_app_is_stopped, ON_ALL)
{
	struct app *app;

	rig_start(rig, "");
	IN_APP(app, rig, NULL)
		grow_and_stop(rig, app);
	app_await(app, 1);
	freeze(app->pid);
	app_announce(app, 2);
	app_await(app, 3);
	thaw(app->pid);
	app_join(app);
}

TEST(a_stalled_reader_earns_no_more_than_the_allowance, ON_LINKS)
{
	struct pair pair = pair_start(rig);

	fill(pair.near, 1000, 5 * MOMENT_MS);
	EXPECT_NUMBER(ctl_number(rig->b, "memory", "elastic_bytes"), <=, 64 * KIB);
}

TEST(an_idle_channel_costs_a_few_pages, ON_LINKS)
{
	const size_t count = sized(rig, 1024, 128);
	struct pair first = pair_start(rig);
	struct idle before = idle_measure(rig);

	for (size_t i = 1; i < count; i++) {
		struct pair pair = pair_another(&first);

		pair_exchange(&pair);
	}
	EXPECT_NUMBER(resident_bytes(rig->a) - before.resident_bytes[0], <=, count * 24 * KIB);
	EXPECT_NUMBER(resident_bytes(rig->b) - before.resident_bytes[1], <=, count * 24 * KIB);
}

/* Opens channels until that is refused; every one of them must work. Returns their number. */
static size_t exhaust(struct rig *rig, const struct pair *first, size_t most)
{
	struct pair *pairs = rig_alloc(rig, most * sizeof(*pairs));
	size_t count = 0;
	int err;

	while (!(err = rp_open(first->near_client, first->address, NULL, PATIENCE_MS,
			       &pairs[count].near))) {
		pairs[count].far = must_accept(first->listener);
		EXPECT_NUMBER(++count, <, most);
	}
	EXPECT_RESULT(err, -EDQUOT);
	EXPECT_TEXT(rp_last_error(), "mem");
	pair_pump(first, MIB);
	for (size_t i = 0; i < count; i++) {
		pair_exchange(&pairs[i]);
		rp_close(pairs[i].near);
		rp_close(pairs[i].far);
	}
	WAIT_UNTIL(!rp_open(first->near_client, first->address, NULL, PATIENCE_MS, &pairs->near));
	return count;
}

TEST(a_full_budget_refuses_new_channels_and_breaks_none, ON_LINKS)
{
	struct pair pair;

	rig_start(rig, "memory: {budget: 2M}\nlimits: {default: {memory: 1G}}\n");
	pair = pair_open(rig);
	EXPECT_NUMBER(exhaust(rig, &pair, 2 * MIB / (4 * KIB)), >=, 16);
	EXPECT_NUMBER(ctl_number(rig->a, "memory", "used_bytes"), <=, 2 * MIB);
}

TEST(a_floor_is_charged_at_open, ON_ALL)
{
	struct rp_channel *channel;
	struct pair pair;
	json_t *tenants;

	rig_start(rig, "limits: {default: {memory: 8M}}\n");
	pair = pair_open_with(rig, CHANNEL_OPTIONS(.window_bytes = MIB), NULL);
	tenants = field(ctl_json(rig->a, NULL, "memory"), "tenants");
	EXPECT_NUMBER(number_field(json_array_get(tenants, 0), "memory_bytes"), >=, MIB);
	EXPECT_RESULT(rp_open(pair.near_client, pair.address,
			      CHANNEL_OPTIONS(.window_bytes = 16 * MIB), PATIENCE_MS, &channel),
		      -EDQUOT);
	pair_exchange(&pair);
}

TEST(pressure_takes_memory_back_from_a_busy_ring, ON_LINKS)
{
	struct flow busy = { .length = 3 * MIB / 2 };
	struct rp_channel *channel;
	struct pair pair;

	rig_start(rig, "memory: {budget: 8M}\nlimits: {default: {memory: 1G}}\n");
	flow_start(rig, &busy);
	WAIT_UNTIL(ctl_number(rig->a, "memory", "elastic_bytes") >= (long long)(4 * MIB));
	pair = pair_open(rig);
	/* These floors need more than the ring has left. */
	for (size_t i = 0; i < 34; i++)
		WAIT_UNTIL(!rp_open(pair.near_client, pair.address,
				    CHANNEL_OPTIONS(.window_bytes = 64 * KIB), PATIENCE_MS,
				    &channel));
	EXPECT_NUMBER(ctl_number(rig->a, "memory", "used_bytes"), <=, 8 * MIB);
	bystander_finish(&busy);
}

TEST(what_is_pinned_fits_the_memlock_limit, ON_RDMA | AS_ROOT)
{
	struct pair pair;

	rig->a->user = rig->b->user = SERVICE;
	rig->a->memlock_bytes = rig->b->memlock_bytes = 4 * MIB;
	pair = pair_start(rig);
	pair_pump(&pair, 16 * MIB);
	EXPECT_NUMBER(ctl_number(rig->a, "memory", "pin_limit_bytes"), <=, 4 * MIB);
	EXPECT_NUMBER(exhaust(rig, &pair, 4 * MIB / (4 * KIB)), >=, 16);
	EXPECT_NUMBER(number_field(ctl_peer(rig->a, rig->b), "reconnects"), ==, 0);
}

/* One client on a, with four channels to each of b and c. Returns a's report. */
static json_t *memory_under_policy(struct rig *rig, const char *policy)
{
	struct daemon *far[] = { rig->b, rig_add(rig, "c", rig->b->host) };
	struct rp_client *client;
	struct pair pairs[8];
	json_t *report;

	rig_start(rig, text(rig, "memory: {%s}\n", policy));
	client = rig_connect(rig->a);
	for (size_t i = 0; i < array_length(pairs); i++) {
		if (i < 2)
			pairs[i] = (struct pair){
				.near_client = client,
				.listener = must_listen(rig_connect(far[i]), "port", NULL),
				.address = text(rig, "%s/port", far[i]->name),
			};
		pairs[i] = pair_another(&pairs[i % 2]);
		pair_exchange(&pairs[i]);
	}
	report = ctl_json(rig->a, NULL, "memory");
	for (size_t i = 0; i < array_length(pairs); i++)
		pair_pump(&pairs[i], MIB);
	return report;
}

TEST(by_default_channels_share_regions_in_one_domain, ON_LINKS)
{
	json_t *memory = memory_under_policy(rig, "");

	EXPECT_NUMBER(number_field(memory, "slabs"), <, 16);
	EXPECT_NUMBER(number_field(memory, "domains"), ==, rig->route->place == ON_RDMA);
}

TEST(each_peer_can_have_its_own_domain, ON_RDMA)
{
	json_t *memory = memory_under_policy(rig, "protection_domain: peer");

	EXPECT_NUMBER(number_field(memory, "domains"), ==, 2);
	EXPECT_NUMBER(number_field(memory, "regions"), <=, number_field(memory, "slabs"));
}

TEST(each_channel_can_have_its_own_regions, ON_LINKS)
{
	EXPECT_NUMBER(number_field(memory_under_policy(rig, "regions: dedicated"), "slabs"), >=,
		      16);
}

TEST(huge_pages_may_be_asked_for_where_there_are_none, ON_LINKS)
{
	memory_under_policy(rig, "huge_pages: true");
}

TEST(all_is_given_back_after_the_clients_leave, ON_ALL)
{
	struct holdings start;
	struct pair pair;
	struct app *app;
	size_t resident;

	rig_start_supervised(rig, "");
	start = holdings_at_start(rig);
	resident = resident_bytes(rig->b);
	pair = pair_open(rig);
	pair_pump(&pair, sized(rig, 64 * MIB, 4 * MIB));
	IN_APP(app, rig, NULL) {
		struct rp_client *client = rig_connect(rig->a);

		for (size_t i = 0; i < sized(rig, 500, 40); i++)
			fill(must_open(client, pair.address, NULL), 1000, 0);
		must_open(client, address_of(rig, NULL, "nobody"),
			  CHANNEL_OPTIONS(.flags = RP_OPEN_ASYNC));
	}
	for (size_t i = 0; i < 20; i++)
		send_numbered(must_accept(pair.listener), 0, 1000);
	app_join(app);
	rig_disconnect(rig, pair.near_client);
	rig_disconnect(rig, pair.far_client);
	holdings_await(rig, &start);
	WAIT_UNTIL(resident_bytes(rig->b) < resident + SLACK_BYTES);
}
