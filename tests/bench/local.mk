noinst_HEADERS += tests/bench/samples.h
