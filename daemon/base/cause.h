/* One sentence for a person: why something failed, and the remedy. */
#ifndef BASE_CAUSE_H
#define BASE_CAUSE_H

#include "internal/control.h"
#include "internal/refusal.h"

struct cause {
	char text[RP_CAUSE_BYTES];
	enum rp_limit limit; /* the one that was reached, for whoever cannot be sent the text */
};

/* Fills @cause, unless it is NULL, and returns @err. */
__attribute__((format(printf, 3, 4))) int cause_set(struct cause *cause, int err,
						    const char *format, ...);

/* Adds to what cause_set() has said, unless @cause is NULL, and returns @err. */
static inline int cause_blame(struct cause *cause, enum rp_limit limit, int err)
{
	if (cause)
		cause->limit = limit;
	return err;
}

#endif
