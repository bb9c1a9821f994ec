check_PROGRAMS += tests/unit/library/arguments_test tests/unit/library/ring_test
TESTS += tests/unit/library/arguments_test tests/unit/library/ring_test

# Its own flags give it its own copies of the library's objects, whose symbols are hidden.
tests_unit_library_arguments_test_SOURCES = tests/unit/library/arguments_test.c \
	client-lib/arguments.c client-lib/error.c
tests_unit_library_arguments_test_CFLAGS = $(AM_CFLAGS)
tests_unit_library_arguments_test_LDADD = tests/unit/libunit.a $(CHECK_LIBS)

tests_unit_library_ring_test_SOURCES = tests/unit/library/ring_test.c tests/unit/library/pattern.h
tests_unit_library_ring_test_LDADD = libring.la $(UNIT_LIBS)

check_PROGRAMS += tests/unit/library/assembly_test
TESTS += tests/unit/library/assembly_test
tests_unit_library_assembly_test_SOURCES = tests/unit/library/assembly_test.c \
	client-lib/topics/assembly.c
tests_unit_library_assembly_test_CFLAGS = $(AM_CFLAGS)
tests_unit_library_assembly_test_LDADD = libring.la $(UNIT_LIBS)

check_PROGRAMS += tests/unit/library/operation_test
TESTS += tests/unit/library/operation_test
tests_unit_library_operation_test_SOURCES = tests/unit/library/operation_test.c \
	client-lib/client.c client-lib/clock.c client-lib/error.c client-lib/fork.c \
	client-lib/operation.c client-lib/packet.c client-lib/wait.c
tests_unit_library_operation_test_SOURCES += client-lib/descriptor.c client-lib/mapping.c
tests_unit_library_operation_test_CFLAGS = $(AM_CFLAGS)
tests_unit_library_operation_test_LDADD = libring.la tests/unit/libunit.a $(CHECK_LIBS)

check_PROGRAMS += tests/unit/library/crowd_test
TESTS += tests/unit/library/crowd_test
tests_unit_library_crowd_test_SOURCES = tests/unit/library/crowd_test.c \
	client-lib/calls/index.c client-lib/calls/table.c client-lib/deadlines.c client-lib/poll/set.c
tests_unit_library_crowd_test_CFLAGS = $(AM_CFLAGS)
tests_unit_library_crowd_test_LDADD = libring.la tests/unit/libunit.a $(CHECK_LIBS)
