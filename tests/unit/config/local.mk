check_PROGRAMS += tests/unit/config/config_test
TESTS += tests/unit/config/config_test
tests_unit_config_config_test_SOURCES = tests/unit/config/config_test.h \
	tests/unit/config/files_test.c tests/unit/config/peers_test.c tests/unit/config/syntax_test.c
tests_unit_config_config_test_LDADD = $(UNIT_LIBS)
