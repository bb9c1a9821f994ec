noinst_HEADERS += include/internal/admin.h
libdaemon_a_SOURCES += daemon/control/admin.c daemon/control/admin.h daemon/control/admin_call.h \
	daemon/control/admin_clients.c daemon/control/admin_json.c daemon/control/admin_json.h \
	daemon/control/admin_page.c daemon/control/admin_page.h daemon/control/admin_peers.c \
	daemon/control/admin_status.c
