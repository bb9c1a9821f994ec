#include "core/layers/offer.h"

#include <errno.h>

#include "core/kin.h"
#include "core/layers/buffer.h"
#include "core/layers/deadline.h"
#include "core/layers/fetch.h"
#include "core/layers/scopes.h"
#include "core/outflow.h"
#include "core/port.h"
#include "core/slot.h"

/* Offers and supplies are named apart, so that a crowd of fetches does not slow the next one. */
static uint64_t name_of(const struct channel *channel, uint32_t role)
{
	const struct saved_layer *layer = &channel->saved.layer;

	return table_hash_text(&channel->core->named, layer->key) + 2 * layer->subject +
	       (role == ROLE_SUPPLY);
}

/* From @other on, the first that waits in @role under the same scope and key as @channel. */
static struct channel *match_from(const struct channel *channel, uint32_t role,
				  struct channel *other)
{
	const struct saved_layer *layer = &channel->saved.layer;

	for (; other; other = kin_find_next(other))
		if (other->saved.layer.role == role &&
		    other->saved.layer.subject == layer->subject &&
		    strcmp(other->saved.layer.key, layer->key) == 0 &&
		    !channel_is(other, CHANNEL_FINISHED) && !other->saved.peer_end.write_error)
			break;
	return other;
}

/* The oldest at its port. */
static struct channel *find_match(const struct channel *channel, uint32_t role)
{
	return match_from(channel, role,
			  kin_find(channel->core, channel->saved.port_id, name_of(channel, role)));
}

/* Takes an end that has finished out of its port. */
static bool retire(struct channel *channel)
{
	kin_unname(channel);
	if (!channel->port)
		return false;
	channel_evict(channel);
	return true;
}

static int offer_start(struct channel *offer, const struct rp_request *request, struct cause *cause)
{
	struct port *port = port_in_slot(offer->client, request->port_slot);
	struct saved_window unused = { 0 };
	struct channel *earlier;
	int err = fetch_read_terms(offer, request, cause);

	if (err)
		return err;
	if (!port || port->saved.role != RP_ROLE_FETCH || !request->count)
		return cause_set(cause, -EINVAL,
				 "an offer needs a producer, and one fetch at least");
	if (request->length && !buffer_lend(offer, request->length, &unused))
		return cause_set(cause, -EINVAL, "the value does not lie within its buffer");
	offer->saved.port_id = port->saved.id;
	offer->saved.layer.remaining = request->count;

	/* The app may have withdrawn it a moment ago. */
	earlier = find_match(offer, RP_ROLE_OFFER);
	if (earlier && slot_sample(earlier))
		channel_warm(earlier);
	if (earlier && earlier->slot && !channel_is(earlier, CHANNEL_FINISHED))
		return cause_set(
			cause, -EEXIST,
			"that key is on offer in this scope already; wait for it, or withdraw it");
	memcpy(offer->saved.port, port->saved.name, sizeof(offer->saved.port));
	port_enqueue(port, offer);
	return 0;
}

static void offer_enter(struct channel *offer)
{
	deadline_watch(offer);
	scopes_enforce(offer);
	if (offer->port && !channel_is(offer, CHANNEL_FINISHED))
		kin_name(offer, offer->saved.port_id, name_of(offer, RP_ROLE_OFFER));
}

/* The supply's source is the offer's buffer, and its stream ends where the value does. */
static bool supply_lend(struct channel *supply, const struct channel *offer)
{
	uint64_t length = offer->saved.layer.length;

	return supply->client == offer->client &&
	       supply->saved.own_end.final == RP_STREAM_ORIGIN + length &&
	       supply->saved.acked >= RP_STREAM_ORIGIN &&
	       supply->saved.acked <= supply->saved.own_end.final &&
	       (!length || buffer_lend(offer, length, &supply->saved.source));
}

static void supply_match(struct channel *supply, struct channel *offer)
{
	struct ending *end = &supply->saved.own_end;

	kin_unname(supply);
	kin_set_parent(supply, offer);
	end->final = supply->out.head = RP_STREAM_ORIGIN + offer->saved.layer.length;
	end->read_error = ESHUTDOWN;
	supply->saved.layer.remaining = 1;
	if (!supply_lend(supply, offer)) {
		channel_finish(supply, ECONNRESET);
		return;
	}
	channel_save(supply);
	channel_tell(supply, TELL_NOTE | TELL_END);
	channel_warm(supply);
}

static bool offer_match(struct channel *offer)
{
	uint64_t spare = offer->saved.layer.remaining;
	struct channel *supply, *next;

	list_for_each(node, &offer->children)
		spare -= min_u64(spare, kin_child(node)->saved.layer.remaining);
	supply = spare ? find_match(offer, ROLE_SUPPLY) : NULL;
	if (!supply)
		return false;
	for (; supply && spare; supply = next, spare--) {
		next = match_from(offer, ROLE_SUPPLY, kin_find_next(supply));
		supply_match(supply, offer);
	}
	return true;
}

static bool offer_is_done(const struct channel *offer)
{
	return !offer->saved.layer.remaining;
}

static void offer_conclude(struct channel *offer)
{
	if (offer_is_done(offer))
		channel_finish(offer, offer->saved.layer.in_doubt ? EHOSTUNREACH : ESHUTDOWN);
}

static bool offer_serve(struct channel *offer)
{
	bool news;

	offer_conclude(offer);
	if (!offer->slot || !offer->port)
		channel_finish(offer, ECONNRESET);
	if (!channel_is(offer, CHANNEL_FINISHED))
		return offer_match(offer);

	news = retire(offer);
	list_for_each(node, &offer->children)
		channel_finish(kin_child(node), ECONNRESET);
	if (!list_empty(&offer->children) || offer->progress & RP_PROGRESS_QUIET)
		return news;
	kin_set_buffer(offer, NULL);
	channel_save(offer);
	slot_publish_progress(offer, RP_PROGRESS_QUIET);
	return true;
}

const struct role offer_role = {
	.name = "offer",
	.wireless = true,
	.port_role = RP_ROLE_FETCH,
	.evicted_error = ECONNRESET,
	.start = offer_start,
	.enter = offer_enter,
	.serve = offer_serve,
	.is_done = offer_is_done,
};

static int supply_admit(struct port *port, struct channel *supply)
{
	struct saved_layer *layer = &supply->saved.layer;

	layer->answer = port_identity(port);
	return scopes_verdict(port, layer->subject, &layer->status);
}

static void supply_enter(struct channel *supply)
{
	struct channel *offer = supply->parent.to;

	/* A predecessor may have counted this fetch, and died before it noted that here. */
	if (offer && offer->saved.layer.served_id == supply->saved.id) {
		supply->saved.layer.remaining = 0;
		channel_save(supply);
	}
	scopes_enforce(supply);
	if (channel_is(supply, CHANNEL_FINISHED))
		return;
	if (offer ? !supply_lend(supply, offer)
		  : supply->saved.own_end.read_error || !supply->port) {
		channel_finish(supply, ECONNRESET);
	} else if (!offer) {
		kin_name(supply, supply->saved.port_id, name_of(supply, ROLE_SUPPLY));
		offer = find_match(supply, RP_ROLE_OFFER);
		if (offer)
			channel_warm(offer);
	}
}

static void offer_count(struct channel *offer, const struct channel *supply, bool confirmed)
{
	struct saved_layer *layer = &offer->saved.layer;

	if (!layer->remaining)
		return;
	layer->remaining--;
	layer->served_id = supply->saved.id;
	layer->in_doubt |= !confirmed;
	channel_save(offer);
	/* At once, since the consumer may already have told the producer to offer it anew. */
	offer_conclude(offer);
}

/* A consumer that was lost without a word may have taken the value, so its fetch counts too. */
static void supply_settle(struct channel *supply)
{
	struct saved_channel *saved = &supply->saved;
	bool confirmed =
		saved->peer_end.read_error == ESHUTDOWN && saved->acked == saved->own_end.final;
	bool lost = !saved->peer_end.read_error && saved->error != FETCH_DECLINED;

	if (supply->parent.to && (confirmed || lost))
		offer_count(supply->parent.to, supply, confirmed);
	saved->layer.remaining = 0;
	channel_save(supply);
}

static bool supply_serve(struct channel *supply)
{
	struct outflow *out = &supply->out;
	bool news;

	if (supply->saved.peer_end.read_error)
		channel_finish(supply, 0);
	if (!channel_is(supply, CHANNEL_FINISHED))
		return false;
	if (supply->saved.layer.remaining)
		supply_settle(supply);
	news = retire(supply);
	/* A path may read the buffer until the peer has answered for it, or the path is gone. */
	if (!supply->parent.to || (out->fence && supply->saved.acked < out->sent))
		return news;
	supply->saved.source = (struct saved_window){ 0 };
	kin_set_parent(supply, NULL);
	channel_save(supply);
	return true;
}

static bool supply_put_note(struct channel *supply, struct wire_writer *writer)
{
	const struct channel *offer = supply->parent.to;
	struct wire_entry entry = { .type = WIRE_NOTE, .channel = channel_wire_name(supply) };
	struct rp_note *note;

	/* The note's slot is the offer's only until the app has let go of that. */
	if (!offer || !offer->slot) {
		channel_finish(supply, ECONNRESET);
		supply->tell &= ~(uint32_t)TELL_END;
		return true;
	}
	note = buffer_note(offer);
	entry.tail = note->bytes;
	entry.tail_length = min_u64(atomic_load(&note->length), RP_NOTE_MAX_BYTES);
	return wire_put(writer, &entry);
}

const struct role supply_role = {
	.name = "supply",
	.sends = true,
	.settles_itself = true,
	.port_role = RP_ROLE_FETCH,
	.parent_roles = 1U << RP_ROLE_OFFER,
	.evicted_error = ECONNRESET,
	.admit = supply_admit,
	.enter = supply_enter,
	.serve = supply_serve,
	.put_note = supply_put_note,
};
