libdaemon_a_SOURCES += \
	daemon/main/config_describe.c daemon/main/config_describe.h \
	daemon/main/config_file.c daemon/main/config_file.h \
	daemon/main/config_key.c daemon/main/config_key.h \
	daemon/main/config_limits.c daemon/main/config_limits.h \
	daemon/main/config_nodes.c daemon/main/config_nodes.h \
	daemon/main/config_reader.c daemon/main/config_reader.h \
	daemon/main/config_schema.c daemon/main/config_schema.h \
	daemon/main/config_text.c daemon/main/config_text.h \
	daemon/main/config_tree.c daemon/main/config_tree.h \
	daemon/main/config_value.c daemon/main/config_value.h
libdaemon_a_SOURCES += daemon/main/crash_guard.c daemon/main/crash_guard.h \
	daemon/main/daemon.h daemon/main/invocation.c daemon/main/invocation.h \
	daemon/main/log_writer.c daemon/main/log_writer.h daemon/main/lifecycle.c daemon/main/lifecycle.h \
	daemon/main/listeners.c daemon/main/listeners.h daemon/main/ops.c daemon/main/ops.h \
	daemon/main/rdma_start.c daemon/main/rdma_start.h daemon/main/run.c daemon/main/run.h \
	daemon/main/recovery.c daemon/main/recovery.h daemon/main/reload.c daemon/main/reload.h \
	daemon/main/supervisor.c daemon/main/supervisor.h daemon/main/upgrade.c daemon/main/upgrade.h

sbin_PROGRAMS += ringpostd
ringpostd_SOURCES = daemon/main/main.c
# With the library, because the echo of "ringpostctl bench fabric" is a client like any other.
libdaemon_a_SOURCES += daemon/main/echo.c daemon/main/echo.h
ringpostd_DEPENDENCIES = libdaemon.a $(libringpost_la_OBJECTS) libring.la
ringpostd_LDADD = $(DAEMON_LIBS) $(libringpost_la_OBJECTS) libring.la
dist_man8_MANS = docs/man/ringpostd.8
libdaemon_a_SOURCES += daemon/main/cgroup.c daemon/main/cgroup.h daemon/main/host_check.c \
	daemon/main/host_check.h daemon/main/socket_keeper.c daemon/main/socket_keeper.h
libdaemon_a_SOURCES += daemon/main/heap.c daemon/main/heap.h
