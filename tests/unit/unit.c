#include "unit/unit.h"

#include <errno.h>
#include <stdlib.h>

/* Only a guard against a hang: no test depends on how long it takes. */
#define HANG_TIMEOUT_S 120

int main(void)
{
	Suite *suite = suite_create(program_invocation_short_name);
	TCase *tests = tcase_create("unit");
	SRunner *runner;
	int failed;

	tcase_set_timeout(tests, HANG_TIMEOUT_S);
	unit_add_tests(tests);
	suite_add_tcase(suite, tests);
	runner = srunner_create(suite);
	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
