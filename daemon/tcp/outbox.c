#include "tcp/outbox.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "tcp/segment.h"
#include "tcp/touch.h"

#define SEND_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)

void outbox_clear(struct outbox *outbox)
{
	outbox->first = 0;
	outbox->count = 0;
	outbox->used_bytes = 0;
	outbox->payload_bytes = 0;
}

int outbox_room(const struct outbox *outbox)
{
	const size_t frame_bytes = SEGMENT_FRAME_HEADER_BYTES + PATH_FRAME_MAX_BYTES;
	size_t bytes = sizeof(outbox->bytes) - outbox->used_bytes;
	size_t pieces = OUTBOX_PIECES - outbox->count;

	/* Never 0, so that a caller with writes to make is either served or told to wait. */
	if (pieces < 3 || bytes < frame_bytes + SEGMENT_WRITE_HEADER_BYTES)
		return -1;
	return (int)min_u64((pieces - 1) / 2, (bytes - frame_bytes) / SEGMENT_WRITE_HEADER_BYTES);
}

static void add_piece(struct outbox *outbox, void *base, size_t length)
{
	if (outbox->count) {
		struct iovec *last = &outbox->pieces[outbox->count - 1];

		if ((char *)last->iov_base + last->iov_len == base) {
			last->iov_len += length;
			return;
		}
	}
	assert(outbox->count < OUTBOX_PIECES);
	outbox->pieces[outbox->count++] = (struct iovec){ base, length };
}

static void add_copy(struct outbox *outbox, const void *bytes, size_t length)
{
	unsigned char *copy = outbox->bytes + outbox->used_bytes;

	assert(length <= sizeof(outbox->bytes) - outbox->used_bytes);
	memcpy(copy, bytes, length);
	outbox->used_bytes += length;
	add_piece(outbox, copy, length);
}

void outbox_add_write(struct outbox *outbox, const struct path_write *write)
{
	struct segment_header header = {
		.word = htole32(SEGMENT_IS_WRITE | write->length),
		.channel = htole64(write->channel),
		.stream_offset = htole64(write->stream_offset),
	};

	add_copy(outbox, &header, SEGMENT_WRITE_HEADER_BYTES);
	add_piece(outbox, (char *)write->source->base + write->source_offset, write->length);
	outbox->payload_bytes += write->length;
}

void outbox_add_frame(struct outbox *outbox, const void *frame, size_t length)
{
	uint32_t word = htole32((uint32_t)length);

	add_copy(outbox, &word, sizeof(word));
	add_copy(outbox, frame, length);
}

int outbox_send(struct outbox *outbox, int fd)
{
	struct iovec *piece = &outbox->pieces[outbox->first];
	struct msghdr message = { .msg_iov = piece, .msg_iovlen = outbox->count - outbox->first };
	ssize_t result;
	size_t sent;

	if (message.msg_iovlen == 1)
		result = send(fd, piece->iov_base, piece->iov_len, SEND_FLAGS);
	else
		result = sendmsg(fd, &message, SEND_FLAGS);
	if (result < 0 && errno == EFAULT)
		touch_pieces(piece, message.msg_iovlen);
	if (result < 0)
		return errno == EINTR ? -EAGAIN : -errno;

	for (sent = (size_t)result; sent >= piece->iov_len; piece++) {
		sent -= piece->iov_len;
		if (++outbox->first == outbox->count) {
			outbox_clear(outbox);
			return 0;
		}
	}
	piece->iov_base = (char *)piece->iov_base + sent;
	piece->iov_len -= sent;
	return -EAGAIN;
}
