/* One blocking TCP connection between the two sides of a job, on loopback. */
#ifndef BENCH_TCP_PAIR_H
#define BENCH_TCP_PAIR_H

#include <sys/types.h>

#include "bench/harness.h"

int tcp_pair_open(const struct job *job);

/* Returns the @result of a system call, unless that has failed. */
ssize_t check_call(ssize_t result, const char *what);

#endif
