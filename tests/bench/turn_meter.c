/*
 * Linked into a copy of the daemon, with --wrap. Measures the processor time that the loop's thread
 * uses between two looks at one channel of a bystander, who always wants a turn.
 *
 * TURN_METER_UID is that user. TURN_METER_FILE names a file of GAP_BINS + 1 words: how many gaps
 * there have been of each whole number of microseconds, and then the longest, in nanoseconds.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/channel/handle.h"

#define GAP_BINS 4096

struct gaps {
	uint64_t counts[GAP_BINS]; /* the last has all longer ones too */
	uint64_t longest_ns;
};

static struct gaps *gaps;
static uint32_t bystander_uid;
static uint64_t bystander_id, last_ns;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
bool __real_slot_sample(struct handle *handle);
bool __wrap_slot_sample(struct handle *handle);
bool __real_core_arm(struct core *core);
bool __wrap_core_arm(struct core *core);

__attribute__((constructor)) static void open_meter(void)
{
	const char *path = getenv("TURN_METER_FILE"), *uid = getenv("TURN_METER_UID");
	int fd = path && uid ? open(path, O_RDWR | O_CLOEXEC) : -1;

	gaps = mmap(NULL, sizeof(*gaps), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (fd < 0 || gaps == MAP_FAILED)
		abort();
	close(fd);
	bystander_uid = (uint32_t)strtoul(uid, NULL, 10);
}

static void note_turn(void)
{
	struct timespec now;
	uint64_t now_ns;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
	if (last_ns) {
		gaps->counts[min_u64((now_ns - last_ns) / NS_PER_US, GAP_BINS - 1)]++;
		gaps->longest_ns = max_u64(gaps->longest_ns, now_ns - last_ns);
	}
	last_ns = now_ns;
}

bool __wrap_slot_sample(struct handle *handle)
{
	if (!bystander_id && handle->slot && handle->client->tenant->uid == bystander_uid)
		bystander_id = handle->saved.id;
	if (handle->saved.id == bystander_id) {
		note_turn();
		/* It never goes quiet, however long its app waits for a processor. */
		handle_wake(handle);
		handle->active_ns = UINT64_MAX;
	}
	return __real_slot_sample(handle);
}

bool __wrap_core_arm(struct core *core)
{
	return !bystander_id && __real_core_arm(core);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
