#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/plain.h"
#include "base/util.h"

#define PERIOD_NS (10 * NS_PER_S)
#define LINES_PER_PERIOD 20

/* When the table is full, the last topic serves all that remain. */
static struct log_topic *topic_find(struct log *log, const char *id)
{
	struct log_topic *topic = log->topics;

	while (topic < &log->topics[LOG_TOPICS - 1] && topic->id && strcmp(topic->id, id) != 0)
		topic++;
	topic->id = id;
	return topic;
}

void log_write(struct log *log, enum log_level level, const char *id, const char *format, ...)
{
	char text[768], line[sizeof(text) + 128];
	struct log_topic *topic;
	va_list arguments;

	if (level > log->level || !log->sink)
		return;

	topic = topic_find(log, id);
	if (log->now_ns - topic->period_start_ns >= PERIOD_NS) {
		topic->period_start_ns = log->now_ns;
		topic->written = 0;
	}
	if (topic->written >= LINES_PER_PERIOD) {
		topic->dropped++;
		return;
	}
	topic->written++;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_plain(text);

	if (topic->dropped)
		snprintf(line, sizeof(line), "%s: %s (%u more like this were left out)", id, text,
			 topic->dropped);
	else
		snprintf(line, sizeof(line), "%s: %s", id, text);
	topic->dropped = 0;
	log->sink(log->context, level, line);
}
