/* Rewrites the few things that a configuration may hold although YAML does not allow them. */
#ifndef MAIN_CONFIG_TEXT_H
#define MAIN_CONFIG_TEXT_H

#include "main/config_reader.h"

/*
 * Returns UTF-8 without a byte order mark, to be freed, or NULL. Only three things are changed:
 *
 * - Comments and the blanks that end a line are cut. libyaml refuses a comment in Latin-1, and a
 *   tab on a line with nothing else or only a comment.
 * - IPv6 addresses like [::1]:7471 or 2001:db8:: are quoted. To libyaml they are a list and a key.
 * - So are ranges between YAML's own brackets, as in [login, cn[01-04]].
 *
 * libyaml could decode UTF-16 itself, but such files need these steps as well.
 */
char *config_text_for_yaml(struct config_reader *reader, const void *text, size_t length);

/* The number of the line that holds text[offset]. */
size_t config_text_line_at(const char *text, size_t offset);

/* Whether a tab is among the blanks that start line number @line. */
bool config_text_has_tab_indent(const char *text, size_t line);

#endif
