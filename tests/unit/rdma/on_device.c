/* Runs the tests of a path on this machine's RDMA device, such as the lab's. */
#include "unit/rdma/rig.h"

void fabric_start(struct rig *rig, int variant)
{
	(void)rig;
	(void)variant;
}

bool fabric_step(void)
{
	return false;
}

void unit_add_tests(TCase *tests)
{
	add_path_tests(tests, 1);
}
