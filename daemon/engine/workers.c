#include "engine/workers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "base/host_event.h"

#define LOOKUP_WAIT_NS (50 * NS_PER_MS)
#define IDLE_THREAD_NS NS_PER_S
#define COLLECTED_PER_TURN 32

/* Where jobs can block, this many users have to do that before another one waits. */
static const unsigned int threads_max[JOB_LANES] = {
	[JOB_MEMORY] = 64, [JOB_FILL] = 16, [JOB_LOCAL] = 16, [JOB_CLOSE] = 8, [JOB_LOOKUP] = 64,
};

/* A lane keeps one thread; the others end when they have found nothing to do for a while. */
struct lane {
	struct workers *workers;
	bool takes_turns;
	struct tree jobs;  /* queued or running, by user */
	struct list ready; /* of each user's, the oldest, unless it is running */
	pthread_cond_t readied;
	unsigned int threads, threads_max;
	unsigned int demand; /* jobs that are ready or running */
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t progress;
	struct lane lanes[JOB_LANES];
	struct list finished;
	bool closing;
	unsigned int references; /* the owner's, and one for each thread */

	cpu_set_t cpus; /* those from before the loop was pinned */
	int signal_fd;
	struct event *signal;
};

int thread_start(pthread_t *thread, const cpu_set_t *cpus, void *(*run)(void *), void *argument)
{
	sigset_t blocked, before;
	int err;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	err = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err && cpus)
		pthread_setaffinity_np(*thread, sizeof(*cpus), cpus);
	return -err;
}

struct timespec thread_deadline(clockid_t clock, uint64_t after_ns)
{
	struct timespec end;

	clock_gettime(clock, &end);
	after_ns += (uint64_t)end.tv_nsec;
	end.tv_sec += (time_t)(after_ns / NS_PER_S);
	end.tv_nsec = (long)(after_ns % NS_PER_S);
	return end;
}

static void workers_unlock_and_put(struct workers *workers)
{
	bool last = !--workers->references;

	pthread_mutex_unlock(&workers->lock);
	if (last)
		free(workers);
}

static void lane_make_ready(struct lane *lane, struct job *job)
{
	list_append(&lane->ready, &job->node);
	lane->demand++;
}

/* Takes out a job that was ready or running, and lets the next one of its user follow. */
static void lane_pass_on(struct lane *lane, struct job *job)
{
	struct tree_entry *next;

	lane->demand--;
	tree_remove(&lane->jobs, &job->by_user);
	next = lane->takes_turns ? tree_find(&lane->jobs, job->uid, 0) : NULL;
	if (next)
		lane_make_ready(lane, container_of(next, struct job, by_user));
}

static void lane_run_one(struct lane *lane)
{
	struct workers *workers = lane->workers;
	struct job *job = list_first(&lane->ready, struct job, node);

	list_remove(&job->node);
	job->started = true;
	job->again = false;
	pthread_mutex_unlock(&workers->lock);
	job->run(job);
	pthread_mutex_lock(&workers->lock);

	if (job->again && !job->withdrawn) {
		job->started = false;
		list_append(&lane->ready, &job->node);
		return;
	}
	lane_pass_on(lane, job);
	if (!workers->closing && list_empty(&workers->finished))
		eventfd_write(workers->signal_fd, 1);
	list_append(&workers->finished, &job->node);
	pthread_cond_signal(&workers->progress);
}

/* Returns false if this thread is one too many. */
static bool lane_await_job(struct lane *lane)
{
	pthread_mutex_t *lock = &lane->workers->lock;
	struct timespec end = thread_deadline(CLOCK_MONOTONIC, IDLE_THREAD_NS);

	if (lane->threads == 1)
		return !pthread_cond_wait(&lane->readied, lock);
	return !pthread_cond_timedwait(&lane->readied, lock, &end) || lane->threads == 1 ||
	       !list_empty(&lane->ready);
}

static void *lane_main(void *argument)
{
	struct lane *lane = argument;
	struct workers *workers = lane->workers;

	pthread_mutex_lock(&workers->lock);
	while (!workers->closing) {
		if (!list_empty(&lane->ready))
			lane_run_one(lane);
		else if (!lane_await_job(lane))
			break;
	}
	lane->threads--;
	workers_unlock_and_put(workers);
	return NULL;
}

/* With the lock held. */
static int lane_grow(struct lane *lane)
{
	pthread_t thread;
	int err = thread_start(&thread, &lane->workers->cpus, lane_main, lane);

	if (err)
		return err;
	pthread_detach(thread);
	lane->threads++;
	lane->workers->references++;
	return 0;
}

void workers_submit(struct workers *workers, enum job_lane which, struct job *job)
{
	struct lane *lane = &workers->lanes[which];

	list_init(&job->node);
	job->started = job->withdrawn = false;
	pthread_mutex_lock(&workers->lock);
	if (!lane->takes_turns || !tree_find(&lane->jobs, job->uid, 0)) {
		lane_make_ready(lane, job);
		/* If no thread can be had, the job waits for one of the others. */
		if (lane->demand > lane->threads && lane->threads < lane->threads_max)
			lane_grow(lane);
		pthread_cond_signal(&lane->readied);
	}
	tree_insert(&lane->jobs, &job->by_user, job->uid, 0);
	pthread_mutex_unlock(&workers->lock);
}

bool workers_withdraw(struct workers *workers, enum job_lane which, struct job *job)
{
	struct lane *lane = &workers->lanes[which];
	bool waiting;

	pthread_mutex_lock(&workers->lock);
	job->withdrawn = true;
	waiting = !job->started;
	if (waiting && list_linked(&job->node)) {
		list_remove(&job->node);
		lane_pass_on(lane, job);
	} else if (waiting) {
		tree_remove(&lane->jobs, &job->by_user);
	}
	pthread_mutex_unlock(&workers->lock);
	return waiting;
}

/* Ends a few of the jobs that have finished, and returns whether there were any. */
static bool workers_collect(struct workers *workers)
{
	struct list batch;
	bool any;

	list_init(&batch);
	pthread_mutex_lock(&workers->lock);
	for (int i = 0; i < COLLECTED_PER_TURN && !list_empty(&workers->finished); i++)
		list_append(&batch, workers->finished.next);
	if (!list_empty(&workers->finished))
		eventfd_write(workers->signal_fd, 1);
	pthread_mutex_unlock(&workers->lock);

	any = !list_empty(&batch);
	list_for_each(node, &batch) {
		struct job *job = container_of(node, struct job, node);

		list_remove(node);
		job->done(job);
	}
	return any;
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
	eventfd_t count;

	(void)what;
	eventfd_read(fd, &count);
	workers_collect(context);
}

void workers_drain(struct workers *workers)
{
	const struct timespec end = thread_deadline(CLOCK_MONOTONIC, LOOKUP_WAIT_NS);

	do {
		pthread_mutex_lock(&workers->lock);
		for (enum job_lane which = 0; which < JOB_LOOKUP; which++)
			while (workers->lanes[which].jobs.count)
				pthread_cond_wait(&workers->progress, &workers->lock);
		while (workers->lanes[JOB_LOOKUP].jobs.count &&
		       !pthread_cond_timedwait(&workers->progress, &workers->lock, &end))
			continue;
		pthread_mutex_unlock(&workers->lock);
	} while (workers_collect(workers));
}

static int lane_start(struct workers *workers, enum job_lane which)
{
	struct lane *lane = &workers->lanes[which];
	int err;

	lane->workers = workers;
	lane->takes_turns = which != JOB_LOOKUP;
	lane->threads_max = threads_max[which];
	list_init(&lane->ready);
	pthread_mutex_lock(&workers->lock);
	err = lane_grow(lane);
	pthread_mutex_unlock(&workers->lock);
	return err;
}

static void monotonic_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attributes);
	pthread_condattr_destroy(&attributes);
}

int workers_new(struct host *host, struct workers **result)
{
	struct workers *workers = malloc(sizeof(*workers));
	int err;

	if (!workers)
		return -ENOMEM;
	*workers = (struct workers){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.references = 1,
		.signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	err = workers->signal_fd < 0 ? -errno : 0;
	monotonic_cond_init(&workers->progress);
	for (enum job_lane which = 0; which < JOB_LANES; which++)
		monotonic_cond_init(&workers->lanes[which].readied);
	list_init(&workers->finished);
	sched_getaffinity(0, sizeof(workers->cpus), &workers->cpus);

	workers->signal =
		host_event_new(host, workers->signal_fd, EV_READ | EV_PERSIST, on_signal, workers);
	if (!err && (!workers->signal || event_add(workers->signal, NULL)))
		err = -ENOMEM;
	for (enum job_lane which = 0; which < JOB_LANES && !err; which++)
		err = lane_start(workers, which);
	if (err) {
		workers_free(workers);
		return err;
	}
	*result = workers;
	return 0;
}

void workers_free(struct workers *workers)
{
	if (workers->signal)
		host_event_free(workers->signal);
	pthread_mutex_lock(&workers->lock);
	workers->closing = true;
	if (workers->signal_fd >= 0)
		close(workers->signal_fd);
	for (size_t i = 0; i < array_length(workers->lanes); i++)
		pthread_cond_broadcast(&workers->lanes[i].readied);
	workers_unlock_and_put(workers);
}
