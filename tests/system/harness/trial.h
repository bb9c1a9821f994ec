/* Runs one test under check, clears up after it, and prints its outcome. */
#ifndef SYSTEM_TRIAL_H
#define SYSTEM_TRIAL_H

#include "system/harness/rig.h"

/* Reads the route from the environment that the run script sets; exits if there is none. */
struct route route_from_environment(void);

/* The tests, in no order. */
const struct test *const *all_tests(size_t *count);
/* "topic.name", where the topic is the test's file. */
void test_title(const struct test *test, char *title, size_t capacity);

/* Needs a process of its own. Returns false if the test failed. */
bool trial_run(const struct test *test);

#endif
