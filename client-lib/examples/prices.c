/*
 * A price feed, in which a slow reader skips ahead and holds nobody up:
 *
 *	prices publish PORT READERS QUOTES
 *	prices follow ADDRESS
 */
#include <errno.h>
#include <inttypes.h>
#include <ringpost.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A quote's tag says which of these it is for, and its data is the price in cents. */
static const char *const goods[] = { "copper", "tin", "zinc" };
#define GOODS (sizeof(goods) / sizeof(goods[0]))

static int publish(struct rp_client *client, const char *port, uint32_t readers, uint64_t quotes)
{
	struct rp_topic_options options = { .size = sizeof(options), .flags = RP_TOPIC_SKIP };
	struct rp_topic *topic;
	int err = rp_topic_create(client, port, &options, &topic);

	if (!err)
		err = rp_topic_wait(topic, readers, -1);
	for (uint64_t i = 0; !err && i < quotes; i++) {
		uint64_t cents = 10000 + i % 997;

		err = rp_publish(topic, i % GOODS, &cents, sizeof(cents), -1);
	}
	return err;
}

static int follow(struct rp_client *client, const char *address)
{
	uint64_t cents[GOODS] = { 0 }, seen = 0, skipped = 0, missed;
	struct rp_subscription *subscription;
	struct rp_message quote;
	int err = rp_subscribe(client, address, NULL, -1, &subscription);

	while (!err || err == -EOVERFLOW) {
		err = rp_subscription_recv(subscription, &quote, &missed, -1);
		skipped += missed;
		if (!err && quote.tag < GOODS && quote.length == sizeof(cents[0])) {
			memcpy(&cents[quote.tag], quote.data, quote.length);
			seen++;
		}
	}
	if (err != -ESHUTDOWN)
		return err;
	for (size_t i = 0; i < GOODS; i++)
		printf("%s closed at %" PRIu64 "\n", goods[i], cents[i]);
	printf("%" PRIu64 " quotes, %" PRIu64 " of them missed\n", seen + skipped, skipped);
	return 0;
}

int main(int argc, char **argv)
{
	int publishing = argc == 5 && strcmp(argv[1], "publish") == 0, err;
	struct rp_client *client = NULL;

	if (!publishing && (argc != 3 || strcmp(argv[1], "follow") != 0)) {
		fprintf(stderr, "usage: %s publish PORT READERS QUOTES | follow ADDRESS\n",
			argv[0]);
		return 2;
	}
	err = rp_connect(NULL, &client);
	if (!err && publishing)
		err = publish(client, argv[2], strtoul(argv[3], NULL, 10),
			      strtoull(argv[4], NULL, 10));
	else if (!err)
		err = follow(client, argv[2]);
	if (err)
		fprintf(stderr, "%s\n", rp_last_error());
	/* This ends the topic or the subscription. What was published is still delivered. */
	rp_disconnect(client);
	return err ? 1 : 0;
}
