check_PROGRAMS += tests/unit/link/handshake_test tests/unit/link/tcp_test
TESTS += tests/unit/link/handshake_test tests/unit/link/tcp_test

tests_unit_link_handshake_test_SOURCES = tests/unit/link/handshake_test.c
tests_unit_link_handshake_test_LDADD = $(UNIT_LIBS)

tests_unit_link_tcp_test_SOURCES = tests/unit/link/tcp_test.c tests/unit/link/rig.c \
	tests/unit/link/rig.h
tests_unit_link_tcp_test_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/link/dialler_test
TESTS += tests/unit/link/dialler_test
tests_unit_link_dialler_test_SOURCES = tests/unit/link/dialler_test.c tests/unit/link/cluster.c \
	tests/unit/link/cluster.h tests/unit/link/fabric.c tests/unit/link/rig.c
tests_unit_link_dialler_test_LDADD = $(UNIT_LIBS)
tests_unit_link_dialler_test_LDFLAGS = -Wl,--wrap=getaddrinfo
