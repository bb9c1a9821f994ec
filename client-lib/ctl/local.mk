bin_PROGRAMS += ringpostctl
ringpostctl_SOURCES = client-lib/ctl/clients.c client-lib/ctl/command.c client-lib/ctl/command.h \
	client-lib/ctl/io.c client-lib/ctl/io.h client-lib/ctl/keygen.c client-lib/ctl/main.c \
	client-lib/ctl/manage.c client-lib/ctl/peers.c client-lib/ctl/ping.c \
	client-lib/ctl/progress.c client-lib/ctl/progress.h client-lib/ctl/query.c \
	client-lib/ctl/query.h client-lib/ctl/recv.c client-lib/ctl/send.c client-lib/ctl/status.c \
	client-lib/ctl/view.c client-lib/ctl/view.h
ringpostctl_SOURCES += client-lib/ctl/metrics.c client-lib/ctl/rates.c client-lib/ctl/rates.h \
	client-lib/ctl/screen.c client-lib/ctl/screen.h client-lib/ctl/top.c
ringpostctl_SOURCES += client-lib/ctl/doctor/access.c client-lib/ctl/doctor/access.h \
	client-lib/ctl/doctor/checks.h client-lib/ctl/doctor/devices.c \
	client-lib/ctl/doctor/doctor.c client-lib/ctl/doctor/findings.c \
	client-lib/ctl/doctor/findings.h client-lib/ctl/doctor/keys.c \
	client-lib/ctl/doctor/memlock.c client-lib/ctl/doctor/peers.c client-lib/ctl/doctor/ports.c \
	client-lib/ctl/doctor/ports.h client-lib/ctl/doctor/survey.c client-lib/ctl/doctor/sysfs.c \
	client-lib/ctl/doctor/sysfs.h
ringpostctl_SOURCES += client-lib/ctl/fabric.c client-lib/ctl/fabric_report.c \
	client-lib/ctl/fabric_report.h client-lib/ctl/fabric_trips.c client-lib/ctl/fabric_trips.h
ringpostctl_SOURCES += client-lib/ctl/doctor/host.c client-lib/ctl/lost_socket.c \
	client-lib/ctl/lost_socket.h
# It carries its own copy of the library, so that it always matches the daemon that it came with.
ringpostctl_DEPENDENCIES = $(libringpost_la_OBJECTS) libring.la
ringpostctl_LDADD = $(ringpostctl_DEPENDENCIES) $(JANSSON_LIBS)

dist_man1_MANS = docs/man/ringpostctl.1
dist_man5_MANS = docs/man/ringpost.yaml.5
dist_doc_DATA = conf/ringpost.yaml

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = client-lib/ctl/completion/ringpostctl
