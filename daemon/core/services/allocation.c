#include "core/services/allocation.h"

#include "core/channel/report.h"
#include "core/channel/slot.h"

struct buffer *allocation_in_slot(struct client *client, uint32_t slot)
{
	const struct handle *handle = handle_of_kind(client, slot, KIND_BUFFER);

	return handle ? &allocation_of(handle)->buffer : NULL;
}

void allocation_link_up(struct operation *operation, const struct client *client,
			const struct handle_index *index)
{
	const struct handle *found =
		handle_index_find(index, operation->saved.buffer_id, KIND_BUFFER);

	if (found && found->client == client)
		operation_set_buffer(operation, &allocation_of(found)->buffer,
				     operation->saved.buffer_offset);
}

static void on_returned(struct buffer *buffer)
{
	struct handle *handle = &container_of(buffer, struct allocation, buffer)->handle;

	if (!handle->slot)
		handle_wake(handle);
}

static void allocation_init(struct handle *handle)
{
	allocation_of(handle)->buffer =
		(struct buffer){ .id = handle->saved.id, .returned = on_returned };
}

static int allocation_open(struct handle *handle, const struct rp_submission *submission,
			   struct cause *cause)
{
	return buffer_allocate(&allocation_of(handle)->buffer, &handle->client->pool,
			       submission->length, cause);
}

static int allocation_check_memory(struct handle *handle, struct cause *cause)
{
	return buffer_check_pages(&allocation_of(handle)->buffer, cause);
}

static void allocation_save(const struct handle *handle, struct record_writer *writer)
{
	const struct allocation *allocation = allocation_of(handle);
	struct saved_buffer saved = { .file_offset = allocation->buffer.file_offset,
				      .length = allocation->buffer.length,
				      .error = allocation->error };

	record_put(writer, &saved, sizeof(saved));
}

static int allocation_load(struct handle *handle, struct record *record)
{
	struct allocation *allocation = allocation_of(handle);
	struct saved_buffer saved;

	record_get(record, &saved, sizeof(saved));
	allocation->error = saved.error;
	if (!error_is_sound(saved.error) ||
	    !buffer_restore(&allocation->buffer, &handle->client->pool, saved.file_offset,
			    saved.length))
		return -EBADMSG;
	return 0;
}

static void allocation_show(struct handle *handle)
{
	const struct allocation *allocation = allocation_of(handle);
	struct slot_status status = slot_status_without_peer(handle, allocation->error);

	status.answer = allocation->buffer.file_offset;
	slot_show(handle, &status);
}

static void allocation_report(struct handle *handle, struct handle_report *report)
{
	report->port = "buffer"; /* as released */
	report_error(report, allocation_of(handle)->error);
}

static bool allocation_stop(struct handle *handle, int error)
{
	struct allocation *allocation = allocation_of(handle);

	if (allocation->error)
		return false;
	allocation->error = (uint32_t)error;
	handle_save(handle);
	allocation_show(handle);
	return true;
}

static bool allocation_is_unused(const struct handle *handle)
{
	return !allocation_of(handle)->buffer.loans;
}

static void allocation_release(struct handle *handle)
{
	buffer_release(&allocation_of(handle)->buffer);
}

static const struct handle_ops allocation_ops = {
	.init = allocation_init,
	.open = allocation_open,
	.check_memory = allocation_check_memory,
	.save = allocation_save,
	.load = allocation_load,
	.show = allocation_show,
	.report = allocation_report,
	.stop = allocation_stop,
	.is_unused = allocation_is_unused,
	.release = allocation_release,
};

const struct handle_type allocation_type = {
	.kind = KIND_BUFFER,
	.name = "buffer",
	.bytes = sizeof(struct allocation),
	.ops = &allocation_ops,
};
