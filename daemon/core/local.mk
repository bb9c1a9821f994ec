libdaemon_a_SOURCES += $(CORE_FILES)

CORE_FILES = daemon/core/context.c daemon/core/context.h daemon/core/core.c \
	daemon/core/core.h daemon/core/released_request.c daemon/core/released_request.h \
	daemon/core/restore.c daemon/core/restore.h
CORE_FILES += daemon/core/work.c daemon/core/work.h daemon/core/timer.c daemon/core/timer.h
CORE_FILES += daemon/core/memory/budget.c daemon/core/memory/budget.h \
	daemon/core/memory/buffer.c daemon/core/memory/buffer.h daemon/core/memory/pool.c \
	daemon/core/memory/pool.h daemon/core/memory/quota.c daemon/core/memory/quota.h
CORE_FILES += daemon/core/stream/growth.c daemon/core/stream/growth.h \
	daemon/core/stream/receiver.c daemon/core/stream/receiver.h \
	daemon/core/stream/reclaim.c daemon/core/stream/reclaim.h daemon/core/stream/sender.c \
	daemon/core/stream/sender.h daemon/core/stream/stream.c daemon/core/stream/stream.h \
	daemon/core/stream/window.c daemon/core/stream/window.h
CORE_FILES += daemon/core/link/dial.c daemon/core/link/dial.h daemon/core/link/frame_reader.c \
	daemon/core/link/frame_reader.h daemon/core/link/frame_writer.c \
	daemon/core/link/frame_writer.h daemon/core/link/heartbeat.c \
	daemon/core/link/heartbeat.h daemon/core/link/link.c daemon/core/link/link.h \
	daemon/core/link/link_channel.c daemon/core/link/link_channel.h \
	daemon/core/link/loopback.c daemon/core/link/loopback.h daemon/core/link/resume.c \
	daemon/core/link/resume.h daemon/core/link/scheduler.c daemon/core/link/scheduler.h \
	daemon/core/link/turns.c daemon/core/link/turns.h
CORE_FILES += daemon/core/channel/admission.c daemon/core/channel/admission.h \
	daemon/core/channel/channel.c daemon/core/channel/channel.h \
	daemon/core/channel/channel_handle.c daemon/core/channel/channel_handle.h \
	daemon/core/channel/client.c daemon/core/channel/client.h \
	daemon/core/channel/departure.c daemon/core/channel/departure.h \
	daemon/core/channel/entries.c daemon/core/channel/entries.h \
	daemon/core/channel/handle.c daemon/core/channel/handle.h daemon/core/channel/kinds.h \
	daemon/core/channel/life_cycle.c daemon/core/channel/life_cycle.h \
	daemon/core/channel/local.c daemon/core/channel/local.h \
	daemon/core/channel/operation.c daemon/core/channel/operation.h \
	daemon/core/channel/pending_open.c daemon/core/channel/pending_open.h \
	daemon/core/channel/polling.c daemon/core/channel/polling.h \
	daemon/core/channel/port.c daemon/core/channel/port.h daemon/core/channel/queues.c \
	daemon/core/channel/queues.h daemon/core/channel/report.c \
	daemon/core/channel/report.h daemon/core/channel/request.c \
	daemon/core/channel/request.h daemon/core/channel/resources.c \
	daemon/core/channel/resources.h daemon/core/channel/slot.c daemon/core/channel/slot.h
CORE_FILES += daemon/core/services/allocation.c daemon/core/services/allocation.h \
	daemon/core/services/services.c daemon/core/services/services.h
CORE_FILES += daemon/core/services/topics/feed.c daemon/core/services/topics/feed.h \
	daemon/core/services/topics/member.c daemon/core/services/topics/member.h \
	daemon/core/services/topics/publisher.c daemon/core/services/topics/publisher.h \
	daemon/core/services/topics/relay.c daemon/core/services/topics/relay.h \
	daemon/core/services/topics/subscription.c daemon/core/services/topics/subscription.h \
	daemon/core/services/topics/tee.c daemon/core/services/topics/tee.h
CORE_FILES += daemon/core/channel/hidden_client.c daemon/core/channel/hidden_client.h \
	daemon/core/services/topics/audience.c daemon/core/services/topics/audience.h \
	daemon/core/services/topics/topics.h
CORE_FILES += daemon/core/services/rendezvous/fetch.c daemon/core/services/rendezvous/fetch.h \
	daemon/core/services/rendezvous/offer.c daemon/core/services/rendezvous/offer.h \
	daemon/core/services/rendezvous/producer.c daemon/core/services/rendezvous/producer.h \
	daemon/core/services/rendezvous/scope_end.c \
	daemon/core/services/rendezvous/scope_end.h daemon/core/services/rendezvous/scopes.c \
	daemon/core/services/rendezvous/scopes.h daemon/core/services/rendezvous/supply.c \
	daemon/core/services/rendezvous/supply.h daemon/core/services/rendezvous/value.c \
	daemon/core/services/rendezvous/value.h
CORE_FILES += daemon/core/memory/extents.c daemon/core/memory/extents.h \
	daemon/core/memory/refund.c daemon/core/memory/refund.h
CORE_FILES += daemon/core/channel/control_area.c daemon/core/channel/control_area.h
CORE_FILES += daemon/core/channel/traffic.c daemon/core/channel/traffic.h
