libdaemon_a_SOURCES += daemon/store/descriptor.c daemon/store/descriptor.h \
	daemon/store/handover.c daemon/store/handover.h daemon/store/shelf.c daemon/store/shelf.h \
	daemon/store/store.c daemon/store/store.h daemon/store/systemd.c daemon/store/systemd.h
