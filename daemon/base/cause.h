/* One sentence for a person: why something failed, and the remedy. */
#ifndef BASE_CAUSE_H
#define BASE_CAUSE_H

#include "internal/control.h"

struct cause {
	char text[RP_CAUSE_BYTES];
};

/* Fills @cause, unless it is NULL, and returns @err. */
__attribute__((format(printf, 3, 4))) int cause_set(struct cause *cause, int err,
						    const char *format, ...);

#endif
