libdaemon_a_SOURCES += daemon/store/descriptor.c daemon/store/descriptor.h \
	daemon/store/handover.c daemon/store/handover.h daemon/store/fd_table.c daemon/store/fd_table.h \
	daemon/store/store.c daemon/store/store.h daemon/store/systemd.c daemon/store/systemd.h
