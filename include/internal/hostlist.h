/* Host lists as Slurm writes them: "login,gpu[001-128,200]", "rack[1-4]-node[01-16]". */
#ifndef RP_INTERNAL_HOSTLIST_H
#define RP_INTERNAL_HOSTLIST_H

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal/control.h"

#define BRACKETS_MAX 8
#define NUMBER_MAX_DIGITS 9

/* One pair of brackets, as a wheel of an odometer. */
struct wheel {
	const char *first, *rest; /* its first range; what follows the present one */
	const char *after;	  /* what follows the closing bracket */
	long value, last;
	int width;
};

struct pattern {
	const char *start, *end;
	struct wheel wheels[BRACKETS_MAX];
	size_t wheel_count;
};

static inline const char *skip_spaces(const char *text)
{
	return text + strspn(text, " ");
}

/* Returns how many digits it had, or 0. */
static inline int read_number(const char **text, long *value)
{
	const char *start = skip_spaces(*text);
	size_t digits = strspn(start, "0123456789");

	*value = strtol(start, NULL, 10);
	*text = skip_spaces(start + digits);
	return digits <= NUMBER_MAX_DIGITS ? (int)digits : 0;
}

/* Sets @wheel to the start of the range at @text. */
static inline bool wheel_load(struct wheel *wheel, const char *text)
{
	wheel->width = read_number(&text, &wheel->value);
	wheel->last = wheel->value;
	if (*text == '-') {
		text++;
		if (!read_number(&text, &wheel->last))
			return false;
	}
	wheel->rest = text;
	return wheel->width && wheel->last >= wheel->value && (*text == ',' || *text == ']');
}

/* Checks every range, so that turning it cannot fail. */
static inline bool wheel_init(struct wheel *wheel, const char *bracket)
{
	wheel->first = bracket + 1;
	wheel->rest = bracket;
	while (*wheel->rest != ']')
		if (!wheel_load(wheel, wheel->rest + 1))
			return false;
	wheel->after = wheel->rest + 1;
	return wheel_load(wheel, wheel->first);
}

/* Returns false when it has come round to its start. */
static inline bool wheel_turn(struct wheel *wheel)
{
	bool more = *wheel->rest == ',';

	if (wheel->value < wheel->last) {
		wheel->value++;
		return true;
	}
	wheel_load(wheel, more ? wheel->rest + 1 : wheel->first);
	return more;
}

static inline bool pattern_init(struct pattern *pattern, const char *text)
{
	pattern->start = text;
	pattern->wheel_count = 0;
	for (text += strcspn(text, "[], "); *text == '['; text += strcspn(text, "[], ")) {
		struct wheel *wheel = &pattern->wheels[pattern->wheel_count];

		if (pattern->wheel_count == BRACKETS_MAX || !wheel_init(wheel, text))
			return false;
		pattern->wheel_count++;
		text = wheel->after;
	}
	pattern->end = text;
	return text > pattern->start;
}

static inline bool pattern_format(const struct pattern *pattern, char name[RP_NODE_NAME_BYTES])
{
	const char *text = pattern->start;
	size_t used = 0;

	for (size_t i = 0; i < pattern->wheel_count; i++) {
		const struct wheel *wheel = &pattern->wheels[i];

		used += (size_t)snprintf(name + used, RP_NODE_NAME_BYTES - used, "%.*s%0*ld",
					 (int)(wheel->first - 1 - text), text, wheel->width,
					 wheel->value);
		if (used >= RP_NODE_NAME_BYTES)
			return false;
		text = wheel->after;
	}
	used += (size_t)snprintf(name + used, RP_NODE_NAME_BYTES - used, "%.*s",
				 (int)(pattern->end - text), text);
	return used < RP_NODE_NAME_BYTES;
}

static inline bool pattern_advance(struct pattern *pattern)
{
	for (size_t i = pattern->wheel_count; i > 0; i--)
		if (wheel_turn(&pattern->wheels[i - 1]))
			return true;
	return false;
}

static inline int pattern_expand(struct pattern *pattern,
				 int (*visit)(void *context, const char *name), void *context)
{
	char name[RP_NODE_NAME_BYTES];
	int err;

	do
		err = pattern_format(pattern, name) ? visit(context, name) : -ENAMETOOLONG;
	while (!err && pattern_advance(pattern));
	return err;
}

/*
 * Calls @visit for each name, in order, until that returns other than 0, which is then the result.
 * Or gives -EINVAL for a malformed list, or -ENAMETOOLONG; some names may have been visited by
 * then.
 */
static inline int hostlist_expand(const char *list, int (*visit)(void *context, const char *name),
				  void *context)
{
	struct pattern pattern;

	for (;; list++) {
		int err = pattern_init(&pattern, skip_spaces(list))
				  ? pattern_expand(&pattern, visit, context)
				  : -EINVAL;

		if (err)
			return err;
		list = skip_spaces(pattern.end);
		if (*list != ',')
			return *list ? -EINVAL : 0;
	}
}

/* The same for a list as people type it: spaces separate names too, and a comma may end it. */
static inline int hostlist_expand_typed(const char *list,
					int (*visit)(void *context, const char *name),
					void *context)
{
	struct pattern pattern;

	do {
		int err = pattern_init(&pattern, skip_spaces(list))
				  ? pattern_expand(&pattern, visit, context)
				  : -EINVAL;

		if (err)
			return err;
		list = skip_spaces(pattern.end);
		/* "gpu [1-4]" hardly means five nodes. */
		if (*list == '[')
			return -EINVAL;
		list = skip_spaces(list + (*list == ','));
	} while (*list);
	return 0;
}

#endif
