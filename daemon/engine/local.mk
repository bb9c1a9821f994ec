libdaemon_a_SOURCES += daemon/engine/settings.c daemon/engine/settings.h
libdaemon_a_SOURCES += daemon/engine/dial_address.c daemon/engine/dial_address.h \
	daemon/engine/dial_attempt.c daemon/engine/dial_attempt.h \
	daemon/engine/dial_negotiate.c daemon/engine/dial_negotiate.h \
	daemon/engine/dial_connect.c daemon/engine/dial_connect.h \
	daemon/engine/pending_path.c daemon/engine/pending_path.h \
	daemon/engine/dial_listen.c daemon/engine/dial_listen.h \
	daemon/engine/dialler.c daemon/engine/dialler.h \
	daemon/engine/tcp_listener.c daemon/engine/tcp_listener.h
libdaemon_a_SOURCES += daemon/engine/bell.c daemon/engine/bell.h daemon/engine/locals.c \
	daemon/engine/locals.h daemon/engine/loop.c daemon/engine/loop.h daemon/engine/regions.c \
	daemon/engine/regions.h daemon/engine/workers.c daemon/engine/workers.h
libdaemon_a_SOURCES += daemon/engine/warnings.h
