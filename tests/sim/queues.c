/* An app's side of its submission and completion queues. */
#include <errno.h>

#include "core/released_request.h"
#include "sim/world.h"

/* No release has it, so it shows whether what one end offers reaches the other. */
#define FORMAT_OF_THE_FUTURE (1U << 20)

uint32_t app_formats(const struct app *app)
{
	return RP_FORMATS_FIRST_RELEASE | (app->released ? 0 : FORMAT_OF_THE_FUTURE);
}

void queues_init(struct app *app)
{
	app->submissions = rp_submissions_end(app->control, 0);
	app->completions = rp_completions_end(app->control, 0);
}

bool queues_are_empty(const struct app *app)
{
	return app->control->submissions.tail == app->submissions.offset;
}

static void wake_daemon_if_asleep(struct app *app)
{
	if (queues_are_empty(app) || !atomic_exchange(&app->control->doorbells.asleep, 0))
		return;
	app->wake_byte = true;
	app_wake_daemon(app);
}

void queues_submit(struct app *app, const struct rp_request *request)
{
	struct rp_submission submission;
	struct rp_entry entry;

	released_request_translate(request, &submission);
	submission.formats = app_formats(app);
	rp_submission_encode(&submission, &entry);
	require(app->world, rp_queue_push(&app->submissions, entry.bytes, entry.size),
		"the submission queue of %s is full", app->name);
	/* With room for the mark of a jump behind it. */
	app->arena->submission_bytes =
		max_u64(app->arena->submission_bytes,
			app->submissions.offset % RP_SUBMISSION_BANK_BYTES + RP_QUEUE_ALIGN);
	wake_daemon_if_asleep(app);
}

void queues_withdraw(struct task *task)
{
	struct rp_slot *slot = &task->app->control->slots[task->call.slot];
	uint32_t claimed = RP_SLOT_CLAIMED;

	if (slot->request == task->call.number &&
	    atomic_compare_exchange_strong(&slot->state, &claimed, RP_SLOT_WITHDRAWN)) {
		count(task->app->world, EVENT_WITHDRAWN);
		task->call.withdrawn = true;
	}
}

void queues_check(const struct app *app)
{
	const struct call *call = &app->main.call;

	if (call->withdrawn && !call->answered && app->state == APP_RUNNING && !app->hostile)
		require(app->world,
			app->control->slots[call->slot].state != RP_SLOT_FREE ||
				!rp_queue_is_empty(&app->completions),
			"a slot of %s is free, and its request has no answer", app->name);
}

/*
 * So that files are often held back, a socket is full after those of one or two requests. Copies
 * have the room of a real socket: an app takes no file until a completion tells it to.
 */
static bool socket_is_full(const struct app *app, bool repeated)
{
	uint32_t requests = 0;

	for (uint32_t i = 0; i < app->file_count; i++)
		requests += !app->files[i].repeated;
	return app->file_count == FILES_IN_FLIGHT ||
	       (!repeated && requests > (uint32_t)app->credentials.pid % 2);
}

bool queues_send_file(struct app *app, uint32_t number, uint64_t local_id)
{
	bool repeated = number == app->newest_file;

	if (socket_is_full(app, repeated)) {
		count(app->world, EVENT_FILE_HELD_BACK);
		app->awaits_room = true;
		return false;
	}
	app->files[app->file_count++] = (struct sent_file){ number, local_id, repeated };
	app->newest_file = number;
	return true;
}

/* Drops the files that came before it: a daemon died before it had completed their requests. */
static uint64_t take_file(struct app *app, uint32_t number)
{
	struct sent_file file = { 0 };

	while (file.number != number) {
		require(app->world, app->file_count, "%s gets a completion without its file",
			app->name);
		file = app->files[0];
		memmove(app->files, app->files + 1, --app->file_count * sizeof(file));
	}
	if (app->awaits_room) {
		app->awaits_room = false;
		app->wake_byte = true;
		app_wake_daemon(app);
	}
	return file.local_id;
}

static struct task *caller_of(struct app *app, uint32_t number)
{
	list_for_each(node, &app->tasks) {
		struct task *task = container_of(node, struct task, node);

		if (task->call.type && task->call.number == number && !task->call.answered)
			return task;
	}
	return NULL;
}

static void deliver(struct app *app, const struct rp_completion *completion)
{
	uint64_t local_id =
		completion->flags & RP_COMPLETION_FILE ? take_file(app, completion->number) : 0;
	struct task *caller = caller_of(app, completion->number);

	trace(app->world, "%s: request %u gives %d %s%s", app->name, completion->number,
	      completion->result, completion->cause, caller ? "" : ", again");
	count(app->world, caller ? EVENT_COMPLETION : EVENT_COMPLETION_REPEATED);
	if (!caller)
		return;
	require(app->world, completion->result != -ESTALE,
		"%s never hears the real answer to a request", app->name);
	require(app->world, caller->call.withdrawn == (completion->result == -ECANCELED),
		"a request of %s that was %swithdrawn gives %d", app->name,
		caller->call.withdrawn ? "" : "not ", completion->result);
	caller->call.answered = true;
	caller->call.result = completion->result;
	caller->call.peer_uid = completion->uid;
	caller->call.local_id = local_id;
	actor_wake(&caller->actor);
}

bool queues_collect(struct app *app)
{
	struct rp_completion completion;
	struct rp_entry entry;
	uint64_t next = 0;
	int size = rp_queue_peek(&app->completions, entry.bytes, sizeof(entry.bytes), &next);

	if (!size)
		return false;
	entry.size = (uint32_t)size;
	require(app->world, size > 0 && !rp_completion_decode(&entry, &completion),
		"%s finds nonsense in its completion queue", app->name);
	deliver(app, &completion);
	rp_queue_pop(&app->completions, next);
	wake_daemon_if_asleep(app);
	return true;
}

void queues_run_collector(struct actor *actor)
{
	struct task *task = container_of(actor, struct task, actor);

	if (queues_collect(task->app))
		actor_wake(actor);
	else
		task_wait(task, NO_SLOT, &task->app->control->completions.bell);
}
