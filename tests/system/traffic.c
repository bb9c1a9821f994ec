/* Every byte on a link shows under some process, in top, in the listings and in the metrics. */
#include <signal.h>

#include "system/harness/broadcast.h"
#include "system/harness/values.h"

#define VALUE_BYTES (256 * KIB)
#define FETCHES 8

/* A run of top that reports until it is stopped. */
struct watch {
	struct rig *rig;
	struct command command;
};

static size_t count_reports(const struct watch *watch)
{
	return file_count(watch->command.output_file, "\n");
}

/* Returns once top has taken its first reading. */
static struct watch watch_start(const struct daemon *daemon)
{
	struct watch watch = { .rig = daemon->rig };

	command_start(watch.rig, &watch.command, ctl_line(daemon, "top -n 9999 -i 0.1 --json"));
	WAIT_UNTIL(count_reports(&watch));
	return watch;
}

/* Gives the reports, which cover all that has happened until now. */
static json_t *watch_finish(struct watch *watch)
{
	size_t count = count_reports(watch) + 2;
	json_t *reports = json_array();
	const char *line;

	WAIT_UNTIL(count_reports(watch) >= count);
	kill(watch->command.pid, SIGKILL);
	command_wait(&watch->command);
	json_array_append_new(watch->rig->reports, reports);
	for (line = watch->command.output; count--; line = strchr(line, '\n') + 1)
		EXPECT(!json_array_append_new(reports,
					      json_loads(line, JSON_DISABLE_EOF_CHECK, NULL)));
	return reports;
}

/* The bytes that the rates @name of one table add up to: in the rows of @pid, or with 0 in all. */
static double total(json_t *reports, const char *table, const char *name, pid_t pid)
{
	json_t *report, *row;
	double bytes = 0;
	size_t i, j;

	json_array_foreach(reports, i, report)
		json_array_foreach(field(report, table), j, row)
			if (!pid || json_integer_value(field(row, "pid")) == pid)
				bytes += (double)number_field(row, name) *
					 (double)number_field(report, "interval_ms") / 1000;
	return bytes;
}

/* Rates are rounded up. */
#define EXPECT_ABOUT(counted, bytes)                                                               \
	do {                                                                                       \
		EXPECT_NUMBER(counted, >=, (bytes)-1);                                             \
		EXPECT_NUMBER(counted, <=, (bytes) + (bytes) / 100);                               \
	} while (0)

static void expect_no_stall(json_t *reports)
{
	json_t *report, *row;
	size_t i, j;

	json_array_foreach(reports, i, report)
		json_array_foreach(field(report, "channels"), j, row)
			EXPECT(!json_is_true(field(row, "stalled")));
}

static void expect_bytes_of(json_t *reports, const char *name, pid_t pid, long long bytes)
{
	json_t *report, *row;
	size_t i, j;

	/* Scripts pass these on to `ringpostctl close`. */
	json_array_foreach(reports, i, report)
		json_array_foreach(field(report, "channels"), j, row)
			EXPECT(json_is_integer(field(row, "id")));
	EXPECT_ABOUT(total(reports, "processes", name, pid), bytes);
	EXPECT_ABOUT(total(reports, "users", name, 0), bytes);
	/* A channel that ends between two listings of one reading may count in both. */
	EXPECT_NUMBER(total(reports, "channels", name, pid) +
			      total(reports, "ended_channels", name, pid),
		      >=, bytes - 1);
}

TEST(fetches_count_for_both_processes_even_when_one_has_left, ON_ALL)
{
	const long long bytes = FETCHES * VALUE_BYTES;
	struct market market = { .capacity = VALUE_BYTES };
	struct watch consuming, producing;
	json_t *consumed, *produced;
	struct rp_transfer *offer;
	struct app *consumer;
	pid_t pid;

	rig_start(rig, "");
	market_open_seller(rig, &market);
	offer = market_offer(&market, 1, VALUE_BYTES, OFFER_OPTIONS(.fetches = FETCHES));
	consuming = watch_start(rig->a);
	producing = watch_start(rig->b);
	IN_APP(consumer, rig, NULL) {
		market_open_buyer(rig, &market);
		for (int i = 0; i < FETCHES; i++)
			market_take(&market, 1, VALUE_BYTES);
	}
	pid = consumer->pid;
	app_join(consumer);
	EXPECT_OK(outcome_of(offer));
	WAIT_UNTIL(!find_row(ctl_json(rig->b, NULL, "channels"), "kind", "supply"));
	consumed = watch_finish(&consuming);
	produced = watch_finish(&producing);

	expect_bytes_of(consumed, "received_bytes_per_s", pid, bytes);
	expect_bytes_of(produced, "sent_bytes_per_s", getpid(), bytes);
	if (rig->a != rig->b)
		EXPECT_ABOUT(total(consumed, "peers", "received_bytes_per_s", 0), bytes);
	EXPECT_NUMBER(number_field(find_row(ctl_json(rig->b, NULL, "clients"), "pid",
					    text(rig, "%d", getpid())),
				   "sent_bytes"),
		      ==, bytes);
	EXPECT_TEXT(ctl(rig->a, "metrics"),
		    text(rig, "user_received_bytes_total{uid=\"%u\"} %lld\n", getuid(), bytes));
}

static long long link_bytes(struct rig *rig)
{
	return number_field(ctl_peer(rig->a, rig->b), "counters.received_bytes");
}

TEST(short_channels_and_topics_count_for_their_processes, ON_TCP)
{
	struct pair pair = pair_start(rig);
	struct rp_topic *topic = must_create(pair.far_client, NULL);
	struct watch receiving = watch_start(rig->a), sending = watch_start(rig->b);
	struct rp_subscription *subscription =
		must_subscribe(pair.near_client, address_of(rig, NULL, "topic"));
	json_t *received, *sent;

	for (uint32_t i = 0; i < 20; i++) {
		struct pair brief = pair_another(&pair);

		pair_exchange(&brief);
		rp_close(brief.near);
		rp_close(brief.far);
		EXPECT_OK(try_publish(topic, i, 1000, PATIENCE_MS));
		expect_published(subscription, i, 1000);
	}
	received = watch_finish(&receiving);
	sent = watch_finish(&sending);
	EXPECT_NUMBER(link_bytes(rig), >, 20000);
	EXPECT_ABOUT(total(received, "processes", "received_bytes_per_s", getpid()),
		     link_bytes(rig));
	EXPECT_ABOUT(total(sent, "processes", "sent_bytes_per_s", getpid()), link_bytes(rig));
}

TEST(a_value_on_its_way_is_no_stall_and_shows_at_both_ends, ON_TCP)
{
	const size_t bytes = 2 * MIB;
	struct watch consuming, producing;
	struct rp_transfer *offer;
	struct market market;
	json_t *produced;

	/* The cap makes it last for several reports. */
	rig_start(rig, "limits: {default: {rate: 4M}}\n");
	market = market_open(rig, bytes);
	offer = market_offer(&market, 1, bytes, NULL);
	consuming = watch_start(rig->a);
	producing = watch_start(rig->b);
	market_take(&market, 1, bytes);
	EXPECT_OK(outcome_of(offer));
	expect_no_stall(watch_finish(&consuming));
	produced = watch_finish(&producing);
	expect_no_stall(produced);
	expect_bytes_of(produced, "sent_bytes_per_s", getpid(), (long long)bytes);
}

static bool is_stalled(const struct daemon *daemon, const char *kind)
{
	return json_is_true(
		field(find_row(ctl_json(daemon, NULL, "channels"), "kind", kind), "stalled"));
}

TEST(a_value_that_is_given_no_room_is_stalled_at_both_ends, ON_HOST)
{
	struct market market = market_start(rig, VALUE_BYTES);
	struct rp_transfer *offer = market_offer(&market, 1, VALUE_BYTES, NULL);
	struct rp_transfer *fetch = market_claim(&market, 1);

	WAIT_UNTIL(is_stalled(rig->b, "supply") && is_stalled(rig->a, "fetch"));
	EXPECT_TEXT(ctl(rig->a, "top -i 0.01"), text(rig, "pid %d", getpid()));
	EXPECT_TEXT(ctl(rig->b, "top -i 0.01"), "  STALLED by ");
	EXPECT_OK(rp_fetch_into(fetch, market.sink, VALUE_BYTES));
	EXPECT_OK(outcome_of(fetch));
	EXPECT_OK(outcome_of(offer));
}
