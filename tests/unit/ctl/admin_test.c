#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/admin_page.h"
#include "core/link/dial.h"
#include "unit/ctl/rig.h"

static long long number(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

static const char *text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static const json_t *first_item(const struct rig *rig)
{
	return json_array_get(json_object_get(rig->answer, "items"), 0);
}

static size_t count_listed(struct rig *rig, uint32_t uid, enum rp_admin_command command)
{
	json_t *items = rig_list(rig, uid, command);
	size_t count = json_array_size(items);

	json_decref(items);
	return count;
}

START_TEST(anyone_gets_the_status)
{
	struct rig *rig = rig_new();

	rig_add_channel(rig, rig_add_client(rig, BOB), 100);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_STATUS, 0, "")), 0);
	ck_assert_uint_eq(rig->reply.header.number, 9);
	ck_assert_int_eq(number(rig->answer, "pid"), getpid());
	ck_assert_pstr_eq(text(rig->answer, "incarnation"), "0000000000000abc");
	ck_assert_pstr_eq(text(rig->answer, "rdma_error"), "no device");
	ck_assert_int_eq(number(rig->answer, "peers"), 601);
	ck_assert_int_eq(number(rig->answer, "channels"), 1);
	ck_assert(json_is_false(json_object_get(rig->answer, "admin")));
	rig_free(rig);
}
END_TEST

static const enum rp_admin_command private_listings[] = { RP_ADMIN_CLIENTS, RP_ADMIN_CHANNELS,
							  RP_ADMIN_TENANTS };

START_TEST(users_see_only_their_own_objects)
{
	enum rp_admin_command listing = private_listings[_i];
	struct rig *rig = rig_new();

	rig_add_channel(rig, rig_add_client(rig, ALICE), 100);
	rig_add_channel(rig, rig_add_client(rig, BOB), 101);
	ck_assert_uint_eq(count_listed(rig, ROOT, listing), 2);
	ck_assert_uint_eq(count_listed(rig, geteuid(), listing), 2);
	ck_assert_uint_eq(count_listed(rig, OPERATOR, listing), 2);
	ck_assert_uint_eq(count_listed(rig, BOB, listing), 1);
	ck_assert_int_eq(number(first_item(rig), "uid"), BOB);
	rig_free(rig);
}
END_TEST

START_TEST(only_admins_change_anything)
{
	struct rig *rig = rig_new();
	struct client *client = rig_add_client(rig, ALICE);
	struct channel *channel = rig_add_channel(rig, client, 100);
	struct rp_admin_request drop = rig_request(RP_ADMIN_DROP, client->saved.id, "");

	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_CLOSE, 100, "")), -EACCES);
	ck_assert_int_eq(rig_ask(rig, ALICE, drop), -EACCES);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_RELOAD, 0, "")), -EACCES);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_UPGRADE, 0, "")), -EACCES);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_FABRIC, 0, "b")), -EACCES);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_FABRIC_STEP, 0, "")), -EACCES);
	ck_assert(!channel->saved.error && !rig->dropped && !rig->reload_done);

	ck_assert_int_eq(rig_ask(rig, OPERATOR, rig_request(RP_ADMIN_CLOSE, 101, "")), -ENOENT);
	ck_assert_int_eq(rig_ask(rig, OPERATOR, rig_request(RP_ADMIN_CLOSE, 100, "")), 0);
	ck_assert_uint_eq(channel->saved.error, ECONNRESET);
	ck_assert_int_eq(rig_ask(rig, OPERATOR, drop), 0);
	ck_assert_ptr_eq(rig->dropped, client);
	ck_assert_int_eq(rig_ask(rig, OPERATOR, rig_request(RP_ADMIN_UPGRADE, 0, "")), -ENOTSUP);
	ck_assert_str_eq(rig->reply.cause, "no supervisor");
	rig_free(rig);
}
END_TEST

START_TEST(pages_give_each_of_65536_channels_once)
{
	const size_t count = 65536;
	struct rig *rig = rig_new();
	struct client *client = rig_add_client(rig, ALICE);
	size_t in_place = 0;
	json_t *items;

	/* After a restart they are in no order. */
	for (size_t i = 0; i < count; i++)
		rig_add_channel(rig, client, 100 + i * 40503 % count);
	items = rig_list(rig, ROOT, RP_ADMIN_CHANNELS);
	ck_assert_uint_eq(json_array_size(items), count);
	for (size_t i = 0; i < count; i++)
		in_place += (size_t)number(json_array_get(items, i), "id") == 100 + i;
	ck_assert_uint_eq(in_place, count);
	json_decref(items);
	rig_free(rig);
}
END_TEST

/* How many turns of the loop it takes until the reply is there. */
static size_t turns_to_answer(struct rig *rig, uint32_t uid, struct rp_admin_request request)
{
	struct pollfd reply = { .fd = rig_call(rig, uid), .events = POLLIN };
	size_t turns = 0;

	rig_send(reply.fd, request);
	for (; poll(&reply, 1, 0) == 0; turns++)
		rig_turn(rig);
	ck_assert_int_eq(rig_await(rig, reply.fd), 0);
	close(reply.fd);
	rig_turn(rig);
	return turns;
}

START_TEST(a_page_is_made_a_few_items_in_each_turn)
{
	struct rig *rig = rig_new();
	size_t turns;

	for (uint32_t i = 0; i < 300; i++)
		rig_add_channel(rig, rig_add_client(rig, BOB + i), 1000 + i);
	turns = turns_to_answer(rig, ROOT, rig_request(private_listings[_i], 0, ""));
	ck_assert_uint_gt(json_array_size(json_object_get(rig->answer, "items")), 50);
	ck_assert_uint_le(json_array_size(json_object_get(rig->answer, "items")),
			  turns * ADMIN_PIECE_ITEMS);
	rig_free(rig);
}
END_TEST

START_TEST(a_listing_goes_on_after_an_item_that_has_gone)
{
	struct rig *rig = rig_new();
	struct client *alice = rig_add_client(rig, ALICE), *bob = rig_add_client(rig, BOB);

	for (uint64_t id = 100; id < 200; id += 10)
		rig_add_channel(rig, id % 20 ? alice : bob, id);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_CHANNELS, 135, "")), 0);
	ck_assert_int_eq(number(first_item(rig), "id"), 150);
	ck_assert_uint_eq(json_array_size(json_object_get(rig->answer, "items")), 3);
	ck_assert_int_eq(rig_ask(rig, ROOT, rig_request(RP_ADMIN_CHANNELS, 135, "")), 0);
	ck_assert_int_eq(number(first_item(rig), "id"), 140);
	ck_assert_int_eq(rig_ask(rig, ROOT, rig_request(RP_ADMIN_CHANNELS, UINT64_MAX, "")), 0);
	ck_assert_ptr_null(first_item(rig));
	rig_free(rig);
}
END_TEST

START_TEST(one_peer_is_found_under_each_of_its_names)
{
	static const char *const linked[] = { "b.example", "B",	       "b.other", "b-2",
					      "bb",	   "10.0.0.1", "10.0.0.2" };
	static const struct {
		const char *name;
		size_t count;
	} asked[] = { { "b", 3 },
		      { "B.Example", 2 },
		      { "b.other", 2 },
		      { "10.0.0.2", 1 },
		      { "gpu600.example", 1 } };
	struct rig *rig = rig_new();

	for (size_t i = 0; i < array_length(linked); i++)
		ck_assert_ptr_nonnull(link_get(rig->core, linked[i]));
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_PEERS, 0, asked[_i].name)), 0);
	ck_assert_uint_eq(json_array_size(json_object_get(rig->answer, "items")), asked[_i].count);
	rig_free(rig);
}
END_TEST

START_TEST(peers_are_the_configured_and_the_linked)
{
	struct rig *rig = rig_new();
	char name[16], cause[RP_CAUSE_BYTES] = "\033[2J\xff";

	/* Long causes make a page end by its size. */
	memset(cause + 5, '"', sizeof(cause) - 6);
	for (int i = 1; i <= 100; i++) {
		snprintf(name, sizeof(name), "gpu%03d", i);
		link_dial_failed(link_get(rig->core, name), false, cause);
	}
	link_get(rig->core, "unlisted");
	ck_assert_uint_eq(count_listed(rig, ALICE, RP_ADMIN_PEERS), 602);

	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_PEERS, 0, "B")), 0);
	ck_assert_pstr_eq(text(first_item(rig), "address"), "[::1]:7471");
	ck_assert_pstr_eq(text(first_item(rig), "state"), "idle");
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_PEERS, 0, "gpu007")), 0);
	ck_assert_pstr_eq(text(first_item(rig), "state"), "down");
	ck_assert_mem_eq(text(first_item(rig), "error"), "?[2J?\"", 6);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_PEERS, 0, "z")), -ENXIO);
	rig_free(rig);
}
END_TEST

START_TEST(a_ping_dials_the_full_name_and_gives_the_cause)
{
	struct rig *rig = rig_new();
	int fd = rig_call(rig, ALICE);

	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_PING, 0, "z")), -ENXIO);
	ck_assert(list_empty(&rig->core->links));

	rig_send(fd, rig_request(RP_ADMIN_PING, 0, "b"));
	while (!rig->dialled)
		rig_turn(rig);
	ck_assert_str_eq(rig->dialled->saved.node, "b.example");
	link_dial_failed(rig->dialled, true, "its key differs");
	ck_assert_int_eq(rig_await(rig, fd), -EHOSTUNREACH);
	ck_assert_str_eq(rig->reply.cause, "cannot reach b.example: its key differs");
	close(fd);
	rig_free(rig);
}
END_TEST

static int start_reload(struct rig *rig)
{
	int fd = rig_call(rig, ROOT);

	rig->reload_done = NULL;
	rig_send(fd, rig_request(RP_ADMIN_RELOAD, 0, ""));
	while (!rig->reload_done)
		rig_turn(rig);
	return fd;
}

START_TEST(a_reload_reports_later_and_may_outlive_the_server)
{
	struct rig *rig = rig_new();
	int fd = start_reload(rig);

	rig->reload_done(rig->reload_caller, -EINVAL, "a.yaml:3: wrong");
	ck_assert_int_eq(rig_await(rig, fd), -EINVAL);
	ck_assert_str_eq(rig->reply.cause, "a.yaml:3: wrong");
	close(fd);

	fd = start_reload(rig);
	admin_free(rig->admin);
	rig->admin = NULL;
	rig->reload_done(rig->reload_caller, 0, "");
	ck_assert_int_eq(read(fd, &rig->reply, sizeof(rig->reply)), 0);
	close(fd);
	rig_free(rig);
}
END_TEST

START_TEST(bad_requests_are_refused)
{
	struct rp_admin_request request = rig_request(RP_ADMIN_PING, 0, "");
	struct rig *rig = rig_new();
	int fd = rig_call(rig, ROOT);

	ck_assert_int_eq(write(fd, &request, sizeof(request) - 1), sizeof(request) - 1);
	ck_assert_int_eq(rig_await(rig, fd), -EPROTO);
	memset(request.node, 'x', sizeof(request.node));
	ck_assert_int_eq(rig_ask(rig, ROOT, request), -EPROTO);
	request.version++;
	ck_assert_int_eq(rig_ask(rig, ROOT, request), -EPROTONOSUPPORT);
	ck_assert_int_eq(rig_ask(rig, ROOT, rig_request(0, 0, "")), -EOPNOTSUPP);
	ck_assert_int_eq(rig_ask(rig, ROOT, rig_request(1000, 0, "")), -EOPNOTSUPP);
	close(fd);
	rig_free(rig);
}
END_TEST

START_TEST(a_longer_request_is_told_to_upgrade_the_daemon)
{
	const struct {
		struct rp_admin_request request;
		uint64_t added;
	} later = { rig_request(RP_ADMIN_STATUS, 0, ""), 1 };
	struct rig *rig = rig_new();
	int fd = rig_call(rig, ROOT);

	ck_assert_int_eq(write(fd, &later, sizeof(later)), sizeof(later));
	ck_assert_int_eq(rig_await(rig, fd), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(rig->reply.cause, "upgrade it"));
	ck_assert_int_eq(write(fd, &later, RP_ADMIN_REQUEST_MIN_BYTES), RP_ADMIN_REQUEST_MIN_BYTES);
	ck_assert_int_eq(rig_await(rig, fd), 0);
	close(fd);
	rig_free(rig);
}
END_TEST

START_TEST(a_caller_that_never_reads_is_hung_up_on)
{
	struct rig *rig = rig_new();
	struct pollfd hang_up = { .fd = rig_call(rig, ALICE) };

	for (int i = 0; i < 50; i++)
		rig_send(hang_up.fd, rig_request(RP_ADMIN_PEERS, 0, ""));
	while (poll(&hang_up, 1, 0) == 0)
		rig_turn(rig);
	ck_assert(hang_up.revents & POLLHUP);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_STATUS, 0, "")), 0);
	close(hang_up.fd);
	rig_free(rig);
}
END_TEST

START_TEST(one_user_cannot_take_every_connection)
{
	struct rig *rig = rig_new();
	int fds[17];

	for (size_t i = 0; i < array_length(fds); i++)
		fds[i] = rig_call(rig, ALICE);
	ck_assert_int_eq(rig_await(rig, fds[16]), -EDQUOT);
	ck_assert_int_eq(rig_ask(rig, BOB, rig_request(RP_ADMIN_STATUS, 0, "")), 0);

	for (size_t i = 0; i < array_length(fds); i++)
		close(fds[i]);
	rig_turn(rig);
	ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_STATUS, 0, "")), 0);
	rig_free(rig);
}
END_TEST

static size_t occurrences(const char *all, const char *part)
{
	size_t count = 0;

	for (; (all = strstr(all, part)); all++)
		count++;
	return count;
}

START_TEST(pages_of_metrics_give_each_series_once_with_plain_labels)
{
	struct rig *rig = rig_new();
	char *all = NULL, name[RP_NODE_NAME_BYTES];
	size_t length = 0, pages = 0;
	FILE *joined = open_memstream(&all, &length);
	uint64_t next = 0;

	ck_assert_ptr_nonnull(link_get(rig->core, "a\"} 1\n\033\\"));
	for (int i = 1; i < 300; i++) {
		memset(name, '"', sizeof(name));
		snprintf(name + 250, 6, "%d", i % 1000);
		ck_assert_ptr_nonnull(link_get(rig->core, name));
	}
	do {
		ck_assert_int_eq(rig_ask(rig, ALICE, rig_request(RP_ADMIN_METRICS, next, "")), 0);
		fputs(text(rig->answer, "text"), joined);
		next = rig->reply.next;
	} while (next && ++pages < 1000);
	fclose(joined);

	ck_assert(pages > 1 && !next);
	ck_assert_uint_eq(occurrences(all, "\n# TYPE ringpost_peer_up gauge\n"), 1);
	ck_assert_uint_eq(occurrences(all, "\nringpost_peer_up{"), 300);
	ck_assert_uint_eq(occurrences(all, "\nringpost_peer_reconnects_total{"), 300);
	ck_assert_uint_eq(occurrences(all, "\nringpost_peer_up{peer=\"a\\\"} 1??\\\\\"} 0\n"), 1);
	free(all);
	rig_free(rig);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, anyone_gets_the_status);
	tcase_add_loop_test(tests, users_see_only_their_own_objects, 0,
			    array_length(private_listings));
	tcase_add_test(tests, only_admins_change_anything);
	tcase_add_test(tests, pages_give_each_of_65536_channels_once);
	tcase_add_loop_test(tests, a_page_is_made_a_few_items_in_each_turn, 0,
			    array_length(private_listings));
	tcase_add_test(tests, a_listing_goes_on_after_an_item_that_has_gone);
	tcase_add_loop_test(tests, one_peer_is_found_under_each_of_its_names, 0, 5);
	tcase_add_test(tests, peers_are_the_configured_and_the_linked);
	tcase_add_test(tests, a_ping_dials_the_full_name_and_gives_the_cause);
	tcase_add_test(tests, a_reload_reports_later_and_may_outlive_the_server);
	tcase_add_test(tests, pages_of_metrics_give_each_series_once_with_plain_labels);
	tcase_add_test(tests, bad_requests_are_refused);
	tcase_add_test(tests, a_longer_request_is_told_to_upgrade_the_daemon);
	tcase_add_test(tests, a_caller_that_never_reads_is_hung_up_on);
	tcase_add_test(tests, one_user_cannot_take_every_connection);
}
