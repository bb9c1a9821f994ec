EXTRA_DIST += tests/release/abi tests/release/install tests/release/libringpost.abi \
	tests/release/samples tests/release/user.cc

if HAVE_CHECK
check_PROGRAMS += tests/release/formats
TESTS += tests/release/formats
tests_release_formats_SOURCES = tests/release/formats.c $(FUZZ_RIG)
tests_release_formats_LDADD = libring.la $(UNIT_LIBS)
endif
