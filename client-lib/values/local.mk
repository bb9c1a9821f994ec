libringpost_la_SOURCES += \
	client-lib/values/alloc.c client-lib/values/buffer.c client-lib/values/buffer.h \
	client-lib/values/fetch.c client-lib/values/note.c client-lib/values/note.h \
	client-lib/values/offer.c client-lib/values/scope.c client-lib/values/transfer.c \
	client-lib/values/transfer.h
libringpost_la_SOURCES += client-lib/values/detached.c client-lib/values/detached.h
dist_man3_MANS += docs/man/ringpost-rendezvous.3

noinst_PROGRAMS += client-lib/examples/parameters
client_lib_examples_parameters_SOURCES = client-lib/examples/parameters.c
client_lib_examples_parameters_LDADD = libringpost.la
