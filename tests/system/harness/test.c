#include "system/harness/test.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "system/harness/files.h"

void test_fail(const char *file, int line, const char *format, ...)
{
	const char *slash = strrchr(file, '/');
	va_list arguments;
	char text[2048];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	/* Of several processes that fail, check reports the first; the log has them all. */
	fprintf(stderr, "process %d: %s:%d: %s\n", getpid(), slash ? slash + 1 : file, line, text);
	ck_abort_msg("%s:%d: %s", slash ? slash + 1 : file, line, text);
	_exit(EXIT_FAILURE);
}

static const char *result_name(long result)
{
	return result < 0 ? strerror((int)-result) : "no error";
}

void test_result(const char *file, int line, const char *call, long result, long wanted)
{
	if (result != wanted)
		test_fail(file, line, "%s gave %ld (%s), not %ld (%s); last error: %s", call,
			  result, result_name(result), wanted, result_name(wanted),
			  rp_last_error());
}

void test_text(const char *file, int line, const char *text, const char *part)
{
	if (!text || !strcasestr(text, part))
		test_fail(file, line, "no \"%s\" in: %s", part, text ? text : "(nothing)");
}

void test_wait(const char *file, int line, const char *condition, uint64_t since_ms)
{
	uint64_t waited_ms = now_ms() - since_ms;

	if (waited_ms > PATIENCE_MS)
		test_fail(file, line, "waited in vain for: %s", condition);
	sleep_us(waited_ms < 2000 ? 500 + waited_ms * 100 : 200000);
}

void test_skip(const char *reason)
{
	file_write(SKIP_FILE, reason, strlen(reason), 0644);
	_exit(EXIT_SUCCESS);
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void sleep_us(uint64_t duration_us)
{
	struct timespec left = { (time_t)(duration_us / 1000000),
				 (long)(duration_us % 1000000 * 1000) };

	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}

/* The output function of SplitMix64. */
uint64_t scramble(uint64_t seed)
{
	uint64_t value = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

uint64_t setting(const char *name, uint64_t fallback)
{
	const char *text = getenv(name);
	uint64_t value;
	char *end;

	if (!text || !*text)
		return fallback;
	value = strtoull(text, &end, 10);
	if (*end || *text == '-' || !value) {
		fprintf(stderr, "%s is \"%s\": set it to a number above 0\n", name, text);
		_exit(2);
	}
	return value;
}
