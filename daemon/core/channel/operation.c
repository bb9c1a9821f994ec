#include "core/channel/operation.h"

void operation_init(struct operation *operation, void (*ended)(struct operation *operation))
{
	operation->ended = ended;
}

void operation_fini(struct operation *operation)
{
	timer_stop(&operation->deadline);
}

static void on_deadline(struct timer *timer)
{
	operation_end(container_of(timer, struct operation, deadline), ETIME, 0);
}

void operation_start(struct operation *operation, struct tenant *tenant)
{
	if (operation->saved.deadline_ns && !operation_has_ended(operation))
		timer_start(&operation->deadline, &tenant->timers, operation->saved.deadline_ns,
			    on_deadline);
}

bool operation_end(struct operation *operation, uint32_t result, int32_t status)
{
	assert(result);
	if (operation_has_ended(operation))
		return false;
	operation->saved.result = result;
	operation->saved.status = status;
	timer_stop(&operation->deadline);
	operation->ended(operation);
	return true;
}

void operation_set_buffer(struct operation *operation, struct buffer *buffer, uint64_t offset)
{
	if (buffer)
		buffer_lend(buffer);
	if (operation->buffer)
		buffer_return(operation->buffer);
	operation->buffer = buffer;
	operation->saved.buffer_id = buffer ? buffer->id : 0;
	operation->saved.buffer_offset = offset;
}

bool operation_locate(const struct operation *operation, uint64_t length, uint64_t *file_offset)
{
	const struct buffer *buffer = operation->buffer;
	uint64_t offset = operation->saved.buffer_offset;

	if (!buffer || offset % RP_VALUE_ALIGN || length % RP_STREAM_ALIGN ||
	    offset > buffer->length || length > buffer->length - offset)
		return false;
	*file_offset = buffer->file_offset + offset;
	return true;
}
