/* What ringpostctl says about a daemon, to compare before and after it is replaced. */
#ifndef COMPAT_LISTING_H
#define COMPAT_LISTING_H

#include "release/compat/versions.h"

/* Counts the live channels and clients by what they are. Waits until the nodes have settled. */
json_t *census_take(const struct daemon *daemon);
/* Waits until @daemon lists just what @census has. */
void census_expect(const struct daemon *daemon, json_t *census);

/* The name and type of each field of each JSON report, and each metric with its labels' names. */
json_t *fields_take(const struct daemon *daemon);
/* Fails the test if @daemon lacks any of @fields. It may have more. */
void fields_expect(const struct daemon *daemon, json_t *fields);

#endif
