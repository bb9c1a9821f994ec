# Only clang can link these: tests/fuzz/run builds them.
EXTRA_PROGRAMS = tests/fuzz/config tests/fuzz/handshake tests/fuzz/record tests/fuzz/control \
	tests/fuzz/migration tests/fuzz/queues tests/fuzz/state tests/fuzz/wire
EXTRA_PROGRAMS += tests/fuzz/cgroup
EXTRA_DIST += tests/fuzz/run
CLEANFILES += $(EXTRA_PROGRAMS)

FUZZ_INPUT = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_SOURCE = $(FUZZ_INPUT) tests/fuzz/seeds.c
# Unit tests use this too.
FUZZ_RIG = tests/fuzz/rig.c tests/fuzz/rig.h tests/fuzz/rig_host.c tests/fuzz/rig_populate.c \
	tests/fuzz/rig_queues.c $(FUZZ_INPUT)
FUZZ_CORE = $(FUZZ_RIG) tests/fuzz/seeds.c
FUZZ_DAMAGE = tests/fuzz/damage.c tests/fuzz/damage.h
FUZZ_LIBS = libring.la $(DAEMON_LIBS)
FUZZ_LINK = -Wc,-fsanitize=fuzzer

tests_fuzz_cgroup_SOURCES = tests/fuzz/cgroup.c $(FUZZ_SOURCE)
tests_fuzz_cgroup_LDADD = $(FUZZ_LIBS)
tests_fuzz_cgroup_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_config_SOURCES = tests/fuzz/config.c $(FUZZ_SOURCE)
tests_fuzz_config_LDADD = $(FUZZ_LIBS)
tests_fuzz_config_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_handshake_SOURCES = tests/fuzz/handshake.c $(FUZZ_SOURCE)
tests_fuzz_handshake_LDADD = $(FUZZ_LIBS)
tests_fuzz_handshake_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_record_SOURCES = tests/fuzz/record.c $(FUZZ_SOURCE)
tests_fuzz_record_LDADD = $(FUZZ_LIBS)
tests_fuzz_record_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_control_SOURCES = tests/fuzz/control.c $(FUZZ_CORE)
tests_fuzz_control_LDADD = $(FUZZ_LIBS)
tests_fuzz_control_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_migration_SOURCES = tests/fuzz/migration.c $(FUZZ_DAMAGE) $(SAMPLE_SOURCE) $(FUZZ_CORE)
tests_fuzz_migration_LDADD = $(FUZZ_LIBS)
tests_fuzz_migration_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_queues_SOURCES = tests/fuzz/queues.c $(FUZZ_CORE)
tests_fuzz_queues_LDADD = $(FUZZ_LIBS)
tests_fuzz_queues_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_state_SOURCES = tests/fuzz/state.c $(FUZZ_DAMAGE) $(FUZZ_CORE)
tests_fuzz_state_LDADD = $(FUZZ_LIBS)
tests_fuzz_state_LDFLAGS = $(FUZZ_LINK)
tests_fuzz_wire_SOURCES = tests/fuzz/wire.c $(FUZZ_CORE)
tests_fuzz_wire_LDADD = $(FUZZ_LIBS)
tests_fuzz_wire_LDFLAGS = $(FUZZ_LINK)
