/* Turns a file as people type and save it into text that a YAML parser reads as they meant it. */
#ifndef MAIN_CONFIG_TEXT_H
#define MAIN_CONFIG_TEXT_H

#include "main/config_reader.h"

/*
 * Returns UTF-8 to be freed, with the same line numbers, or NULL. Comments are gone, whatever their
 * encoding, and IPv6 addresses are in quotes, since YAML takes "[::1]:7471" for a broken list.
 */
char *config_text_tidy(struct config_reader *reader, const void *text, size_t length);

#endif
