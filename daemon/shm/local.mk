libdaemon_a_SOURCES += daemon/shm/local.c daemon/shm/local.h
