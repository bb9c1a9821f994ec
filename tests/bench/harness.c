/*
 * The same work for every system. The driver copies numbered messages from a buffer of its own.
 * The server reads every cache line of each, checks the numbers, and answers those that ask.
 * The driver prints its figures as a JSON object.
 */
#include "bench/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bench/samples.h"

#define LINE_WORDS 8
#define FILLER UINT64_C(0x0123456789abcdef)
#define MAX_SAMPLES ((size_t)1 << 22)
#define PACE_NS 10000000
/* A stream reads the clock once in this many bytes. */
#define BYTES_PER_CLOCK 65536

/* The words of a message. All others hold FILLER. */
enum {
	WORD_NUMBER,
	WORD_ORDER
};

enum order {
	ORDER_READ,
	ORDER_ANSWER,
	ORDER_STOP /* answered too, so that the driver learns that all was well */
};

/* Not every system aligns what it receives. */
typedef uint64_t __attribute__((aligned(1))) loose_word;

struct side {
	struct backend *backend;
	size_t message_bytes, words;
	uint64_t *message;
	uint64_t number; /* of the driver's next message */
};

static enum order receive(struct side *side, uint64_t number)
{
	const loose_word *message = backend_receive(side->backend);
	uint64_t wrong = message[WORD_NUMBER] ^ number;

	for (size_t i = LINE_WORDS - 1; i < side->words; i += LINE_WORDS)
		wrong |= message[i] ^ FILLER;
	if (wrong)
		die("receiving", "a message is lost or damaged");
	return (enum order)message[WORD_ORDER];
}

static void serve(struct side *side)
{
	enum order order;

	do {
		order = receive(side, side->number);
		if (order != ORDER_READ) {
			side->message[WORD_NUMBER] = side->number;
			backend_send(side->backend, side->message);
		}
		side->number++;
	} while (order != ORDER_STOP);
}

static void issue(struct side *side, enum order order)
{
	side->message[WORD_NUMBER] = side->number;
	side->message[WORD_ORDER] = order;
	backend_send(side->backend, side->message);
	if (order != ORDER_READ)
		receive(side, side->number);
	side->number++;
}

/* Returns messages per second. The clock stops when the last one has been read and answered. */
static double stream(struct side *side, uint64_t duration_ns)
{
	size_t burst = 1 + BYTES_PER_CLOCK / side->message_bytes;
	uint64_t first = side->number, start_ns = now_ns();

	do {
		for (size_t i = 0; i < burst; i++)
			issue(side, ORDER_READ);
	} while (now_ns() - start_ns < duration_ns);
	issue(side, ORDER_ANSWER);
	return (double)(side->number - first) * 1e9 / (double)(now_ns() - start_ns);
}

/* Each sample is the time of @batch round trips. Returns how many there are. */
static size_t time_round_trips(struct side *side, uint64_t duration_ns, unsigned int batch,
			       bool paced, uint64_t *samples)
{
	const struct timespec pause = { .tv_nsec = PACE_NS };
	uint64_t start_ns = now_ns(), sent_ns;
	size_t count = 0;

	do {
		if (paced)
			nanosleep(&pause, NULL);
		sent_ns = now_ns();
		for (unsigned int i = 0; i < batch; i++)
			issue(side, ORDER_ANSWER);
		samples[count++] = now_ns() - sent_ns;
	} while (sent_ns - start_ns < duration_ns && count < MAX_SAMPLES);
	return count;
}

static void report_round_trips(struct side *side, uint64_t duration_ns, unsigned int batch,
			       bool paced)
{
	uint64_t *samples = reallocarray(NULL, MAX_SAMPLES, sizeof(*samples));
	size_t count;

	if (!samples)
		die("allocating", "no room for the samples");
	time_round_trips(side, duration_ns / 4, batch, paced, samples);
	count = time_round_trips(side, duration_ns, batch, paced, samples);
	printf("{\"p50\": %.4f, ", (double)percentile(samples, count, 50) / batch / 1e3);
	printf("\"p99\": %.4f, ", (double)percentile(samples, count, 99) / batch / 1e3);
	free(samples);
}

/* A quarter as long again goes first, as a warm-up. */
static void drive(struct side *side, const char *pattern, uint64_t duration_ns, enum route route)
{
	issue(side, ORDER_ANSWER);
	if (strcmp(pattern, "stream") == 0) {
		stream(side, duration_ns / 4);
		printf("{\"rate\": %.1f, ", stream(side, duration_ns));
	} else if (strcmp(pattern, "ping") == 0) {
		/* Within a node, reading the clock would be a good part of one round trip. */
		report_round_trips(side, duration_ns, route == ROUTE_SHM ? 16 : 1, false);
	} else if (strcmp(pattern, "paced") == 0) {
		report_round_trips(side, duration_ns, 1, true);
	} else {
		die(pattern, "the patterns are serve, stream, ping and paced");
	}
	issue(side, ORDER_STOP);
	printf("\"messages\": %" PRIu64 "}\n", side->number);
}

static enum route parse_route(const char *name)
{
	if (strcmp(name, "shm") == 0)
		return ROUTE_SHM;
	if (strcmp(name, "tcp") == 0)
		return ROUTE_TCP;
	if (strcmp(name, "rdma") != 0)
		die(name, "the routes are shm, tcp and rdma");
	return ROUTE_RDMA;
}

int main(int argc, char **argv)
{
	struct side side = { 0 };
	struct job job;

	if (argc != 7)
		die("usage", "PATTERN ROUTE BYTES SECONDS DIRECTORY NODE");
	job = (struct job){ .serves = strcmp(argv[1], "serve") == 0,
			    .route = parse_route(argv[2]),
			    .message_bytes = strtoul(argv[3], NULL, 10),
			    .directory = argv[5],
			    .node = argv[6] };
	if (job.message_bytes == 0 || job.message_bytes % 64 != 0)
		die(argv[3], "the size must be a multiple of 64");

	side.message_bytes = job.message_bytes;
	side.words = job.message_bytes / sizeof(uint64_t);
	side.message = allocate(job.message_bytes);
	for (size_t i = 0; i < side.words; i++)
		side.message[i] = FILLER;
	side.backend = backend_open(&job);
	if (job.serves)
		serve(&side);
	else
		drive(&side, argv[1], (uint64_t)(strtod(argv[4], NULL) * 1e9), job.route);
	backend_finish(side.backend);
	free(side.message);
	return 0;
}
