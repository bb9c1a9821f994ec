/*
 * One reading of a configuration file, and its outcome.
 *
 * A reader keeps its first failure, and whatever takes a reader does nothing once it has failed,
 * so that callers check only at the end.
 */
#ifndef MAIN_CONFIG_READER_H
#define MAIN_CONFIG_READER_H

#include <stddef.h>

#include "base/cause.h"

#define CONFIG_MAX_BYTES ((size_t)1 << 20)

struct config_reader {
	const char *path;
	bool offline;	 /* opens no file and looks up no name */
	bool skips_keys; /* opens no key file */
	int err;
	struct cause *cause;
};

/* Records "FILE:LINE: text", or "FILE: text" for line 0. */
__attribute__((format(printf, 3, 4))) void config_fail(struct config_reader *reader, size_t line,
						       const char *format, ...);

/* Zeroed memory, or NULL and a failure. */
void *config_allocate(struct config_reader *reader, size_t count, size_t size);

#endif
