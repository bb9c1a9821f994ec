libdaemon_a_SOURCES += \
	daemon/rdma/address.c daemon/rdma/address.h \
	daemon/rdma/attempt.c daemon/rdma/attempt.h \
	daemon/rdma/connection.c daemon/rdma/connection.h \
	daemon/rdma/cq.c daemon/rdma/cq.h \
	daemon/rdma/data_path.c daemon/rdma/data_path.h \
	daemon/rdma/device.c daemon/rdma/device.h \
	daemon/rdma/device_events.c daemon/rdma/device_events.h \
	daemon/rdma/domain.c daemon/rdma/domain.h \
	daemon/rdma/lifecycle.c \
	daemon/rdma/listener.c daemon/rdma/listener.h \
	daemon/rdma/memlock.c daemon/rdma/memlock.h \
	daemon/rdma/node.c daemon/rdma/node.h \
	daemon/rdma/private_data.c daemon/rdma/private_data.h \
	daemon/rdma/probe/connect.c daemon/rdma/probe/connect.h \
	daemon/rdma/probe/endpoint.c daemon/rdma/probe/endpoint.h \
	daemon/rdma/probe/probe.c daemon/rdma/probe/probe.h \
	daemon/rdma/probe/results.h \
	daemon/rdma/probe/rounds.c daemon/rdma/probe/rounds.h \
	daemon/rdma/probe/traffic.c daemon/rdma/probe/traffic.h \
	daemon/rdma/qp.c daemon/rdma/qp.h \
	daemon/rdma/rdma.h \
	daemon/rdma/sizes.h
