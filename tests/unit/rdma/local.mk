RDMA_RIG = tests/unit/rdma/rig.c tests/unit/rdma/rig.h tests/unit/rdma/path_tests.c

# Needs a device, so it is not in TESTS: the system suite runs it on the RDMA routes.
noinst_PROGRAMS += tests/unit/rdma/on_device
tests_unit_rdma_on_device_SOURCES = tests/unit/rdma/on_device.c $(RDMA_RIG)
tests_unit_rdma_on_device_LDADD = $(UNIT_LIBS)

# The real libraries are left out, so a call that the fake lacks does not link.
check_PROGRAMS += tests/unit/rdma/test_rdma
TESTS += tests/unit/rdma/test_rdma
tests_unit_rdma_test_rdma_SOURCES = $(RDMA_RIG) tests/unit/rdma/on_fake.h \
	tests/unit/rdma/test_rdma.c tests/unit/rdma/test_setup.c tests/unit/rdma/test_faults.c \
	tests/unit/rdma/test_memory.c tests/unit/rdma/fake.h tests/unit/rdma/fake_parts.h \
	tests/unit/rdma/fake_device.c tests/unit/rdma/fake_cq.c tests/unit/rdma/fake_qp.c \
	tests/unit/rdma/fake_cm.c
tests_unit_rdma_test_rdma_LDADD = tests/unit/libunit.a libdaemon.a $(EVENT_LIBS) $(SODIUM_LIBS) \
	$(CHECK_LIBS)
tests_unit_rdma_test_rdma_LDFLAGS = \
	-Wl,--wrap=getrlimit,--wrap=setrlimit,--wrap=getifaddrs,--wrap=freeifaddrs
