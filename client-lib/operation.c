#include "operation.h"

#include "error.h"
#include "packet.h"
#include "ring/end.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Giving up a port cannot fail, so the queue keeps room for every slot to do that. */
#define UNLISTEN_BYTES (RP_SUBMISSION_FIXED_BYTES + RP_QUEUE_ALIGN)
#define RESERVED_BYTES (RP_SLOT_COUNT * UNLISTEN_BYTES + UINT64_C(2) * RP_ENTRY_MAX_BYTES)

_Static_assert(RESERVED_BYTES < RP_SUBMISSION_BANK_BYTES, "a jump leaves only one bank free");

struct rp_operations {
	pthread_mutex_t lock;
	struct rp_queue_end submissions, completions;
	uint64_t last_number;
	/* Oldest first, which is the order of the answers. */
	TAILQ_HEAD(, rp_operation) unanswered;
};

struct rp_operations *rp_operations_new(void)
{
	struct rp_operations *operations = malloc(sizeof(*operations));

	if (!operations)
		return NULL;
	*operations = (struct rp_operations){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&operations->unanswered);
	return operations;
}

void rp_operations_free(struct rp_operations *operations)
{
	free(operations);
}

void rp_operations_start(struct rp_client *client)
{
	struct rp_control_area *control = client->control;

	client->operations->submissions = rp_submissions_end(control, control->submissions.head);
	client->operations->completions = rp_completions_end(control, control->completions.tail);
}

static int file_map(int fd, struct rp_local_file **file)
{
	struct stat status;

	if (fstat(fd, &status) || (uint64_t)status.st_size != RP_LOCAL_FILE_BYTES)
		return -EPROTO;
	*file = rp_map_shared(fd, 0, RP_LOCAL_FILE_BYTES, true);
	if (!*file)
		return -ENOMEM;
	madvise(*file, RP_LOCAL_FILE_BYTES, MADV_NOHUGEPAGE);
	return 0;
}

/* Maps the file that came with the completion @number, or drops it if @file is NULL. */
static int file_receive(struct rp_client *client, uint32_t number, struct rp_local_file **file)
{
	struct rp_packet packet;
	bool found = false;
	int err;

	rp_fork_lock();
	/* A daemon's successor may have sent earlier ones again. */
	do {
		err = rp_packet_receive(client->control_fd, &packet);
		found = !err && packet.reply.header.number == number;
		if (found && file)
			err = packet.fds_lost ? -EMFILE : file_map(packet.fds[0], file);
		rp_packet_fini(&packet);
	} while (!err && !found);
	rp_fork_unlock();
	return err == -EAGAIN ? -EPROTO : err;
}

static void finish(struct rp_operations *operations, struct rp_operation *operation, int result)
{
	TAILQ_REMOVE(&operations->unanswered, operation, list_node);
	if (operation->on_answer)
		operation->on_answer(operation, result);
	/* Last, since its owner may then free it without the lock. */
	atomic_store(&operation->result, result);
}

/* Finds who awaits the completion @number, or NULL. The quiet ones before it have succeeded. */
static struct rp_operation *advance_to(struct rp_operations *operations, uint64_t number)
{
	struct rp_operation *oldest;

	while ((oldest = TAILQ_FIRST(&operations->unanswered)) && oldest->number < number)
		finish(operations, oldest, oldest->quiet ? 0 : -EPROTO);
	return oldest && oldest->number == number ? oldest : NULL;
}

/* Returns false if no daemon could have written @completion. */
static bool complete(struct rp_client *client, const struct rp_completion *completion)
{
	struct rp_operations *operations = client->operations;
	uint32_t age = (uint32_t)operations->last_number - completion->number;
	struct rp_operation *operation;
	int result = completion->result;

	if (age > INT32_MAX || age >= operations->last_number || result > 0 ||
	    result < -RP_MAX_ERRNO || result == -EINPROGRESS ||
	    (result && completion->flags & RP_COMPLETION_FILE))
		return false;
	operation = advance_to(operations, operations->last_number - age);
	if (completion->flags & RP_COMPLETION_FILE)
		result = file_receive(client, completion->number,
				      operation ? &operation->file : NULL);
	if (!operation)
		return true;
	operation->uid = completion->uid;
	if (*completion->cause)
		operation->cause = strdup(completion->cause);
	if (!result && *completion->node && !(operation->node = strdup(completion->node)))
		result = -ENOMEM;
	finish(operations, operation, result);
	return true;
}

/* An entry leaves the queue last, so whoever finds that empty finds every result in place. */
static void collect(struct rp_client *client)
{
	struct rp_queue_end *queue = &client->operations->completions;
	struct rp_completion completion;
	struct rp_entry entry;
	uint64_t next = 0;
	int size;

	while ((size = rp_queue_peek(queue, entry.bytes, sizeof(entry.bytes), &next))) {
		entry.size = (uint32_t)size;
		if (size < 0 || rp_completion_decode(&entry, &completion) ||
		    !complete(client, &completion)) {
			rp_client_mark_gone(client);
			return;
		}
		rp_queue_pop(queue, next);
	}
	/* The daemon may have paused for want of room. */
	if (rp_submissions_waiting(client))
		rp_client_wake_daemon(client);
}

void rp_operations_collect(struct rp_client *client)
{
	if (!rp_completions_waiting(client))
		return;
	pthread_mutex_lock(&client->operations->lock);
	collect(client);
	pthread_mutex_unlock(&client->operations->lock);
}

static bool binds_slot(const struct rp_submission *submission)
{
	return submission->type == RP_REQUEST_LISTEN || submission->type == RP_REQUEST_OPEN ||
	       submission->type == RP_REQUEST_ACCEPT;
}

static bool has_room(const struct rp_queue_end *queue, uint32_t size, uint64_t reserved_bytes)
{
	uint64_t start;

	return rp_queue_find_room(queue, size, &start) &&
	       start + size + reserved_bytes - atomic_load(&queue->queue->tail) <=
		       2 * queue->bank_bytes;
}

/* Returns false if the queue is full. Hold the lock. */
static bool push(struct rp_client *client, struct rp_operation *operation,
		 struct rp_submission *submission)
{
	struct rp_operations *operations = client->operations;
	struct rp_entry entry;

	submission->number = (uint32_t)(operations->last_number + 1);
	rp_submission_encode(submission, &entry);
	if (!has_room(&operations->submissions, entry.size,
		      submission->type == RP_REQUEST_UNLISTEN ? 0 : RESERVED_BYTES))
		return false;

	operations->last_number++;
	if (binds_slot(submission))
		rp_slot_claim(&client->control->slots[submission->slot], submission->number);
	if (operation) {
		operation->number = operations->last_number;
		operation->quiet = submission->flags & RP_REQUEST_QUIET;
		atomic_store(&operation->result, -EINPROGRESS);
		TAILQ_INSERT_TAIL(&operations->unanswered, operation, list_node);
	}
	rp_queue_push(&operations->submissions, entry.bytes, entry.size);
	return true;
}

int rp_operation_submit(struct rp_client *client, struct rp_operation *operation,
			struct rp_submission *submission)
{
	int err = rp_fail(rp_client_status(client));

	if (submission->type == RP_REQUEST_LISTEN || submission->type == RP_REQUEST_OPEN)
		submission->formats = RP_FORMATS_OFFERED;
	if (!err) {
		rp_operations_collect(client);
		pthread_mutex_lock(&client->operations->lock);
		err = push(client, operation, submission) ? 0 : -EDQUOT;
		pthread_mutex_unlock(&client->operations->lock);
		rp_client_wake_daemon(client);
	}
	if (err && operation)
		atomic_store(&operation->result, err);
	if (err == -EDQUOT)
		return rp_fail_with(
			err,
			"too many requests of this connection wait for ringpostd; check that it runs, and poll");
	return err;
}

int rp_operation_result(struct rp_client *client, struct rp_operation *operation)
{
	if (atomic_load(&operation->result) == -EINPROGRESS)
		rp_operations_collect(client);
	return atomic_load(&operation->result);
}

int rp_operation_report(struct rp_operation *operation)
{
	int result = atomic_load(&operation->result);

	if (result && operation->cause)
		return rp_fail_with(result, "%s", operation->cause);
	return rp_fail(result);
}

void rp_operation_cancel(struct rp_client *client, struct rp_operation *operation)
{
	struct rp_operations *operations = client->operations;

	if (atomic_load(&operation->result) != -EINPROGRESS)
		return;
	pthread_mutex_lock(&operations->lock);
	if (atomic_load(&operation->result) == -EINPROGRESS) {
		TAILQ_REMOVE(&operations->unanswered, operation, list_node);
		atomic_store(&operation->result, -ECANCELED);
	}
	pthread_mutex_unlock(&operations->lock);
}

void rp_operation_fini(struct rp_client *client, struct rp_operation *operation)
{
	if (!rp_client_inherited(client)) {
		rp_operation_cancel(client, operation);
		if (operation->file)
			munmap(operation->file, RP_LOCAL_FILE_BYTES);
	}
	free(operation->node);
	free(operation->cause);
	operation->file = NULL;
	operation->node = operation->cause = NULL;
}
