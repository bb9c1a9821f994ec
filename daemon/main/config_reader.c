#include "main/config_reader.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Leaves room in a cause for the fault and the remedy. */
#define PATH_SHOWN_BYTES 128

void config_fail(struct config_reader *reader, size_t line, const char *format, ...)
{
	size_t length = strlen(reader->path);
	size_t cut = length > PATH_SHOWN_BYTES ? length - PATH_SHOWN_BYTES : 0;
	char text[RP_CAUSE_BYTES], place[24] = "";
	va_list arguments;

	if (reader->err)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (line)
		snprintf(place, sizeof(place), ":%zu", line);
	reader->err = cause_set(reader->cause, -EINVAL, "%s%s%s: %s", cut ? "..." : "",
				reader->path + cut, place, text);
}

void *config_allocate(struct config_reader *reader, size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory && !reader->err) {
		config_fail(reader, 0, "there is not enough memory to read it");
		reader->err = -ENOMEM;
	}
	return memory;
}
