#include "core/released_request.h"

/* That release ignored any others. */
#define RELEASED_FLAGS (RP_REQUEST_NOWAIT | RP_REQUEST_PRESENT | RP_REQUEST_SKIP)

void released_request_translate(const struct rp_request *request, struct rp_submission *submission)
{
	*submission = (struct rp_submission){
		.type = request->header.type,
		.number = request->header.number,
		.slot = request->slot,
		.flags = request->flags & RELEASED_FLAGS,
		.role = request->role,
		.formats = RP_FORMATS_FIRST_RELEASE,
		.port_slot = request->port_slot,
		.owner_uid = request->owner_uid,
		.buffer_slot = request->buffer_slot,
		.note_slot = request->note_slot,
		.status = request->status,
		.window_bytes = request->window_bytes,
		.max_message_bytes = request->max_message_bytes,
		.scope = request->scope,
		.offset = request->offset,
		.length = request->length,
		.count = request->count,
		.deadline_ms = request->deadline_ms,
		.allow = request->allow,
	};
	memcpy(submission->port, request->port, sizeof(submission->port));
	memcpy(submission->node, request->node, sizeof(submission->node));
	memcpy(submission->key, request->key, sizeof(submission->key));
}

void released_request_run(struct client *client, const struct rp_request *request,
			  struct request_answer *answer)
{
	struct rp_submission submission;

	released_request_translate(request, &submission);
	request_run(client, &submission, answer);
	if (answer->result && answer->result != REQUEST_UNFINISHED)
		request_free_slot(client, &submission, answer->result);
}
