libdaemon_a_SOURCES += daemon/shm/local.c daemon/shm/local.h
libdaemon_a_SOURCES += daemon/shm/arena.c daemon/shm/arena.h daemon/shm/memfd.c daemon/shm/memfd.h \
	daemon/shm/state_file.c daemon/shm/state_file.h
libdaemon_a_SOURCES += daemon/shm/size_limit.c daemon/shm/size_limit.h
libdaemon_a_SOURCES += daemon/shm/holes.c daemon/shm/holes.h
libdaemon_a_SOURCES += daemon/shm/pages.c daemon/shm/pages.h
