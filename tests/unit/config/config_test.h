/* The parts of the configuration's test program. */
#ifndef TESTS_UNIT_CONFIG_TEST_H
#define TESTS_UNIT_CONFIG_TEST_H

#include "main/config_file.h"
#include "unit/unit.h"

/* Fails the test if @text is refused. */
void parse_ok(const char *text, struct settings *settings);

void assert_mentions(const struct cause *cause, const char *expected);

void add_peer_tests(TCase *tests);
void add_file_tests(TCase *tests);

#endif
