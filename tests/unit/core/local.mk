CORE_TESTS = tests/unit/core/base_test tests/unit/core/frame_test tests/unit/core/state_test \
	tests/unit/core/window_test tests/unit/core/abuse_test
check_PROGRAMS += $(CORE_TESTS)
TESTS += $(CORE_TESTS)
tests_unit_core_base_test_LDADD = $(UNIT_LIBS)
tests_unit_core_frame_test_LDADD = $(UNIT_LIBS)
tests_unit_core_state_test_LDADD = $(UNIT_LIBS)
tests_unit_core_window_test_LDADD = $(UNIT_LIBS)
tests_unit_core_abuse_test_SOURCES = tests/unit/core/abuse_test.c tests/fuzz/rig.c \
	tests/fuzz/rig_host.c tests/fuzz/fuzz.c
tests_unit_core_abuse_test_LDADD = libring.la $(UNIT_LIBS)
