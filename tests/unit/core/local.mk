CORE_TESTS = tests/unit/core/base_test tests/unit/core/frame_test tests/unit/core/state_test \
	tests/unit/core/window_test
check_PROGRAMS += $(CORE_TESTS)
TESTS += $(CORE_TESTS)
tests_unit_core_base_test_LDADD = $(UNIT_LIBS)
tests_unit_core_frame_test_LDADD = $(UNIT_LIBS)
tests_unit_core_state_test_LDADD = $(UNIT_LIBS)
tests_unit_core_window_test_LDADD = $(UNIT_LIBS)
