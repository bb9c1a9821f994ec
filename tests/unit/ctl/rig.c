#include "unit/ctl/rig.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/channel/channel_handle.h"
#include "core/core.h"
#include "main/config_file.h"

#define CAPACITY 32768

static void *map_zeroes(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	ck_assert_ptr_ne(memory, MAP_FAILED);
	return memory;
}

static void tenant_limits(void *context, const struct credentials *credentials,
			  struct tenant_limits *limits)
{
	settings_limits_for(&((struct rig *)context)->settings, credentials, limits);
}

static void dial(void *context, struct link *link)
{
	((struct rig *)context)->dialled = link;
}

static void drop_client(void *context, struct client *client)
{
	((struct rig *)context)->dropped = client;
}

static void reload(void *context, void (*done)(void *caller, int err, const char *cause),
		   void *caller)
{
	struct rig *rig = context;

	rig->reload_done = done;
	rig->reload_caller = caller;
}

static void upgrade(void *context, void (*done)(void *caller, int err, const char *cause),
		    void *caller)
{
	(void)context;
	done(caller, -ENOTSUP, "no supervisor");
}

struct rig *rig_new(void)
{
	static const char text[] = "node: a\nadmin_group: 3000003\n"
				   "peers:\n  a:\n  b.example: ::1\n  gpu[001-600]:\n";
	static const struct core_ops ops = { .tenant_limits = tenant_limits, .dial = dial };
	struct rig *rig = calloc(1, sizeof(*rig));
	struct admin_setup setup = { .no_rdma = "no device",
				     .supervisor = "none",
				     .context = rig,
				     .drop_client = drop_client,
				     .reload = reload,
				     .upgrade = upgrade };

	ck_assert_ptr_nonnull(rig);
	ck_assert_int_eq(config_parse(text, strlen(text), &rig->settings, NULL), 0);
	rig->host = (struct host){ .events = event_base_new(), .log = &rig->log };
	rig->memory = map_zeroes(state_bytes(CAPACITY));
	state_format(rig->memory, CAPACITY, 0xabc);
	ck_assert_int_eq(state_open(&rig->state, rig->memory, state_bytes(CAPACITY),
				    &(struct state_hooks){ 0 }, NULL),
			 0);
	ck_assert_int_eq(
		core_new(&rig->settings.core, &ops, rig, &rig->state, &rig->log, 1, &rig->core), 0);
	setup.host = &rig->host;
	setup.core = rig->core;
	setup.settings = &rig->settings;
	ck_assert_int_eq(admin_new(&setup, &rig->admin), 0);
	return rig;
}

void rig_free(struct rig *rig)
{
	admin_free(rig->admin);
	list_for_each(node, &rig->core->clients)
		munmap(container_of(node, struct client, node)->control,
		       sizeof(struct rp_control_area));
	core_free(rig->core);
	munmap(rig->memory, state_bytes(CAPACITY));
	event_base_free(rig->host.events);
	settings_fini(&rig->settings);
	json_decref(rig->answer);
	free(rig);
}

struct client *rig_add_client(struct rig *rig, uint32_t uid)
{
	struct credentials credentials = { .uid = uid, .pid = 77 };
	struct client *client;

	ck_assert_int_eq(client_new(rig->core, &credentials,
				    map_zeroes(sizeof(struct rp_control_area)), NULL, &client,
				    NULL),
			 0);
	return client;
}

struct channel *rig_add_channel(struct rig *rig, struct client *client, uint64_t id)
{
	struct handle *handle = handle_new(rig->core, &plain_channel_type.handle, id);
	struct channel *channel;

	if (!handle)
		ck_abort_msg("no memory for a channel");
	channel = channel_of(handle);
	channel->saved = (struct saved_channel){
		.opener_id = id, .state = CHANNEL_OPENING, .opener = true, .port = "p"
	};
	channel_set_link(channel, link_get(rig->core, "b.example"));
	/* Without the rings and the record of a real open, so that a test can afford very many. */
	handle->client = client;
	list_append(&client->handles, &handle->client_node);
	tree_insert(&rig->core->handles_by_user, &handle->by_user, client->tenant->uid, id);
	client->handle_count++;
	return channel;
}

int rig_call(struct rig *rig, uint32_t uid)
{
	struct credentials credentials = { .uid = uid, .group_count = 1, .groups = { uid } };
	int ends[2];

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
	admin_adopt(rig->admin, ends[0], &credentials);
	return ends[1];
}

struct rp_admin_request rig_request(enum rp_admin_command command, uint64_t id, const char *node)
{
	struct rp_admin_request request = { .header = { RP_CONTROL_VERSION, RP_REQUEST_ADMIN, 9 },
					    .version = RP_ADMIN_VERSION,
					    .command = command,
					    .id = id };

	snprintf(request.node, sizeof(request.node), "%s", node);
	return request;
}

void rig_send(int fd, struct rp_admin_request request)
{
	ck_assert_int_eq(send(fd, &request, sizeof(request), MSG_NOSIGNAL), sizeof(request));
}

void rig_turn(struct rig *rig)
{
	event_base_loop(rig->host.events, EVLOOP_ONCE);
	admin_poll(rig->admin);
}

int rig_await(struct rig *rig, int fd)
{
	char *packet = malloc(sizeof(rig->reply) + RP_ADMIN_JSON_MAX_BYTES);
	ssize_t length;

	ck_assert_ptr_nonnull(packet);
	admin_poll(rig->admin);
	while ((length = recv(fd, packet, sizeof(rig->reply) + RP_ADMIN_JSON_MAX_BYTES, 0)) < 0 &&
	       errno == EAGAIN)
		rig_turn(rig);

	json_decref(rig->answer);
	rig->answer = NULL;
	rig->reply = (struct rp_admin_reply){ .result = -ECONNRESET };
	if (length >= (ssize_t)sizeof(rig->reply)) {
		memcpy(&rig->reply, packet, sizeof(rig->reply));
		rig->answer = json_loadb(packet + sizeof(rig->reply),
					 (size_t)length - sizeof(rig->reply), 0, NULL);
	}
	free(packet);
	ck_assert_int_eq(rig->answer != NULL, rig->reply.result == 0);
	return rig->reply.result;
}

int rig_ask(struct rig *rig, uint32_t uid, struct rp_admin_request request)
{
	int fd = rig_call(rig, uid), result;

	rig_send(fd, request);
	result = rig_await(rig, fd);
	close(fd);
	return result;
}

json_t *rig_list(struct rig *rig, uint32_t uid, enum rp_admin_command command)
{
	json_t *items = json_array();
	uint64_t next = 0;

	do {
		ck_assert_int_eq(rig_ask(rig, uid, rig_request(command, next, "")), 0);
		ck_assert_int_eq(json_array_extend(items, json_object_get(rig->answer, "items")),
				 0);
		next = rig->reply.next;
	} while (next);
	return items;
}
