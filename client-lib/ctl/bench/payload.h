/* The bytes that are sent. Every word depends on a key and on its place. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

void payload_fill(void *data, size_t length, uint64_t key);
/* The offset of the first wrong byte, or @length if there is none. */
size_t payload_check(const void *data, size_t length, uint64_t key);
/* Reads every cache line, as any real receiver would. */
void payload_touch(const void *data, size_t length);

#endif
