/*
 * Times the fetching of 2,000 pages, from the first request to the last arrival, again and again.
 * It takes the arguments of harness.c, and prints the median in microseconds.
 */
#include "bench/pages.h"

#include <stdio.h>
#include <string.h>

#include "bench/samples.h"

#define CHECK_STRIDE_WORDS 512
#define LEAST_ROUNDS 3
#define MOST_ROUNDS 1000

/* Afterwards, and off the clock, it checks one word in each 4 KiB and spoils it for the next. */
static uint64_t time_round_ns(const struct job *job, uint64_t *words, size_t word_count)
{
	uint64_t start_ns = now_ns(), end_ns;

	pages_fetch(job);
	end_ns = now_ns();
	for (size_t i = CHECK_STRIDE_WORDS - 1; i < word_count; i += CHECK_STRIDE_WORDS) {
		if (words[i] != ~i)
			die("fetching", "a page is damaged");
		words[i] = 0;
	}
	return end_ns - start_ns;
}

/* One round goes first, as a warm-up. */
static void drive(const struct job *job, uint64_t *words, size_t word_count, uint64_t duration_ns)
{
	uint64_t samples[MOST_ROUNDS], spent_ns = 0;
	size_t count;

	time_round_ns(job, words, word_count);
	for (count = 0; count < LEAST_ROUNDS || (count < MOST_ROUNDS && spent_ns < duration_ns);
	     count++) {
		samples[count] = time_round_ns(job, words, word_count);
		spent_ns += samples[count];
	}
	pages_finish(job);
	printf("{\"p50\": %.1f, \"messages\": %zu}\n", (double)percentile(samples, count, 50) / 1e3,
	       count * PAGE_COUNT);
}

int main(int argc, char **argv)
{
	struct job job;
	size_t word_count;
	uint64_t *words;

	if (argc != 7)
		die("usage", "serve|pages ROUTE BYTES SECONDS DIRECTORY NODE");
	job = (struct job){ .serves = strcmp(argv[1], "serve") == 0,
			    .message_bytes = strtoul(argv[3], NULL, 10),
			    .directory = argv[5],
			    .node = argv[6] };
	word_count = PAGE_COUNT * job.message_bytes / sizeof(uint64_t);
	words = pages_open(&job);
	if (!job.serves) {
		drive(&job, words, word_count, (uint64_t)(strtod(argv[4], NULL) * 1e9));
		return 0;
	}
	for (size_t i = 0; i < word_count; i++)
		words[i] = ~i;
	pages_serve(&job);
	return 0;
}
