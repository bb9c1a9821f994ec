#include "ctl/doctor/sysfs.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Declares @path, and fills it from the arguments of the function that it stands in. */
#define TAKE_PATH(path)                                                                            \
	char path[PATH_MAX];                                                                       \
	va_list arguments;                                                                         \
	va_start(arguments, format);                                                               \
	join(path, root, format, arguments);                                                       \
	va_end(arguments)

__attribute__((format(printf, 3, 0))) static void join(char path[PATH_MAX], const char *root,
						       const char *format, va_list arguments)
{
	size_t length = (size_t)snprintf(path, PATH_MAX, "%s", root);

	if (length < PATH_MAX)
		vsnprintf(path + length, PATH_MAX - length, format, arguments);
}

struct sysfs_text sysfs_read(const char *root, const char *format, ...)
{
	struct sysfs_text line = { "" };
	FILE *file;
	TAKE_PATH(path);

	file = fopen(path, "re");
	if (!file)
		return line;
	if (!fgets(line.text, sizeof(line.text), file))
		line.text[0] = '\0';
	line.text[strcspn(line.text, "\n")] = '\0';
	fclose(file);
	return line;
}

struct sysfs_text sysfs_link(const char *root, const char *format, ...)
{
	struct sysfs_text name = { "" };
	char target[PATH_MAX] = "";
	TAKE_PATH(path);

	if (readlink(path, target, sizeof(target) - 1) > 0)
		snprintf(name.text, sizeof(name.text), "%.255s", basename(target));
	return name;
}

bool sysfs_exists(const char *root, const char *format, ...)
{
	TAKE_PATH(path);

	return access(path, F_OK) == 0;
}

json_t *sysfs_list(const char *root, const char *format, ...)
{
	json_t *names = json_array();
	struct dirent **entries;
	int count;
	TAKE_PATH(path);

	count = scandir(path, &entries, NULL, versionsort);
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			json_array_append_new(names, json_string_nocheck(entries[i]->d_name));
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
	return names;
}
