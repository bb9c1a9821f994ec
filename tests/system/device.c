/* The RDMA device itself, with no daemon. */
#include "system/harness/command.h"
#include "system/harness/rig.h"

TEST(the_unit_tests_of_a_path_pass_on_it, ON_RDMA)
{
	struct command command = { 0 };
	int status = command_run(rig, &command, "on_device");

	EXPECT_THAT(status == 0, "on_device ended with %d:\n%s%s", status, command.output,
		    command.errors);
	EXPECT_TEXT(command.output, "100%: Checks: ");
	EXPECT_THAT(!strstr(command.output, "Checks: 0,"), "on_device ran no test");
}
