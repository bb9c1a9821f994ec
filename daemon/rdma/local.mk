libdaemon_a_SOURCES += \
	daemon/rdma/address.c daemon/rdma/address.h \
	daemon/rdma/attempt.c daemon/rdma/attempt.h \
	daemon/rdma/connection.c daemon/rdma/connection.h \
	daemon/rdma/cq.c daemon/rdma/cq.h \
	daemon/rdma/device.c daemon/rdma/device.h \
	daemon/rdma/device_events.c daemon/rdma/device_events.h \
	daemon/rdma/domain.c daemon/rdma/domain.h \
	daemon/rdma/lifecycle.c \
	daemon/rdma/listener.c daemon/rdma/listener.h \
	daemon/rdma/memlock.c daemon/rdma/memlock.h \
	daemon/rdma/node.c daemon/rdma/node.h \
	daemon/rdma/offer.c daemon/rdma/offer.h \
	daemon/rdma/probe/findings.h \
	daemon/rdma/probe/meeting.c daemon/rdma/probe/meeting.h \
	daemon/rdma/probe/probe.c daemon/rdma/probe/probe.h \
	daemon/rdma/probe/rounds.c daemon/rdma/probe/rounds.h \
	daemon/rdma/probe/station.c daemon/rdma/probe/station.h \
	daemon/rdma/probe/traffic.c daemon/rdma/probe/traffic.h \
	daemon/rdma/qp.c daemon/rdma/qp.h \
	daemon/rdma/rdma.h \
	daemon/rdma/sizes.h \
	daemon/rdma/transfer.c daemon/rdma/transfer.h
