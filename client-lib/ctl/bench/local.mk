# What needs no daemon, and so has unit tests.
BENCH_LOGIC = client-lib/ctl/bench/histogram.c client-lib/ctl/bench/histogram.h \
	client-lib/ctl/bench/options.c client-lib/ctl/bench/options.h \
	client-lib/ctl/bench/payload.c client-lib/ctl/bench/payload.h client-lib/ctl/bench/plan.c \
	client-lib/ctl/bench/plan.h client-lib/ctl/bench/random.h client-lib/ctl/bench/schedule.c \
	client-lib/ctl/bench/schedule.h client-lib/ctl/bench/summary.c \
	client-lib/ctl/bench/summary.h

ringpostctl_SOURCES += $(BENCH_LOGIC) client-lib/ctl/bench/bench.c \
	client-lib/ctl/bench/cpu.c client-lib/ctl/bench/cpu.h client-lib/ctl/bench/director.c \
	client-lib/ctl/bench/director.h client-lib/ctl/bench/loop.c client-lib/ctl/bench/loop.h \
	client-lib/ctl/bench/over_calls.c client-lib/ctl/bench/over_channels.c \
	client-lib/ctl/bench/over_fetches.c client-lib/ctl/bench/pacer.c \
	client-lib/ctl/bench/pacer.h client-lib/ctl/bench/protocol.c client-lib/ctl/bench/protocol.h \
	client-lib/ctl/bench/rank.c client-lib/ctl/bench/rank.h client-lib/ctl/bench/report.c \
	client-lib/ctl/bench/report.h client-lib/ctl/bench/serve.c client-lib/ctl/bench/ticker.c \
	client-lib/ctl/bench/ticker.h client-lib/ctl/bench/worker.c client-lib/ctl/bench/worker.h
ringpostctl_LDADD += -lm
