/* The main() that every unit test program shares. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <check.h>

/* Each program defines this, and adds its tests to @tests. */
void unit_add_tests(TCase *tests);

#endif
