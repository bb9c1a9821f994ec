noinst_HEADERS += include/internal/admin.h include/internal/fabric.h
libdaemon_a_SOURCES += \
	daemon/control/admin.c daemon/control/admin.h \
	daemon/control/admin_call.h \
	daemon/control/admin_clients.c daemon/control/admin_clients.h \
	daemon/control/admin_json.c daemon/control/admin_json.h \
	daemon/control/admin_page.c daemon/control/admin_page.h \
	daemon/control/admin_peers.c daemon/control/admin_peers.h \
	daemon/control/admin_setup.h \
	daemon/control/admin_status.c daemon/control/admin_status.h \
	daemon/control/app.c daemon/control/app.h \
	daemon/control/closer.c daemon/control/closer.h \
	daemon/control/context.h \
	daemon/control/control.c daemon/control/control.h \
	daemon/control/decode.c daemon/control/decode.h \
	daemon/control/exporter.c daemon/control/exporter.h \
	daemon/control/fabric.c daemon/control/fabric.h \
	daemon/control/fabric_follow.c daemon/control/fabric_follow.h \
	daemon/control/fabric_lead.c daemon/control/fabric_lead.h \
	daemon/control/fabric_run.c daemon/control/fabric_run.h \
	daemon/control/fabric_setup.h \
	daemon/control/metrics.c daemon/control/metrics.h \
	daemon/control/node_name.c daemon/control/node_name.h \
	daemon/control/serve.c daemon/control/serve.h \
	daemon/control/socket.c daemon/control/socket.h
libdaemon_a_SOURCES += daemon/control/admin_host.c daemon/control/admin_host.h
libdaemon_a_SOURCES += daemon/control/unbacked.c daemon/control/unbacked.h
libdaemon_a_SOURCES += daemon/control/admin_traffic.c daemon/control/admin_traffic.h
libdaemon_a_SOURCES += daemon/control/watch_group.c daemon/control/watch_group.h
