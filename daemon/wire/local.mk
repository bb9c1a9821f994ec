libdaemon_a_SOURCES += daemon/wire/handshake.c daemon/wire/handshake.h \
	daemon/wire/handshake_codec.c daemon/wire/handshake_codec.h
libdaemon_a_SOURCES += daemon/wire/frame.c daemon/wire/frame.h daemon/wire/pending.h
