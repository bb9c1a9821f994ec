#include "fuzz/rig.h"

#include <errno.h>
#include <sys/mman.h>

#include "core/channel/departure.h"
#include "core/link/dial.h"
#include "core/released_request.h"
#include "core/restore.h"
#include "internal/record.h"
#include "ring/end.h"
#include "state/version1.h"

#define PEER_INCARNATION 77

static void *map_zeroes(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	expect(memory != MAP_FAILED);
	return memory;
}

static void check_line(void *context, enum log_level level, const char *line)
{
	(void)context;
	(void)level;
	expect(!strchr(line, '\n'));
}

void rig_init(struct rig *rig)
{
	*rig = (struct rig){ .log = { .level = LOG_LEVEL_DEBUG, .sink = check_line },
			     .state_bytes = state_bytes(RIG_STATE_CAPACITY),
			     .features = WIRE_FEATURES,
			     .limits = { .most = { 2 * MIB, 12, 3, 2 }, .weight = 1 },
			     .memory_bytes = 3 * MIB };
	list_init(&rig->regions);
	list_init(&rig->releases);
	rig->state_memory = map_zeroes(rig->state_bytes);
	state_format(rig->state_memory, RIG_STATE_CAPACITY, 42);
	for (int i = 0; i <= RIG_CLIENTS; i++)
		rig->controls[i] = map_zeroes(sizeof(struct rp_control_area));
	for (int i = 0; i < RIG_CLIENTS; i++) {
		rig->submissions[i] = rp_submissions_end(rig->controls[i], 0);
		rig->completions[i] = rp_completions_end(rig->controls[i], 0);
	}
}

void rig_fini(struct rig *rig)
{
	rig_stop(rig);
	munmap(rig->state_memory, state_bytes(RIG_STATE_CAPACITY));
	for (int i = 0; i <= RIG_CLIENTS; i++)
		munmap(rig->controls[i], sizeof(struct rp_control_area));
}

bool rig_convert(struct rig *rig, const void *memory, size_t length)
{
	struct cause cause = { 0 };

	expect(!state_open(&rig->state, rig->state_memory, rig->state_bytes, NULL, NULL));
	if (!state_convert_version1(&rig->state, memory, length, &cause))
		return true;
	expect(cause.text[0]);
	return false;
}

bool rig_start(struct rig *rig)
{
	const struct core_settings settings = { .node = "a",
						.peer_timeout_ns = 10 * NS_PER_S,
						.memory_bytes = rig->memory_bytes,
						.max_window_bytes = 256 * KIB,
						.inflight_bytes = 64 * KIB };
	const struct state_hooks hooks = { .committing = rig_step, .context = rig };
	struct cause cause = { 0 };

	if (!state_open(&rig->state, rig->state_memory, rig->state_bytes, &hooks, &cause)) {
		expect(!core_new(&settings, &rig_core_ops, rig, &rig->state, &rig->log, NS_PER_S,
				 &rig->core));
		if (!core_restore(rig->core, &cause))
			return true;
	}
	expect(cause.text[0]);
	return false;
}

void rig_stop(struct rig *rig)
{
	rig_finish_releases(rig);
	if (rig->core)
		core_free(rig->core);
	rig->core = NULL;
	rig_unmap_all(rig);
	memset(rig->clients, 0, sizeof(rig->clients));
}

static void take_turns(struct rig *rig)
{
	for (int turn = 0; (turn < 8 || (turn < 256 && work_is_waiting(&rig->core->work))) &&
			   core_poll(rig->core);
	     turn++)
		rig_finish_releases(rig);
}

void rig_poll(struct rig *rig)
{
	take_turns(rig);
	/* A request is refused only after a few ticks. */
	for (int tick = 0; tick < 8 && !list_empty(&rig->core->awaited_refunds); tick++) {
		rig->core->now_ns += REFUND_TICK_NS;
		take_turns(rig);
	}
}

void rig_attach(struct rig *rig, enum path_kind kind, uint64_t incarnation)
{
	struct link *link = link_get(rig->core, "b");

	if (rig->attached) {
		rig->path.events->failed(rig->path.owner, "replaced");
		rig_poll(rig);
	}
	if (!link || rig->attached)
		return;
	rig->path = (struct path){ .ops = &rig_path_ops,
				   .kind = kind,
				   .frame_bytes = PATH_FRAME_MIN_BYTES,
				   .inline_bytes = 256,
				   .write_max_bytes = 8192 };
	rig->attached = true;
	link_attach(link, &rig->path,
		    &(struct link_terms){ PEER_INCARNATION + incarnation, WIRE_VERSION,
					  rig->features });
	rig_poll(rig);
}

void rig_receive(struct rig *rig, const void *frame, size_t length)
{
	if (rig->attached)
		rig->path.events->received(rig->path.owner, frame, length);
}

void rig_receive_entry(struct rig *rig, const struct wire_entry *entry)
{
	unsigned char frame[PATH_FRAME_MAX_BYTES];
	struct wire_header header = { 0 };
	struct wire_writer writer;

	wire_begin(&writer, frame, sizeof(frame));
	writer.features = rig->features;
	expect(wire_put(&writer, entry));
	wire_finish(&writer, &header);
	rig_receive(rig, frame, writer.length);
}

int rig_request(struct rig *rig, unsigned int client, struct rp_request *request)
{
	struct rp_slot *slots = rig->controls[client]->slots;
	struct request_answer answer;

	if (!rig->clients[client] || rig->clients[client]->saved.gone)
		return -ENOTCONN;
	if (request->slot < RP_SLOT_COUNT && slots[request->slot].state == RP_SLOT_FREE)
		rp_slot_claim(&slots[request->slot], request->header.number);
	released_request_run(rig->clients[client], request, &answer);
	expect(answer.result <= 0 && (!answer.result || answer.cause.text[0]));
	return answer.result;
}

struct channel *rig_channel(struct rig *rig, unsigned int client, uint32_t slot)
{
	struct handle *handle = handle_in_slot(rig->clients[client], slot);

	expect(handle && handle_as_channel(handle));
	return channel_of(handle);
}

struct channel *rig_channel_on_wire(struct rig *rig, uint64_t name)
{
	struct link *link = link_find(rig->core, "b");
	struct link_channel *end = link ? link_channel_find(link, name) : NULL;

	return end ? container_of(end, struct channel, on_link) : NULL;
}

void rig_ask(struct rig *rig, unsigned int client, enum rp_request_type type,
	     struct rp_request request)
{
	request.header =
		(struct rp_control_header){ RP_CONTROL_VERSION, type, ++rig->request_count };
	expect(rig_request(rig, client, &request) == 0);
	rig_poll(rig);
}

void rig_peer_opens(struct rig *rig, uint64_t id, const char *port, const char *key,
		    struct wire_entry entry)
{
	struct credentials opener = { .uid = RIG_UID + 2, .group_count = 1 };
	unsigned char tail[WIRE_OPEN_TAIL_BYTES];

	entry.type = WIRE_OPEN;
	entry.channel = wire_channel_name(id, true);
	entry.uid = opener.uid;
	entry.owner_uid = RIG_UID;
	entry.max_message_bytes = MIB;
	entry.tail = tail;
	entry.tail_length = wire_open_tail(tail, port, key, &opener);
	rig_receive_entry(rig, &entry);
	rig_poll(rig);
}

uint64_t rig_peer_admits(struct rig *rig, struct wire_entry entry)
{
	entry.type = WIRE_OPENED;
	entry.channel = wire_other_name(rig->sent[WIRE_OPEN].channel);
	entry.max_message_bytes = MIB;
	rig_receive_entry(rig, &entry);
	rig_poll(rig);
	return entry.channel;
}

void rig_resume(struct rig *rig)
{
	struct link *link = link_get(rig->core, "b");

	rig_attach(rig, PATH_RDMA, 0);
	if (!link)
		return;
	list_for_each(node, &link->channels) {
		const struct link_channel *end = container_of(node, struct link_channel, node);

		rig_receive_entry(rig, &(struct wire_entry){ .type = WIRE_LISTING,
							     .channel = wire_other_name(end->name),
							     .delivered = end->sender.stream.tail,
							     .consumed = end->sender.consumed });
	}
	rig_receive_entry(rig, &(struct wire_entry){ .type = WIRE_LISTED });
	rig_poll(rig);
}

static void write_to_slot(struct rig *rig, unsigned int client, struct input *input)
{
	uint32_t index = take_integer(input, 1) % RIG_SLOTS;
	struct rp_slot *slot = &rig->controls[client]->slots[index];
	_Atomic uint64_t *words[] = { &slot->out.head, &slot->in.tail, &slot->want_room,
				      &slot->want_delivered, &slot->want_consumed };
	uint64_t which = take_integer(input, 1), value = take_value(input);

	if (which < 80)
		memcpy((char *)slot + 8 * which, &value, sizeof(value));
	else if (which < 112)
		slot->app_flags |= (uint32_t)value;
	else
		*words[which % array_length(words)] = value;
	if (rp_bitmap_mark(&rig->controls[client]->doorbells, index) && rig->clients[client])
		client_ring(rig->clients[client]);
}

/* Random words would hardly ever make a record that a topic passes on. */
static void write_record(struct rig *rig, unsigned int client, struct input *input)
{
	uint32_t index = take_integer(input, 1) % RIG_SLOTS;
	struct rp_record record = { 16 * take_integer(input, 1), RP_KIND_MESSAGE, 0, 0 };
	struct handle *handle =
		rig->clients[client] ? handle_in_slot(rig->clients[client], index) : NULL;
	const struct stream *stream =
		handle && handle->app_writes ? &handle->app_writes->stream : NULL;
	uint64_t header = rp_record_encode(record), size = rp_record_size(record.length);

	if (!stream || stream->head + size > stream_limit(stream))
		return;
	stream_write(stream, stream->head, &header, sizeof(header));
	handle->slot->out.head = stream->head + size;
	rp_bitmap_mark(&rig->controls[client]->doorbells, index);
	client_ring(rig->clients[client]);
}

static void reset_handle(struct rig *rig, struct input *input)
{
	uint64_t skipped = take_integer(input, 1) % 32;

	list_for_each(node, &rig->core->handles) {
		if (!skipped--) {
			handle_reset(container_of(node, struct handle, node));
			return;
		}
	}
}

void rig_disturb(struct rig *rig, struct input *input)
{
	uint64_t choice = take_integer(input, 1);
	unsigned int client = choice / 128;

	switch (choice % 16) {
	case 0:
		rig->core->now_ns += NS_PER_MS << take_integer(input, 1) % 14;
		break;
	case 1:
		rig_attach(rig, client ? PATH_TCP : PATH_RDMA, take_integer(input, 1) % 2);
		break;
	case 2:
		if (rig->clients[client])
			client_gone(rig->clients[client]);
		break;
	case 3:
		core_drained(rig->core);
		core_arm(rig->core);
		return;
	case 4:
		rig_stop(rig);
		expect(rig_start(rig));
		break;
	case 5:
		rig_resume(rig);
		break;
	case 6:
	case 7:
		write_record(rig, client, input);
		break;
	case 8:
		reset_handle(rig, input);
		break;
	default:
		write_to_slot(rig, client, input);
	}
	rig_poll(rig);
}
