/* For "ringpostd --describe": what "ringpostctl doctor" needs to know of a configuration. */
#ifndef MAIN_CONFIG_DESCRIBE_H
#define MAIN_CONFIG_DESCRIBE_H

#include <stdio.h>

#include "main/invocation.h"

/* Prints one JSON object, and returns whether the file is valid. It opens no key file. */
bool config_describe(const struct invocation *invocation, FILE *output);

#endif
