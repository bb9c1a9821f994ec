#include "core/services/rendezvous/value.h"

#include "core/services/allocation.h"

int value_borrow(struct client *client, const struct rp_submission *submission,
		 struct operation *operation, struct cause *cause)
{
	struct buffer *buffer;

	if (submission->buffer_slot == RP_NO_SLOT)
		return 0;
	buffer = allocation_in_slot(client, submission->buffer_slot);
	if (!buffer || submission->offset % RP_VALUE_ALIGN || submission->offset > buffer->length)
		return cause_set(
			cause, -EINVAL,
			"a value must start in one of the client's buffers, at a multiple of %u bytes",
			RP_VALUE_ALIGN);
	operation_set_buffer(operation, buffer, submission->offset);
	return 0;
}

int value_read_terms(struct client *client, const struct rp_submission *submission,
		     struct value_name *name, struct operation *operation, struct cause *cause)
{
	if (submission->note_slot >= RP_SLOT_COUNT)
		return cause_set(cause, -EINVAL, "the request names no note; update libringpost");
	name->scope = submission->scope;
	memcpy(name->key, submission->key, strlen(submission->key));
	if (submission->deadline_ms)
		operation->saved.deadline_ns =
			client->core->now_ns + submission->deadline_ms * NS_PER_MS;
	return value_borrow(client, submission, operation, cause);
}

bool value_terms_are_sound(const struct value_name *name, uint32_t note_slot,
			   const struct operation *operation)
{
	return value_name_is_sound(name) && note_slot < RP_SLOT_COUNT &&
	       error_is_sound(operation->saved.result);
}
