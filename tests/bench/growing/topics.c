/* Topics and subscriptions. */
#include "bench/growing/stage.h"

static struct rp_topic *create(struct stage *stage, const char *port)
{
	struct rp_topic *topic;

	MUST(rp_topic_create(stage->far, port, NULL, &topic));
	return topic;
}

static struct rp_subscription *subscribe(struct stage *stage, const char *port)
{
	struct rp_subscription *subscription;

	MUST(rp_subscribe(stage->near, far_address(stage, port).bytes, NULL, PATIENCE_MS,
			  &subscription));
	MUST(rp_subscription_watch(subscription, RP_IN, NULL));
	return subscription;
}

static void receive(struct rp_subscription *subscription)
{
	struct rp_message message;

	MUST(rp_subscription_recv(subscription, &message, NULL, PATIENCE_MS));
}

static void set_up(struct stage *stage)
{
	stage->topic = create(stage, "topic");
	stage->wide_topic = create(stage, "wide");
	stage->subscription = subscribe(stage, "topic");
}

static void run_topic(struct stage *stage)
{
	struct rp_topic *topic = create(stage, numbered("brief", stage->serial++).bytes);

	MUST(rp_topic_watch(topic, RP_OPENED, NULL));
	rp_topic_close(topic);
}

static void run_subscribe(struct stage *stage)
{
	rp_unsubscribe(subscribe(stage, "topic"));
}

/* Beside the crowd's subscribers if it has any, and as the first one if not. */
static void run_subscribe_wide(struct stage *stage)
{
	rp_unsubscribe(subscribe(stage, "wide"));
}

static void run_publish(struct stage *stage)
{
	MUST(rp_topic_wait(stage->topic, 1, PATIENCE_MS));
	MUST(rp_publish(stage->topic, 0, "news", 4, PATIENCE_MS));
	receive(stage->subscription);
}

static void make_topic(struct stage *stage, size_t index)
{
	stage->crowd[index] = create(stage, numbered("topic", index).bytes);
	stage->crowd[stage->count + index] = subscribe(stage, numbered("topic", index).bytes);
}

static void end_subscriptions(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		rp_unsubscribe(stage->crowd[stage->count + i]);
}

static void end_topics(struct stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		rp_topic_close(stage->crowd[i]);
	end_subscriptions(stage);
}

static void make_subscription(struct stage *stage, size_t index)
{
	stage->crowd[stage->count + index] = subscribe(stage, "wide");
}

static void publish_to_all(struct stage *stage)
{
	MUST(rp_publish(stage->wide_topic, 0, "news", 4, PATIENCE_MS));
	for (size_t i = 0; i < stage->count; i++)
		receive(stage->crowd[stage->count + i]);
}

const struct subject topics_subject = {
	set_up,
	(const struct operation[]){
		{ "topic", run_topic },
		{ "subscribe", run_subscribe },
		{ "subscribe-wide", run_subscribe_wide },
		{ "publish", run_publish },
		{ 0 },
	},
	(const struct crowd[]){
		{ "topics", make_topic, .end = end_topics },
		{ "subscriptions", make_subscription, .visit = publish_to_all,
		  .end = end_subscriptions },
		{ 0 },
	},
};
