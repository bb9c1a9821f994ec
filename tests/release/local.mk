EXTRA_DIST += tests/release/abi tests/release/install tests/release/libringpost.abi \
	tests/release/samples tests/release/user.cc

SAMPLE_SOURCE = tests/release/sample.c tests/release/sample.h

if HAVE_CHECK
check_PROGRAMS += tests/release/formats
TESTS += tests/release/formats
tests_release_formats_SOURCES = tests/release/formats.c $(SAMPLE_SOURCE) $(FUZZ_RIG)
tests_release_formats_LDADD = libring.la $(UNIT_LIBS)
endif
