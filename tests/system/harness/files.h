/* Files, and what /proc says about a process. */
#ifndef SYSTEM_FILES_H
#define SYSTEM_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

void file_write(const char *path, const void *data, size_t length, mode_t mode);
/* The caller frees the contents, which end in a NUL. NULL if unreadable; @length may be NULL. */
char *file_read(const char *path, size_t *length);
/* How often @part occurs, in any letter case. */
size_t file_count(const char *path, const char *part);

/* Its letter in /proc/PID/stat, or 0 if there is no such process. */
char process_state(pid_t pid);
/* Any one child, or 0. */
pid_t process_child(pid_t pid);
/* A number from /proc/PID/status, such as "VmPin:". */
long process_status(pid_t pid, const char *field);
/* Counts the descriptors whose target contains @kind, and adds the memory behind them to @bytes. */
size_t process_descriptors(pid_t pid, const char *kind, size_t *bytes);

struct mapping {
	unsigned char *base;
	size_t length;
	bool writable;
};

/* This process's mappings of memfds, which are all that it shares with a daemon or another app. */
size_t own_mappings(struct mapping *mappings, size_t capacity);
/* Calls @visit for each page of them that holds memory, which spares their vast holes. */
void own_pages(void (*visit)(void *context, unsigned char *page, size_t length, bool writable),
	       void *context);

#endif
