/* Small helpers that every part of the daemon uses. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_S (1000 * NS_PER_MS)

/* For the rare part of a function that runs all the time, which then saves fewer registers. */
#define OUT_OF_LINE __attribute__((noinline))

#define array_length(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* The least power of two that holds @value, which is 2^63 at most. */
static inline uint64_t round_up_pow2(uint64_t value)
{
	return value <= 1 ? 1 : UINT64_C(1) << (64 - __builtin_clzll(value - 1));
}

/* The greatest power of two within @value, or 0. */
static inline uint64_t round_down_pow2(uint64_t value)
{
	return value ? UINT64_C(1) << (63 - __builtin_clzll(value)) : 0;
}

static inline uint64_t align_up(uint64_t value, uint64_t pow2)
{
	return (value + pow2 - 1) & ~(pow2 - 1);
}

/* ThreadSanitizer does not model fences, and the compiler refuses them under it. */
static inline void full_fence(void)
{
#ifdef __SANITIZE_THREAD__
	_Atomic int word = 0;

	atomic_fetch_add(&word, 1);
#else
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

#endif
