/*
 * Comes before each of the library's sources, in which all else is hidden. libtool defines PIC for
 * the shared library, whose linker binds the calls within it. In the archive the symbols have to
 * ask for that themselves, or a plug-in's calls could land in another copy.
 */
#ifndef RP_EXPORTS_H
#define RP_EXPORTS_H

/* What ringpost.h includes must keep its own visibility. */
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef PIC
#pragma GCC visibility push(default)
#else
#pragma GCC visibility push(protected)
#endif
#include "ringpost.h"
#pragma GCC visibility pop

#endif
