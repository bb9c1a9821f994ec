#include "base/cause.h"

#include <stdarg.h>
#include <stdio.h>

int cause_set(struct cause *cause, int err, const char *format, ...)
{
	/* Apart from @cause, so that an argument may be its old text. */
	struct cause fresh = { 0 };
	va_list arguments;

	if (!cause)
		return err;
	va_start(arguments, format);
	vsnprintf(fresh.text, sizeof(fresh.text), format, arguments);
	va_end(arguments);
	*cause = fresh;
	return err;
}
