EXTRA_DIST += tests/system/run

# Not among TESTS: tests/system/run starts it, for one route at a time.
if HAVE_CHECK
noinst_PROGRAMS += tests/system/suite
tests_system_suite_SOURCES = tests/system/harness/app.c tests/system/harness/app.h \
	tests/system/harness/command.c tests/system/harness/command.h \
	tests/system/harness/daemon.c tests/system/harness/daemon.h tests/system/harness/files.c \
	tests/system/harness/files.h tests/system/harness/flow.c tests/system/harness/flow.h \
	tests/system/harness/holdings.c tests/system/harness/holdings.h \
	tests/system/harness/main.c tests/system/harness/rig.c tests/system/harness/rig.h \
	tests/system/harness/storm.c tests/system/harness/storm.h tests/system/harness/stream.c \
	tests/system/harness/stream.h tests/system/harness/test.c tests/system/harness/test.h \
	tests/system/harness/trial.c tests/system/harness/trial.h
tests_system_suite_SOURCES += tests/system/harness/broadcast.c tests/system/harness/broadcast.h \
	tests/system/topic_faults.c tests/system/topics.c
tests_system_suite_SOURCES += tests/system/link_records.c tests/system/topic_sharing.c
tests_system_suite_SOURCES += tests/system/harness/calling.c tests/system/harness/calling.h \
	tests/system/call_faults.c tests/system/calls.c
tests_system_suite_SOURCES += tests/system/bench.c
tests_system_suite_SOURCES += tests/system/crowds.c
tests_system_suite_SOURCES += tests/system/device.c
tests_system_suite_SOURCES += tests/system/refunds.c tests/system/reserves.c
tests_system_suite_SOURCES += tests/system/host.c tests/system/host_memory.c
tests_system_suite_SOURCES += tests/system/harness/fabric.c tests/system/harness/fabric.h \
	tests/system/fabric.c
tests_system_suite_SOURCES += tests/system/access.c tests/system/bad_clients.c \
	tests/system/ending.c tests/system/fairness.c tests/system/fork.c tests/system/isolation.c \
	tests/system/links.c tests/system/memory.c tests/system/opening.c tests/system/outages.c \
	tests/system/polling.c tests/system/quotas.c tests/system/receiving.c \
	tests/system/restarts.c tests/system/sending.c tests/system/service.c \
	tests/system/signals.c tests/system/startup.c tests/system/threads.c tests/system/tool.c \
	tests/system/versions.c tests/system/volume.c tests/system/wire.c
tests_system_suite_SOURCES += tests/system/waiting.c
tests_system_suite_SOURCES += tests/system/interrupts.c tests/system/time_outs.c
tests_system_suite_SOURCES += tests/system/harness/syscalls.c tests/system/harness/syscalls.h \
	tests/system/event_loop.c tests/system/formats.c tests/system/queues.c
tests_system_suite_SOURCES += tests/system/harness/values.c tests/system/harness/values.h \
	tests/system/value_faults.c tests/system/value_scopes.c tests/system/values.c
tests_system_suite_SOURCES += tests/system/doctor.c tests/system/metrics.c \
	tests/system/manual.c tests/system/reports.c tests/system/terminal.c
tests_system_suite_SOURCES += tests/system/address_space.c tests/system/descriptors.c \
	tests/system/membarrier.c tests/system/plug_in.c tests/system/unwinding.c
EXTRA_DIST += tests/system/throwing_server.cc
tests_system_suite_SOURCES += tests/system/crowds.c
tests_system_suite_SOURCES += tests/system/traffic.c
tests_system_suite_SOURCES += tests/system/refusals.c
# The daemon's code is there only to play a peer of another version.
tests_system_suite_LDADD = libringpost.la libdaemon.a $(YAML_LIBS) $(SODIUM_LIBS) $(JANSSON_LIBS) \
	$(CHECK_LIBS)
endif
