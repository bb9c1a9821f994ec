#include "core/services/topics/member.h"

#include <errno.h>

#include "core/channel/channel_handle.h"
#include "core/services/topics/feed.h"
#include "core/services/topics/publisher.h"

struct topic_port {
	struct port port;
	struct saved_topic saved;
};

struct member {
	struct channel channel;
	struct saved_topic saved;
	struct seat seat; /* in the audience of the feed to its subscriber's node */
};

static struct saved_topic *topic_at(const struct port *port)
{
	return &container_of(port, struct topic_port, port)->saved;
}

static struct saved_topic *topic_of(const struct channel *channel)
{
	return &container_of(channel, struct member, channel)->saved;
}

static int topic_port_open(struct port *port, const struct rp_submission *submission,
			   struct cause *cause)
{
	struct handle *publisher =
		handle_of_kind(port->client, submission->port_slot, KIND_PUBLISHER);

	if (!publisher || strcmp(publisher_of(publisher)->saved.port, port->saved.name) != 0)
		return cause_set(cause, -EINVAL, "the topic has no publisher; update libringpost");
	topic_at(port)->publisher_id = publisher->saved.id;
	return 0;
}

static void topic_port_save(const struct port *port, struct record_writer *writer)
{
	record_put(writer, topic_at(port), sizeof(struct saved_topic));
}

static void topic_port_load(struct port *port, struct record *record)
{
	record_get(record, topic_at(port), sizeof(struct saved_topic));
}

const struct port_type topic_port_type = {
	.bytes = sizeof(struct topic_port),
	.open = topic_port_open,
	.save = topic_port_save,
	.load = topic_port_load,
};

static int member_admit(struct channel *channel, struct port *port)
{
	*topic_of(channel) = *topic_at(port);
	return 0;
}

static void member_get_terms(const struct channel *channel, struct channel_terms *terms)
{
	terms->subject = topic_of(channel)->publisher_id;
}

static void member_save(const struct channel *channel, struct record_writer *writer)
{
	record_put(writer, topic_of(channel), sizeof(struct saved_topic));
}

static bool member_load(struct channel *channel, struct record *record)
{
	record_get(record, topic_of(channel), sizeof(struct saved_topic));
	return true;
}

static struct seat *seat_of(struct channel *channel)
{
	return &container_of(channel, struct member, channel)->seat;
}

static void member_start(struct channel *channel)
{
	uint64_t publisher_id = topic_of(channel)->publisher_id;
	const struct link *link = channel_link(channel);

	if (link_is_self(link) || channel_is_stopped(channel))
		return;
	seat_take(seat_of(channel), feed_audience_name(link, publisher_id), &channel->handle);
	feeds_note_audience(link, publisher_id);
}

static void member_changed(struct channel *channel)
{
	if (!channel_is_stopped(channel) || !seat_of(channel)->handle)
		return;
	seat_leave(seat_of(channel));
	feeds_note_audience(channel_link(channel), topic_of(channel)->publisher_id);
}

static void member_fini(struct channel *channel)
{
	seat_leave(seat_of(channel));
}

static bool member_serve(struct channel *channel)
{
	const struct ending *end = &channel->saved.peer_end;
	bool stopped = channel_is_stopped(channel);
	bool subscribed = end->read_error && !end->write_error;
	struct port *port = channel->at_port.port;

	if (!port || (subscribed == channel->at_port.counted && !stopped))
		return false;
	if (stopped)
		channel_evict(channel);
	else
		port_count_member(&channel->at_port, subscribed);
	port_show(port);
	return true;
}

const struct channel_type member_type = {
	.handle = CHANNEL_HANDLE_TYPE(KIND_MEMBER, "member", struct member, false),
	.port_role = RP_ROLE_SUBSCRIPTION,
	.evicted_error = ESHUTDOWN,
	.save = member_save,
	.load = member_load,
	.start = member_start,
	.serve = member_serve,
	.fini = member_fini,
	.get_terms = member_get_terms,
	.admit = member_admit,
	.changed = member_changed,
};
