noinst_HEADERS += include/internal/local.h include/internal/record.h

# The record writer and reader do no I/O, and the simulator links them too.
noinst_LTLIBRARIES += libring.la
libring_la_SOURCES = client-lib/ring/end.c client-lib/ring/end.h client-lib/ring/reader.c \
	client-lib/ring/reader.h client-lib/ring/room.c client-lib/ring/room.h \
	client-lib/ring/writer.c client-lib/ring/writer.h
