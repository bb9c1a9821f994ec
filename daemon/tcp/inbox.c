#include "tcp/inbox.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "tcp/touch.h"

void inbox_clear(struct inbox *inbox)
{
	memset(inbox, 0, offsetof(struct inbox, stage));
}

bool inbox_empty(const struct inbox *inbox)
{
	return !inbox->staged_bytes && !inbox->write_left_bytes;
}

static void *place(const struct inbox *inbox, struct path *path, size_t length)
{
	return path->events->place(path->owner, inbox->channel, inbox->stream_offset, length);
}

static void advance_write(struct inbox *inbox, size_t length)
{
	inbox->stream_offset += length;
	inbox->write_left_bytes -= length;
}

/* Each take_*() returns how many of @length staged bytes it used: 0 if it needs more. */

static ssize_t take_payload(struct inbox *inbox, struct path *path, const unsigned char *bytes,
			    size_t length)
{
	size_t taken = min_u64(length, inbox->write_left_bytes);
	void *target = place(inbox, path, taken);

	if (target)
		memcpy(target, bytes, taken);
	advance_write(inbox, taken);
	return (ssize_t)taken;
}

static ssize_t take_write_header(struct inbox *inbox, const unsigned char *bytes, size_t length,
				 size_t body_bytes)
{
	struct segment_header header;

	if (!body_bytes || body_bytes > SEGMENT_WRITE_MAX_BYTES)
		return -EBADMSG;
	if (length < sizeof(header))
		return 0;
	memcpy(&header, bytes, sizeof(header));
	inbox->channel = le64toh(header.channel);
	inbox->stream_offset = le64toh(header.stream_offset);
	inbox->write_left_bytes = body_bytes;
	return sizeof(header);
}

static ssize_t take_frame(struct inbox *inbox, struct path *path, const unsigned char *bytes,
			  size_t length, size_t body_bytes)
{
	size_t whole = SEGMENT_FRAME_HEADER_BYTES + body_bytes;

	if (!body_bytes || body_bytes > PATH_FRAME_MAX_BYTES)
		return -EBADMSG;
	if (length < whole) {
		inbox->frame_left_bytes = whole - length;
		return 0;
	}
	path->events->received(path->owner, bytes + SEGMENT_FRAME_HEADER_BYTES, body_bytes);
	return (ssize_t)whole;
}

static ssize_t take_next(struct inbox *inbox, struct path *path, const unsigned char *bytes,
			 size_t length)
{
	uint32_t word;

	if (inbox->write_left_bytes)
		return take_payload(inbox, path, bytes, length);
	if (length < sizeof(word))
		return 0;
	memcpy(&word, bytes, sizeof(word));
	word = le32toh(word);
	if (word & SEGMENT_IS_WRITE)
		return take_write_header(inbox, bytes, length, word & ~SEGMENT_IS_WRITE);
	return take_frame(inbox, path, bytes, length, word);
}

/* Leaves the stage empty, or with the beginning of one header or frame. */
static int take_staged(struct inbox *inbox, struct path *path)
{
	const unsigned char *next = inbox->stage;

	inbox->frame_left_bytes = 0;
	while (inbox->staged_bytes) {
		ssize_t taken = take_next(inbox, path, next, inbox->staged_bytes);

		if (taken < 0)
			return (int)taken;
		if (!taken) {
			memmove(inbox->stage, next, inbox->staged_bytes);
			break;
		}
		next += taken;
		inbox->staged_bytes -= (size_t)taken;
	}
	return 0;
}

int inbox_receive(struct inbox *inbox, int fd, struct path *path)
{
	struct iovec pieces[2] = {
		{ NULL, 0 },
		{ inbox->stage + inbox->staged_bytes, inbox->frame_left_bytes + INBOX_AHEAD_BYTES },
	};
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
	size_t placed;
	ssize_t got;
	int err;

	if (inbox->write_left_bytes) {
		pieces[0].iov_base = place(inbox, path, inbox->write_left_bytes);
		if (pieces[0].iov_base)
			pieces[0].iov_len = min_u64(inbox->write_left_bytes, path_turn_bytes(path));
		else
			pieces[1].iov_len = sizeof(inbox->stage);
	}
	if (pieces[0].iov_len)
		got = recvmsg(fd, &message, MSG_DONTWAIT);
	else
		got = recv(fd, pieces[1].iov_base, pieces[1].iov_len, MSG_DONTWAIT);
	if (got < 0 && errno == EFAULT)
		touch_pieces(pieces, 1);
	if (got < 0)
		return errno == EINTR ? -EAGAIN : -errno;
	if (!got)
		return -ESHUTDOWN;

	path->counters.completions++;
	inbox->read_bytes += (size_t)got;
	placed = min_u64((size_t)got, pieces[0].iov_len);
	advance_write(inbox, placed);
	inbox->staged_bytes += (size_t)got - placed;
	err = take_staged(inbox, path);
	if (err)
		return err;
	return (size_t)got == pieces[0].iov_len + pieces[1].iov_len;
}
