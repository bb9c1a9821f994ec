EXTRA_DIST += tests/bench/compare tests/bench/scale tests/bench/restart tests/bench/costs.py \
	tests/bench/report.py tests/bench/rig.py tests/bench/systems.py
EXTRA_DIST += tests/bench/builds tests/bench/calls tests/bench/requests
EXTRA_DIST += tests/bench/topics tests/bench/wire tests/bench/plot
EXTRA_DIST += tests/bench/growth
EXTRA_DIST += tests/bench/floods
noinst_HEADERS += tests/bench/harness.h tests/bench/pages.h tests/bench/samples.h \
	tests/bench/tcp_pair.h

if BENCHMARKS
noinst_LIBRARIES += tests/bench/libharness.a
tests_bench_libharness_a_SOURCES = tests/bench/harness.c tests/bench/support.c

noinst_PROGRAMS += tests/bench/bench-ringpost tests/bench/bench-ring tests/bench/bench-socket \
	tests/bench/crowd
tests_bench_bench_ringpost_SOURCES = tests/bench/backends/ringpost.c
tests_bench_bench_ringpost_LDADD = tests/bench/libharness.a libringpost.la
tests_bench_bench_ringpost_LDFLAGS = -no-install
tests_bench_bench_ring_SOURCES = tests/bench/backends/ring.c
tests_bench_bench_ring_LDADD = tests/bench/libharness.a
tests_bench_bench_socket_SOURCES = tests/bench/backends/socket.c tests/bench/tcp_pair.c
tests_bench_bench_socket_LDADD = tests/bench/libharness.a
tests_bench_crowd_SOURCES = tests/bench/crowd.c
tests_bench_crowd_LDADD = tests/bench/libharness.a libringpost.la
tests_bench_crowd_LDFLAGS = -no-install

noinst_PROGRAMS += tests/bench/bench-calls
tests_bench_bench_calls_SOURCES = tests/bench/calls.c tests/bench/support.c
tests_bench_bench_calls_LDADD = libringpost.la
tests_bench_bench_calls_LDFLAGS = -no-install

noinst_PROGRAMS += tests/bench/bench-fetch
tests_bench_bench_fetch_SOURCES = tests/bench/fetch.c tests/bench/support.c
tests_bench_bench_fetch_LDADD = libringpost.la
tests_bench_bench_fetch_LDFLAGS = -no-install

noinst_PROGRAMS += tests/bench/bench-pages tests/bench/bench-sendmsg
tests_bench_bench_pages_SOURCES = tests/bench/pages.c tests/bench/backends/pages_ringpost.c \
	tests/bench/support.c
tests_bench_bench_pages_LDADD = libringpost.la
tests_bench_bench_pages_LDFLAGS = -no-install
tests_bench_bench_sendmsg_SOURCES = tests/bench/pages.c tests/bench/backends/pages_socket.c \
	tests/bench/support.c tests/bench/tcp_pair.c

noinst_PROGRAMS += tests/bench/bench-growth
tests_bench_bench_growth_SOURCES = tests/bench/growing/calls.c tests/bench/growing/channels.c \
	tests/bench/growing/main.c tests/bench/growing/stage.h tests/bench/growing/topics.c \
	tests/bench/growing/values.c tests/bench/support.c
tests_bench_bench_growth_LDADD = libringpost.la
tests_bench_bench_growth_LDFLAGS = -no-install

noinst_PROGRAMS += tests/bench/flood tests/bench/metered-ringpostd
tests_bench_flood_SOURCES = tests/bench/flood.c tests/bench/support.c
tests_bench_flood_LDADD = libringpost.la
tests_bench_flood_LDFLAGS = -no-install
tests_bench_metered_ringpostd_SOURCES = $(ringpostd_SOURCES) tests/bench/turn_meter.c
tests_bench_metered_ringpostd_DEPENDENCIES = $(ringpostd_DEPENDENCIES)
tests_bench_metered_ringpostd_LDADD = $(ringpostd_LDADD)
tests_bench_metered_ringpostd_LDFLAGS = -Wl,--wrap=slot_sample,--wrap=core_arm

# Without -rpath, libtool would not make a shared object of something that is not installed.
noinst_LTLIBRARIES += tests/bench/tally.la
tests_bench_tally_la_SOURCES = tests/bench/tally.c
tests_bench_tally_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
tests_bench_tally_la_LIBADD = -ldl
endif

if HAVE_ZMQ
noinst_PROGRAMS += tests/bench/bench-zeromq
tests_bench_bench_zeromq_SOURCES = tests/bench/backends/zeromq.c
tests_bench_bench_zeromq_CPPFLAGS = $(AM_CPPFLAGS) $(ZMQ_CFLAGS)
tests_bench_bench_zeromq_LDADD = tests/bench/libharness.a $(ZMQ_LIBS)
endif

if HAVE_NNG
noinst_PROGRAMS += tests/bench/bench-nng
tests_bench_bench_nng_SOURCES = tests/bench/backends/nng.c
tests_bench_bench_nng_LDADD = tests/bench/libharness.a -lnng
endif

if HAVE_UCX
noinst_PROGRAMS += tests/bench/bench-ucx
tests_bench_bench_ucx_SOURCES = tests/bench/backends/ucx.c
tests_bench_bench_ucx_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
tests_bench_bench_ucx_LDADD = tests/bench/libharness.a $(UCX_LIBS)
endif

if HAVE_FABRIC
noinst_PROGRAMS += tests/bench/bench-libfabric
tests_bench_bench_libfabric_SOURCES = tests/bench/backends/libfabric.c
tests_bench_bench_libfabric_LDADD = tests/bench/libharness.a -lfabric
endif
