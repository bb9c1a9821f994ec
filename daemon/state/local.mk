libdaemon_a_SOURCES += daemon/state/record.c daemon/state/record.h daemon/state/records.h \
	daemon/state/state.c daemon/state/state.h daemon/state/version1.c \
	daemon/state/version1.h
