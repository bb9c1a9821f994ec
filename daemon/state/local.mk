libdaemon_a_SOURCES += daemon/state/records.h daemon/state/state.c daemon/state/state.h
