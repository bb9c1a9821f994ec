/*
 * Formats log lines and limits their rate. Does no I/O and reads no clock: the owner supplies the
 * sink and keeps @now_ns current. Event-loop thread only.
 */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdint.h>

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG
};

#define LOG_TOPICS 96

struct log_topic {
	const char *id;
	uint64_t period_start_ns;
	uint32_t written, dropped;
};

struct log {
	enum log_level level;
	/* @line has no newline and no control character. NULL discards everything. */
	void (*sink)(void *context, enum log_level level, const char *line);
	void *context;
	uint64_t now_ns;
	struct log_topic topics[LOG_TOPICS];
};

/* Writes "@id: text". @id is a string literal, a stable name; each has a rate limit of its own. */
__attribute__((format(printf, 4, 5))) void log_write(struct log *log, enum log_level level,
						     const char *id, const char *format, ...);

#define log_error(log, ...) log_write(log, LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(log, ...) log_write(log, LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(log, ...) log_write(log, LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(log, ...) log_write(log, LOG_LEVEL_DEBUG, __VA_ARGS__)

#endif
