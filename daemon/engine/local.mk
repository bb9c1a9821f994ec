libdaemon_a_SOURCES += daemon/engine/settings.c daemon/engine/settings.h
