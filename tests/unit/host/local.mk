check_PROGRAMS += tests/unit/host/decode_test tests/unit/host/guard_test tests/unit/host/loop_test
TESTS += tests/unit/host/decode_test tests/unit/host/guard_test tests/unit/host/loop_test
tests_unit_host_decode_test_LDADD = $(UNIT_LIBS)
tests_unit_host_guard_test_LDADD = $(UNIT_LIBS)
tests_unit_host_loop_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/host/locals_test
TESTS += tests/unit/host/locals_test
tests_unit_host_locals_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/host/daemon_test
TESTS += tests/unit/host/daemon_test
tests_unit_host_daemon_test_SOURCES = tests/unit/host/daemon_test.c tests/unit/host/supervisor.c \
	tests/unit/host/supervisor.h $(SAMPLE_SOURCE)
tests_unit_host_daemon_test_LDADD = $(UNIT_LIBS)

# The loop runs on a clock that the test steps, and its looks are counted.
check_PROGRAMS += tests/unit/host/pace_test
TESTS += tests/unit/host/pace_test
tests_unit_host_pace_test_LDADD = $(UNIT_LIBS)
tests_unit_host_pace_test_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=event_base_loop

TESTS += tests/unit/host/events-go-through-host
EXTRA_DIST += tests/unit/host/events-go-through-host

check_PROGRAMS += tests/unit/host/cgroup_test tests/unit/host/holes_test
TESTS += tests/unit/host/cgroup_test tests/unit/host/holes_test
tests_unit_host_cgroup_test_LDADD = $(UNIT_LIBS)
tests_unit_host_holes_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/host/heap_test
TESTS += tests/unit/host/heap_test
tests_unit_host_heap_test_LDADD = $(UNIT_LIBS)
