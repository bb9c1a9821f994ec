/*
 * Ringpost: messages between unprivileged processes on a cluster. See ringpost(3).
 *
 * Results. A call returns 0 or a negative errno, and rp_last_error() then gives the cause and the
 * remedy. Besides the errors listed with it, a call can give -EINVAL for a bad argument, -ENOMEM,
 * -ECHILD for a handle inherited across fork(), and -ENOTCONN once the local daemon is gone with
 * its state.
 *
 * Waiting. A @timeout_ms of -1 waits, 0 gives -EAGAIN, and expiry gives -ETIMEDOUT. A signal
 * handler that runs during a sleep gives -EINTR. It is safe to try again after each of these. A
 * call that has no time-out and needs the daemon's answer ignores signals, and gives -ETIMEDOUT
 * after 30 seconds, or $RINGPOST_DAEMON_TIMEOUT_MS.
 *
 * Signals. A call that would lose its progress carries on through a signal, and gives -EINTR only
 * once it has made none for a second. These are rp_open(), rp_caller_open(), rp_subscribe(),
 * rp_fetch(), rp_scope_abort() and rp_unserve(); and rp_send(), rp_sendv(), rp_commit() and
 * rp_publish() once a part of the message has gone. Each message or value that is given up so
 * doubles that time for its channel or buffer, until one gets through without a second's pause.
 *
 * Event loops. By default, a call that makes or gives up a handle may wait for the local daemon,
 * even at a time-out of 0. With RP_OPEN_NONBLOCK, RP_LISTEN_NONBLOCK, RP_TOPIC_NONBLOCK or
 * RP_TRANSFER_ASYNC it returns at once, and later calls on the handle give the daemon's answer. It
 * gives -EDQUOT itself while the queue to the daemon is full: see rp_client_watch(). Of the calls
 * that still wait, rp_alloc(), rp_fetch() and the two that end a scope each have a twin that ends
 * in _start; see also rp_transfer_close().
 *
 * Failures of a channel are sticky, and come after the data that was delivered:
 *   -ECONNRESET    the other app died or aborted, or its node lost the channel
 *   -ECANCELED     this end aborted
 *   -EHOSTUNREACH  the other node stayed away for the daemon's peer_timeout_s
 *   -EPROTO        the other end wrote nonsense
 *   -EOPNOTSUPP    its release has no format in common with this one
 *
 * Shortages. -ENOMEM and -EMFILE mean that this process is out of memory, address space or
 * descriptors. A channel or a message that waits is kept: call again once there is room.
 *
 * The process. The library's descriptors lie above 2, and close on exec. It may be unloaded once
 * every client is disconnected. Several copies may share a process, but no handle.
 *
 * Threads. One sender and one receiver may use a channel at once. Closing must not overlap another
 * call on that handle. Everything else is thread-safe.
 */
#ifndef RINGPOST_H
#define RINGPOST_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rp_client;
struct rp_listener;
struct rp_channel;

/**
 * struct rp_message - a received message
 * @data:     its bytes; 8-byte aligned unless they are in the caller's own buffer
 * @length:   how many; may be 0
 * @tag:      as the sender gave it
 * @flags:    0
 * @reserved: 0
 */
struct rp_message {
	const void *data;
	size_t length;
	uint32_t tag, flags;
	uint64_t reserved[5];
};

/**
 * struct rp_event - a handle that rp_poll() found ready
 * @context:  as given to rp_watch(), or to its like for another kind of handle
 * @events:   those that are watched for, as they hold
 * @reserved: 0
 */
struct rp_event {
	void *context;
	uint32_t events, reserved;
};

enum {
	RP_IN = 1,	/* a receive or an accept can progress */
	RP_OUT = 2,	/* the last refused send can progress, or none was refused */
	RP_END = 4,	/* nothing more will arrive */
	RP_OPENED = 8,	/* a listener was found or the port was granted, or that has failed */
	RP_FLUSHED = 16 /* the last refused rp_flush() can progress, or none was refused */
};

enum rp_stage {
	RP_DELIVERED = 1, /* readable even if the sender's node dies */
	RP_CONSUMED = 2	  /* released by the receiver */
};

enum {
	RP_OPEN_ASYNC = 1,    /* wait for no listener; a failure of the other end surfaces later */
	RP_OPEN_NOWAIT = 2,   /* give -ECONNREFUSED if nobody listens */
	RP_OPEN_NONBLOCK = 32 /* as RP_OPEN_ASYNC, and do not wait for the local daemon either */
};

enum {
	RP_LISTEN_NONBLOCK = 2 /* taking the port, accepting and giving it up wait for no daemon */
};

/**
 * struct rp_channel_options - for rp_open(); NULL or a zero field means the default
 * @size:              sizeof(struct rp_channel_options)
 * @flags:             RP_OPEN_ASYNC, RP_OPEN_NOWAIT, RP_OPEN_NONBLOCK
 * @window_bytes:      a floor of up to 64 MiB, charged at open; by default the window sizes itself
 * @max_message_bytes: the largest message that this end receives; by default 1 GiB
 */
struct rp_channel_options {
	uint32_t size, flags;
	uint64_t window_bytes, max_message_bytes;
};

/**
 * struct rp_listen_options - for rp_listen(); NULL or a zero field means the default
 * @size:              sizeof(struct rp_listen_options)
 * @flags:             RP_LISTEN_NONBLOCK
 * @window_bytes:      as in struct rp_channel_options, for each accepted channel
 * @max_message_bytes: likewise
 * @allow:             who may open the port besides its owner: "*", or up to 64 users and groups
 *                     by name or number, as in "alice,1002,@staff"
 */
struct rp_listen_options {
	uint32_t size, flags;
	uint64_t window_bytes, max_message_bytes;
	const char *allow;
};

/**
 * struct rp_info - who is at the other end
 * @size:         set it to sizeof(struct rp_info); on return, how much was filled in
 * @uid:          the other app's user
 * @window_bytes: the larger of the channel's two present rings
 * @node:         the other app's node
 */
struct rp_info {
	uint32_t size, uid;
	uint64_t window_bytes;
	char node[256];
};

/**
 * rp_connect() - connect to this node's daemon
 * @socket_path: NULL for $RINGPOST_SOCKET, or else /run/ringpost/socket
 * @client:      set on success; free it with rp_disconnect()
 *
 * Return: 0, or:
 *   -ENOENT, -ECONNREFUSED  no daemon is there
 *   -ETIMEDOUT              it has not answered in 30 seconds
 *   -EDQUOT                 this user has too many clients
 *   -EPROTONOSUPPORT        the daemon is older than this library, and must be upgraded
 */
int rp_connect(const char *socket_path, struct rp_client **client);

/**
 * rp_disconnect() - close and free a client, with all its channels and listeners
 * @client: may be NULL
 *
 * Channels end cleanly, as by rp_close(). To exit without either counts as a death.
 */
void rp_disconnect(struct rp_client *client);

/**
 * rp_node_name() - name this node, as other nodes address it
 * @client: the connection
 *
 * Return: the name, valid until rp_disconnect(); NULL for a NULL @client.
 */
const char *rp_node_name(struct rp_client *client);

/**
 * rp_listen() - take a port in this user's name space
 * @client:   the connection
 * @port:     1 to 63 of A-Z, a-z, 0-9, '.', '_' and '-'
 * @options:  may be NULL
 * @listener: set on success; free it with rp_unlisten()
 *
 * With RP_LISTEN_NONBLOCK, RP_OPENED tells when the daemon has answered, and rp_accept() gives its
 * refusal.
 *
 * Return: 0, -EADDRINUSE or -EDQUOT.
 */
int rp_listen(struct rp_client *client, const char *port, const struct rp_listen_options *options,
	      struct rp_listener **listener);

/**
 * rp_unlisten() - give up a port, and free its listener
 * @listener: may be NULL
 *
 * Accepted channels live on; the others are reset. Without RP_LISTEN_NONBLOCK, it waits up to 2
 * seconds to hear that the name is free.
 */
void rp_unlisten(struct rp_listener *listener);

/**
 * rp_accept() - take the oldest channel that was opened to a port
 * @listener:   the port
 * @timeout_ms: no channel is lost when it expires
 * @channel:    set on success; free it with rp_close()
 *
 * Taking a channel needs the daemon's answer. A time-out of 0 allows 250 ms for that. With
 * RP_LISTEN_NONBLOCK it gives -EAGAIN instead, and RP_IN holds again once the answer is there.
 *
 * Return: 0; -EDQUOT, -ENOMEM or -EMFILE, after which the channel still waits; or a failure of
 * rp_listen().
 */
int rp_accept(struct rp_listener *listener, int timeout_ms, struct rp_channel **channel);

/**
 * rp_open() - open a channel to a port
 * @client:     the connection
 * @address:    "[user@]node/port"; node "." is this node, and the default user is the caller
 * @options:    may be NULL
 * @timeout_ms: how long to wait for a listener; nothing waits for its rp_accept()
 * @channel:    set on success; free it with rp_close()
 *
 * With RP_OPEN_NONBLOCK, sends and receives wait for the daemon's answer as they do for room or
 * data. RP_OPENED tells when the open is over, and rp_flush() at a time-out of 0 gives its result.
 * To abort or close the channel before that answer withdraws the request.
 *
 * Return: 0, or:
 *   -ENXIO         there is no such node
 *   -EHOSTUNREACH  it stayed away
 *   -ECONNREFUSED  nobody listens, with RP_OPEN_NOWAIT
 *   -EACCES        the port does not admit this user
 *   -EDQUOT        over a quota
 */
int rp_open(struct rp_client *client, const char *address, const struct rp_channel_options *options,
	    int timeout_ms, struct rp_channel **channel);

/**
 * rp_channel_info() - learn who is at the other end
 * @channel: any channel
 * @info:    with its size set
 *
 * Return: 0, or -EAGAIN until the daemon has answered an open with RP_OPEN_NONBLOCK.
 */
int rp_channel_info(struct rp_channel *channel, struct rp_info *info);

/**
 * rp_send() - send one message
 * @channel:    one sending thread at a time
 * @tag:        any value; the receiver gets it
 * @data:       copied before the call returns
 * @length:     may be 0
 * @timeout_ms: how long to wait for room
 *
 * A call that fails delivers nothing.
 *
 * Return: 0, a failure of the channel, or:
 *   -EPIPE     this end was shut down, or the other was closed
 *   -EMSGSIZE  over the receiver's limit; at a time-out of 0, also more than any window holds
 */
int rp_send(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
	    int timeout_ms);

/**
 * rp_sendv() - send one message that lies in several places
 * @channel:    one sending thread at a time
 * @tag:        as for rp_send()
 * @parts:      copied, in order, before the call returns; any of them may be empty
 * @count:      how many; may be 0
 * @timeout_ms: how long to wait for room
 *
 * Return: as rp_send().
 */
int rp_sendv(struct rp_channel *channel, uint32_t tag, const struct iovec *parts, int count,
	     int timeout_ms);

/**
 * rp_send_part() - send as much of one message as there is room for
 * @channel:    one sending thread at a time
 * @tag:        as for rp_send()
 * @data:       the whole message, each time
 * @length:     its whole length
 * @done:       0 to start; moved on by each call, whatever its result
 * @timeout_ms: how long to go on
 *
 * Repeat it until it returns 0. Starting another message discards an unfinished one, unseen.
 *
 * Return: as rp_send(), for a message of any size within the receiver's limit.
 */
int rp_send_part(struct rp_channel *channel, uint32_t tag, const void *data, size_t length,
		 size_t *done, int timeout_ms);

/**
 * rp_reserve() - get room in which to write a message
 * @channel:    one sending thread at a time
 * @length:     the most that will be committed
 * @data:       set on success; 8-byte aligned, and valid until the commit or the next message
 * @timeout_ms: how long to wait for room
 *
 * Return: as rp_send(). More than any window holds needs a time-out of -1, or gives -EMSGSIZE.
 */
int rp_reserve(struct rp_channel *channel, size_t length, void **data, int timeout_ms);

/**
 * rp_commit() - send what was written after rp_reserve()
 * @channel: one sending thread at a time
 * @tag:     as for rp_send()
 * @length:  at most what was reserved
 *
 * It waits only if the reservation was more than any window holds. If that wait gives -EINTR, the
 * reservation stands.
 *
 * Return: 0, -EPIPE or a failure of the channel.
 */
int rp_commit(struct rp_channel *channel, uint32_t tag, size_t length);

/**
 * rp_flush() - wait until every complete message has reached a stage
 * @channel:    one sending thread at a time; may have been shut down
 * @stage:      RP_DELIVERED or RP_CONSUMED
 * @timeout_ms: how long to wait; the messages stay on their way
 *
 * Sending needs no flush; use it to learn the outcome. After -EAGAIN, RP_FLUSHED tells when to
 * repeat it.
 *
 * Return: 0, a failure of the channel, or -EPIPE if the other end closed without them.
 */
int rp_flush(struct rp_channel *channel, enum rp_stage stage, int timeout_ms);

/**
 * rp_recv() - release the last message, and receive the next
 * @channel:    one receiving thread at a time
 * @message:    set on success; its data is valid until rp_release(), the next receive, or close
 * @timeout_ms: a partial message survives its expiry
 *
 * A sender of another user cannot change the data.
 *
 * Return: 0, a failure of the channel, or -ESHUTDOWN at the clean end of the stream.
 */
int rp_recv(struct rp_channel *channel, struct rp_message *message, int timeout_ms);

/**
 * rp_recv_into() - receive a message into the caller's buffer, and release it
 * @channel:    one receiving thread at a time
 * @buffer:     used only during the call, which may overwrite all of it
 * @capacity:   its size
 * @message:    set on success, and on -ENOBUFS
 * @timeout_ms: a partial message survives its expiry, whatever buffer the next call brings
 *
 * Return: as rp_recv(), or -ENOBUFS with the length and tag of a message that is kept.
 */
int rp_recv_into(struct rp_channel *channel, void *buffer, size_t capacity,
		 struct rp_message *message, int timeout_ms);

/**
 * rp_release() - give back the room of the last message, and report it as consumed
 * @channel: one receiving thread at a time; need not hold a message
 */
void rp_release(struct rp_channel *channel);

/**
 * rp_shutdown() - send no more
 * @channel: one sending thread at a time
 *
 * The reader drains the stream, and then gets -ESHUTDOWN. This end can still receive.
 *
 * Return: 0 or a failure of the channel.
 */
int rp_shutdown(struct rp_channel *channel);

/**
 * rp_abort() - end a channel at once, and drop what is queued
 * @channel: from any thread; close it afterwards
 *
 * Calls on it, blocked ones too, give -ECANCELED, and -ECONNRESET at the other end.
 */
void rp_abort(struct rp_channel *channel);

/**
 * rp_close() - shut a channel down, and free it
 * @channel: may be NULL
 *
 * It never blocks. What was sent is still delivered, even if the process exits.
 */
void rp_close(struct rp_channel *channel);

/**
 * rp_watch() - choose what rp_poll() reports of a channel
 * @channel: any channel
 * @events:  RP_IN, RP_OUT, RP_END, RP_OPENED and RP_FLUSHED; 0 for nothing
 * @context: comes back in each event
 *
 * A watcher of RP_IN gets RP_IN | RP_END when the stream has ended and no data is left. Without
 * RP_IN, RP_END does not wait for the data to be read.
 *
 * Return: 0, or -EMFILE.
 */
int rp_watch(struct rp_channel *channel, uint32_t events, void *context);

/**
 * rp_listener_watch() - choose what rp_poll() reports of a listener
 * @listener: any listener
 * @events:   RP_IN and RP_OPENED; 0 for nothing
 * @context:  comes back in each event
 *
 * Return: 0, or -EMFILE.
 */
int rp_listener_watch(struct rp_listener *listener, uint32_t events, void *context);

/**
 * rp_client_watch() - choose what rp_poll() reports of a connection
 * @client:  the connection
 * @events:  RP_OUT, which holds while the daemon has taken every request; 0 for nothing
 * @context: comes back in each event
 *
 * A call that does not wait for the daemon gives -EDQUOT while too many requests do. Repeat it at
 * RP_OUT; if it then gives -EDQUOT again, a limit has really been reached.
 *
 * Return: 0, or -EMFILE.
 */
int rp_client_watch(struct rp_client *client, uint32_t events, void *context);

/**
 * rp_poll() - wait for watched handles to be ready
 * @client:     the connection
 * @events:     filled in, one for each handle
 * @max:        how many there is room for; at least 1
 * @timeout_ms: how long to wait for the first
 *
 * It is level-triggered, and ready handles take turns.
 *
 * Return: how many were filled in, which is never 0, or a negative errno.
 */
int rp_poll(struct rp_client *client, struct rp_event *events, int max, int timeout_ms);

/**
 * rp_fd() - get a descriptor for another event loop
 * @client: the connection, which owns the descriptor
 *
 * After rp_poll() has given -EAGAIN, it becomes readable when there may be news. Do not read it.
 *
 * Return: the descriptor, or a negative errno.
 */
int rp_fd(struct rp_client *client);

/**
 * rp_last_error() - explain this thread's last failed call
 *
 * Return: the cause and the remedy, valid until the thread's next call; never NULL.
 */
const char *rp_last_error(void);

/*
 * Calls. See ringpost-calls(3).
 *
 * A server runs numbered handlers for its callers. A handler runs at most once for each call, and
 * the calls of one caller reach it in order.
 *
 * Threads. One thread at a time uses a caller, and one at a time runs a server. Any thread may
 * watch them, and may reply to a request that was deferred.
 */

struct rp_server;
struct rp_caller;

enum {
	RP_HANDLERS = 16384, /* handler numbers are below this */
	RP_EVERY_TARGET = -1,
	RP_ANY_GROUP = 0
};

enum {
	RP_CALL_ONE_WAY = 1, /* there is no reply; the call has finished once it is sent */
	RP_CALL_BORROW =
		2, /* the data stays unchanged until the call finishes, and needs no copy */
	RP_CALL_UNINTERRUPTIBLE = 8 /* rp_call() waits through signals */
};

enum {
	RP_RESULT_UNSENT = 1 /* the call failed before it was sent, so no handler runs for it */
};

/**
 * struct rp_incoming - a request, as its server sees it; only the library makes one
 * @data:    its bytes, 8-byte aligned; valid until the handler returns
 * @length:  how many; may be 0
 * @handler: the number that was called
 * @flags:   RP_CALL_ONE_WAY or 0
 * @uid:     the caller's user
 * @node:    the caller's node
 */
struct rp_incoming {
	const void *data;
	size_t length;
	uint32_t handler, flags, uid;
	const char *node;
};

/*
 * If it has neither replied nor deferred, what it returns is the status of an empty reply. It may
 * also throw, or its thread may end: the caller then gets -EREMOTEIO, and the server stays usable.
 */
typedef int32_t rp_handler(void *context, struct rp_incoming *request);

enum {
	RP_SERVE_REPORT_SHORTAGE = 64 /* rp_dispatch() gives -ENOMEM and -EMFILE despite @allow */
};

/**
 * struct rp_server_options - for rp_serve(); NULL or a zero field means the default
 * @size:              sizeof(struct rp_server_options)
 * @flags:             RP_LISTEN_NONBLOCK, RP_SERVE_REPORT_SHORTAGE
 * @window_bytes:      as in struct rp_listen_options
 * @max_message_bytes: the largest request; by default 1 GiB
 * @allow:             as in struct rp_listen_options
 * @max_queued_bytes:  of replies that wait for room, for each caller; by default 64 MiB
 * @max_deferred:      requests that await their replies, for each user; by default 65536
 */
struct rp_server_options {
	uint32_t size, flags;
	uint64_t window_bytes, max_message_bytes;
	const char *allow;
	uint64_t max_queued_bytes, max_deferred;
};

/**
 * struct rp_call_options - for rp_call() and rp_call_start(); NULL or a zero field is the default
 * @size:        sizeof(struct rp_call_options)
 * @flags:       RP_CALL_ONE_WAY, RP_CALL_BORROW, RP_CALL_UNINTERRUPTIBLE
 * @target:      which of the caller's addresses, from 0; or RP_EVERY_TARGET, for a call to each
 * @deadline_ms: the call fails if it has not finished after so long; by default it has none
 * @group:       any number, by which to wait for calls, collect them and cancel them
 * @context:     comes back in the result
 */
struct rp_call_options {
	uint32_t size, flags;
	int32_t target, deadline_ms;
	uint64_t group;
	void *context;
};

/**
 * struct rp_result - how a call ended
 * @data:     the reply, 8-byte aligned; valid until the caller's next rp_call(), rp_call_next() or
 *            rp_call_wait(), or its close
 * @length:   how many bytes; may be 0
 * @error:    0 if the server replied; otherwise a negative errno, as listed with rp_call()
 * @status:   the application's own, as the server gave it
 * @target:   which address was called
 * @flags:    RP_RESULT_UNSENT or 0
 * @group:    as in the call's options
 * @context:  likewise
 * @reserved: 0
 */
struct rp_result {
	const void *data;
	size_t length;
	int32_t error, status, target;
	uint32_t flags;
	uint64_t group;
	void *context;
	uint64_t reserved[2];
};

/**
 * rp_serve() - take a port for calls
 * @client:  the connection
 * @port:    as for rp_listen()
 * @options: may be NULL
 * @server:  set on success; free it with rp_unserve()
 *
 * With RP_LISTEN_NONBLOCK, RP_OPENED tells when the daemon has answered, and rp_dispatch() gives
 * its refusal.
 *
 * Return: 0, -EADDRINUSE, -EDQUOT or -EMFILE.
 */
int rp_serve(struct rp_client *client, const char *port, const struct rp_server_options *options,
	     struct rp_server **server);

/**
 * rp_unserve() - give up a port, and free its server with its deferred requests
 * @server:     may be NULL; not from one of its handlers
 * @timeout_ms: how long to wait for replies that have found no room yet
 *
 * The server is freed whatever the result. Calls that are left unanswered give -EPIPE, or
 * -ECONNRESET if their caller was not taken in yet.
 *
 * Return: 0, or -EAGAIN, -ETIMEDOUT or -EINTR if replies were dropped.
 */
int rp_unserve(struct rp_server *server, int timeout_ms);

/**
 * rp_handle() - set the handler for a number
 * @server:  one thread at a time
 * @number:  below RP_HANDLERS
 * @handler: NULL removes it
 * @context: its first argument
 *
 * Return: 0.
 */
int rp_handle(struct rp_server *server, uint32_t number, rp_handler *handler, void *context);

/**
 * rp_dispatch() - take in callers, run handlers, and send replies that waited for room
 * @server:     one thread at a time; not from one of its handlers
 * @timeout_ms: how long to wait for something to do
 *
 * Each caller gets one short turn. A caller's failure is never the server's. It never waits for
 * the daemon while it has other work.
 *
 * After a longjmp() out of a handler, the same thread must call this or rp_unserve() next, from the
 * function that called this before or from one further out.
 *
 * Return: how many handlers ran, which is 0 if there was only other work, or a negative errno.
 * After -ENOMEM or -EMFILE a caller waits for room in this process, and the others are served. A
 * server with @allow gets those two only with RP_SERVE_REPORT_SHORTAGE, since another user can
 * bring them about. Otherwise it gets 0, and the text in rp_last_error().
 */
int rp_dispatch(struct rp_server *server, int timeout_ms);

/**
 * rp_defer() - keep a request, to reply after its handler has returned
 * @request:  the one that the running handler was given
 * @deferred: set on success; it has no data, and is valid until its reply or rp_unserve()
 *
 * Return: 0, -EPROTO if the caller wrote nonsense, or -EDQUOT over max_deferred. After a failure
 * the caller gets -EDQUOT, unless the handler goes on to reply.
 */
int rp_defer(struct rp_incoming *request, struct rp_incoming **deferred);

/**
 * rp_reply() - answer a request, once
 * @request: the running handler's, or a deferred one from any thread
 * @status:  any value; the caller gets it
 * @data:    copied before the call returns
 * @length:  may be 0
 *
 * It never waits. A reply that nobody wants is dropped, which is a success. The request is then
 * finished, as it is after -EMSGSIZE.
 *
 * Return: 0, or:
 *   -EMSGSIZE  over the caller's limit; the caller gets this error too
 *   -ENOBUFS   max_queued_bytes wait already; the request stands, and an empty reply always fits
 *   -ENOMEM    the request stands
 */
int rp_reply(struct rp_incoming *request, int32_t status, const void *data, size_t length);

/**
 * rp_wanted() - learn whether anybody still waits for a reply
 * @request: as for rp_reply(); it needs its reply in any case
 *
 * Return: 0, or -ECANCELED if it is one-way, or rp_dispatch() has seen its caller give up or go.
 */
int rp_wanted(struct rp_incoming *request);

/**
 * rp_server_watch() - choose what rp_poll() reports of a server
 * @server:  any server
 * @events:  RP_IN, which holds when rp_dispatch() has something to do; RP_OPENED; or 0
 * @context: comes back in each event
 *
 * Return: 0.
 */
int rp_server_watch(struct rp_server *server, uint32_t events, void *context);

/**
 * rp_caller_open() - get ready to call one server or many
 * @client:     the connection
 * @addresses:  separated by commas, with ranges in the nodes: "node[01-16,20]/port,bob@head/port"
 * @options:    as for rp_open(), for each address; max_message_bytes limits the replies
 * @timeout_ms: how long to wait for the local daemon, unless with RP_OPEN_NONBLOCK
 * @caller:     set on success; free it with rp_caller_close()
 *
 * It waits for no server; calls do. An address that fails gives its error to each call to it.
 *
 * Return: 0, -EDQUOT or -EMFILE.
 */
int rp_caller_open(struct rp_client *client, const char *addresses,
		   const struct rp_channel_options *options, int timeout_ms,
		   struct rp_caller **caller);

/**
 * rp_caller_close() - free a caller, with its calls and results
 * @caller: may be NULL
 *
 * It never blocks. Calls that were sent still reach their servers, and the others never do.
 */
void rp_caller_close(struct rp_caller *caller);

/**
 * rp_caller_address() - name one of a caller's targets
 * @caller: any caller
 * @target: from 0, in the order of the list
 *
 * Return: its address, valid until the close; or NULL if there are not that many.
 */
const char *rp_caller_address(struct rp_caller *caller, int32_t target);

/**
 * rp_call() - call a handler, and wait for its reply
 * @caller:     one thread at a time
 * @handler:    its number
 * @data:       used only during the call; may lie in the last result
 * @length:     may be 0
 * @options:    may be NULL; they name one target
 * @result:     set unless an argument is bad; may be NULL
 * @timeout_ms: with 0, only a one-way call is tried
 *
 * A time-out or a signal cancels the call. Its handler may still run, unless the result has
 * RP_RESULT_UNSENT, so to try again is to make a second call. With RP_CALL_UNINTERRUPTIBLE, no
 * signal ends the wait or lengthens it.
 *
 * Return: 0 whatever the status, an error of rp_open(), a failure of the channel, or:
 *   -ENOSYS      the server has no such handler
 *   -EREMOTEIO   the handler threw an exception, or never returned, before it replied
 *   -EPROTOTYPE  the port is not one for calls
 *   -ETIMEDOUT   the deadline passed
 *   -ECANCELED   rp_call_cancel() ended it
 *   -EPIPE       the server has closed
 *   -EMSGSIZE    the request or the reply is over its receiver's limit
 *   -EDQUOT      the server keeps too many requests of this user
 */
int rp_call(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
	    const struct rp_call_options *options, struct rp_result *result, int timeout_ms);

/**
 * rp_call_start() - call a handler, and collect the result later
 * @caller:  one thread at a time
 * @handler: its number
 * @data:    copied before the call returns, unless it is borrowed
 * @length:  may be 0
 * @options: may be NULL
 *
 * It never waits. What finds no room is sent during later calls on @caller. Each target gives
 * exactly one result, which holds any error of the call.
 *
 * Return: 0. After -EINVAL or -ENOMEM, no target has been called.
 */
int rp_call_start(struct rp_caller *caller, uint32_t handler, const void *data, size_t length,
		  const struct rp_call_options *options);

/**
 * rp_call_next() - collect the result of a call, in the order in which they finish
 * @caller:     one thread at a time
 * @group:      of the call, or RP_ANY_GROUP
 * @result:     set on success; if it holds an error, rp_last_error() explains that
 * @timeout_ms: the calls go on when it expires
 *
 * Return: 0, or -ENOENT if no such call is left.
 */
int rp_call_next(struct rp_caller *caller, uint64_t group, struct rp_result *result,
		 int timeout_ms);

/**
 * rp_call_wait() - wait until every call of a group has finished, well or badly
 * @caller:     one thread at a time
 * @group:      or RP_ANY_GROUP for all calls
 * @timeout_ms: the calls go on when it expires
 *
 * Return: 0. The results are kept for rp_call_next().
 */
int rp_call_wait(struct rp_caller *caller, uint64_t group, int timeout_ms);

/**
 * rp_call_cancel() - end the unfinished calls of a group at once, with -ECANCELED
 * @caller: one thread at a time
 * @group:  or RP_ANY_GROUP for all calls
 *
 * Their servers are told, and their replies are dropped.
 *
 * Return: 0.
 */
int rp_call_cancel(struct rp_caller *caller, uint64_t group);

/**
 * rp_caller_watch() - choose what rp_poll() reports of a caller
 * @caller:  any caller
 * @events:  RP_IN, which holds when rp_call_next() can progress; or 0 for nothing
 * @context: comes back in each event
 *
 * Return: 0.
 */
int rp_caller_watch(struct rp_caller *caller, uint32_t events, void *context);

/*
 * Topics: one publisher, and any number of subscribers. A message crosses each link once, however
 * many subscribe on that node. See ringpost-topics(3).
 */
struct rp_topic;
struct rp_subscription;

enum {
	RP_TOPIC_SKIP = 1, /* a subscriber that lags skips ahead; by default the publisher waits */
	RP_TOPIC_NONBLOCK = 4 /* creating and closing wait for no daemon */
};

/**
 * struct rp_topic_options - for rp_topic_create(); NULL or a zero field means the default
 * @size:         sizeof(struct rp_topic_options)
 * @flags:        RP_TOPIC_SKIP, RP_TOPIC_NONBLOCK
 * @window_bytes: as in struct rp_channel_options, for the publisher's ring
 * @allow:        who may subscribe, as in struct rp_listen_options
 */
struct rp_topic_options {
	uint32_t size, flags;
	uint64_t window_bytes;
	const char *allow;
};

/**
 * rp_topic_create() - take a port in this user's name space, to publish on
 * @client:  the connection
 * @port:    as for rp_listen()
 * @options: may be NULL
 * @topic:   set on success; free it with rp_topic_close() or rp_disconnect()
 *
 * With RP_TOPIC_NONBLOCK, RP_OPENED tells when the daemon has answered. rp_topic_wait() and
 * rp_publish() wait for that answer, and give its refusal.
 *
 * Return: 0, -EADDRINUSE or -EDQUOT.
 */
int rp_topic_create(struct rp_client *client, const char *port,
		    const struct rp_topic_options *options, struct rp_topic **topic);

/**
 * rp_topic_wait() - wait for subscribers, so that none of them misses the start
 * @topic:       from any thread
 * @subscribers: how many there must be at once, on all nodes together
 * @timeout_ms:  how long to wait
 *
 * Return: 0.
 */
int rp_topic_wait(struct rp_topic *topic, uint32_t subscribers, int timeout_ms);

/**
 * rp_publish() - send one message to all who subscribe now, if any do
 * @topic:      one publishing thread at a time
 * @tag:        any value; the subscribers get it
 * @data:       copied before the call returns
 * @length:     any, and may be 0
 * @timeout_ms: how long to wait for room
 *
 * A call that fails delivers nothing, and nobody counts it as missed.
 *
 * Return: 0, or -EMSGSIZE at a time-out of 0 for more than half of what any window holds.
 */
int rp_publish(struct rp_topic *topic, uint32_t tag, const void *data, size_t length,
	       int timeout_ms);

/**
 * rp_topic_watch() - choose what rp_poll() reports of a topic
 * @topic:   any topic
 * @events:  RP_OUT, as for a channel; RP_IN, which holds while there are as many subscribers as the
 *           last rp_topic_wait() asked for, or one before the first; RP_OPENED; 0 for nothing
 * @context: comes back in each event
 *
 * Return: 0, or -EMFILE.
 */
int rp_topic_watch(struct rp_topic *topic, uint32_t events, void *context);

/**
 * rp_topic_close() - end a topic, give up its port, and free it
 * @topic: may be NULL
 *
 * It waits for no subscriber. What was published is still delivered, even if the process exits.
 */
void rp_topic_close(struct rp_topic *topic);

/**
 * rp_subscribe() - get what is published on a topic from now on
 * @client:       the connection
 * @address:      the topic's, as for rp_open()
 * @options:      as for rp_open(); with RP_OPEN_ASYNC or RP_OPEN_NONBLOCK, it starts at RP_OPENED
 * @timeout_ms:   how long to wait for the topic
 * @subscription: set on success; free it with rp_unsubscribe() or rp_disconnect()
 *
 * Return: as rp_open(), or:
 *   -EPROTOTYPE    the port is not a topic
 *   -ECONNREFUSED  the topic ended during the call
 */
int rp_subscribe(struct rp_client *client, const char *address,
		 const struct rp_channel_options *options, int timeout_ms,
		 struct rp_subscription **subscription);

/**
 * rp_subscription_recv() - release the last message, and receive the next or learn of a loss
 * @subscription: one receiving thread at a time
 * @message:      set on success; its data is valid until the next receive, or rp_unsubscribe()
 * @missed:       may be NULL; set to how many messages were skipped, which is 0 but for -EOVERFLOW
 * @timeout_ms:   a partial message survives its expiry
 *
 * Neither the publisher nor another subscriber can change the data.
 *
 * Return: 0, a failure of the channel, -ESHUTDOWN at the clean end of the topic, or one of these,
 * after which the next call goes on:
 *   -EOVERFLOW          with RP_TOPIC_SKIP, *@missed messages were skipped at this point
 *   -EMSGSIZE, -ENOMEM  one was too large and is passed over; @message has its length and tag
 */
int rp_subscription_recv(struct rp_subscription *subscription, struct rp_message *message,
			 uint64_t *missed, int timeout_ms);

/**
 * rp_subscription_watch() - choose what rp_poll() reports of a subscription
 * @subscription: any subscription
 * @events:       RP_IN and RP_END, as for a channel; RP_OPENED; 0 for nothing
 * @context:      comes back in each event
 *
 * Return: 0, or -EMFILE.
 */
int rp_subscription_watch(struct rp_subscription *subscription, uint32_t events, void *context);

/**
 * rp_unsubscribe() - end a subscription, and free it
 * @subscription: may be NULL
 */
void rp_unsubscribe(struct rp_subscription *subscription);

/*
 * Rendezvous: a producer offers values under a scope and a key, and consumers fetch them. See
 * ringpost-rendezvous(3).
 *
 * An offer or a fetch under way is a transfer. Its memory is the transfer's until
 * rp_transfer_wait() has given its outcome or rp_transfer_close() has returned; from then on no NIC
 * touches it. After -ENOTCONN, a buffer can only be freed.
 *
 * Calls without a time-out wait for the local daemon's answer, but for no other app. An event
 * loop uses RP_TRANSFER_ASYNC, rp_alloc_start(), rp_scope_abort_start() and rp_scope_close_start().
 */

struct rp_producer;
struct rp_transfer;

enum {
	RP_VALUE_SMALL_BYTES = 512, /* up to this, a value needs no buffer from rp_alloc() */
	RP_VALUE_MAX_RANK = 8
};

enum {
	RP_VALUE_NONE = 1 /* there is no value, which is a success; the length is 0 */
};

enum {
	RP_TRANSFER_ASYNC = 1 /* never wait for the daemon; a failure surfaces on the transfer */
};

/**
 * struct rp_value - a value, with its metadata
 * @size:        set it to sizeof(struct rp_value), also before it is filled in
 * @flags:       RP_VALUE_NONE, or 0
 * @data:        its bytes; unless it is small, in a buffer, at a multiple of 64 bytes
 * @length:      how many; may be 0
 * @type:        any number; the consumer gets it
 * @rank:        how many entries of @shape count
 * @shape:       any numbers; the consumer gets them
 * @producer_id: filled in: whose value it is, as from rp_producer_id()
 * @status:      filled in: with -ECONNABORTED, the status that the scope was aborted with
 * @reserved:    0
 */
struct rp_value {
	uint32_t size, flags;
	const void *data;
	uint64_t length;
	uint32_t type, rank;
	uint64_t shape[RP_VALUE_MAX_RANK];
	uint64_t producer_id;
	int32_t status;
	uint32_t reserved;
};

/**
 * struct rp_offer_options - for rp_offer(); NULL or a zero field means the default
 * @size:        sizeof(struct rp_offer_options)
 * @flags:       RP_TRANSFER_ASYNC
 * @fetches:     how many fetches the value is for; by default 1
 * @deadline_ms: the offer ends with -ETIME this long after it began; by default never
 */
struct rp_offer_options {
	uint32_t size, flags;
	uint32_t fetches, deadline_ms;
};

/**
 * struct rp_fetch_options - for rp_fetch() and rp_fetch_start(); NULL or zero means the default
 * @size:        sizeof(struct rp_fetch_options)
 * @flags:       RP_TRANSFER_ASYNC
 * @data:        where the value goes; by default nowhere, until rp_fetch_into()
 * @capacity:    the room there; beyond RP_VALUE_SMALL_BYTES, @data is as in struct rp_value
 * @producer_id: the only producer to take it from, which must still be there; by default any
 * @deadline_ms: the fetch ends with -ETIME if the value has not arrived by then; by default never
 * @reserved:    0
 */
struct rp_fetch_options {
	uint32_t size, flags;
	void *data;
	uint64_t capacity, producer_id;
	uint32_t deadline_ms, reserved;
};

/**
 * rp_alloc() - get a buffer that values can move from and to without a copy
 * @client: the connection, whose transfers alone can use the buffer
 * @length: from 1 byte to 64 GiB
 * @data:   set on success; zeroed and aligned to a page; free it with rp_free()
 *
 * Return: 0 or -EDQUOT.
 */
int rp_alloc(struct rp_client *client, size_t length, void **data);

/**
 * rp_alloc_start() - ask for a buffer, without waiting for the daemon
 * @client:   as for rp_alloc()
 * @length:   likewise
 * @transfer: set on success; free it with rp_transfer_close()
 *
 * rp_transfer_wait() gives the result of rp_alloc(), and the buffer as the value's data. From then
 * on the buffer is the caller's; until then, to close the transfer gives it back.
 *
 * Return: 0 or -EDQUOT.
 */
int rp_alloc_start(struct rp_client *client, size_t length, struct rp_transfer **transfer);

/**
 * rp_free() - give a buffer back
 * @client: the connection
 * @data:   from rp_alloc(); may be NULL
 *
 * It never blocks. Transfers that use the buffer go on, and it is freed after the last of them.
 */
void rp_free(struct rp_client *client, void *data);

/**
 * rp_producer_open() - take a port at which to offer values
 * @client:   the connection
 * @port:     as for rp_listen()
 * @options:  may be NULL; only @flags count, and @allow for who may fetch and abort scopes
 * @producer: set on success; free it with rp_producer_close()
 *
 * Return: as rp_listen().
 */
int rp_producer_open(struct rp_client *client, const char *port,
		     const struct rp_listen_options *options, struct rp_producer **producer);

/**
 * rp_producer_wait() - wait for the port of a producer that has RP_LISTEN_NONBLOCK
 * @producer:   any producer
 * @timeout_ms: how long to wait for the daemon
 *
 * Offers with RP_TRANSFER_ASYNC need not wait for this. If the port is refused, they end with
 * -ECONNRESET.
 *
 * Return: as rp_listen().
 */
int rp_producer_wait(struct rp_producer *producer, int timeout_ms);

/**
 * rp_producer_watch() - choose what rp_poll() reports of a producer
 * @producer: any producer
 * @events:   RP_OPENED, which holds when rp_producer_wait() need not wait; or 0 for nothing
 * @context:  comes back in each event
 *
 * Return: 0, or -EMFILE.
 */
int rp_producer_watch(struct rp_producer *producer, uint32_t events, void *context);

/**
 * rp_producer_id() - tell a producer from all that had its address before, or will
 * @producer: any producer
 *
 * Return: its identity, which a restart of the daemon keeps; 0 for NULL, for an inherited handle,
 * and until it has its port.
 */
uint64_t rp_producer_id(struct rp_producer *producer);

/**
 * rp_producer_close() - give up the port, and free the producer
 * @producer: may be NULL
 *
 * Its pending offers, and the fetches that wait at it, end with -ECONNRESET.
 */
void rp_producer_close(struct rp_producer *producer);

/**
 * rp_offer() - offer a value, without waiting for a consumer
 * @producer: where
 * @scope:    any number, such as that of a step
 * @key:      a string of up to 127 bytes
 * @value:    a small one is copied before the call returns; any other must not change meanwhile
 * @options:  may be NULL
 * @transfer: set on success; free it with rp_transfer_close()
 *
 * Return: 0, -EDQUOT, -EEXIST while that key is on offer in that scope, or a failure of
 * rp_producer_wait().
 */
int rp_offer(struct rp_producer *producer, uint64_t scope, const char *key,
	     const struct rp_value *value, const struct rp_offer_options *options,
	     struct rp_transfer **transfer);

/**
 * rp_fetch() - wait for a value, and take it
 * @client:     the connection
 * @address:    the producer's, as for rp_open(); it need not have started
 * @scope:      as offered
 * @key:        as offered
 * @options:    may be NULL
 * @value:      may be NULL; filled in as by rp_transfer_wait()
 * @timeout_ms: how long to wait; 0 allows the nodes 250 ms to answer
 *
 * A call that fails consumes nothing. Whatever the result, the memory is free when it returns. For
 * that it may overrun its time-out by half a second, and then acts as rp_transfer_close() does.
 *
 * Return: as rp_fetch_start() and rp_transfer_wait(), but -EMSGSIZE in place of -ENOBUFS.
 */
int rp_fetch(struct rp_client *client, const char *address, uint64_t scope, const char *key,
	     const struct rp_fetch_options *options, struct rp_value *value, int timeout_ms);

/**
 * rp_fetch_start() - ask for a value, without waiting for it
 * @client:   the connection
 * @address:  as for rp_fetch()
 * @scope:    as offered
 * @key:      as offered
 * @options:  may be NULL
 * @transfer: set on success; free it with rp_transfer_close()
 *
 * Return: 0, -ENXIO or -EDQUOT.
 */
int rp_fetch_start(struct rp_client *client, const char *address, uint64_t scope, const char *key,
		   const struct rp_fetch_options *options, struct rp_transfer **transfer);

/**
 * rp_fetch_into() - say where a value goes, once its length is known
 * @transfer: a fetch for which rp_transfer_wait() has given -ENOBUFS
 * @data:     as in struct rp_fetch_options
 * @capacity: likewise
 *
 * Return: 0, after which rp_transfer_wait() gives the outcome, or -EMSGSIZE, which changes nothing.
 */
int rp_fetch_into(struct rp_transfer *transfer, void *data, size_t capacity);

/**
 * rp_transfer_wait() - wait for the outcome of an offer or a fetch
 * @transfer:   one thread at a time waits, or calls rp_fetch_into()
 * @value:      may be NULL; filled in with what is known so far, whatever the result
 * @timeout_ms: the transfer goes on when it expires
 *
 * A fetch consumes its value when this gives 0. An offer gives 0 when all its fetches have. One
 * that was lost with its node counts too, but the offer then gives -EHOSTUNREACH.
 *
 * Return: -ENOBUFS if a fetch has its metadata and waits for rp_fetch_into(); or the outcome, which
 * is sticky:
 *   0              success
 *   -ECONNABORTED  the scope was aborted, with the status in @value
 *   -ESTALE        the scope was closed
 *   -ETIME         the deadline passed
 *   -ECANCELED     rp_transfer_cancel()
 *   -ECONNRESET    the producer closed or died, or took back a value that was on its way
 *   -EIDRM         the producer is not the one that was named
 *   -EMSGSIZE      the value, which @value describes, is larger than the capacity
 *   -EPROTOTYPE    the port is not a producer's
 *   -EACCES, -EDQUOT, -EHOSTUNREACH, -EOPNOTSUPP, -EPROTO  as for a channel
 *   any error of the call that started it, if that did not wait for the daemon
 */
int rp_transfer_wait(struct rp_transfer *transfer, struct rp_value *value, int timeout_ms);

/**
 * rp_transfer_cancel() - withdraw an offer or give up a fetch, unless it has its outcome
 * @transfer: from any thread; may be NULL
 *
 * It never blocks. The memory is not free until rp_transfer_wait() has given the outcome.
 */
void rp_transfer_cancel(struct rp_transfer *transfer);

/**
 * rp_transfer_close() - cancel a transfer, and free it
 * @transfer: may be NULL
 *
 * If it has a buffer and no outcome yet, this waits until no NIC can touch the buffer: until the
 * other node has answered, or the link to it is found to be down. Signals do not interrupt that.
 * It does not wait for a request that the daemon has not taken yet. An event loop cancels a
 * transfer with a buffer first, and closes it at RP_END.
 *
 * After 8 seconds it puts private pages at the transfer's addresses, which no NIC can touch, and
 * returns. An offer's bytes stay, and a fetch's are undefined. Until the daemon has let go of the
 * old pages, a new transfer of that memory waits for it. One with RP_TRANSFER_ASYNC gives
 * -EBUSY instead.
 */
void rp_transfer_close(struct rp_transfer *transfer);

/**
 * rp_transfer_watch() - choose what rp_poll() reports of a transfer
 * @transfer: any transfer
 * @events:   RP_IN for when rp_transfer_wait() need not wait, RP_END for the outcome alone, or 0
 * @context:  comes back in each event
 *
 * Return: 0, or -EMFILE.
 */
int rp_transfer_watch(struct rp_transfer *transfer, uint32_t events, void *context);

/**
 * rp_scope_abort() - fail all pending and future transfers of a scope, on whatever node
 * @client:     the connection; it may be a producer's or a consumer's
 * @addresses:  the producers that take part in the scope, as for rp_open()
 * @count:      how many; all are told at once, so one that is absent holds up no other
 * @scope:      as offered
 * @status:     not 0; the transfers get it, with -ECONNABORTED
 * @timeout_ms: how long to wait for the producers; 0 allows them 250 ms
 *
 * A scope that has ended at a producer stays as it is, so it is safe to repeat the call.
 *
 * Return: 0 once all have ended it, or else the first failure, as from rp_open() or -EPROTOTYPE.
 */
int rp_scope_abort(struct rp_client *client, const char *const *addresses, size_t count,
		   uint64_t scope, int32_t status, int timeout_ms);

/**
 * rp_scope_abort_start() - abort a scope at one producer, without waiting
 * @client:   as for rp_scope_abort()
 * @address:  the producer's
 * @scope:    as offered
 * @status:   not 0
 * @transfer: set on success; its outcome is the result of rp_scope_abort(); closing cancels it
 *
 * Return: 0 or -EDQUOT.
 */
int rp_scope_abort_start(struct rp_client *client, const char *address, uint64_t scope,
			 int32_t status, struct rp_transfer **transfer);

/**
 * rp_scope_close() - clean a scope up: its pending and future transfers end with -ESTALE
 * @producer: where
 * @scope:    as offered; if it was aborted, it keeps its status
 *
 * The daemon remembers ended scopes at the caller's expense; neighbouring numbers cost no more.
 *
 * Return: 0, or -EDQUOT, after which the scope is still live.
 */
int rp_scope_close(struct rp_producer *producer, uint64_t scope);

/**
 * rp_scope_close_start() - clean a scope up, without waiting
 * @producer: where
 * @scope:    as offered
 * @transfer: set on success; its outcome is the result of rp_scope_close(); closing cancels it
 *
 * Return: 0, -EDQUOT, or what rp_producer_wait() gives at a time-out of 0.
 */
int rp_scope_close_start(struct rp_producer *producer, uint64_t scope,
			 struct rp_transfer **transfer);

#ifdef __cplusplus
}
#endif

#endif
