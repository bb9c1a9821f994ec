/* Host lists as Slurm writes them: "login,gpu[001-128,200]", "rack[1-4]-node[01-16]". */
#ifndef MAIN_CONFIG_HOSTLIST_H
#define MAIN_CONFIG_HOSTLIST_H

#include <stddef.h>

/*
 * Calls @visit for each name, in order, until that returns other than 0, which is then the result.
 * Or gives -EINVAL for a malformed list, or -ENAMETOOLONG; some names may have been visited by
 * then.
 */
int hostlist_expand(const char *list, int (*visit)(void *context, const char *name), void *context);

#endif
