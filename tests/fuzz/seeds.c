#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz/fuzz.h"

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's own signature
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *directory = getenv("FUZZ_SEED_DIRECTORY");

	(void)argc;
	(void)argv;
	if (directory)
		fuzz_make_seeds(directory);
	return 0;
}

void seed_write(const char *directory, const char *name, const void *data, size_t length)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "we");
	expect(file);
	expect(fwrite(data, 1, length, file) == length);
	expect(fclose(file) == 0);
}
