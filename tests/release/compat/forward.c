/*
 * Each function of the released ringpost.h, passed on to the library that made its handle. The
 * parts of the system suite's harness that this suite links may call no others.
 */
#include <dlfcn.h>
#include <link.h>

#include "release/compat/versions.h"

#define SOCKETS_MAX 8
#define HANDLES_MAX 8191

#define FORWARD(function, handle, ...)                                                             \
	((typeof(function) *)symbol_for(handle, #function))(handle, ##__VA_ARGS__)
/* For calls with no handle of their own. Tests answer requests only from within handlers. */
#define LATEST(function) ((typeof(function) *)symbol_in(latest, #function))

static struct {
	const char *path;
	enum version version;
} sockets[SOCKETS_MAX];

/* Only one thread makes handles. An entry stays until another handle has the same address. */
static struct owner {
	const void *handle;
	enum version version;
} owners[HANDLES_MAX];

static void *libraries[VERSIONS];
/* Where this thread's latest call went. */
static _Thread_local enum version latest;

static void *library_load(enum version version)
{
	char *path = version_file(version, "libringpost.so.0");
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	struct link_map *map;

	EXPECT_THAT(library && !dlinfo(library, RTLD_DI_LINKMAP, &map), "%s", dlerror());
	EXPECT_THAT(!strcmp(map->l_name, path), "got %s in place of %s", map->l_name, path);
	free(path);
	return library;
}

static void *symbol_in(enum version version, const char *name)
{
	void *symbol;

	if (!libraries[version])
		libraries[version] = library_load(version);
	symbol = dlsym(libraries[version], name);
	EXPECT_THAT(symbol, "%s", dlerror());
	latest = version;
	return symbol;
}

static struct owner *owner_of(const void *handle)
{
	for (size_t i = 0; i < HANDLES_MAX; i++) {
		struct owner *owner = &owners[((uintptr_t)handle + i) % HANDLES_MAX];

		if (!owner->handle || owner->handle == handle)
			return owner;
	}
	FAIL("the test has made too many handles");
}

enum version library_of(const void *handle)
{
	const struct owner *owner = owner_of(handle);

	EXPECT(owner->handle);
	return owner->version;
}

static void *symbol_for(const void *handle, const char *name)
{
	return symbol_in(handle ? library_of(handle) : latest, name);
}

/* @made points to the handle that the latest call has set, unless that call gave an error. */
static int adopt(int err, const void *made)
{
	const void *handle;

	if (err)
		return err;
	memcpy(&handle, made, sizeof(handle));
	*owner_of(handle) = (struct owner){ handle, latest };
	return 0;
}

static size_t socket_index(const char *path)
{
	for (size_t i = 0; i < SOCKETS_MAX; i++)
		if (!sockets[i].path || !strcmp(sockets[i].path, path))
			return i;
	FAIL("the test uses too many sockets");
}

void library_assign(const char *socket, enum version version)
{
	size_t i = socket_index(socket);

	sockets[i].path = socket;
	sockets[i].version = version;
}

int rp_connect(const char *socket_path, struct rp_client **client)
{
	size_t i = socket_index(socket_path);
	typeof(rp_connect) *connect = symbol_in(sockets[i].version, "rp_connect");

	EXPECT_THAT(sockets[i].path, "no library is assigned to %s", socket_path);
	return adopt(connect(socket_path, client), client);
}

const char *rp_last_error(void)
{
	return LATEST(rp_last_error)();
}

void rp_disconnect(struct rp_client *client)
{
	FORWARD(rp_disconnect, client);
}

int rp_listen(struct rp_client *client, const char *port, const struct rp_listen_options *options,
	      struct rp_listener **listener)
{
	return adopt(FORWARD(rp_listen, client, port, options, listener), listener);
}

void rp_unlisten(struct rp_listener *listener)
{
	FORWARD(rp_unlisten, listener);
}

int rp_accept(struct rp_listener *listener, int timeout_ms, struct rp_channel **channel)
{
	return adopt(FORWARD(rp_accept, listener, timeout_ms, channel), channel);
}

int rp_open(struct rp_client *client, const char *address, const struct rp_channel_options *options,
	    int timeout_ms, struct rp_channel **channel)
{
	return adopt(FORWARD(rp_open, client, address, options, timeout_ms, channel), channel);
}

int rp_channel_info(struct rp_channel *channel, struct rp_info *info)
{
	return FORWARD(rp_channel_info, channel, info);
}

int rp_send(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
	    int timeout_ms)
{
	return FORWARD(rp_send, channel, tag, data, length, timeout_ms);
}

int rp_send_part(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
		 size_t *done, int timeout_ms)
{
	return FORWARD(rp_send_part, channel, tag, data, length, done, timeout_ms);
}

int rp_reserve(struct rp_channel *channel, size_t length, void **data, int timeout_ms)
{
	return FORWARD(rp_reserve, channel, length, data, timeout_ms);
}

int rp_commit(struct rp_channel *channel, uint32_t tag, size_t length)
{
	return FORWARD(rp_commit, channel, tag, length);
}

int rp_flush(struct rp_channel *channel, enum rp_stage stage, int timeout_ms)
{
	return FORWARD(rp_flush, channel, stage, timeout_ms);
}

int rp_recv(struct rp_channel *channel, struct rp_message *message, int timeout_ms)
{
	return FORWARD(rp_recv, channel, message, timeout_ms);
}

int rp_recv_into(struct rp_channel *channel, void *buffer, size_t capacity,
		 struct rp_message *message, int timeout_ms)
{
	return FORWARD(rp_recv_into, channel, buffer, capacity, message, timeout_ms);
}

void rp_release(struct rp_channel *channel)
{
	FORWARD(rp_release, channel);
}

int rp_shutdown(struct rp_channel *channel)
{
	return FORWARD(rp_shutdown, channel);
}

void rp_abort(struct rp_channel *channel)
{
	FORWARD(rp_abort, channel);
}

void rp_close(struct rp_channel *channel)
{
	FORWARD(rp_close, channel);
}

int rp_watch(struct rp_channel *channel, uint32_t events, void *context)
{
	return FORWARD(rp_watch, channel, events, context);
}

int rp_listener_watch(struct rp_listener *listener, uint32_t events, void *context)
{
	return FORWARD(rp_listener_watch, listener, events, context);
}

int rp_poll(struct rp_client *client, struct rp_event *events, int max, int timeout_ms)
{
	return FORWARD(rp_poll, client, events, max, timeout_ms);
}

int rp_fd(struct rp_client *client)
{
	return FORWARD(rp_fd, client);
}

int rp_serve(struct rp_client *client, const char *port, const struct rp_server_options *options,
	     struct rp_server **server)
{
	return adopt(FORWARD(rp_serve, client, port, options, server), server);
}

int rp_unserve(struct rp_server *server, int timeout_ms)
{
	return FORWARD(rp_unserve, server, timeout_ms);
}

int rp_handle(struct rp_server *server, uint32_t number, rp_handler *handler, void *context)
{
	return FORWARD(rp_handle, server, number, handler, context);
}

int rp_dispatch(struct rp_server *server, int timeout_ms)
{
	return FORWARD(rp_dispatch, server, timeout_ms);
}

int rp_defer(struct rp_incoming *request, struct rp_incoming **deferred)
{
	return LATEST(rp_defer)(request, deferred);
}

int rp_reply(struct rp_incoming *request, int32_t status, const void *data, size_t length)
{
	return LATEST(rp_reply)(request, status, data, length);
}

int rp_wanted(struct rp_incoming *request)
{
	return LATEST(rp_wanted)(request);
}

int rp_server_watch(struct rp_server *server, uint32_t events, void *context)
{
	return FORWARD(rp_server_watch, server, events, context);
}

int rp_caller_open(struct rp_client *client, const char *addresses,
		   const struct rp_channel_options *options, int timeout_ms,
		   struct rp_caller **caller)
{
	return adopt(FORWARD(rp_caller_open, client, addresses, options, timeout_ms, caller),
		     caller);
}

void rp_caller_close(struct rp_caller *caller)
{
	FORWARD(rp_caller_close, caller);
}

const char *rp_caller_address(struct rp_caller *caller, int32_t target)
{
	return FORWARD(rp_caller_address, caller, target);
}

int rp_call(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
	    const struct rp_call_options *options, struct rp_result *result, int timeout_ms)
{
	return FORWARD(rp_call, caller, handler, data, length, options, result, timeout_ms);
}

int rp_call_start(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
		  const struct rp_call_options *options)
{
	return FORWARD(rp_call_start, caller, handler, data, length, options);
}

int rp_call_next(struct rp_caller *caller, uint64_t group, struct rp_result *result, int timeout_ms)
{
	return FORWARD(rp_call_next, caller, group, result, timeout_ms);
}

int rp_call_wait(struct rp_caller *caller, uint64_t group, int timeout_ms)
{
	return FORWARD(rp_call_wait, caller, group, timeout_ms);
}

int rp_call_cancel(struct rp_caller *caller, uint64_t group)
{
	return FORWARD(rp_call_cancel, caller, group);
}

int rp_caller_watch(struct rp_caller *caller, uint32_t events, void *context)
{
	return FORWARD(rp_caller_watch, caller, events, context);
}

int rp_topic_create(struct rp_client *client, const char *port,
		    const struct rp_topic_options *options, struct rp_topic **topic)
{
	return adopt(FORWARD(rp_topic_create, client, port, options, topic), topic);
}

int rp_topic_wait(struct rp_topic *topic, uint32_t subscribers, int timeout_ms)
{
	return FORWARD(rp_topic_wait, topic, subscribers, timeout_ms);
}

int rp_publish(struct rp_topic *topic, uint32_t tag, const void *data, size_t length,
	       int timeout_ms)
{
	return FORWARD(rp_publish, topic, tag, data, length, timeout_ms);
}

int rp_topic_watch(struct rp_topic *topic, uint32_t events, void *context)
{
	return FORWARD(rp_topic_watch, topic, events, context);
}

void rp_topic_close(struct rp_topic *topic)
{
	FORWARD(rp_topic_close, topic);
}

int rp_subscribe(struct rp_client *client, const char *address,
		 const struct rp_channel_options *options, int timeout_ms,
		 struct rp_subscription **subscription)
{
	return adopt(FORWARD(rp_subscribe, client, address, options, timeout_ms, subscription),
		     subscription);
}

int rp_subscription_recv(struct rp_subscription *subscription, struct rp_message *message,
			 uint64_t *missed, int timeout_ms)
{
	return FORWARD(rp_subscription_recv, subscription, message, missed, timeout_ms);
}

int rp_subscription_watch(struct rp_subscription *subscription, uint32_t events, void *context)
{
	return FORWARD(rp_subscription_watch, subscription, events, context);
}

void rp_unsubscribe(struct rp_subscription *subscription)
{
	FORWARD(rp_unsubscribe, subscription);
}

int rp_alloc(struct rp_client *client, size_t length, void **data)
{
	return FORWARD(rp_alloc, client, length, data);
}

void rp_free(struct rp_client *client, void *data)
{
	FORWARD(rp_free, client, data);
}

int rp_producer_open(struct rp_client *client, const char *port,
		     const struct rp_listen_options *options, struct rp_producer **producer)
{
	return adopt(FORWARD(rp_producer_open, client, port, options, producer), producer);
}

uint64_t rp_producer_id(struct rp_producer *producer)
{
	return FORWARD(rp_producer_id, producer);
}

void rp_producer_close(struct rp_producer *producer)
{
	FORWARD(rp_producer_close, producer);
}

int rp_offer(struct rp_producer *producer, uint64_t scope, const char *key,
	     const struct rp_value *value, const struct rp_offer_options *options,
	     struct rp_transfer **transfer)
{
	return adopt(FORWARD(rp_offer, producer, scope, key, value, options, transfer), transfer);
}

int rp_fetch(struct rp_client *client, const char *address, uint64_t scope, const char *key,
	     const struct rp_fetch_options *options, struct rp_value *value, int timeout_ms)
{
	return FORWARD(rp_fetch, client, address, scope, key, options, value, timeout_ms);
}

int rp_fetch_start(struct rp_client *client, const char *address, uint64_t scope, const char *key,
		   const struct rp_fetch_options *options, struct rp_transfer **transfer)
{
	return adopt(FORWARD(rp_fetch_start, client, address, scope, key, options, transfer),
		     transfer);
}

int rp_fetch_into(struct rp_transfer *transfer, void *data, size_t capacity)
{
	return FORWARD(rp_fetch_into, transfer, data, capacity);
}

int rp_transfer_wait(struct rp_transfer *transfer, struct rp_value *value, int timeout_ms)
{
	return FORWARD(rp_transfer_wait, transfer, value, timeout_ms);
}

void rp_transfer_cancel(struct rp_transfer *transfer)
{
	FORWARD(rp_transfer_cancel, transfer);
}

void rp_transfer_close(struct rp_transfer *transfer)
{
	FORWARD(rp_transfer_close, transfer);
}

int rp_transfer_watch(struct rp_transfer *transfer, uint32_t events, void *context)
{
	return FORWARD(rp_transfer_watch, transfer, events, context);
}

int rp_scope_abort(struct rp_client *client, const char *const *addresses, size_t count,
		   uint64_t scope, int32_t status, int timeout_ms)
{
	return FORWARD(rp_scope_abort, client, addresses, count, scope, status, timeout_ms);
}

int rp_scope_close(struct rp_producer *producer, uint64_t scope)
{
	return FORWARD(rp_scope_close, producer, scope);
}
