ACLOCAL_AMFLAGS = -I m4

# -iquote keeps daemon/rdma/ apart from the system's <rdma/...> headers.
AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir)/include \
	-iquote $(top_srcdir)/daemon -iquote $(top_srcdir)/client-lib -iquote $(top_srcdir)/tests \
	$(RDMA_CFLAGS) $(EVENT_CFLAGS) $(YAML_CFLAGS) $(SODIUM_CFLAGS) $(JANSSON_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wvla $(WERROR_CFLAGS)

include_HEADERS = include/ringpost.h
noinst_HEADERS = include/internal/bitmap.h include/internal/control.h include/internal/layers.h \
	include/internal/layout.h include/internal/queue.h include/internal/submission.h \
	include/internal/syscalls.h include/internal/window.h

# Each directory's local.mk adds to these.
bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_LIBRARIES = libdaemon.a
libdaemon_a_SOURCES = daemon/path.h
TESTS =
EXTRA_DIST = .ci .clang-format .clang-tidy quickstart conf/debian docs tests/run tests/setup.sh
CLEANFILES =

DAEMON_LIBS = libdaemon.a $(RDMA_LIBS) $(EVENT_LIBS) $(YAML_LIBS) $(SODIUM_LIBS) $(JANSSON_LIBS) \
	$(SYSTEMD_LIBS)

include daemon/base/local.mk
include daemon/wire/local.mk
include daemon/state/local.mk
include daemon/core/local.mk
include daemon/rdma/local.mk
include daemon/tcp/local.mk
include daemon/shm/local.mk
include daemon/store/local.mk
include daemon/engine/local.mk
include daemon/control/local.mk
include daemon/main/local.mk
include systemd/local.mk
include client-lib/local.mk
include client-lib/calls/local.mk
include client-lib/topics/local.mk
include client-lib/values/local.mk
include client-lib/ctl/local.mk
include client-lib/ctl/bench/local.mk
include client-lib/examples/local.mk
include tests/unit/local.mk
include tests/sim/local.mk
include tests/fuzz/local.mk
include tests/system/local.mk
include tests/lab/local.mk
include tests/demo/local.mk
include tests/release/local.mk
include tests/release/compat/local.mk
include tests/bench/local.mk

# For .ci/run: everything that can be built, and the flags that clang-tidy needs.
.PHONY: programs print-flags
programs: all
	@$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)
print-flags:
	@echo $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS)
