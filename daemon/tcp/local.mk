libdaemon_a_SOURCES += daemon/tcp/inbox.c daemon/tcp/inbox.h daemon/tcp/outbox.c \
	daemon/tcp/outbox.h daemon/tcp/segment.h daemon/tcp/tcp.c daemon/tcp/tcp.h
libdaemon_a_SOURCES += daemon/tcp/touch.h
