libringpost_la_SOURCES += client-lib/topics/assembly.c client-lib/topics/assembly.h \
	client-lib/topics/format.h client-lib/topics/publish.c client-lib/topics/subscribe.c
dist_man3_MANS += docs/man/ringpost-topics.3
