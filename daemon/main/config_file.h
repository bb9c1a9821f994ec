/* Reads the configuration file, and the key files that it names. May block; any thread. */
#ifndef MAIN_CONFIG_FILE_H
#define MAIN_CONFIG_FILE_H

#include "engine/settings.h"

#define CONFIG_DEFAULT_PATH "/etc/ringpost/ringpost.yaml"

/*
 * Fills @settings, to be ended with settings_fini(). A NULL @path gives the defaults. On failure
 * @cause has the file, the line, the fault and the remedy.
 */
int config_load(const char *path, struct settings *settings, struct cause *cause);

/* The same, but it only notes the names of the key files, so that anyone can do it. */
int config_survey(const char *path, struct settings *settings, struct cause *cause);

/*
 * The same for text in memory, without touching the system: key files are not read, and users and
 * groups must be numbers.
 */
int config_parse(const void *text, size_t length, struct settings *settings, struct cause *cause);

#endif
