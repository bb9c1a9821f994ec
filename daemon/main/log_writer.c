#include "main/log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "engine/workers.h"

#define PIPE_BYTES (256 * KIB)
#define FLUSH_NS (200 * NS_PER_MS)

static void write_all(const char *bytes, ssize_t length)
{
	while (length > 0) {
		ssize_t written = write(STDERR_FILENO, bytes, (size_t)length);

		if (written >= 0) {
			bytes += written;
			length -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
		} else {
			return;
		}
	}
}

/* Owns its end of the pipe, because it may outlive the journal. */
static void *log_writer_main(void *argument)
{
	int output = *(int *)argument;
	char line[PIPE_BUF];
	ssize_t length;

	free(argument);
	while ((length = read(output, line, sizeof(line))) > 0)
		write_all(line, length);
	close(output);
	return NULL;
}

static void format_prefix(const struct log_writer *writer, enum log_level level, char *text,
			  size_t capacity)
{
	static const char *const names[] = { "error", "warning", "info", "debug" };
	static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG };
	struct timespec now;
	struct tm parts;
	size_t length;

	if (writer->to_journald) {
		snprintf(text, capacity, "<%d>", priorities[level]);
		return;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	length = strftime(text, capacity, "%FT%T", gmtime_r(&now.tv_sec, &parts));
	snprintf(text + length, capacity - length, ".%03ldZ %s ", now.tv_nsec / (long)NS_PER_MS,
		 names[level]);
}

/* A write of this size to a pipe is whole or nothing. */
static bool log_writer_put(struct log_writer *writer, enum log_level level, const char *text)
{
	char prefix[64], line[PIPE_BUF];
	int length;

	format_prefix(writer, level, prefix, sizeof(prefix));
	length = snprintf(line, sizeof(line), "%s%.2048s\n", prefix, text);
	return write(writer->input, line, (size_t)length) == length;
}

static void log_writer_sink(void *context, enum log_level level, const char *line)
{
	struct log_writer *writer = context;
	char notice[128];

	if (writer->lost) {
		snprintf(notice, sizeof(notice),
			 "log-stalled: %lu lines were lost, because nothing read the log",
			 writer->lost);
		if (log_writer_put(writer, LOG_LEVEL_WARNING, notice))
			writer->lost = 0;
	}
	if (writer->lost || !log_writer_put(writer, level, line))
		writer->lost++;
}

/* The variable can be inherited by a process whose standard error goes elsewhere. */
static bool stderr_is_journald(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[64];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(own, sizeof(own), "%llu:%llu", (unsigned long long)status.st_dev,
		 (unsigned long long)status.st_ino);
	return !strcmp(stream, own);
}

int log_writer_start(struct log_writer *writer, struct log *log)
{
	int ends[2], *output, err = -ENOMEM;

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	fcntl(ends[1], F_SETPIPE_SZ, (int)PIPE_BYTES);
	*writer = (struct log_writer){ .input = ends[1], .to_journald = stderr_is_journald() };
	output = malloc(sizeof(*output));
	if (output) {
		*output = ends[0];
		err = thread_start(&writer->thread, NULL, log_writer_main, output);
	}
	if (err) {
		free(output);
		close(ends[0]);
		close(ends[1]);
		return err;
	}
	log->sink = log_writer_sink;
	log->context = writer;
	return 0;
}

void log_writer_stop(struct log_writer *writer)
{
	const struct timespec end = thread_deadline(CLOCK_REALTIME, FLUSH_NS);

	close(writer->input);
	if (pthread_timedjoin_np(writer->thread, NULL, &end))
		pthread_detach(writer->thread);
}
