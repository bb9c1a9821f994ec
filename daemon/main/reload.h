/* Reads the configuration again, and applies what can change under open channels. */
#ifndef MAIN_RELOAD_H
#define MAIN_RELOAD_H

#include "engine/settings.h"

/* admin_setup.reload; @context is the struct daemon. @done may be NULL. */
void reload_begin(void *context, void (*done)(void *caller, int err, const char *cause),
		  void *caller);

/* Puts back into @fresh the keys that need a restart, and lists those that differed in @kept. */
void reload_keep_fixed(const struct settings *running, struct settings *fresh, struct cause *kept);

#endif
