/* Writes the log to standard error, on a thread of its own: a reader that stalls only loses lines.
 */
#ifndef MAIN_JOURNAL_H
#define MAIN_JOURNAL_H

#include <pthread.h>
#include <stdbool.h>

#include "base/log.h"

struct journal {
	int input; /* of the pipe to the thread */
	pthread_t thread;
	bool to_journald;
	unsigned long lost;
};

/* Becomes the sink of @log. */
int journal_start(struct journal *journal, struct log *log);
/* Waits a little for the lines that are left. */
void journal_stop(struct journal *journal);

#endif
