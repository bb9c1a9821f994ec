#include "core/channel/operation.h"

/* Each pass looks at all that have a deadline, so passes are at least this far apart. */
#define PASS_INTERVAL_NS (5 * NS_PER_MS)

void operation_init(struct operation *operation, void (*ended)(struct operation *operation))
{
	operation->ended = ended;
	list_init(&operation->timed_node);
}

void operation_fini(struct operation *operation)
{
	list_remove(&operation->timed_node);
}

void operation_start(struct operation *operation, struct core *core)
{
	if (!operation->saved.deadline_ns || operation_has_ended(operation))
		return;
	list_append(&core->timed_operations, &operation->timed_node);
	core->expire_ns = min_u64(core->expire_ns, operation->saved.deadline_ns);
}

void operations_expire(struct core *core)
{
	struct list pass;

	core->expire_ns = UINT64_MAX;
	list_take_all(&core->timed_operations, &pass);
	while (!list_empty(&pass)) {
		struct operation *operation = list_first(&pass, struct operation, timed_node);
		uint64_t deadline_ns = operation->saved.deadline_ns;

		if (deadline_ns <= core->now_ns) {
			operation_end(operation, ETIME, 0);
			continue;
		}
		list_append(&core->timed_operations, &operation->timed_node);
		core->expire_ns = min_u64(core->expire_ns,
					  max_u64(deadline_ns, core->now_ns + PASS_INTERVAL_NS));
	}
}

bool operation_end(struct operation *operation, uint32_t result, int32_t status)
{
	assert(result);
	if (operation_has_ended(operation))
		return false;
	operation->saved.result = result;
	operation->saved.status = status;
	list_remove(&operation->timed_node);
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
