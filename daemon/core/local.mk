libdaemon_a_SOURCES += $(CORE_FILES)

CORE_FILES = daemon/core/channel.c daemon/core/channel.h daemon/core/client.c \
	daemon/core/client.h daemon/core/core.c daemon/core/core.h daemon/core/elastic.c \
	daemon/core/elastic.h daemon/core/holdings.c daemon/core/holdings.h daemon/core/inflow.c \
	daemon/core/inflow.h daemon/core/kin.c daemon/core/kin.h daemon/core/link.c \
	daemon/core/link.h daemon/core/loopback.c daemon/core/loopback.h daemon/core/outflow.c \
	daemon/core/outflow.h daemon/core/pool.c daemon/core/pool.h daemon/core/port.c \
	daemon/core/port.h daemon/core/quota.c daemon/core/quota.h daemon/core/receive.c \
	daemon/core/receive.h daemon/core/report.c daemon/core/request.c daemon/core/request.h \
	daemon/core/restore.c daemon/core/role.c daemon/core/role.h daemon/core/share.c \
	daemon/core/share.h daemon/core/slot.c daemon/core/slot.h daemon/core/transmit.c \
	daemon/core/transmit.h daemon/core/window.c daemon/core/window.h \
	daemon/core/layers/buffer.c daemon/core/layers/buffer.h daemon/core/layers/fetch.c \
	daemon/core/layers/fetch.h \
	daemon/core/layers/deadline.c daemon/core/layers/deadline.h \
	daemon/core/layers/offer.c daemon/core/layers/offer.h \
	daemon/core/layers/scopes.c daemon/core/layers/scopes.h daemon/core/layers/tee.c \
	daemon/core/layers/tee.h daemon/core/layers/topic.c daemon/core/layers/topic.h
