#include "ring/writer.h"

#include <errno.h>

/* Small enough that the reader copies one fragment while the next is written. */
#define FRAGMENT_MAX_PAYLOAD (UINT64_C(128) << 10)
/* Less room than this is not worth a fragment. */
#define FRAGMENT_MIN_BYTES 512
/* No address space holds more, and sums with it cannot overflow. */
#define MESSAGE_MAX_BYTES (UINT64_C(1) << 62)

/* A place in a list of parts. */
struct source {
	const struct iovec *part;
	size_t offset; /* from the start of that part; it may lie in a later one */
};

struct outgoing {
	uint32_t tag;
	struct source rest;
	size_t length, done;
};

static struct iovec part_of(const void *data, size_t length)
{
	return (struct iovec){ .iov_base = (void *)data, .iov_len = length };
}

/* The parts hold at least @length more bytes. */
static void source_read(struct source *source, unsigned char *to, size_t length)
{
	while (length) {
		size_t piece;

		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
		while (source->offset >= source->part->iov_len)
			source->offset -= source->part++->iov_len;
		piece = rp_min(length, source->part->iov_len - source->offset);
		memcpy(to, (const char *)source->part->iov_base + source->offset, piece);
		source->offset += piece;
		to += piece;
		length -= piece;
	}
}

void rp_writer_init(struct rp_writer *writer, const struct rp_end *end)
{
	*writer = (struct rp_writer){ .end = end,
				      .stream = rp_end_out(end),
				      .head = RP_STREAM_ORIGIN,
				      .complete = RP_STREAM_ORIGIN };
	rp_room_init(writer);
}

void rp_writer_fini(struct rp_writer *writer)
{
	rp_view_unmap(&writer->view, writer->end, 0);
	rp_buffer_fini(&writer->stage);
}

void rp_writer_rest(struct rp_writer *writer)
{
	writer->run = 0;
	rp_view_unmap(&writer->view, writer->end, RP_RESTING_RING_MIN_BYTES);
}

/* The stream bytes that the rest of a message takes, if it is written at once. */
static uint64_t footprint(uint64_t length, uint64_t done)
{
	uint64_t rest = rp_min(length - done, MESSAGE_MAX_BYTES);
	uint64_t headers = (rest + FRAGMENT_MAX_PAYLOAD - 1) / FRAGMENT_MAX_PAYLOAD + !done;

	if (!done && length <= RP_RECORD_MAX_PAYLOAD)
		return rp_record_size(length);
	return headers * RP_WORD_BYTES + rp_record_pad(rest);
}

/* Sets the cursor and the run. */
static void open_fast_path(struct rp_writer *writer)
{
	struct rp_extent extent;

	writer->run = 0;
	if (!rp_view_locate(&writer->view, writer->head, &extent))
		return;
	writer->cursor = extent.data;
	writer->run = rp_min(rp_min(extent.length, rp_room_bytes(writer)), RP_RECORD_MAX_BYTES);
}

/* Copies to the head and moves it, privately, to the next word. The room has been claimed. */
static void put(struct rp_writer *writer, struct source *source, uint64_t length)
{
	struct rp_extent extent;

	while (length && rp_view_locate(&writer->view, writer->head, &extent)) {
		uint64_t piece = rp_min(length, extent.length);

		source_read(source, extent.data, piece);
		memset(extent.data + piece, 0, rp_record_pad(piece) - piece);
		writer->head += rp_record_pad(piece);
		length -= piece;
	}
}

static void put_word(struct rp_writer *writer, uint64_t word)
{
	struct iovec part = part_of(&word, sizeof(word));

	put(writer, &(struct source){ .part = &part }, sizeof(word));
}

static void put_header(struct rp_writer *writer, uint32_t tag, uint32_t flags, uint64_t length)
{
	uint64_t header = rp_record_encode((struct rp_record){
		.length = length, .kind = RP_KIND_MESSAGE, .flags = flags, .tag = tag });

	put_word(writer, header);
}

/* Returns false if there is no room for one. */
static bool put_fragment(struct rp_writer *writer, struct outgoing *message)
{
	uint64_t overhead = message->done ? RP_WORD_BYTES : 2 * RP_WORD_BYTES;
	uint64_t piece = rp_min(message->length - message->done, FRAGMENT_MAX_PAYLOAD);
	uint64_t total = htole64(message->length);

	if (rp_room_bytes(writer) <= overhead)
		return false;
	piece = rp_min(piece, rp_room_bytes(writer) - overhead);
	if (message->done) {
		put_header(writer, message->tag, RP_RECORD_MORE, piece);
	} else {
		put_header(writer, message->tag, RP_RECORD_FIRST, sizeof(total) + piece);
		put_word(writer, total);
	}
	put(writer, &message->rest, piece);
	message->done += piece;
	return true;
}

/* Writes what the claimed room holds, and ends the claim. Returns whether that was all. */
static bool put_message(struct rp_writer *writer, struct outgoing *message)
{
	if (!message->done && message->length <= RP_RECORD_MAX_PAYLOAD &&
	    rp_record_size(message->length) <= rp_room_bytes(writer)) {
		put_header(writer, message->tag, 0, message->length);
		put(writer, &message->rest, message->length);
		message->done = message->length;
	}
	while (message->done < message->length && put_fragment(writer, message))
		rp_writer_publish(writer, RP_HEAD_WRITING);
	rp_writer_publish(writer, 0);

	if (message->done < message->length) {
		writer->part_length = message->length;
		writer->part_done = message->done;
		return false;
	}
	writer->part_done = 0;
	writer->complete = writer->head;
	open_fast_path(writer);
	return true;
}

/* The least room with which a message of @wanted stream bytes goes ahead. */
static uint64_t needed_room(const struct rp_writer *writer, uint64_t wanted, bool divisible,
			    bool begun)
{
	if (!divisible || (!begun && wanted <= rp_min(writer->ring_bytes, writer->ceiling)))
		return wanted;
	return rp_min(wanted, FRAGMENT_MIN_BYTES);
}

/* Whether a message is better refused than passed through the ring that there is. */
static bool needs_growth(const struct rp_writer *writer, uint64_t wanted, bool divisible,
			 bool begun)
{
	return wanted > writer->ring_bytes &&
	       (divisible ? !begun && writer->ring_bytes == RP_LOCAL_SMALL_BYTES
			  : wanted <= writer->ceiling);
}

/* Claims room, or asks for it. A refusal leaves the head alone, so the daemon can swap rings. */
static int claim_room(struct rp_writer *writer, uint64_t wanted, bool divisible, bool begun)
{
	struct rp_extent extent;

	writer->run = 0;
	for (int attempt = 0; attempt < RP_RING_ATTEMPTS; attempt++) {
		int err = rp_room_refresh(writer, wanted);
		uint64_t needed = needed_room(writer, wanted, divisible, begun);

		if (!err && writer->growth_failed && needs_growth(writer, wanted, divisible, begun))
			err = -ENOMEM;
		if (err == -ENOMEM)
			rp_room_withdraw(writer);
		if (err)
			return err;
		if (rp_room_bytes(writer) >= needed) {
			if (!rp_writer_claim(writer))
				continue;
			return rp_view_locate(&writer->view, writer->head, &extent) ? 0 : -EPROTO;
		}
		if (!divisible && wanted > rp_max(writer->ceiling, writer->ring_bytes)) {
			rp_room_withdraw(writer);
			return -EMSGSIZE;
		}
		rp_room_ask(writer, wanted, needed);
		break;
	}
	return -EAGAIN;
}

void rp_writer_cancel(struct rp_writer *writer)
{
	if (writer->reservation != RP_RESERVED_NOTHING)
		atomic_store_explicit(writer->claim, writer->head, memory_order_release);
	writer->reservation = RP_RESERVED_NOTHING;
	writer->part_done = 0;
}

static int write_message(struct rp_writer *writer, struct outgoing *message, bool divisible)
{
	uint64_t wanted = footprint(message->length, message->done);
	int err;

	if (!message->done)
		rp_writer_cancel(writer);
	err = claim_room(writer, wanted, divisible, message->done);
	if (err)
		return err;
	if (put_message(writer, message)) {
		rp_room_withdraw(writer);
		return 0;
	}
	wanted = footprint(message->length, message->done);
	rp_room_ask(writer, wanted, needed_room(writer, wanted, true, true));
	return -EAGAIN;
}

int rp_writer_gather(struct rp_writer *writer, uint32_t tag, const struct iovec *parts,
		     size_t length, size_t *done)
{
	size_t start = done ? *done : 0;
	struct outgoing message = {
		.tag = tag, .rest = { parts, start }, .length = length, .done = start
	};
	int err = 0;

	if (start && (start != writer->part_done || length != writer->part_length))
		return -EINVAL;
	if (rp_writer_fits(writer, length) && rp_writer_claim(writer)) {
		if (length % RP_WORD_BYTES)
			memset(writer->cursor + rp_record_pad(length), 0, RP_WORD_BYTES);
		source_read(&message.rest, writer->cursor + RP_WORD_BYTES, length);
		rp_writer_seal(writer, tag, length);
		message.done = length;
	} else {
		err = write_message(writer, &message, done);
	}
	if (done)
		*done = message.done;
	return err;
}

int rp_writer_send(struct rp_writer *writer, uint32_t tag, const void *data, size_t length)
{
	return rp_writer_send_part(writer, tag, data, length, NULL);
}

int rp_writer_send_part(struct rp_writer *writer, uint32_t tag, const void *data, size_t length,
			size_t *done)
{
	struct iovec part = part_of(data, length);

	return rp_writer_gather(writer, tag, &part, length, done);
}

int rp_writer_reserve(struct rp_writer *writer, size_t length, void **data)
{
	int err;

	if (!rp_writer_fits(writer, length) || !rp_writer_claim(writer)) {
		rp_writer_cancel(writer);
		err = claim_room(writer, footprint(length, 0), false, false);
		if (err)
			return err;
		rp_room_withdraw(writer);
		rp_buffer_trim(&writer->stage, writer->head);
		open_fast_path(writer);
	}
	writer->reserved_bytes = length;
	writer->reservation =
		rp_writer_fits(writer, length) ? RP_RESERVED_IN_PLACE : RP_RESERVED_STAGED;
	writer->reserved_run = writer->run;
	writer->run = 0;
	if (writer->reservation == RP_RESERVED_IN_PLACE) {
		*data = writer->cursor + RP_WORD_BYTES;
		return 0;
	}
	err = rp_buffer_fit(&writer->stage, length, length, writer->head);
	if (err) {
		rp_writer_cancel(writer);
		return err;
	}
	*data = writer->stage.data;
	return 0;
}

int rp_writer_commit(struct rp_writer *writer, uint32_t tag, size_t length)
{
	enum rp_reservation reservation = writer->reservation;

	if (reservation == RP_RESERVED_NOTHING || length > writer->reserved_bytes)
		return -EINVAL;
	writer->reservation = RP_RESERVED_NOTHING;
	if (reservation == RP_RESERVED_STAGED) {
		struct iovec part = part_of(writer->stage.data, length);
		struct outgoing message = { .tag = tag, .rest.part = &part, .length = length };

		put_message(writer, &message);
		return 0;
	}
	if (length % RP_WORD_BYTES)
		memset(writer->cursor + RP_WORD_BYTES + length, 0, rp_record_pad(length) - length);
	writer->run = writer->reserved_run;
	rp_writer_seal(writer, tag, length);
	return 0;
}
