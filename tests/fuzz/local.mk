# Only clang can link these: tests/fuzz/run builds them.
EXTRA_PROGRAMS = tests/fuzz/config tests/fuzz/handshake tests/fuzz/record tests/fuzz/control \
	tests/fuzz/state tests/fuzz/wire
EXTRA_DIST += tests/fuzz/run
CLEANFILES += $(EXTRA_PROGRAMS)

FUZZ_SOURCE = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_RIG = tests/fuzz/rig.c tests/fuzz/rig.h tests/fuzz/rig_host.c $(FUZZ_SOURCE)
FUZZ_LIBS = libring.la $(DAEMON_LIBS)
FUZZ_LINK = -Wc,-fsanitize=fuzzer

tests_fuzz_config_SOURCES = tests/fuzz/config.c $(FUZZ_SOURCE)
tests_fuzz_config_LDADD = $(FUZZ_LIBS)
tests_fuzz_config_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_handshake_SOURCES = tests/fuzz/handshake.c $(FUZZ_SOURCE)
tests_fuzz_handshake_LDADD = $(FUZZ_LIBS)
tests_fuzz_handshake_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_record_SOURCES = tests/fuzz/record.c $(FUZZ_SOURCE)
tests_fuzz_record_LDADD = $(FUZZ_LIBS)
tests_fuzz_record_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_control_SOURCES = tests/fuzz/control.c $(FUZZ_RIG)
tests_fuzz_control_LDADD = $(FUZZ_LIBS)
tests_fuzz_control_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_state_SOURCES = tests/fuzz/state.c $(FUZZ_RIG)
tests_fuzz_state_LDADD = $(FUZZ_LIBS)
tests_fuzz_state_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_wire_SOURCES = tests/fuzz/wire.c $(FUZZ_RIG)
tests_fuzz_wire_LDADD = $(FUZZ_LIBS)
tests_fuzz_wire_LDFLAGS = $(FUZZ_LINK)
