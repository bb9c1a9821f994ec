/* What the fuzz targets share: an input to take values from, and a way to write seeds. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each target defines this. It calls seed_write() for each input to start from. */
void fuzz_make_seeds(const char *directory);
void seed_write(const char *directory, const char *name, const void *data, size_t length);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define expect(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* When it runs out, it gives zeroes. */
struct input {
	const uint8_t *data;
	size_t left;
};

/* Little-endian, of up to 8 bytes. */
uint64_t take_integer(struct input *input, size_t bytes);
/* Mostly small, or a little way into a stream; sometimes anything. */
uint64_t take_value(struct input *input);
/* A two-byte length, then that many bytes, copied so that reading beyond them shows. Free it. */
void *take_block(struct input *input, size_t *length);

#endif
