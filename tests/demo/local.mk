EXTRA_DIST += tests/demo/run
