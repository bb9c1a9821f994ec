/*
 * How a system test is declared, and how it fails. Every macro here also works in an app or a
 * thread, and costs nothing while it holds, so it may stand in a loop over millions of messages.
 */
#ifndef SYSTEM_TEST_H
#define SYSTEM_TEST_H

#include <check.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <ringpost.h>

#include "base/util.h"

/* For what must happen. Only a guard against a hang: no test depends on how long it takes. */
#define PATIENCE_MS 60000
/* For what must not happen. */
#define MOMENT_MS 100

struct rig;

/* Where a test belongs, and what it needs there. */
enum {
	ON_SHM = 1,
	ON_TCP = 2,
	ON_RDMA = 4,
	ON_WIRE = 8, /* runs on both of two machines at once */
	ON_SYSTEMD = 16,
	ON_LINKS = ON_TCP | ON_RDMA,
	ON_HOST = ON_SHM | ON_TCP,
	ON_ALL = ON_SHM | ON_LINKS,
	AS_ROOT = 32,
	LAST = 64, /* nothing can run after it */
};

struct test {
	const char *file, *name;
	void (*run)(struct rig *rig);
	int line;
	unsigned int flags;
};

/* The linker gathers the tests, so none can be left out of a list. */
#define TEST(name, flags)                                                                          \
	static void name(struct rig *rig);                                                         \
	static const struct test test_##name = { __FILE__, #name, name, __LINE__, flags };         \
	static const struct test *const entry_##name                                               \
		__attribute__((used, section("system_tests"))) = &test_##name;                     \
	static void name(struct rig *rig)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define EXPECT(condition) EXPECT_THAT(condition, "not true: %s", #condition)
#define EXPECT_SYSCALL(call) EXPECT_THAT((call) >= 0, "%s: %s", #call, strerror(errno))

/* For calls that return 0, a count or a negative errno. */
#define EXPECT_RESULT(call, wanted) test_result(__FILE__, __LINE__, #call, call, wanted)
#define EXPECT_OK(call) EXPECT_RESULT(call, 0)

#define EXPECT_NUMBER(left, relation, right)                                                       \
	do {                                                                                       \
		long long left_ = (long long)(left), right_ = (long long)(right);                  \
		EXPECT_THAT(left_ relation right_, "not true: %s %s %s (%lld, %lld)", #left,       \
			    #relation, #right, left_, right_);                                     \
	} while (0)

/* Ignores letter case. */
#define EXPECT_TEXT(text, part) test_text(__FILE__, __LINE__, text, part)

#define WAIT_UNTIL(condition)                                                                      \
	for (uint64_t since_ms_ = now_ms(); !(condition);)                                         \
	test_wait(__FILE__, __LINE__, #condition, since_ms_)

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void test_result(const char *file, int line, const char *call, long result, long wanted);
void test_text(const char *file, int line, const char *text, const char *part);
void test_wait(const char *file, int line, const char *condition, uint64_t since_ms);

/* For a machine that lacks something. Call it before starting any process. */
_Noreturn void test_skip(const char *reason);
#define SKIP_FILE "skipped"

uint64_t now_ms(void);
void sleep_us(uint64_t duration_us);
/* The same @seed always gives the same value. */
uint64_t scramble(uint64_t seed);
/* The environment variable @name as a number, or @fallback. */
uint64_t setting(const char *name, uint64_t fallback);

#endif
