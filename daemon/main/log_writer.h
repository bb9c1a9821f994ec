/* Writes the log to standard error, on a thread of its own: a reader that stalls only loses lines.
 */
#ifndef MAIN_LOG_WRITER_H
#define MAIN_LOG_WRITER_H

#include <pthread.h>
#include <stdbool.h>

#include "base/log.h"

struct log_writer {
	int input; /* of the pipe to the thread */
	pthread_t thread;
	bool to_journald;
	unsigned long lost;
};

/* Becomes the sink of @log. */
int log_writer_start(struct log_writer *writer, struct log *log);
/* Waits a little for the lines that are left. */
void log_writer_stop(struct log_writer *writer);

#endif
