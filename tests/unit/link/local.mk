check_PROGRAMS += tests/unit/link/handshake_test tests/unit/link/tcp_test
TESTS += tests/unit/link/handshake_test tests/unit/link/tcp_test

tests_unit_link_handshake_test_SOURCES = tests/unit/link/handshake_test.c
tests_unit_link_handshake_test_LDADD = $(UNIT_LIBS)

tests_unit_link_tcp_test_SOURCES = tests/unit/link/tcp_test.c tests/unit/link/rig.c \
	tests/unit/link/rig.h
tests_unit_link_tcp_test_LDADD = $(UNIT_LIBS)
