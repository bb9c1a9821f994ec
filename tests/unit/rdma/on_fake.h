/* The kinds of fake device that the tests run on, and what those tests share. */
#ifndef TESTS_RDMA_ON_FAKE_H
#define TESTS_RDMA_ON_FAKE_H

#include "unit/rdma/fake.h"
#include "unit/rdma/rig.h"

enum variant {
	ROCE,  /* no inline data */
	IWARP, /* a little */
	SMALL, /* short queues, shorter than it says, and short messages */
	VARIANTS
};

/* Fires the timers of @rig now, and returns how many there were. */
int fire_timers(struct rig *rig);

void add_setup_tests(TCase *tests);
void add_fault_tests(TCase *tests);
void add_memory_tests(TCase *tests);

#endif
