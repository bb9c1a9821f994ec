libringpost_la_SOURCES += \
	client-lib/calls/callee.c client-lib/calls/callee.h client-lib/calls/caller.c \
	client-lib/calls/reply.c client-lib/calls/reply.h client-lib/calls/server.c \
	client-lib/calls/table.c client-lib/calls/table.h client-lib/calls/wire.h
dist_man3_MANS += docs/man/ringpost-calls.3
libringpost_la_SOURCES += client-lib/calls/index.c client-lib/calls/index.h
