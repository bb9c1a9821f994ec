noinst_HEADERS += include/internal/admin.h
libdaemon_a_SOURCES += daemon/control/admin.c daemon/control/admin.h daemon/control/admin_call.h \
	daemon/control/admin_clients.c daemon/control/admin_json.c daemon/control/admin_json.h \
	daemon/control/admin_page.c daemon/control/admin_page.h daemon/control/admin_peers.c \
	daemon/control/admin_status.c
libdaemon_a_SOURCES += daemon/control/exporter.c daemon/control/exporter.h \
	daemon/control/metrics.c daemon/control/metrics.h
libdaemon_a_SOURCES += daemon/control/app.c daemon/control/app.h \
	daemon/control/control.c daemon/control/control.h daemon/control/decode.c \
	daemon/control/decode.h daemon/control/remnants.c daemon/control/remnants.h \
	daemon/control/serve.c daemon/control/serve.h daemon/control/socket.c daemon/control/socket.h
noinst_HEADERS += include/internal/fabric.h
libdaemon_a_SOURCES += daemon/control/fabric.h daemon/control/fabric_follow.c \
	daemon/control/fabric_lead.c daemon/control/fabric_run.c daemon/control/fabric_run.h
