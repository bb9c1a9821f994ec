/* Segments that wait for the socket. Headers and frames are copied; payload stays in its region. */
#ifndef TCP_OUTBOX_H
#define TCP_OUTBOX_H

#include <sys/uio.h>

#include "path.h"

#define OUTBOX_PIECES 256

struct outbox {
	size_t first, count; /* pieces before @first have been sent */
	size_t used_bytes;
	size_t payload_bytes; /* of its writes */
	struct iovec pieces[OUTBOX_PIECES];
	unsigned char bytes[3 * PATH_FRAME_MAX_BYTES];
};

void outbox_clear(struct outbox *outbox);

/* As path_ops.room. Space comes back only when everything has been sent. */
int outbox_room(const struct outbox *outbox);
void outbox_add_write(struct outbox *outbox, const struct path_write *write);
void outbox_add_frame(struct outbox *outbox, const void *frame, size_t length);

/* One system call. Returns 0 once the outbox is empty, -EAGAIN if some is left, or an error. */
int outbox_send(struct outbox *outbox, int fd);

#endif
