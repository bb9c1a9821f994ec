check_PROGRAMS += tests/unit/ctl/admin_test tests/unit/ctl/tool_test
TESTS += tests/unit/ctl/admin_test tests/unit/ctl/tool_test
tests_unit_ctl_admin_test_SOURCES = tests/unit/ctl/admin_test.c tests/unit/ctl/rig.c \
	tests/unit/ctl/rig.h
tests_unit_ctl_admin_test_LDADD = $(UNIT_LIBS)
tests_unit_ctl_tool_test_SOURCES = tests/unit/ctl/tool_test.c client-lib/ctl/command.c \
	client-lib/ctl/view.c
tests_unit_ctl_tool_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/ctl/bench_test
TESTS += tests/unit/ctl/bench_test
tests_unit_ctl_bench_test_SOURCES = tests/unit/ctl/bench_test.c client-lib/ctl/command.c \
	$(BENCH_LOGIC)
tests_unit_ctl_bench_test_LDADD = $(UNIT_LIBS) -lm
check_PROGRAMS += tests/unit/ctl/fabric_test
TESTS += tests/unit/ctl/fabric_test
tests_unit_ctl_fabric_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/ctl/rates_test
TESTS += tests/unit/ctl/rates_test
tests_unit_ctl_rates_test_SOURCES = tests/unit/ctl/rates_test.c client-lib/ctl/command.c \
	client-lib/ctl/lost_socket.c client-lib/ctl/query.c client-lib/ctl/rates.c
tests_unit_ctl_rates_test_LDADD = $(UNIT_LIBS)
