EXTRA_DIST += tests/release/compat/run

# Not among TESTS: tests/release/compat/run starts it. It loads its libraries as it runs.
if HAVE_CHECK
noinst_PROGRAMS += tests/release/compat/suite
tests_release_compat_suite_SOURCES = tests/release/compat/daemons.c tests/release/compat/forward.c \
	tests/release/compat/libraries.c tests/release/compat/listing.c \
	tests/release/compat/listing.h tests/release/compat/scene.c tests/release/compat/scene.h \
	tests/release/compat/scene_calls.c tests/release/compat/scene_channels.c \
	tests/release/compat/scene_topics.c tests/release/compat/scene_values.c \
	tests/release/compat/tool.c tests/release/compat/traffic.c tests/release/compat/traffic.h \
	tests/release/compat/upgrade.c tests/release/compat/upgrade_faults.c \
	tests/release/compat/versions.c tests/release/compat/versions.h
tests_release_compat_suite_SOURCES += tests/system/harness/app.c tests/system/harness/broadcast.c \
	tests/system/harness/calling.c tests/system/harness/command.c tests/system/harness/daemon.c \
	tests/system/harness/files.c tests/system/harness/flow.c tests/system/harness/main.c \
	tests/system/harness/rig.c tests/system/harness/stream.c tests/system/harness/test.c \
	tests/system/harness/trial.c tests/system/harness/values.c
tests_release_compat_suite_SOURCES += tests/release/compat/upgrade_topics.c
tests_release_compat_suite_LDADD = $(JANSSON_LIBS) $(CHECK_LIBS) -ldl
endif
