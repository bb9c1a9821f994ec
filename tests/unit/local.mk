if HAVE_CHECK
noinst_LIBRARIES += tests/unit/libunit.a
tests_unit_libunit_a_SOURCES = tests/unit/unit.c tests/unit/unit.h
UNIT_LIBS = tests/unit/libunit.a $(DAEMON_LIBS) $(CHECK_LIBS)

include tests/unit/core/local.mk
include tests/unit/library/local.mk
include tests/unit/rdma/local.mk
include tests/unit/link/local.mk
include tests/unit/host/local.mk
include tests/unit/config/local.mk
include tests/unit/ctl/local.mk
endif
