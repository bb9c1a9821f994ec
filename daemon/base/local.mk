libdaemon_a_SOURCES += daemon/base/cause.c daemon/base/cause.h daemon/base/host.h \
	daemon/base/list.h daemon/base/log.c daemon/base/log.h daemon/base/table.c \
	daemon/base/table.h daemon/base/util.h daemon/base/credentials.h daemon/base/plain.h \
	daemon/base/host_event.c daemon/base/host_event.h
libdaemon_a_SOURCES += daemon/base/tree.c daemon/base/tree.h
noinst_HEADERS += include/internal/refusal.h
