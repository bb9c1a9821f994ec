#include "core/channel/queues.h"

#include <errno.h>

#include "core/channel/control_area.h"
#include "core/channel/departure.h"
#include "core/channel/request.h"

bool queues_have_work(const struct client *client)
{
	uint64_t start;

	return client->confirmed && !client->saved.gone && !client->stalled &&
	       !rp_queue_is_empty(&client->submissions) &&
	       rp_queue_find_room(&client->completions, sizeof(struct rp_completion), &start);
}

static void complete(struct client *client, uint32_t number, const struct request_answer *answer)
{
	struct rp_control_area *control = client->control;
	struct core *core = client->core;
	struct rp_completion completion;
	struct rp_entry entry;

	memset(&completion, 0, RP_COMPLETION_FIXED_BYTES);
	completion.number = number;
	completion.result = answer->result;
	completion.flags = answer->file ? RP_COMPLETION_FILE : 0;
	completion.uid = answer->uid;
	memcpy(completion.node, answer->node, strlen(answer->node) + 1);
	memcpy(completion.cause, answer->cause.text, strlen(answer->cause.text) + 1);
	rp_completion_encode(&completion, &entry);
	/* There was room, so only an app that moves its tail back can lose this. */
	rp_queue_push(&client->completions, entry.bytes, entry.size);

	if (atomic_load(&control->completions.bell) &&
	    atomic_exchange(&control->completions.bell, 0)) {
		core_spend(core, COST_SYSTEM_CALL);
		core->ops->futex_wake(core->context, &control->completions.bell);
	}
	if (atomic_load(&control->events.asleep) && atomic_exchange(&control->events.asleep, 0)) {
		core_spend(core, COST_SYSTEM_CALL);
		core->ops->client_wake(core->context, client);
	}
}

/* Returns false if the submission has to be run again. */
static bool answer_submission(struct client *client, const struct rp_submission *submission,
			      const struct request_answer *answer)
{
	struct core *core = client->core;

	if (answer->file &&
	    !core->ops->client_send_file(core->context, client, submission->number, answer->file)) {
		client->stalled = true;
		return false;
	}
	if (!answer->result && !answer->file && submission->flags & RP_REQUEST_QUIET)
		return true;
	complete(client, submission->number, answer);
	if (answer->result)
		request_free_slot(client, submission, answer->result);
	else
		request_ring_slot(client, submission);
	return true;
}

static void violation(struct client *client)
{
	const struct credentials *who = &client->saved.credentials;

	client->core->counters.violations++;
	log_warning(client->core->log, "client-violation",
		    "%s of uid %u wrote nonsense into its submission queue, and is "
		    "dropped; look for a stray write in that program",
		    process_name(who).text, who->uid);
	client_drop(client);
}

/* Returns false if it has to be run again. */
static bool run(struct client *client, const struct rp_submission *submission,
		struct request_answer *answer)
{
	struct refund_wait *wait = &client->refund_wait;

	/* The submissions that stood behind one that has waited have waited with it. */
	if (!wait->aging || client->submissions.offset >= client->waited_head) {
		refund_wait_renew(wait);
		client->waited_head = queues_head(client);
	}
	refund_wait_enter(wait, client->core);
	request_run(client, submission, answer);
	client->stalled =
		refund_wait_leave(wait, client->core, answer->result == REQUEST_UNFINISHED);
	return answer->result != REQUEST_UNFINISHED;
}

bool queues_serve_next(struct client *client)
{
	struct rp_submission submission;
	struct request_answer answer;
	struct rp_entry entry;
	uint64_t next = 0;
	int size = 0, err;

	if (control_area_may_read_submission(client))
		size = rp_queue_peek(&client->submissions, entry.bytes, sizeof(entry.bytes), &next);
	entry.size = (uint32_t)size;
	err = size > 0 ? rp_submission_decode(&entry, &submission) : -EBADMSG;
	if (err == -EBADMSG) {
		violation(client);
		return false;
	}
	if (err)
		request_refuse_unknown(client, &submission, &answer);
	else if (!run(client, &submission, &answer))
		return false;
	if (!answer_submission(client, &submission, &answer))
		return false;
	rp_queue_pop(&client->submissions, next);
	return true;
}

void queues_rouse(struct client *client)
{
	atomic_store(&client->control->completions.bell, 0);
	client->core->ops->futex_wake(client->core->context, &client->control->completions.bell);
}
