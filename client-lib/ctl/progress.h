/* One line on standard error that counts bytes, redrawn a few times a second. */
#ifndef CTL_PROGRESS_H
#define CTL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_PERIOD_MS 250
#define ERASE_LINE "\r\033[K"

struct progress {
	bool enabled, drawn;
	uint64_t bytes, total_bytes; /* the total is 0 if it is unknown */
	int64_t start_ms, drawn_ms;
};

/* For the reading of @fd. It shows nothing unless standard error is a terminal and @fd is not. */
void progress_init(struct progress *progress, int fd);
/* Redraws it if that is due. */
void progress_show(struct progress *progress, const char *note);
/* Removes the line. */
void progress_clear(struct progress *progress);

#endif
