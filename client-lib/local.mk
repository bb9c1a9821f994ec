noinst_HEADERS += include/internal/hostlist.h include/internal/local.h include/internal/record.h
noinst_HEADERS += include/internal/barrier.h

# The library may share a process with another copy of itself, or lie inside a plug-in. So it is
# position-independent even in an archive, and binds each of its calls to itself.
LIBRARY_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -include $(top_srcdir)/client-lib/exports.h
noinst_HEADERS += client-lib/exports.h

# The record writer and reader do no I/O, and the simulator links them too.
noinst_LTLIBRARIES += libring.la
libring_la_SOURCES = client-lib/ring/end.c client-lib/ring/end.h client-lib/ring/reader.c \
	client-lib/ring/reader.h client-lib/ring/room.c client-lib/ring/room.h \
	client-lib/ring/writer.c client-lib/ring/writer.h client-lib/ring/writer_state.h
libring_la_CFLAGS = $(LIBRARY_CFLAGS)

lib_LTLIBRARIES += libringpost.la
libringpost_la_SOURCES = \
	client-lib/arguments.c client-lib/arguments.h client-lib/channel.c client-lib/channel.h \
	client-lib/client.c client-lib/client.h client-lib/clock.c client-lib/clock.h \
	client-lib/connect.c client-lib/error.c client-lib/error.h client-lib/fork.c \
	client-lib/fork.h client-lib/handle.c client-lib/handle.h client-lib/listener.c \
	client-lib/listener.h client-lib/open.c client-lib/open.h client-lib/operation.c \
	client-lib/operation.h client-lib/packet.c client-lib/packet.h client-lib/poll/nested.c \
	client-lib/poll/nested.h client-lib/poll/poll.c client-lib/poll/poller.c \
	client-lib/poll/poller.h client-lib/poll/set.c client-lib/poll/set.h \
	client-lib/receive.c client-lib/send.c client-lib/slots.c client-lib/slots.h \
	client-lib/wait.c client-lib/wait.h
libringpost_la_SOURCES += client-lib/descriptor.c client-lib/descriptor.h client-lib/mapping.c \
	client-lib/mapping.h client-lib/unwind_guard.c client-lib/unwind_guard.h
libringpost_la_CFLAGS = $(LIBRARY_CFLAGS)
libringpost_la_SOURCES += client-lib/deadlines.c client-lib/deadlines.h
libringpost_la_LIBADD = libring.la
libringpost_la_LDFLAGS = -version-info 1:0:1 -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(top_srcdir)/client-lib/libringpost.map
EXTRA_libringpost_la_DEPENDENCIES = client-lib/libringpost.map
EXTRA_DIST += client-lib/libringpost.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ringpost.pc
dist_man3_MANS = docs/man/ringpost.3
