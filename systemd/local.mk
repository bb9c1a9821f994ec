# Under the prefix, whatever pkg-config says: systemd reads both /usr/lib and /usr/local/lib.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
modulesloaddir = $(prefix)/lib/modules-load.d

systemdunit_DATA = systemd/ringpostd.service
dist_systemdunit_DATA = systemd/ringpostd.socket
dist_sysusers_DATA = systemd/sysusers.d/ringpost.conf
dist_modulesload_DATA = systemd/modules-load.d/ringpost.conf
EXTRA_DIST += systemd/ringpostd.service.in
CLEANFILES += systemd/ringpostd.service

systemd/ringpostd.service: $(srcdir)/systemd/ringpostd.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
	sed 's|@sbindir[@]|$(sbindir)|' $(srcdir)/systemd/ringpostd.service.in >$@
