#include "operation.h"

#include "descriptor.h"
#include "error.h"
#include "mapping.h"
#include "packet.h"
#include "ring/end.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Giving up a port cannot fail, so the queue keeps room for every slot to do that. */
#define UNLISTEN_BYTES (RP_SUBMISSION_FIXED_BYTES + RP_QUEUE_ALIGN)
#define RESERVED_BYTES (RP_SLOT_COUNT * UNLISTEN_BYTES + UINT64_C(2) * RP_ENTRY_MAX_BYTES)
/* Of each bank of submissions, this much is mapped at first, and more for a long backlog. */
#define FIRST_MAPPED_BYTES (UINT64_C(1) << 20)
/* The socket holds few files, and the daemon answers nothing while it is full. */
#define WAITING_FILES_MAX 4

_Static_assert(RESERVED_BYTES < RP_SUBMISSION_BANK_BYTES, "a jump leaves only one bank free");

struct rp_operations {
	pthread_mutex_t lock;
	struct rp_queue_end submissions, completions;
	uint64_t mapped_bytes; /* of each bank of submissions */
	uint32_t bound_slots;  /* no slot from here on has ever been bound */
	uint64_t last_number;
	/* Oldest first, which is the order of the answers. */
	TAILQ_HEAD(, rp_operation) unanswered;

	/* Those whose files are still on the control socket, in the same order. */
	TAILQ_HEAD(, rp_operation) without_file;
	uint32_t newest_file;	/* the number of the last completion that came with one */
	uint32_t waiting_files; /* wanted or not, since the socket was last emptied */
};

struct rp_operations *rp_operations_new(void)
{
	struct rp_operations *operations = malloc(sizeof(*operations));

	if (!operations)
		return NULL;
	*operations = (struct rp_operations){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&operations->unanswered);
	TAILQ_INIT(&operations->without_file);
	return operations;
}

void rp_operations_free(struct rp_operations *operations)
{
	free(operations);
}

static void banks_unmap(struct rp_client *client, struct rp_queue_end *queue, uint64_t bytes)
{
	for (unsigned int bank = 0; bank < 2; bank++)
		rp_control_unmap(client, queue->banks[bank], bytes);
}

/* Maps the first @bytes of both banks, which start at @offset. After -ENOMEM, neither is mapped. */
static int banks_map(struct rp_client *client, struct rp_queue_end *queue, uint64_t offset,
		     uint64_t bytes)
{
	for (unsigned int bank = 0; bank < 2; bank++)
		queue->banks[bank] =
			rp_control_map(client, offset + bank * queue->bank_bytes, bytes);
	if (queue->banks[0] && queue->banks[1])
		return 0;
	banks_unmap(client, queue, bytes);
	queue->banks[0] = queue->banks[1] = NULL;
	return -ENOMEM;
}

/* Has at least @needed bytes of each bank of submissions mapped, or all of it. 0 or -ENOMEM. */
static int submissions_map(struct rp_client *client, uint64_t needed)
{
	struct rp_operations *operations = client->operations;
	struct rp_queue_end grown = operations->submissions;
	uint64_t bytes = rp_max(operations->mapped_bytes, FIRST_MAPPED_BYTES);

	while (bytes < needed && bytes < RP_SUBMISSION_BANK_BYTES)
		bytes *= 2;
	if (bytes == operations->mapped_bytes)
		return 0;
	if (banks_map(client, &grown, offsetof(struct rp_control_area, submission_banks), bytes))
		return -ENOMEM;
	banks_unmap(client, &operations->submissions, operations->mapped_bytes);
	operations->submissions = grown;
	operations->mapped_bytes = bytes;
	return 0;
}

int rp_operations_start(struct rp_client *client)
{
	struct rp_operations *operations = client->operations;
	int err;

	/* Both queues of a new client are at offset 0. */
	operations->submissions = (struct rp_queue_end){ .queue = &client->control->submissions,
							 .bank_bytes = RP_SUBMISSION_BANK_BYTES };
	operations->completions = (struct rp_queue_end){ .queue = &client->control->completions,
							 .bank_bytes = RP_COMPLETION_BANK_BYTES };
	err = banks_map(client, &operations->completions,
			offsetof(struct rp_control_area, completion_banks),
			RP_COMPLETION_BANK_BYTES);
	return err ? err : submissions_map(client, 0);
}

void rp_operations_stop(struct rp_client *client)
{
	struct rp_operations *operations = client->operations;

	banks_unmap(client, &operations->submissions, operations->mapped_bytes);
	banks_unmap(client, &operations->completions, RP_COMPLETION_BANK_BYTES);
}

static void file_settle(struct rp_operations *operations, struct rp_operation *operation,
			int result)
{
	TAILQ_REMOVE(&operations->without_file, operation, file_node);
	atomic_store(&operation->file_result, result);
}

static bool is_shortage(int err)
{
	return err == -ENOMEM || err == -EMFILE;
}

/* Maps the file in @packet if it is wanted. Returns 0, or the shortage for which it has to wait. */
static int file_map(struct rp_client *client, const struct rp_packet *packet)
{
	struct rp_operation *operation = TAILQ_FIRST(&client->operations->without_file);
	int err;

	/* A daemon's successor may have sent earlier ones again. */
	if (!operation || (uint32_t)operation->number != packet->reply.header.number)
		return 0;
	err = packet->fds_lost ? -EMFILE
			       : rp_local_map_file(client, packet->fds[0], &operation->file);
	if (is_shortage(err))
		return err;
	file_settle(client->operations, operation, err);
	return 0;
}

/*
 * Takes the files whose completions have been collected. One for which there is no room stays on
 * the socket, and those behind it do too. Returns 0, -ENOMEM or -EMFILE. Hold the lock.
 */
static int files_receive(struct rp_client *client)
{
	struct rp_operations *operations = client->operations;
	struct rp_packet packet;
	int err;

	if (!operations->waiting_files)
		return 0;
	rp_descriptors_lock();
	do {
		err = rp_packet_receive(client->control_fd, MSG_PEEK, &packet);
		if (!err && (int32_t)(packet.reply.header.number - operations->newest_file) > 0)
			err = -EAGAIN;
		if (!err)
			err = file_map(client, &packet);
		if (!err)
			rp_packet_drop(client->control_fd);
		rp_packet_fini(&packet);
	} while (!err && packet.reply.header.number != operations->newest_file);
	rp_descriptors_unlock();
	if (is_shortage(err))
		return err;

	while (!TAILQ_EMPTY(&operations->without_file))
		file_settle(operations, TAILQ_FIRST(&operations->without_file),
			    err == -ENOTCONN ? err : -EPROTO);
	operations->waiting_files = 0;
	return 0;
}

/* For the completion @number, which came with a file. Returns its result. @operation may be NULL.
 */
static int file_arrived(struct rp_client *client, uint32_t number, struct rp_operation *operation)
{
	struct rp_operations *operations = client->operations;
	int err;

	if (!operations->waiting_files++ || (int32_t)(number - operations->newest_file) > 0)
		operations->newest_file = number;
	if (operation) {
		atomic_store(&operation->file_result, -EINPROGRESS);
		TAILQ_INSERT_TAIL(&operations->without_file, operation, file_node);
	}
	err = files_receive(client);
	if (!operation || (err && operation->accepts))
		return 0;
	if (err)
		file_settle(operations, operation, err);
	return atomic_load(&operation->file_result);
}

int rp_operation_take_file(struct rp_client *client, struct rp_operation *operation)
{
	int err = atomic_load(&operation->file_result), shortage;

	if (err != -EINPROGRESS)
		return rp_fail(err);
	pthread_mutex_lock(&client->operations->lock);
	shortage = files_receive(client);
	err = atomic_load(&operation->file_result);
	pthread_mutex_unlock(&client->operations->lock);
	if (err != -EINPROGRESS)
		return rp_fail(err);
	return rp_fail_with(shortage, "a channel has to wait until this process has room: %s",
			    rp_usual_text(-shortage));
}

static void file_give_up(struct rp_client *client, struct rp_operation *operation)
{
	if (atomic_load(&operation->file_result) != -EINPROGRESS)
		return;
	pthread_mutex_lock(&client->operations->lock);
	if (atomic_load(&operation->file_result) == -EINPROGRESS)
		file_settle(client->operations, operation, -ECANCELED);
	files_receive(client);
	pthread_mutex_unlock(&client->operations->lock);
}

/* Returns false if there is no memory, which cannot happen to an ACCEPT. */
static bool keep_node(struct rp_operation *operation, const char *node)
{
	size_t bytes = strlen(node) + 1;
	char *fitted = realloc(operation->node, bytes);

	if (fitted)
		operation->node = fitted;
	if (operation->node)
		memcpy(operation->node, node, bytes);
	return operation->node;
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
		result = file_arrived(client, completion->number, operation);
	if (!operation)
		return true;
	operation->uid = completion->uid;
	if (*completion->cause)
		operation->cause = strdup(completion->cause);
	if (!result && *completion->node && !keep_node(operation, completion->node))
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

/* Maps room for an entry of @size bytes and a jump behind it, and for every port to be given up. */
static int map_room(struct rp_client *client, const struct rp_submission *submission, uint32_t size)
{
	struct rp_operations *operations = client->operations;
	uint64_t end = operations->submissions.offset % RP_SUBMISSION_BANK_BYTES + size;

	if (binds_slot(submission))
		operations->bound_slots = rp_max(operations->bound_slots, submission->slot + 1);
	if (submission->type != RP_REQUEST_UNLISTEN)
		end += (uint64_t)operations->bound_slots * UNLISTEN_BYTES;
	return submissions_map(client, end + RP_QUEUE_ALIGN);
}

/* Returns 0, -EDQUOT if the queue is full, or -ENOMEM. Hold the lock. */
static int push(struct rp_client *client, struct rp_operation *operation,
		struct rp_submission *submission)
{
	struct rp_operations *operations = client->operations;
	struct rp_entry entry;

	submission->number = (uint32_t)(operations->last_number + 1);
	rp_submission_encode(submission, &entry);
	if (!has_room(&operations->submissions, entry.size,
		      submission->type == RP_REQUEST_UNLISTEN ? 0 : RESERVED_BYTES))
		return -EDQUOT;
	if (map_room(client, submission, entry.size))
		return -ENOMEM;

	operations->last_number++;
	if (binds_slot(submission))
		rp_slot_claim(rp_client_slot(client, submission->slot), submission->number);
	if (operation) {
		operation->number = operations->last_number;
		operation->accepts = submission->type == RP_REQUEST_ACCEPT;
		operation->quiet = submission->flags & RP_REQUEST_QUIET;
		atomic_store(&operation->result, -EINPROGRESS);
		TAILQ_INSERT_TAIL(&operations->unanswered, operation, list_node);
	}
	rp_queue_push(&operations->submissions, entry.bytes, entry.size);
	return 0;
}

/* Returns 0, or the shortage for which @submission had better not be made. Hold the lock. */
static int make_room_for_answer(struct rp_client *client, struct rp_operation *operation,
				const struct rp_submission *submission)
{
	bool accepts = submission->type == RP_REQUEST_ACCEPT;

	/* To fail once the answer has come would cost the other end its channel. */
	if (accepts && operation && !operation->node &&
	    !(operation->node = calloc(1, RP_NODE_NAME_BYTES)))
		return -ENOMEM;
	if ((accepts || submission->type == RP_REQUEST_OPEN) &&
	    client->operations->waiting_files >= WAITING_FILES_MAX)
		return files_receive(client);
	return 0;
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
		err = make_room_for_answer(client, operation, submission);
		err = rp_fail(err ? err : push(client, operation, submission));
		pthread_mutex_unlock(&client->operations->lock);
		rp_client_wake_daemon(client);
	}
	if (err && operation)
		atomic_store(&operation->result, err);
	if (err == -EDQUOT)
		return rp_fail_with(
			err,
			"this connection's submission queue, whose size is fixed, is full: too many requests wait for ringpostd; check that it runs, and wait for RP_OUT with rp_client_watch()");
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
		file_give_up(client, operation);
		if (operation->file)
			rp_local_unmap_file(client, operation->file);
	}
	free(operation->node);
	free(operation->cause);
	operation->file = NULL;
	atomic_store(&operation->file_result, 0);
	operation->node = operation->cause = NULL;
}
