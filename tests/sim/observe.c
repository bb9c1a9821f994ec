/* Traces and failures. Nothing here draws a random number, so a trace does not change a run. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "sim/world.h"

void trace_line(struct world *world, const char *format, ...)
{
	va_list arguments;

	printf("%7" PRIu64 " %11.6f ", world->steps, (double)world->now_ns / 1e9);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

void fail(struct world *world, const char *format, ...)
{
	va_list arguments;

	printf("seed %" PRIu64 ": step %" PRIu64 ": ", world->seed, world->steps);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	_exit(EXIT_SEED_FAILED);
}

static void trace_entry(struct node *from, struct node *to, const struct wire_entry *entry)
{
	static const char *const names[WIRE_TYPES] = {
		"",	  "DATA", "ACK",    "TOKEN",	"WANT",	  "RECALL",
		"RETURN", "OPEN", "OPENED", "END",	"FINISH", "LISTING",
		"LISTED", "PING", "PONG",   "FAREWELL", "NOTE",	  "FABRIC",
	};

	trace_line(from->world,
		   "%s>%s %s channel %" PRIu64 " flags %u offset %" PRId64 " waiting %" PRId64
		   " delivered %" PRId64 " consumed %" PRId64 " length %" PRIu64 " errors %" PRIu64
		   "/%" PRIu64 " tail %zu",
		   from->name, to->name, names[entry->type], entry->channel, entry->flags,
		   relative(entry->offset), relative(entry->waiting), relative(entry->delivered),
		   relative(entry->consumed), entry->length, entry->read_error, entry->write_error,
		   entry->tail_length);
}

static void observe_data(struct node *from, struct node *to, const struct wire_entry *entry)
{
	struct link *link = link_find(from->core, to->name);
	const struct channel *channel = channel_named(link, wire_other_name(entry->channel));
	struct topic *topic = channel ? topic_of(from->world, &channel->handle) : NULL;

	if (topic)
		topic_observe_feed(topic, to, entry->channel, entry->offset);
}

void observe_frame(struct node *from, struct node *to, const void *frame, size_t length)
{
	struct world *world = from->world;
	struct wire_header header;
	struct wire_reader reader;
	struct wire_entry entry;
	int result = wire_open(&reader, frame, length, &header);

	require(world, result == 0, "%s sends a frame with a bad header", from->name);
	trace(world, "%s>%s frame: received %u%s", from->name, to->name, header.received_bytes,
	      header.wants_receipt ? ", wants a receipt" : "");
	while ((result = wire_next(&reader, &entry)) > 0) {
		if (entry.type == WIRE_DATA && world->plan.topic_count)
			observe_data(from, to, &entry);
		if (entry.type == WIRE_FAREWELL)
			count(world, EVENT_FAREWELL);
		if (entry.type == WIRE_RECALL)
			count(world, EVENT_RECALL);
		if (entry.type == WIRE_TOKEN && entry.flags & WIRE_KEYLESS)
			count(world, EVENT_KEYLESS_TOKEN);
		if (world->tracing)
			trace_entry(from, to, &entry);
	}
	require(world, result == 0, "%s sends a frame that does not parse", from->name);
}

static void trace_handle(struct node *node, struct handle *handle)
{
	const struct channel *channel = handle_as_channel(handle);
	const struct saved_channel *saved;
	const struct receiver *in;
	const struct sender *out;

	trace_line(node->world, "%s: %s %" PRIu64 " in slot %d, progress %u", node->name,
		   handle->type->name, handle->saved.id, (int)handle->saved.slot, handle->progress);
	if (!channel)
		return;
	saved = &channel->saved;
	in = &channel->on_link.receiver;
	out = &channel->on_link.sender;
	trace_line(node->world,
		   "    channel %" PRIu64 " to %s state %u error %u owes %#x ends %u/%u "
		   "%u/%u; acked %" PRId64 " sent %" PRId64 " head %" PRId64 " wants %" PRIu64
		   " tokens %u; consumed %" PRId64 " delivered %" PRId64 " granted %" PRId64
		   " waiting %" PRId64,
		   channel->on_link.name, channel_link(channel)->saved.node, saved->state,
		   saved->error, channel->on_link.pending_entries, saved->own_end.read_error,
		   saved->own_end.write_error, saved->peer_end.read_error,
		   saved->peer_end.write_error, relative(out->stream.tail), relative(out->sent),
		   relative(out->stream.head), out->want_room, out->token_count,
		   relative(in->stream.tail), relative(in->stream.head), relative(in->granted),
		   relative(in->waiting));
}

void observe_channels(struct world *world)
{
	if (!world->tracing)
		return;
	for (uint32_t i = 0; i < world->plan.node_count; i++) {
		struct node *node = &world->nodes[i];

		if (node->core)
			list_for_each(entry, &node->core->handles)
				trace_handle(node, container_of(entry, struct handle, node));
	}
	list_for_each(node, &world->jobs) {
		const struct job *job = container_of(node, struct job, node);

		if (!job->over)
			trace_line(world, "%s: waits, in slot %d", job->name,
				   job->slot ? (int)job->index : -1);
	}
	for (uint32_t i = 0; i < 2 * world->plan.conversation_count; i++) {
		const struct party *party = party_at(world, i);

		trace_line(world, "%s: state %d slot %u sent %u of %u%s, received %u%s",
			   party->name, party->state, party->slot, party->sent, party->planned,
			   party->sending ? "..." : "", party->received,
			   party->receiving ? "..." : "");
	}
}
