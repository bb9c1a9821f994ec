CORE_TESTS = tests/unit/core/base_test tests/unit/core/frame_test tests/unit/core/state_test \
	tests/unit/core/window_test tests/unit/core/life_cycle_test tests/unit/core/loopback_test \
	tests/unit/core/abuse_test tests/unit/core/agreement_test tests/unit/core/queues_test \
	tests/unit/core/record_test tests/unit/core/version1_test
check_PROGRAMS += $(CORE_TESTS)
TESTS += $(CORE_TESTS)
tests_unit_core_base_test_LDADD = $(UNIT_LIBS)
tests_unit_core_frame_test_LDADD = $(UNIT_LIBS)
tests_unit_core_state_test_LDADD = $(UNIT_LIBS)
tests_unit_core_window_test_LDADD = $(UNIT_LIBS)
tests_unit_core_life_cycle_test_LDADD = $(UNIT_LIBS)
tests_unit_core_loopback_test_LDADD = $(UNIT_LIBS)

tests_unit_core_abuse_test_SOURCES = tests/unit/core/abuse_test.c $(FUZZ_RIG)
tests_unit_core_abuse_test_LDADD = libring.la $(UNIT_LIBS)
tests_unit_core_agreement_test_SOURCES = tests/unit/core/agreement_test.c $(FUZZ_RIG)
tests_unit_core_agreement_test_LDADD = libring.la $(UNIT_LIBS)
tests_unit_core_queues_test_SOURCES = tests/unit/core/queues_test.c $(FUZZ_RIG)
tests_unit_core_queues_test_LDADD = libring.la $(UNIT_LIBS)
tests_unit_core_record_test_SOURCES = tests/unit/core/record_test.c $(FUZZ_RIG)
tests_unit_core_record_test_LDADD = libring.la $(UNIT_LIBS)
tests_unit_core_version1_test_SOURCES = tests/unit/core/version1_test.c $(SAMPLE_SOURCE) $(FUZZ_RIG)
tests_unit_core_version1_test_LDADD = libring.la $(UNIT_LIBS)

CORE_TESTS += tests/unit/core/scopes_test
tests_unit_core_scopes_test_SOURCES = tests/unit/core/scopes_test.c $(FUZZ_RIG)
tests_unit_core_scopes_test_LDADD = libring.la $(UNIT_LIBS)

CORE_TESTS += tests/unit/core/tee_test tests/unit/core/link_test
tests_unit_core_tee_test_SOURCES = tests/unit/core/tee_test.c $(FUZZ_RIG)
tests_unit_core_tee_test_LDADD = libring.la $(UNIT_LIBS)
tests_unit_core_tee_test_LDFLAGS = -Wl,--wrap=calloc
tests_unit_core_link_test_SOURCES = tests/unit/core/link_test.c $(FUZZ_RIG)
tests_unit_core_link_test_LDADD = libring.la $(UNIT_LIBS)

check_PROGRAMS += tests/unit/core/extents_test tests/unit/core/refunds_test
TESTS += tests/unit/core/extents_test tests/unit/core/refunds_test
tests_unit_core_extents_test_LDADD = $(UNIT_LIBS)
tests_unit_core_refunds_test_SOURCES = tests/unit/core/refunds_test.c $(FUZZ_RIG)
tests_unit_core_refunds_test_LDADD = libring.la $(UNIT_LIBS)

check_PROGRAMS += tests/unit/core/work_test tests/unit/core/floods_test
TESTS += tests/unit/core/work_test tests/unit/core/floods_test
tests_unit_core_work_test_LDADD = $(UNIT_LIBS)
tests_unit_core_floods_test_SOURCES = tests/unit/core/floods_test.c $(FUZZ_RIG)
tests_unit_core_floods_test_LDADD = libring.la $(UNIT_LIBS)

CORE_TESTS += tests/unit/core/traffic_test
tests_unit_core_traffic_test_LDADD = $(UNIT_LIBS)

CORE_TESTS += tests/unit/core/polling_test
tests_unit_core_polling_test_SOURCES = tests/unit/core/polling_test.c $(FUZZ_RIG)
tests_unit_core_polling_test_LDADD = libring.la $(UNIT_LIBS)
