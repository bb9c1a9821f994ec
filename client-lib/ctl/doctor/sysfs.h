/* Reads the small files of /sys. Each path is a format, and is taken to lie under @root. */
#ifndef CTL_DOCTOR_SYSFS_H
#define CTL_DOCTOR_SYSFS_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#define SYSFS_DEVICES "/sys/class/infiniband"
#define SYSFS_PATH __attribute__((format(printf, 2, 3)))

struct sysfs_text {
	char text[256];
};

/* The first line; "" if it cannot be read. */
SYSFS_PATH struct sysfs_text sysfs_read(const char *root, const char *format, ...);
/* The last part of what a symbolic link points to, or "". */
SYSFS_PATH struct sysfs_text sysfs_link(const char *root, const char *format, ...);
SYSFS_PATH bool sysfs_exists(const char *root, const char *format, ...);
/* A new array of the names in a directory, with numbers in their order; empty if there is none. */
SYSFS_PATH json_t *sysfs_list(const char *root, const char *format, ...);

static inline const char *sysfs_name(const json_t *names, size_t index)
{
	return json_string_value(json_array_get(names, index));
}

#endif
