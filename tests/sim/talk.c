/* The two threads of a party: every way to send, and a receiver that checks every byte. */
#include <errno.h>

#include "sim/world.h"

struct rp_message noise_message(struct world *world, uint64_t stream, uint32_t index,
				uint32_t size_most)
{
	uint64_t saved = world->random;
	struct rp_message message = { .tag = index };

	world->random = world->seed << 25 ^ stream ^ index;
	message.length = one_in(world, 2) ? random_below(world, size_most + 1)
					  : random_scale(world, size_most);
	message.data = world->stage->noise + random_below(world, NOISE_BYTES - MESSAGE_MAX_BYTES);
	world->random = saved;
	return message;
}

static struct rp_message message_of(const struct party *sender, uint32_t index)
{
	uint64_t stream = sender->conversation->index << 20 | (sender < sender->other) << 16;

	return noise_message(sender->app->world, stream, index, sender->size_most);
}

static void carry_on(struct party *party, struct task *task)
{
	task_carry_on(task, party->name, party->pause_period,
		      conversation_was_short(party->conversation));
}

static enum sending_step choose_flush(struct world *world, uint64_t period)
{
	if (!one_in(world, period))
		return SEND_NEXT;
	return one_in(world, 2) ? SEND_FLUSH_DELIVERED : SEND_FLUSH_CONSUMED;
}

static int send_parts(struct party *party, const struct rp_message *message)
{
	struct world *world = party->app->world;
	int err;

	if (party->done && one_in(world, 40)) {
		count(world, EVENT_VOIDED_MESSAGE);
		party->done = 0;
	}
	if (party->done)
		count(world, EVENT_FRAGMENTED_MESSAGE);
	err = rp_writer_send_part(&party->writer, message->tag, message->data, message->length,
				  &party->done);
	if (!err)
		party->done = 0;
	return err;
}

static int send_message(struct party *party)
{
	struct world *world = party->app->world;
	struct rp_message message = message_of(party, party->sent);
	int err;

	if (party->step == SEND_RESERVE) {
		err = rp_writer_reserve(&party->writer, message.length + party->sent % 3 * 20,
					&party->reserved);
		if (!err)
			party->step = SEND_COMMIT;
		return err;
	}
	if (party->step == SEND_COMMIT) {
		memcpy(party->reserved, message.data, message.length);
		err = rp_writer_commit(&party->writer, message.tag, message.length);
	} else if (party->step == SEND_PARTS) {
		err = send_parts(party, &message);
	} else {
		err = rp_writer_send(&party->writer, message.tag, message.data, message.length);
	}
	if (err)
		return err;
	trace(world, "%s: sends message %u of %zu bytes, to %" PRId64, party->name, party->sent,
	      message.length, relative(party->writer.head));
	party->sent++;
	party->step = choose_flush(world, party->sent == party->planned ? 2 : 24);
	return 0;
}

static int send_step(struct party *party)
{
	bool consumed = party->step == SEND_FLUSH_CONSUMED;
	int err;

	if (party->step == SEND_NEXT)
		party->step = SEND_WHOLE + (int)random_below(party->app->world, 3);
	if (party->step != SEND_FLUSH_DELIVERED && !consumed) {
		if (party->refused && !rp_writer_ready(&party->writer))
			return -EAGAIN;
		err = send_message(party);
		party->refused = err == -EAGAIN;
		if (err != -EMSGSIZE)
			return err;
		party->step = SEND_PARTS;
		return 0;
	}
	err = rp_writer_flush(&party->writer, consumed);
	if (!err) {
		judge_flush(party, consumed ? RP_CONSUMED : RP_DELIVERED);
		party->step = SEND_NEXT;
	}
	return err;
}

static void shut_down(struct party *party)
{
	if (party->habit != HABIT_POLITE || party->local_id)
		return;
	trace(party->app->world, "%s: shuts down", party->name);
	party->shut = true;
	rp_writer_cancel(&party->writer);
	rp_end_announce(&party->end, RP_APP_SHUTDOWN);
}

bool party_send(struct party *party)
{
	struct rp_slot *slot = party->end.slot;
	bool between = party->step == SEND_NEXT;
	int err = -EAGAIN;

	party->resting = between && party->conversation->rests && party->sent == party->planned / 2;
	if (party->resting)
		return true;
	if (slot->send_error && party->step != SEND_COMMIT) {
		judge_error(party, (int)slot->send_error, "send");
		rp_writer_cancel(&party->writer);
		return false;
	}
	if (slot->open || party->conversation->asynchronous) {
		if (between && party->sent == party->planned) {
			shut_down(party);
			return false;
		}
		err = send_step(party);
	}
	require(party->app->world, !err || err == -EAGAIN, "%s: the writer gives \"%s\"",
		party->name, strerror(-err));
	if (err)
		task_wait(&party->sender, party->slot, &slot->out.tail_bell);
	else
		carry_on(party, &party->sender);
	return true;
}

static void verify(struct party *party, uint32_t index, const char *when)
{
	const struct rp_message *got = &party->message;
	struct rp_message wanted = message_of(party->other, index);

	if (party->other->app->hostile)
		return;
	require(party->app->world, index < party->other->sent,
		"%s gets a message that was never sent", party->name);
	require(party->app->world, got->tag == wanted.tag && got->length == wanted.length,
		"%s gets message %u of %zu bytes in place of %u, of %zu", party->name, got->tag,
		got->length, wanted.tag, wanted.length);
	require(party->app->world, memcmp(got->data, wanted.data, wanted.length) == 0,
		"%s finds message %u damaged %s", party->name, index, when);
}

void party_release(struct party *party)
{
	if (party->released == party->received)
		return;
	verify(party, party->released++, "while it is held");
	rp_reader_release(&party->reader);
}

static int receive(struct party *party)
{
	struct world *world = party->app->world;
	struct rp_target target = { world->stage->scratch, MESSAGE_MAX_BYTES };
	bool copies = one_in(world, 6);
	int err = rp_reader_receive(&party->reader, copies ? &target : NULL, &party->message);

	if (err) {
		require(world, !rp_reader_detach(&party->reader), "%s has no memory", party->name);
		return err;
	}
	trace(world, "%s: receives message %u", party->name, party->received);
	count(world, EVENT_MESSAGE);
	verify(party, party->received++, "on arrival");
	if (copies || one_in(world, 2))
		party_release(party);
	return 0;
}

bool party_receive(struct party *party)
{
	struct rp_slot *slot = party->end.slot;
	/* The error is stored after the last data, so it is loaded before. */
	int end = (int)slot->recv_error, err;

	party_release(party);
	if (party->received >= party->reads_most)
		return false;
	err = party->local_id ? -EAGAIN : receive(party);
	if (!err) {
		carry_on(party, &party->receiver);
		return true;
	}
	if (err != -EAGAIN) {
		judge_error(party, -err, "the reader");
		party->habit = HABIT_ABORT;
		return false;
	}
	if (end) {
		judge_end(party, end);
		return false;
	}
	task_wait(&party->receiver, party->slot, &slot->in.head_bell);
	return true;
}
