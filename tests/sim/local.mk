check_PROGRAMS += tests/sim/sim
TESTS += tests/sim/sim
EXTRA_DIST += tests/sim/mutants

tests_sim_sim_SOURCES = tests/sim/actor.c tests/sim/actor.h tests/sim/app.c tests/sim/app.h \
	tests/sim/checks.c tests/sim/conversation.c tests/sim/events.h tests/sim/faults.c \
	tests/sim/heap.c tests/sim/heap.h tests/sim/host.c tests/sim/main.c tests/sim/memory.c \
	tests/sim/memory.h tests/sim/network.c tests/sim/network.h tests/sim/node.c \
	tests/sim/node.h tests/sim/observe.c tests/sim/party.c tests/sim/path.c tests/sim/plan.c \
	tests/sim/preempt.c tests/sim/preempt.h tests/sim/queues.c \
	tests/sim/deal.c tests/sim/fetch.c tests/sim/job.c tests/sim/job.h tests/sim/keeper.c \
	tests/sim/market.c tests/sim/market.h tests/sim/offer.c tests/sim/plan_layers.c \
	tests/sim/publisher.c tests/sim/subscriber.c tests/sim/topic.h \
	tests/sim/talk.c tests/sim/task.c tests/sim/world.c tests/sim/world.h
tests_sim_sim_SOURCES += tests/sim/topic_costs.c
tests_sim_sim_LDADD = tests/sim/libpreemptible.a libdaemon.a
tests_sim_sim_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free

# See preempt.h.
EXTRA_LIBRARIES = tests/sim/libpreemptible.a
CLEANFILES += tests/sim/libpreemptible.a
tests_sim_libpreemptible_a_SOURCES = $(CORE_FILES) $(libring_la_SOURCES)
tests_sim_libpreemptible_a_CFLAGS = $(AM_CFLAGS) -finstrument-functions
