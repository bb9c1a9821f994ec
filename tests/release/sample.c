#include "release/sample.h"

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void sample_write(const char *directory, const char *name, const void *memory, size_t bytes)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "wx");
	if (!file && errno == EEXIST)
		return;
	if (!file)
		err(EXIT_FAILURE, "cannot create %s", path);
	for (size_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)memory + offset, sizeof(word));
		if (word)
			fprintf(file, "%06zx %016" PRIx64 "\n", offset, be64toh(word));
	}
	if (fclose(file))
		err(EXIT_FAILURE, "cannot write %s", path);
}

void sample_read(const char *name, void *memory, size_t bytes)
{
	const char *source = getenv("srcdir");
	char path[PATH_MAX], line[64], *rest;
	FILE *file;

	snprintf(path, sizeof(path), "%s/tests/release/samples/%s", source ? source : ".", name);
	file = fopen(path, "r");
	if (!file)
		err(EXIT_FAILURE, "set srcdir to the source tree: cannot read %s", path);
	memset(memory, 0, bytes);
	while (fgets(line, sizeof(line), file)) {
		uint64_t offset = strtoull(line, &rest, 16),
			 word = htobe64(strtoull(rest, NULL, 16));

		if (offset > bytes - sizeof(word))
			errx(EXIT_FAILURE, "%s is longer than %zu bytes", path, bytes);
		memcpy((char *)memory + offset, &word, sizeof(word));
	}
	fclose(file);
}
