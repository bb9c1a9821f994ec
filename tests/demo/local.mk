EXTRA_DIST += tests/demo/run

noinst_PROGRAMS += tests/demo/stream
tests_demo_stream_SOURCES = tests/demo/stream.c
tests_demo_stream_LDADD = libringpost.la
tests_demo_stream_LDFLAGS = -no-install
