libringpost_la_SOURCES += client-lib/calls/callee.c client-lib/calls/callee.h \
	client-lib/calls/caller.c client-lib/calls/ledger.c client-lib/calls/ledger.h \
	client-lib/calls/reply.c client-lib/calls/server.c client-lib/calls/server.h \
	client-lib/calls/set.c client-lib/calls/set.h client-lib/calls/wire.h
dist_man3_MANS += docs/man/ringpost-calls.3
