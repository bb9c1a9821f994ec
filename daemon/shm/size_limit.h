/* RLIMIT_FSIZE, which applies to the size of a memfd however little of it is filled. */
#ifndef SHM_SIZE_LIMIT_H
#define SHM_SIZE_LIMIT_H

#include "base/cause.h"

/* Raises the soft limit to the hard one. */
void size_limit_raise(void);

/* Gives -EFBIG, with the cause, if the hard limit leaves no room for a client's arena. */
int size_limit_check(struct cause *cause);

#endif
